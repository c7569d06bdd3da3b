import ast
import re
from collections import Counter

import pytest
from support import ROOT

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
