import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from commands import pcreg
from support import POSE_A, ROOT, assert_bad_input, assert_pose, in_layout, rig_pair

from pcreg_ros.geometry.transforms import apply, from_rpy, invert
from pcreg_ros.io.files import read_file, write_file
from pcreg_ros.runtime.compiling import COMPILING


@pytest.fixture
def folder(tmp_path, street, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(in_layout(street.source, "velodyne"), tmp_path / "source.pcd")
    np.save("target.npy", street.target)
    return tmp_path


def test_json_output_and_plot(folder, street):
    run = pcreg(
        "register", "source.pcd", "target.npy", "--json", "--output", "new/moved.ply", "--plot", "plot.png"
    )
    (line,) = run.stdout.splitlines()
    result, moved = json.loads(line), read_file(folder / "new/moved.ply")
    assert (run.returncode, run.stderr.replace(f"pcreg: {COMPILING}\n", "")) == (0, "")
    assert {"accepted", "reason", "fitness", "rmse", "covariance", "timings"} < set(result)
    assert_pose(result["T_target_source"], street.T_target_source)
    assert np.allclose(moved.xyz, apply(np.array(result["T_target_source"]), street.source), atol=1e-4)
    assert np.array_equal(moved.records["ring"], read_file(folder / "source.pcd").records["ring"])
    assert (folder / "plot.png").read_bytes().startswith(b"\x89PNG")
    (folder / "last.json").write_text(line)
    assert (
        json.loads(pcreg("register", "source.pcd", "target.npy", "--json", "--guess", "last.json").stdout)[
            "method"
        ]
        == "guess"
    )


def test_the_pose_is_told_in_degrees_with_a_deviation_that_fits_its_error(folder, street):
    text = pcreg("register", "source.pcd", "target.npy").stdout
    xyz, rpy, deviation_mm = re.search(
        r"xyz (.*) m, roll pitch yaw (.*) deg, deviation (\S+) mm", text
    ).groups()
    assert_pose(
        from_rpy(np.radians(np.array(rpy.split(), float)), np.array(xyz.split(), float)),
        street.T_target_source,
    )
    assert 0 < float(deviation_mm) < 30
    assert "rmse" not in text


def test_a_rejected_pose_exits_1_and_writes_no_cloud(folder):
    np.save("elsewhere.npy", rig_pair("lidar", 1).target)
    run = pcreg("register", "source.pcd", "elsewhere.npy", "--output", "moved.pcd", "--plot", "plot.png")
    assert (run.returncode, run.stdout[:8]) == (1, "REJECTED")
    assert (folder / "plot.png").exists()
    assert not (folder / "moved.pcd").exists()


def test_options_override_the_nodes_config(folder):
    (folder / "node.yaml").write_text(
        "/**:\n  ros__parameters: {use_sim_time: true, mode: track, source_max_range_m: 1e-1}\n"
    )
    assert (
        "the source has 0 valid"
        in pcreg("register", "source.pcd", "target.npy", "--config", "node.yaml").stdout
    )
    overridden = ("--source-max-range-m", "90", "--target-box-m", "-70,-70,-9,70,70,30", "--no-polish")
    assert pcreg(
        "register", "source.pcd", "target.npy", "--config", "node.yaml", *overridden
    ).stdout.startswith("accepted")
    assert (
        pcreg("register", "source.pcd", "target.npy", "--config", ROOT / "config/pcreg.yaml").returncode == 0
    )


def test_a_scan_is_aligned_to_a_cad_mesh_in_millimetres(tmp_path):
    o3d = pytest.importorskip("open3d")
    from pcreg_ros.simulation import things
    from pcreg_ros.simulation.mesh import Mesh, stand
    from pcreg_ros.simulation.sensors import range_scanner

    rng, mesh = np.random.default_rng(3), Mesh()
    things.figurine(mesh, rng, stand(0, 0))
    cad = o3d.t.geometry.TriangleMesh(mesh.merged.vertices * 1000, mesh.merged.triangles).to_legacy()
    o3d.io.write_triangle_mesh(str(tmp_path / "part.stl"), cad.compute_triangle_normals())
    T_part_scanner = POSE_A @ invert(stand(2.5, 0))
    T_part_scanner[:3, 3] -= POSE_A[:3, 3]
    np.savetxt(tmp_path / "scan.xyz", range_scanner(rng).scan(rng, [mesh], T_part_scanner))
    run = pcreg(
        "register", tmp_path / "scan.xyz", tmp_path / "part.stl", "--target-unit-m", "0.001", "--json"
    )
    assert run.returncode == 0
    assert_pose(json.loads(run.stdout)["T_target_source"], T_part_scanner, 0.5, 0.02)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere.pcd", "target.npy"], ["nowhere.pcd", "No such file"]),
        (["source.pcd", "cut.pcd"], ["cut.pcd", "truncated"]),
        (["source.pcd", "cut.ply"], ["cut.ply", "truncated"]),
        (["source.pcd", "typo.yaml"], ["typo.yaml", "unknown format"]),
        (["source.pcd", "target.npy", "--polsh"], ["--polish"]),
        (["source.pcd", "target.npy", "--config", "typo.yaml"], ["typo.yaml", "did you mean 'attempts'"]),
        (["source.pcd", "target.npy", "--guess", "1 2"], ["--guess has 2 numbers"]),
        (["source.pcd", "target.npy", "--output", "./target.npy"], ["never overwritten"]),
        (["source.pcd", "target.npy", "--output", "a.las"], ["a.las", "can be written as"]),
        (["source.pcd", "target.npy", "--model", "~maps/w"], ["~maps/w", "did you mean ~/maps/w"]),
        (["source.pcd"], ["Missing argument"]),
    ],
)
def test_bad_input_exits_2_with_one_line(folder, arguments, words):
    (folder / "cut.pcd").write_bytes((folder / "source.pcd").read_bytes()[:5000])
    vertices = "element vertex 3\nproperty float x\nproperty float y\nproperty float z"
    mesh_header = f"{vertices}\nelement face 1\nproperty list uchar int vertex_indices"
    (folder / "cut.ply").write_text(f"ply\nformat ascii 1.0\n{mesh_header}\nend_header\n0 0 0\n")
    (folder / "typo.yaml").write_text("atempts: 2")
    run = pcreg("register", *arguments)
    assert_bad_input(run, *words)
    assert not run.stdout


