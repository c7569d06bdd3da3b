import shlex
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from feeder import Feeder
from support import (
    POSE_A,
    POSE_B,
    assert_pose,
    cloud_message,
    ns,
    rig,
    rig_pair,
    scan,
    tf_message,
)

from pcreg_ros import Settings
from pcreg_ros.geometry.transforms import apply, from_quaternion, from_rpy, invert, perturb, rigid
from pcreg_ros.io.bags.writer import build
from pcreg_ros.io.files import write_file
from pcreg_ros.io.messages import Edge
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.stream.events import (
    PairRegistered,
    PairsDropped,
    Saved,
    SaveFailed,
    StaticTransformsChanged,
    TransformDue,
)
from pcreg_ros.stream.health import Publishers
from pcreg_ros.stream.notices import StreamCode
from pcreg_ros.stream.settings import StreamSettings


@pytest.mark.parametrize(
    ("frames", "settings", "wanted"),
    [
        (("/robot/link/side", "/top"), {}, ("top", "robot/link/side")),
        (("/livox_frame", "livox_frame"), {}, ("livox_frame", "livox_frame_registered")),
        (("", "livox_frame"), {"source_frame": "/left", "target_frame": "right"}, ("right", "left")),
    ],
)
def test_frames_are_stripped_overridden_and_kept_distinct(street, frames, settings, wanted):
    feeder = Feeder(frames, **settings)
    feeder.feed(street.source, street.target)
    assert [(edge.parent, edge.child) for edge in feeder.edges] == [wanted]


def test_our_own_transform_coming_back_is_not_taken_for_a_parent(street):
    feeder = Feeder()
    feeder.feed(street.source, street.target)
    feeder.session.add_tf(build.tf(feeder.edges), static=False)
    feeder.feed(street.source, street.target)
    assert [edge.child for edge in feeder.edges] == ["side"]


def test_an_empty_frame_id_is_dropped_with_the_remedy(street, caplog):
    Feeder().session.add_cloud("source", cloud_message(street.source, "", 1), 0, 0)
    assert "set source_frame" in caplog.text


def test_a_result_far_from_the_urdf_is_published_beside_it_with_a_warning(street, caplog):
    feeder = Feeder()
    feeder.urdf(("base", "top", POSE_A), ("base", "side", POSE_A))
    feeder.feed(street.source, street.target)
    (edge,) = feeder.edges
    assert edge.child == "side_registered"
    assert_pose(edge.T_parent_child, street.T_target_source)
    assert "far from the tf tree's top -> side" in caplog.text


def test_the_urdf_guides_a_narrow_camera_into_a_lidar_scan():
    simulated = replace(rig("depth", 1), target=replace(rig().target, min_range_m=0.3))
    pair, feeder = scan(simulated), Feeder()
    feeder.urdf(
        ("top", "side", perturb(pair.T_target_source, np.array([0.1, -0.1, 0.05, 0.03, 0.03, -0.05])))
    )
    result = feeder.feed(pair.source, pair.target)
    assert result.accepted
    assert_pose(result.T_target_source, pair.T_target_source, 0.5, 0.05)


def test_clouds_in_millimetres_never_reach_tf_unless_declared(street):
    assert "source_unit_m" in Feeder().feed(street.source * 1000, street.target * 1000).reason
    feeder = Feeder(source_unit_m=0.001, target_unit_m=0.001)
    feeder.feed(street.source * 1000, street.target * 1000)
    assert_pose(feeder.edges[0].T_parent_child, street.T_target_source)


def test_tracking_skips_the_network_and_recovers_from_a_jump(street):
    feeder = Feeder(mode="track")
    assert [feeder.feed(street.source, street.target).method for _ in range(2)] == ["network", "guess"]
    for jump in (POSE_B, from_rpy((3, 1, 2), (90, -40, 5)), rigid(None, (4, 0, 0))):
        result = feeder.feed(apply(jump, street.source), street.target)
        assert result.accepted
        assert_pose(result.T_target_source @ jump, street.T_target_source)


def test_a_rejected_pair_publishes_nothing_and_keeps_the_last_pose(street):
    feeder = Feeder(mode="track")
    feeder.feed(street.source, street.target)
    assert not feeder.feed(rig_pair("lidar", 1).source, street.target).accepted
    assert not feeder.edges
    assert feeder.feed(street.source, street.target).method == "guess"


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """A map 500 m long, of two streets end to end, as a mesh and as a file."""
    from pcreg_ros.simulation.mesh import Mesh, Solid

    halves = [rig("lidar", seed).mesh.merged for seed in (0, 2)]
    mesh = Mesh(
        [
            Solid(half.vertices + np.array([x, 0, 0]), half.triangles)
            for half, x in zip(halves, (0, 260), strict=True)
        ]
    )
    rng, poses = np.random.default_rng(0), [rigid(None, (x, 0, 2)) for x in range(-120, 390, 10)]
    points = np.concatenate([apply(T, rig().target.scan(rng, [mesh], T)[::3]) for T in poses])
    assert np.ptp(points[:, 0]) > 500
    path = tmp_path_factory.mktemp("map") / "town.pcd"
    write_file(PointCloud.from_xyz(points), path)
    return mesh, path


