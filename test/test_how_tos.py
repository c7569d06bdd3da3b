import json
import re
import shlex

import numpy as np
import pytest
from commands import pcreg_from_cold
from support import ROOT, needs_open3d

from pcreg_ros.geometry.transforms import pose_error

HOW_TOS = (ROOT / "docs/how-to.md").read_text().split("\n## ")[1:]
BRIEF_TRAINING = ["--steps", 2, "--validation-pairs", 2, "--verdict-trials", 2]


@pytest.mark.parametrize("how_to", HOW_TOS, ids=lambda text: text.splitlines()[0])
def test_a_how_to_runs_in_an_empty_folder(how_to, tmp_path):
    needs_open3d()
    commands = re.findall(r"^pcreg (.*)", how_to, re.MULTILINE)
    assert len(commands) >= 2
    for words in map(shlex.split, commands):
        run = pcreg_from_cold(*words, *(BRIEF_TRAINING if words[0] == "finetune" else []), cwd=tmp_path)
        assert run.returncode == 0 or "no better" in run.stdout, (words, run.stdout, run.stderr)


@pytest.mark.parametrize(
    ("options", "inputs"),
    [
        (["--files"], ["source.pcd", "target.pcd"]),
        (["--sensors", "part"], ["scan.ply", "model.stl", "--target-unit-m", 0.001]),
    ],
)
def test_simulated_files_fit_at_the_pose_that_is_printed(options, inputs, tmp_path):
    needs_open3d()
    truth = json.loads(pcreg_from_cold("simulate", tmp_path / "new", *options, "--json").stdout)
    found = json.loads(pcreg_from_cold("register", *inputs, "--json", cwd=tmp_path / "new").stdout)
    off_deg, off_m = pose_error(np.array(found["T_target_source"]), np.array(truth["T_target_source"]))
    assert off_deg < 0.5
    assert off_m < 0.03
