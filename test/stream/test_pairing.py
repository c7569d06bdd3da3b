import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ns

from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.stream.pairing import Pairer
from pcreg_ros.stream.scans import Scan, Sensor
from pcreg_ros.stream.settings import StreamSettings

HOST_S = 1.7e9
CLOUD = PointCloud.from_xyz(np.ones((3, 3)))


def run(events, latched=False, **settings):
    """`events` are (arrival, side, stamp) in seconds. The system's clock is HOST_S plus the arrival."""
    sensors = {name: Sensor(name) for name in ("source", "target")}
    pairer, pairs = Pairer(sensors["source"], sensors["target"], StreamSettings(**settings)), []
    for arrival_s, side, stamp_s in sorted(events, key=lambda event: event[0]):
        scan = Scan(CLOUD, side, ns(stamp_s), ns(arrival_s), ns(HOST_S) + ns(arrival_s), latched)
        sensors[side].record(scan)
        pairer.add(sensors[side], scan)
        pairs += pairer.take(scan.arrival_ns)
    return pairs + pairer.take(ns(1e6), flush=True)


def stream(side, hz, seconds=3, clock_s=100, phase_s=0.0, latency_s=0.0, start_s=0.0):
    return [
        (start_s + t + latency_s, side, clock_s + t) for t in phase_s + np.arange(round(seconds * hz)) / hz
    ]


@given(
    st.sampled_from([5, 10, 20, 30]),
    st.sampled_from([10, 15, 30]),
    st.floats(0, 0.1),
    st.floats(0, 0.5),
    st.floats(0, 0.5),
)
def test_scans_pair_once_in_order_with_their_nearest(
    source_hz, target_hz, phase_s, source_late_s, target_late_s
):
    pairs = run(
        stream("source", source_hz, phase_s=phase_s, latency_s=source_late_s)
        + stream("target", target_hz, latency_s=target_late_s)
    )
    assert len(pairs) >= 3 * min(source_hz, target_hz) - 4
    assert (np.diff([pair.source.stamp_ns for pair in pairs]) > 0).all()
    assert (np.diff([pair.target.stamp_ns for pair in pairs]) > 0).all()
    assert all(abs(pair.gap_ns) <= ns(0.55 / max(source_hz, target_hz)) for pair in pairs[3:-1])
    assert all(pair.stamp_ns == pair.source.stamp_ns for pair in pairs)


@given(
    st.lists(
        st.tuples(
            st.floats(0, 5), st.sampled_from(["source", "target"]), st.sampled_from([0, 1, 1.05, 1.2, 2, 2e9])
        ),
        max_size=60,
    )
)
def test_no_order_of_stamps_reuses_a_scan_or_exceeds_the_gap(events):
    pairs = run(events)
    assert len({id(scan) for pair in pairs for scan in (pair.source, pair.target)}) == 2 * len(pairs)
    assert all(abs(pair.gap_ns) <= ns(0.1) for pair in pairs)


def test_equal_stamps_pair_without_waiting():
    left, right = Sensor("left"), Sensor("right")
    pairer = Pairer(left, right, StreamSettings())
    for sensor in (left, right):
        pairer.add(sensor, Scan(CLOUD, sensor.name, 5, 0, 0))
    assert len(pairer.take(0)) == 1


@pytest.mark.parametrize("uptime_side", ["source", "target"])
def test_different_clocks_pair_by_arrival_in_the_systems_clock_and_say_so_once(caplog, uptime_side):
    clocks = {"source": HOST_S, "target": HOST_S, uptime_side: 4280}
    pairs = run(
        stream("source", 10, clock_s=clocks["source"]) + stream("target", 30, clock_s=clocks["target"])
    )
    assert len(pairs) == 30
    assert all(abs(pair.stamp_ns - ns(HOST_S)) < ns(4) for pair in pairs)
    (warning,) = caplog.messages
    assert "1699995720" in warning


def test_unstamped_clouds_pair_by_arrival():
    pairs = run([(arrival, side, 0) for arrival, side, _ in stream("source", 10) + stream("target", 10)])
    assert len({pair.stamp_ns for pair in pairs}) == 30
    assert pairs[0].stamp_ns == ns(HOST_S)


def test_pairing_by_stamp_can_be_forced():
    assert not run(stream("source", 10, clock_s=4280) + stream("target", 10), pairing="stamp")


@pytest.mark.parametrize("latched", [False, True])
def test_a_dead_sensors_last_cloud_is_not_reused(latched):
    pairs = run(stream("source", 10, seconds=6, latency_s=0.01) + stream("target", 10, seconds=1), latched)
    assert len(pairs) == 10


def test_one_far_future_stamp_costs_one_pair(caplog):
    source = stream("source", 10)
    source[10] = (source[10][0], "source", 2e9)
    pairs = run(source + stream("target", 10))
    assert [pair.gap_ns for pair in pairs] == [0] * 29
    assert not caplog.messages


def test_a_looping_bag_loses_no_pair(caplog):
    events = [
        event
        for lap in range(3)
        for side in ("source", "target")
        for event in stream(side, 10, start_s=3 * lap)
    ]
    assert [pair.gap_ns for pair in run(events)] == [0] * 90
    assert not caplog.messages


def test_a_latched_target_serves_every_source():
    assert len(run([(0, "target", 5), *stream("source", 10, start_s=9)], latched=True)) == 30
