import numpy as np
import pytest
from bag_forms import write_bag
from feeder import Feeder
from support import (
    POINT_TIMES,
    as_driver_writes,
    assert_pose,
    cloud_message,
    needs_open3d,
    rig,
    tf_message,
)

from pcreg_ros import Code
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.stream.events import PairRegistered
from pcreg_ros.stream.replay import Replay
from pcreg_ros.stream.settings import StreamSettings

needs_open3d()

from benchmarks.maps import tunnel_errors_m  # noqa: E402
from pcreg_ros.simulation import drives, scenes  # noqa: E402
from pcreg_ros.simulation.mesh import stand  # noqa: E402

GAP_S = 0.045
START_S = 1.7e9


def drive_past(feeder, speed_m_s, sweeps=4, sweep_s=0.1):
    (source, target), rng, events = rig().driven(speed_m_s), np.random.default_rng(0), []
    for time_s in np.arange(sweeps) / 10:
        events += feeder.add_sweep("target", target.sweep(rng, time_s, sweep_s), 10 + time_s)
        events += feeder.add_sweep("source", source.sweep(rng, time_s + GAP_S, sweep_s), 10 + time_s + GAP_S)
    return events


@pytest.mark.parametrize("sweep_s", [0.1, 0], ids=["with point times", "without"])
def test_sweeps_45_ms_apart_at_15_m_s_give_the_mounting(sweep_s):
    events = drive_past(Feeder(), 15, sweep_s=sweep_s)
    assert len(events) == 4
    for event in events:
        assert_pose(event.result.T_target_source, rig().T_target_source, 0.1, 0.03)
        assert event.result.pose.chi_square(rig().T_target_source) < 30


def test_the_registered_cloud_is_deskewed():
    event = drive_past(Feeder(), 15)[-1]
    offsets_m = np.outer(15 * event.pair.source.times.offsets_s, (1, 0, 0))
    wanted = apply(rig().T_target_source, event.pair.source.cloud.xyz) + offsets_m
    assert np.percentile(np.linalg.norm(event.registered_cloud().xyz - wanted, axis=1), 90) < 0.05


def test_a_pair_waits_for_the_scan_that_shows_the_motion():
    feeder = Feeder()
    assert drive_past(feeder, 15, sweeps=1) == []
    assert not feeder.edges


def test_a_lone_pair_is_given_in_the_end_with_a_covariance_that_allows_for_any_speed():
    feeder = Feeder()
    drive_past(feeder, 15, sweeps=1, sweep_s=0)
    (event,) = [event for event in feeder.session.step(flush=True) if isinstance(event, PairRegistered)]
    assert event.result.pose.chi_square(rig().T_target_source) < 10


def test_odometry_on_tf_gives_the_velocity_with_no_wait():
    feeder, (_, target) = Feeder(), rig().driven(15)
    feeder.urdf(("base", "top", np.eye(4)), ("base", "side", rig().T_target_source))
    for time_s in np.arange(-0.2, 0.15, 0.02):
        feeder.session.add_tf(tf_message("odom", "base", target.pose(time_s), 10 + time_s), static=False)
    (event,) = drive_past(feeder, 15, sweeps=1)
    assert_pose(event.result.T_target_source, rig().T_target_source, 0.1, 0.03)


def test_a_still_rig_gives_the_same_bits_with_and_without_deskewing():
    with_it, without = (drive_past(Feeder(deskew=deskew), 0, sweeps=3) for deskew in (True, False))
    for one, other in zip(with_it, without, strict=True):
        assert np.array_equal(one.result.T_target_source, other.result.T_target_source)
        assert np.array_equal(one.result.covariance, other.result.covariance)


def test_a_gap_across_which_nothing_shows_the_motion_is_rejected():
    feeder, rng = Feeder(), np.random.default_rng(0)
    drive = drives.Drive(scenes.bare_room((900, 4, 3)), drives.straight(stand(0, 0, 1), 5), 1)
    feeder.add_sweep("target", drive.sweep(rng, 0), 10)
    feeder.add_sweep("target", drive.sweep(rng, 0.1), 10.1)
    feeder.add_sweep("source", drive.sweep(rng, 0.14), 10.14)
    feeder.step(flush=True)
    assert feeder.session.health.counts.rejected == 1
    assert feeder.session.check_health({}).code is Code.UNKNOWN_MOTION


def test_from_rest_to_12_m_s_in_a_mapped_tunnel_it_stays_on_its_rib():
    errors_m = tunnel_errors_m(seed=0, seconds=4)
    assert np.mean(errors_m < 0.1) >= 0.95
    assert np.nanmax(errors_m) < 0.5


def test_each_drivers_point_times_straighten_a_fast_rig_in_a_bag(tmp_path):
    (source, target), rng, entries = rig().driven(15), np.random.default_rng(0), []
    for start_s in np.arange(3) / 10:
        entries.append(
            (
                "/target",
                START_S + start_s + 0.1,
                cloud_message(target.sweep(rng, start_s), "top", START_S + start_s),
            )
        )
        sweep = source.sweep(rng, start_s + 0.03)
        for driver in POINT_TIMES:
            cloud, stamp_s = as_driver_writes(sweep, driver, START_S + start_s + 0.03)
            entries.append((f"/{driver}", START_S + start_s + 0.13, cloud_message(cloud, "side", stamp_s)))
    with Bag(write_bag(tmp_path / "bag", entries)) as bag:
        for driver in POINT_TIMES:
            replay = Replay(bag, StreamSettings(), {"source": f"/{driver}", "target": "/target"}, None)
            results = [
                event.result for event in replay.run(lambda: None) if isinstance(event, PairRegistered)
            ]
            assert len(results) >= 2, driver
            for result in results:
                assert_pose(result.T_target_source, rig().T_target_source, 0.1, 0.03)
