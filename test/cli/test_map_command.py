import json

import numpy as np
import pytest
from bag_forms import write_bag
from commands import pcreg
from support import assert_bad_input, assert_pose, cloud_message, needs_open3d, rig

from pcreg_ros.geometry.transforms import apply, from_quaternion, invert
from pcreg_ros.io.files import read_file, write_file
from pcreg_ros.io.point_cloud import PointCloud

needs_open3d()

from pcreg_ros.simulation import drives, places  # noqa: E402

START_S = 1.7e9


def recorded(drive, stamps_s, first_s=START_S):
    rng = np.random.default_rng(0)
    times_s = first_s + np.arange(len(stamps_s)) / 10
    return [
        ("/points", t, cloud_message(drive.sweep(rng, s), "top", t))
        for t, s in zip(times_s, stamps_s, strict=True)
    ]


def poses_in(path):
    rows = np.loadtxt(path, ndmin=2)
    return rows[:, 0], [from_quaternion(row[4:], row[1:4]) for row in rows]


def test_a_lap_gives_a_map_with_its_intensity_a_trajectory_and_a_picture(tmp_path):
    route, lap_s = drives.circuit([(x, y, 1.5) for x, y in ((0, -8), (8, 0), (0, 8), (-8, 0))], 4, 4)
    drive = drives.Drive(places.lot(1).mesh, route, 2.2 * lap_s)
    entries = recorded(drive, drive.stamps_s)
    entries[20] = (*entries[20][:2], cloud_message(np.zeros((0, 3)), "top", entries[20][1]))
    run = pcreg("map", write_bag(tmp_path / "bag", entries), "--json", cwd=tmp_path)
    summary, (stamps_s, poses) = json.loads(run.stdout), poses_in(tmp_path / "map.tum")
    assert (run.returncode, summary["left_out"]) == (0, {"too_few_points": 1})
    assert summary["loops"] > 0
    assert np.allclose(stamps_s - START_S, np.delete(drive.stamps_s, 20), atol=1e-4)
    for stamp_s, T in zip(stamps_s, poses, strict=True):
        assert_pose(T, invert(drive.pose(0)) @ drive.pose(stamp_s - START_S), 0.5, 0.1)
    made = read_file(tmp_path / "map.pcd")
    heights_m = apply(drive.pose(0), made.xyz)[:, 2]
    assert np.median(np.abs(heights_m)) < 0.03
    assert 3 < np.median(made.records["intensity"]) < 30  # the simulator's is the range
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_a_folder_is_read_in_the_order_of_its_numbers(tmp_path):
    (_, drive), rng, folder = rig().driven(10), np.random.default_rng(0), tmp_path / "scans"
    for number in range(12):
        write_file(PointCloud.from_xyz(drive.sweep(rng, number / 10, 0).xyz), folder / f"scan{number}.pcd")
    (folder / "poses.txt").write_text("not a cloud")
    (folder / "scan5.pcd").write_text("cut off")
    run = pcreg("map", folder, "--output", tmp_path / "site.ply")
    assert "11 of 12 scans placed; left out: 1 unreadable" in run.stdout
    assert "scan5.pcd" in run.stderr
    assert poses_in(tmp_path / "site.tum")[1][-1][0, 3] == pytest.approx(11, abs=0.05)


def test_a_track_that_joins_nothing_is_reported_and_left_out(tmp_path):
    here, there = (
        recorded(drives.street(0), np.arange(14) / 10),
        recorded(drives.street(5), np.arange(9) / 10, START_S + 1.4),
    )
    bag = write_bag(tmp_path / "bag", here + there)
    (tmp_path / "map.pcd").write_text("an earlier map")
    run = pcreg("map", bag, cwd=tmp_path)
    assert (run.returncode, (tmp_path / "map.pcd").read_text()) == (1, "an earlier map")
    assert "map.partial1.pcd: " in run.stdout
    assert "scans 18 to 22 could not be joined" in run.stdout
    assert len(poses_in(tmp_path / "map.partial1.tum")[1]) == 14
    run = pcreg("bag", bag, "--source", "/points", "--trajectory", tmp_path / "odometry.tum")
    assert (run.returncode, len(poses_in(tmp_path / "odometry.tum")[1])) == (1, 14)


def test_bad_input_exits_2_with_one_line(tmp_path):
    bag = write_bag(
        tmp_path / "bag", [(topic, 1, cloud_message(np.ones((9, 3)), "top", 1)) for topic in ("/a", "/b")]
    )
    (tmp_path / "nothing").mkdir()
    assert_bad_input(pcreg("map", bag, cwd=tmp_path), "give --source", "/a, /b")
    assert_bad_input(pcreg("map", tmp_path / "nothing", cwd=tmp_path), "neither a bag nor cloud files")
    assert_bad_input(pcreg("map", bag, "--output", tmp_path / "map.doc"), "can be written as")
    run = pcreg("map", bag, "--source", "/a", cwd=tmp_path)
    assert (run.returncode, (tmp_path / "map.pcd").exists()) == (1, False)
