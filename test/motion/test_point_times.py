import numpy as np
import pytest
from support import LAYOUTS, POINT_TIMES, as_driver_writes, data_folder, in_layout, ns

from pcreg_ros.geometry.transforms import apply, screw, twist_of
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.motion.point_times import point_times
from pcreg_ros.motion.velocity import Velocity

POINTS = np.random.default_rng(0).normal(0, 10, (4000, 3)).astype(np.float32)
OFFSETS_S = np.linspace(0, 0.1, len(POINTS))


def timed(name, values):
    return PointCloud.from_columns({**dict(zip("xyz", POINTS.T, strict=True)), name: values})


@pytest.mark.parametrize("start_s", [1.7e9, 4280.0])
@pytest.mark.parametrize("driver", POINT_TIMES)
def test_each_drivers_times_are_read_against_its_stamp(driver, start_s):
    cloud, stamp_s = as_driver_writes(timed("t", OFFSETS_S * 1e9), driver, start_s)
    assert np.allclose(point_times(cloud, ns(stamp_s)).offsets_s, OFFSETS_S + start_s - stamp_s, atol=2e-6)


@pytest.mark.parametrize("unit_s", [1, 1e-3, 1e-6, 1e-9])
def test_the_unit_is_the_one_in_which_the_times_span_a_sweep(unit_s):
    assert np.allclose(point_times(timed("time", OFFSETS_S / unit_s), ns(50)).offsets_s, OFFSETS_S, atol=1e-6)


def test_times_by_another_clock_than_the_stamps_begin_at_the_stamp():
    times = point_times(timed("timestamp", 1.59e9 + OFFSETS_S), ns(1.7e9))
    assert np.allclose(times.offsets_s, OFFSETS_S, atol=1e-6)


def test_a_few_wild_times_are_put_in_the_middle_of_the_sweep():
    values = 1.7e9 + OFFSETS_S
    values[[5, 900, 3000]] = 0, np.nan, 1e30
    times = point_times(timed("timestamp", values), ns(1.7e9))
    assert np.allclose(times.offsets_s[[5, 900, 3000, -1]], (0.05, 0.05, 0.05, 0.1), atol=1e-4)


@pytest.mark.parametrize("driver", LAYOUTS)
def test_a_field_of_noise_or_no_field_gives_no_times(driver):
    assert point_times(in_layout(POINTS, driver), ns(10)) is None


def test_one_time_for_all_points_is_no_sweep():
    assert point_times(timed("timestamp", np.full(len(POINTS), 1.7e9)), ns(1.7e9)) is None


def test_deskewing_moves_each_point_by_the_travel_until_its_time():
    velocity = Velocity(np.array([15, 1, -0.5, 0.5, -1, 5]), np.array([2, 0, 1, 3, 0, -9.0]))
    wanted = [apply(velocity.travel(t), p) for p, t in zip(POINTS[::50], OFFSETS_S[::50], strict=True)]
    assert np.allclose(velocity.deskew(POINTS, OFFSETS_S)[::50], wanted, atol=1e-3)


def test_a_screw_is_the_limit_of_many_small_steps():
    twist = np.array([3, 1, -2, 0.4, -0.9, 1.3])
    assert np.allclose(np.linalg.matrix_power(screw(twist / 1024), 1024), screw(twist), atol=1e-6)
    assert np.allclose(twist_of(screw(twist)), twist)


def test_deskewing_lowers_the_residual_between_real_sweeps():
    data_folder()
    from benchmarks.motion import real_sweep_residuals_m

    assert all(deskewed < skewed for skewed, deskewed in real_sweep_residuals_m())