@pytest.mark.parametrize("mode", ["register", "track"])
def test_a_robot_is_localised_along_a_500_m_map(town, mode):
    mesh, path = town
    feeder, rng = Feeder(target_file=str(path), mode=mode), np.random.default_rng(1)
    T_base_side, T_map_odom = from_rpy((0, 0.05, 2), (0.5, 0, 1.8)), from_rpy((0, 0, 0.7), (30, -8, 0))
    feeder.urdf(("base_link", "side", T_base_side))

    def drive_to(x_m):
        T_map_base = from_rpy((0, 0, 0.2), (x_m, 1, 0))
        feeder.session.add_tf(
            tf_message("odom", "base_link", invert(T_map_odom) @ T_map_base, feeder.now_s + 0.1), static=False
        )
        return feeder.feed(rig().source.scan(rng, [mesh], T_map_base @ T_base_side)), T_map_base

    for x_m in (300, 299, 270, 40, 39, -40):
        result, T_map_base = drive_to(x_m)
        assert result.accepted
        (edge,) = feeder.edges
        assert (edge.parent, edge.child) == ("map", "odom")
        assert_pose(edge.T_parent_child @ invert(T_map_odom) @ T_map_base, T_map_base, 0.3, 0.1)


ODD = "a: 'b' \"c\" <d> $(e)"
STRAIGHT_UP = from_rpy((0.3, np.pi / 2, 0), (1, 0, 0))
TREES = {
    "one tree": ([("base", "top", POSE_A), ("base", ODD, STRAIGHT_UP), (ODD, "side", POSE_B)], "base", ODD),
    "two trees": ([("base", "top", POSE_A), (ODD, "side", POSE_B)], "base", ODD),
    "target below source": ([("side", ODD, POSE_A), (ODD, "top", POSE_B)], "side", ODD),
    "no tree": ([], "top", "side"),
}


@pytest.mark.parametrize("tree", TREES)
def test_the_urdf_origin_and_the_command_compose_back_to_the_result(street, tmp_path, tree):
    edges, parent, child = TREES[tree]
    feeder = Feeder(calibration_file=tmp_path / "c.yaml")
    feeder.urdf(*edges)
    T_measured = feeder.feed(street.source, street.target).T_target_source
    report = yaml.safe_load(feeder.session.save().read_text())
    joint = ElementTree.fromstring(f"<joint>{report['urdf_joint']['xml']}</joint>")
    assert (joint.find("parent").get("link"), joint.find("child").get("link")) == (parent, child)
    assert ("change_m" in report["urdf_joint"]) == ((parent, child) in [edge[:2] for edge in edges])
    origin = from_rpy(*(np.array(joint.find("origin").get(name).split(), float) for name in ("rpy", "xyz")))
    words = shlex.split(report["static_transform_publisher"])
    given = dict(zip(words[4::2], words[5::2], strict=True))
    T_given = from_quaternion(
        [float(given[f"--q{a}"]) for a in "xyzw"], [float(given[f"--{a}"]) for a in "xyz"]
    )
    for pasted in ((parent, child, origin), (given["--frame-id"], given["--child-frame-id"], T_given)):
        robot = type(feeder.session.tree)()
        for edge in (*edges, pasted):
            robot.add(Edge(*edge, 0, static=True))
        source = pasted[1] if pasted[1].endswith("_registered") else "side"
        assert_pose(robot.lookup("top", source, 0), T_measured, 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("live", "events"),
    [
        (True, [TransformDue, PairsDropped, PairRegistered]),
        (False, [TransformDue] * 3 + [PairRegistered] * 3),
    ],
)
def test_only_a_live_session_drops_pairs_for_the_newest(street, live, events):
    feeder = Feeder(live=live)
    for _ in range(3):
        feeder.add(street.source, street.target)
    assert feeder.step() == events
    assert feeder.edges[-1].stamp_ns == ns(feeder.now_s)
    assert feeder.session.health.counts.dropped == (2 if live else 0)
    assert feeder.step() == []


def test_a_parent_that_comes_while_a_pair_is_registered_is_respected(street):
    feeder = Feeder(live=True)
    feeder.add(street.source, street.target)
    feeder.step(catch_up=lambda: feeder.urdf(("housing", "side", POSE_B)))
    assert [edge.child for edge in feeder.edges] == ["housing"]


def test_a_recording_is_saved_at_its_end(street, tmp_path):
    feeder = Feeder(calibration_file=tmp_path / "pose.yaml")
    feeder.feed(street.source, street.target)
    assert not (tmp_path / "pose.yaml").exists()
    assert feeder.session.step(flush=True) == [Saved(tmp_path / "pose.yaml")]
    assert_pose(
        yaml.safe_load((tmp_path / "pose.yaml").read_text())["T_target_source"], street.T_target_source
    )