@pytest.mark.parametrize(
    ("fault", "words"), [("bytes(2**60)", "out of memory"), ("1 / 0", "unexpected ZeroDivisionError")]
)
def test_anything_unexpected_exits_2_with_one_line(folder, fault, words):
    code = f"from pcreg_ros import cli; from pcreg_ros.io import files; files.read_file = lambda _: {fault}"
    command = [sys.executable, "-c", f"{code}\ncli.main()", "register", "source.pcd", "target.npy"]
    assert_bad_input(subprocess.run(command, capture_output=True, text=True, check=False), words)


def test_a_closed_pipe_is_not_taken_for_a_rejection(folder):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pcreg_ros.cli", "register", "source.pcd", "target.npy"]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert_bad_input(run, "the output was closed")


def test_every_summary_in_the_help_is_whole():
    text = " ".join(pcreg("--help").stdout.partition("Commands:")[2].split())
    assert "or list its cloud topics." in text
    assert "..." not in text


def test_the_version_is_the_packages():
    (version,) = re.findall("<version>(.*)</version>", (ROOT / "package.xml").read_text())
    run = pcreg("--version")
    assert (run.returncode, run.stdout) == (0, f"pcreg {version}\n")


def test_compiling_is_announced_once_and_loading_from_the_cache_is_not(tmp_path):
    code = (
        "import numpy as np; from pcreg_ros.cli.common import say_when_compiling; say_when_compiling();"
        "from pcreg_ros.geometry.voxels import voxelise; voxelise(np.eye(3), 1.0); voxelise(np.eye(3), 1)"
    )
    command, environment = [sys.executable, "-c", code], {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    said = [
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
        for _ in range(2)
    ]
    assert said == [f"pcreg: {COMPILING}\n", ""]


def test_help_loads_no_heavy_library():
    code = "import sys, pcreg_ros.cli; assert not {'numpy', 'torch', 'open3d', 'rclpy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert "register" in pcreg("--help").stdout
