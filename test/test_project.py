import ast
import re
import shlex
from collections import Counter

import numpy as np
import pytest
from support import ROOT, needs_open3d, pcreg, rig

from pcreg_ros.io.files import write_file
from pcreg_ros.io.point_cloud import PointCloud
from tools import reference

# Each layer, from the top, and the libraries that nothing below it may import.
LAYERS = {
    "cli": {"typer"},
    "ros": {"rclpy", "launch", "launch_ros"},
    "evaluation": set(),
    "learning": set(),
    "simulation": set(),
    "stream": set(),
    "motion": set(),
    "io": {"open3d", "rosbags"},
    "registration": set(),
    "models": set(),
    "runtime": set(),
    "geometry": set(),
    "options": set(),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = list(LAYERS)[: list(LAYERS).index(layer)]
    forbidden = {f"pcreg_ros.{name}" for name in above}.union(*(LAYERS[name] for name in above))
    forbidden |= {"rclpy"} if layer == "cli" else set()
    files = [*ROOT.glob(f"pcreg_ros/{layer}/**/*.py"), *ROOT.glob(f"pcreg_ros/{layer}.py")]
    assert files
    assert not [
        (f.name, name)
        for f in files
        for name in imports(f)
        if any(f"{name}.".startswith(f"{x}.") for x in forbidden)
    ]


def test_every_package_has_its_layer():
    assert {path.parent.name for path in ROOT.glob("pcreg_ros/*/__init__.py")} <= set(LAYERS)


def test_files_share_a_name_only_where_they_share_a_job():
    names = Counter(path.stem for path in ROOT.glob("pcreg_ros/**/*.py"))
    assert {name for name, count in names.items() if count > 1} <= {"__init__", "layers", "model", "settings"}


@pytest.mark.parametrize("path", reference.FILES, ids=lambda path: path.name)
def test_the_config_and_the_settings_page_are_current(path):
    assert path.read_text() == reference.FILES[path](), "run python -m tools.reference"


def test_links_in_the_docs_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        page.parent / link for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert len(links) > 10
    assert not [link for link in links if not link.exists()]


def test_the_commands_of_the_how_tos_run(tmp_path):
    needs_open3d()
    import open3d as o3d

    from pcreg_ros.simulation import things
    from pcreg_ros.simulation.mesh import Mesh, stand
    from pcreg_ros.simulation.sensors import range_scanner

    rng, part = np.random.default_rng(3), Mesh()
    things.figurine(part, rng, stand(0, 0))
    cad = o3d.t.geometry.TriangleMesh(part.merged.vertices * 1000, part.merged.triangles).to_legacy()
    o3d.io.write_triangle_mesh(str(tmp_path / "part.stl"), cad.compute_triangle_normals())
    clouds = {
        "part_scan.ply": range_scanner(rng).scan(rng, [part], stand(-2.5, 0)),
        "scan.pcd": rig().moved((3, 0, 0)).scan_target(rng),
    }
    for name, points in clouds.items():
        write_file(PointCloud.from_xyz(points), tmp_path / name)
    commands = re.findall(r"^pcreg (.*)", (ROOT / "docs/how-to.md").read_text(), re.MULTILINE)
    assert len(commands) >= 8
    for words in map(shlex.split, commands):
        shorter = {
            "finetune": ["--steps", 2, "--validation-pairs", 2, "--verdict-trials", 2],
            "simulate": ["--seconds", 0.8],
        }.get(words[0], [])
        run = pcreg(*words, *shorter, cwd=tmp_path)
        assert run.returncode == 0 or "no better" in run.stdout, (words, run.stdout, run.stderr)