def test_a_calibration_that_cannot_be_saved_is_still_published(tmp_path):
    path = tmp_path / "a file" / "rig.yaml"
    feeder = Feeder(live=True, mode="calibrate", calibration_pairs=2, calibration_file=path)
    (tmp_path / "a file").touch()
    feeder.watch(rig(), 2)
    assert [type(event) for event in feeder.events] == [StaticTransformsChanged, PairRegistered, SaveFailed]
    assert feeder.step() == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("map.npy", "is an input"),
        ("node.yaml", "is no calibration file"),
        ("map.npy/c.yaml", "cannot be written"),
    ],
)
def test_a_calibration_file_that_would_cost_data_is_refused_at_the_start_on_a_change_and_on_saving(
    street, tmp_path, name, words
):
    np.save(tmp_path / "map.npy", street.target)
    (tmp_path / "node.yaml").write_text("pcreg: {ros__parameters: {mode: calibrate}}")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    files = {"target_file": tmp_path / "map.npy", "calibration_file": tmp_path / name}
    with pytest.raises(ValueError, match=words):
        Feeder(live=True, mode="calibrate", **files)
    feeder = Feeder(live=True, **files)
    with pytest.raises(ValueError, match=words):
        feeder.session.configure(replace(feeder.session.settings, mode="calibrate"))
    assert feeder.feed(street.source).accepted
    with pytest.raises(ValueError, match=words):
        feeder.session.save()
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_one_pairs_pose_replaces_a_pose_but_never_a_calibration(street, tmp_path):
    path = tmp_path / "rig.yaml"
    posing = Feeder(live=True, calibration_file=path)
    posing.feed(street.source, street.target)
    assert posing.session.save() == posing.session.save() == path
    Feeder(live=True, mode="calibrate", calibration_pairs=2, calibration_file=path).watch(rig(), 3)
    with pytest.raises(ValueError, match="holds a calibration"):
        posing.session.save()
    with pytest.raises(ValueError, match="set mode to calibrate"):
        Feeder(calibration_file=path)
    assert yaml.safe_load(path.read_text())["pairs"] == 2


def test_the_status_has_a_code_for_each_state_of_the_streams(street):
    feeder = Feeder(live=True, mode="calibrate", pairing="stamp")
    publishers = {name: Publishers(f"/{name}", "advice") for name in feeder.session.sensors}

    def status_after(seconds):
        feeder.now_s += seconds
        feeder.step()
        return feeder.session.check_health(publishers)

    assert status_after(0).code is StreamCode.WAITING_FOR_FIRST_PAIR
    assert status_after(4).code is StreamCode.SILENT_INPUT
    feeder.add(street.source, None)
    feeder.now_s += 1
    feeder.add(None, street.target)
    assert status_after(1).code is StreamCode.STAMPS_NEVER_MATCH
    feeder.add(street.source[:10], street.target)
    status = status_after(0)
    assert (status.code, status.ok) == (Code.TOO_FEW_POINTS, False)
    assert status.values["calibration_code"] == "waiting_for_accepted_pair"
    feeder.add(street.source, street.target)
    assert status_after(0).ok
    status = status_after(4)
    assert (status.code, status.values["verdict_code"]) == (StreamCode.SILENT_INPUT, "aligned")
    assert status.values["calibration_code"] == "waiting_for_second_scan"


@pytest.mark.parametrize(
    "change",
    [
        {"mode": "register"},
        {"source_frame": "left"},
        {"target_frame": "right"},
        {"invert_tf": True},
        {"target_file": "map.npy"},
    ],
    ids=str,
)
def test_a_setting_that_changes_what_poses_mean_forgets_them(street, tmp_path, monkeypatch, change):
    monkeypatch.chdir(tmp_path)
    np.save("map.npy", street.target)
    feeder = Feeder(mode="track")
    feeder.feed(street.source, street.target)
    feeder.session.configure(replace(feeder.session.settings, **change))
    with pytest.raises(ValueError, match="nothing to save"):
        feeder.session.save()
    assert feeder.feed(street.source, street.target).method == "network"


def test_a_change_of_unit_forgets_the_pose(street):
    feeder = Feeder(mode="track")
    assert feeder.feed(street.source, street.target).accepted
    feeder.session.configure(replace(feeder.session.settings, engine=Settings(source_unit_m=0.001)))
    with pytest.raises(ValueError, match="nothing to save"):
        feeder.session.save()


def test_any_other_setting_keeps_the_last_pose(street):
    feeder = Feeder(mode="track")
    feeder.feed(street.source, street.target)
    feeder.session.configure(replace(feeder.session.settings, max_pair_gap_s=0.2))
    assert feeder.feed(street.source, street.target).method == "guess"


def test_a_refused_change_of_settings_changes_nothing(street):
    feeder = Feeder()
    with pytest.raises(ValueError, match=r"nowhere\.pcd"):
        feeder.session.configure(StreamSettings(mode="track", target_file="nowhere.pcd"))
    assert feeder.session.settings.mode == "register"
    assert feeder.feed(street.source, street.target).accepted
