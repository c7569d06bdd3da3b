import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LAYOUTS, POSE_A, UTM, cloud_message, data_folder, in_layout

from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.bags.records import typestore
from pcreg_ros.io.bags.writer import build
from pcreg_ros.io.messages import CLOUD_TYPE, DATATYPES, read_cloud
from pcreg_ros.io.point_cloud import PointCloud

POINTS = np.random.default_rng(0).normal(size=(96, 3)).astype(np.float32)


@pytest.mark.parametrize("height", [1, 8, 96])
@pytest.mark.parametrize("driver", LAYOUTS)
def test_every_drivers_layout_is_read_and_moved_with_its_other_bytes_kept(driver, height):
    sent = in_layout(POINTS, driver, height)
    cloud = read_cloud(cloud_message(sent, "a", 0))
    moved = read_cloud(cloud_message(cloud.moved(POSE_A), "a", 0))
    assert np.array_equal(cloud.xyz, POINTS)
    assert np.allclose(moved.xyz, apply(POSE_A, POINTS), atol=1e-5)
    assert np.array_equal(moved.bytes[:, 12:], sent.bytes[:, 12:])


@given(
    st.permutations(["x", "y", "z", "other"]),
    st.sampled_from("<>"),
    st.sampled_from([7, 8]),
    st.integers(0, 5),
    st.integers(0, 9),
)
def test_any_order_endianness_and_padding_give_the_same_points(names, order, datatype, gap, row_padding):
    kind = np.dtype(order + DATATYPES[datatype])
    stride = kind.itemsize + gap
    rows = np.zeros((8, 12 * 4 * stride + row_padding), np.uint8)
    for axis, values in zip("xyz", POINTS.T, strict=True):
        np.ndarray((8, 12), kind, rows, names.index(axis) * stride, (rows.shape[1], 4 * stride))[:] = (
            values.reshape(8, 12)
        )
    fields = [
        build.make("sensor_msgs/PointField", name=n, offset=i * stride, datatype=datatype, count=1)
        for i, n in enumerate(names)
    ]
    shape = {"height": 8, "width": 12, "point_step": 4 * stride, "row_step": rows.shape[1]}
    message = replace(
        cloud_message(POINTS, "a", 0), fields=fields, is_bigendian=order == ">", data=rows.ravel(), **shape
    )
    assert np.array_equal(read_cloud(message).xyz, POINTS)
    assert np.allclose(
        read_cloud(cloud_message(read_cloud(message).moved(POSE_A), "a", 0)).xyz,
        apply(POSE_A, POINTS),
        atol=1e-5,
    )


@given(
    st.sampled_from(["height", "width", "point_step", "row_step", "offset", "datatype", "count"]),
    st.integers(0, 2**32 - 1) | st.integers(0, 30),
)
def test_a_corrupt_number_gives_all_the_points_or_a_value_error(name, value):
    message = cloud_message(in_layout(POINTS, "velodyne", 8), "a", 0)
    setattr(message if hasattr(message, name) else message.fields[1], name, value)
    try:
        outcome = f"{len(read_cloud(message).moved(POSE_A).xyz)} moved"
    except ValueError as error:
        outcome = str(error)
    points = message.height * message.width  # a smaller width is a valid cloud with padded rows
    assert re.search(f"^{points} moved|bytes of data|overruns|among its fields|limit|step", outcome)


@pytest.mark.parametrize("row_step", [0, 12, 96 * 22, 5000])
def test_a_stale_row_step_is_ignored(row_step):
    message = replace(cloud_message(in_layout(POINTS, "velodyne", 8), "a", 0), row_step=row_step)
    assert np.array_equal(read_cloud(message).xyz, POINTS)


def test_faults_are_named():
    good = cloud_message(POINTS, "a", 0)
    for change, words in (
        ({"data": good.data[:-5]}, "1147 bytes of data do not fit 1 x 96 points"),
        ({"fields": good.fields[:2]}, r"no z among its fields \(x, y\)"),
        ({"width": 30_000_001}, "limit is 30,000,000"),
    ):
        with pytest.raises(ValueError, match=words):
            read_cloud(replace(good, **change))


def test_invalid_points_are_dropped_or_blanked_but_never_moved():
    points = POINTS.copy()
    points[0], points[1, 0], points[2, 2] = 0, np.nan, -np.inf
    assert np.allclose(in_layout(points, "zed").moved(POSE_A).xyz, apply(POSE_A, POINTS[3:]), atol=1e-5)
    organised = cloud_message(in_layout(points, "zed", 8).moved(POSE_A), "a", 0)
    assert (organised.height, organised.is_dense) == (8, False)
    assert np.array_equal(np.isnan(read_cloud(organised).xyz).all(1), np.arange(96) < 3)


def test_a_move_into_map_coordinates_widens_to_float64():
    sent = in_layout(POINTS, "ouster")
    moved = read_cloud(cloud_message(sent.moved(rigid(None, UTM)), "a", 0))
    assert np.abs(moved.xyz - UTM - POINTS).max() < 1e-6
    assert np.array_equal(moved.records["ring"], sent.records["ring"])


def test_normals_turn_and_units_become_metres():
    columns = dict(
        zip(["x", "y", "z", "normal_x", "normal_y", "normal_z"], np.tile(POINTS, 2).T, strict=True)
    )
    moved = PointCloud.from_columns(columns).moved(POSE_A, 0.001)
    assert np.allclose(moved.xyz, apply(POSE_A, POINTS / 1000), atol=1e-5)
    assert np.allclose(moved.records["normal_y"], POINTS @ POSE_A[1, :3], atol=1e-5)


def test_the_real_recordings_decode():
    folder = data_folder() / "recordings"
    lidar = read_cloud(typestore().deserialize_cdr((folder / "cloudini_lidar.cdr").read_bytes(), CLOUD_TYPE))
    assert lidar.records.itemsize == 26
    assert 2 < np.nanmedian(np.linalg.norm(lidar.xyz, axis=1)) < 50
    with Bag(folder / "moveit_depth_camera.bag") as bag:
        (camera,) = (read_cloud(record.message()) for record in bag.records(bag.cloud_topics))
    assert (camera.height, len(camera.xyz)) == (480, 640 * 480)
    assert 0.3 < np.nanmedian(camera.xyz[:, 2]) < 5


@pytest.mark.parametrize("driver", LAYOUTS)
def test_the_decoder_agrees_with_sensor_msgs_py(driver):
    reference = pytest.importorskip("sensor_msgs_py.point_cloud2")
    from pcreg_ros.ros import convert

    message = cloud_message(in_layout(POINTS, driver), "a", 0, convert.build)
    theirs, ours = reference.read_points(message), read_cloud(message).records
    assert all(np.array_equal(theirs[name], ours[name], equal_nan=True) for name in theirs.dtype.names)
