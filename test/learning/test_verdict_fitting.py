from dataclasses import replace

import numpy as np
from commands import pcreg
from support import assert_bad_input, needs_open3d

from pcreg_ros import register
from pcreg_ros.learning.verdict_fitting import Fitting, fit_verdict
from pcreg_ros.learning.verdict_training import fit_quantile
from pcreg_ros.models import weights


def test_a_quantile_fit_holds_its_share_of_each_kind():
    rng = np.random.default_rng(0)
    kinds = rng.integers(2, size=3000)
    values = 3 * kinds + rng.normal(0, 1 + kinds)
    rows = [{"kind": float(kind)} for kind in kinds]
    under = values < fit_quantile(rows, values, 0.9, None)(rows)
    assert all(0.85 < under[kinds == kind].mean() < 0.95 for kind in (0, 1))


def test_fit_verdict_moves_a_bad_verdict_towards_the_truth_and_keeps_the_network(tmp_path, street):
    needs_open3d()
    shipped = weights.load("prnet")
    *layers, last = shipped.verdict.duel.layers
    timid = replace(shipped.verdict.duel, layers=(*layers, replace(last, bias=last.bias - 12)))
    before, after = tmp_path / "before.safetensors", tmp_path / "after.safetensors"
    before.write_bytes(weights.to_bytes(replace(shipped, verdict=replace(shipped.verdict, duel=timid))))
    run = pcreg("fit-verdict", after, "--model", before, "--trials", 30)
    assert run.returncode == 0, run.stderr
    old, new = (register(street.source, street.target, model=path, attempts=1) for path in (before, after))
    assert new.confidence > 1.5 * old.confidence
    assert np.array_equal(new.matches, old.matches)
    assert "fitted further on 30 trials" in after.with_suffix(".md").read_text()
    assert_bad_input(pcreg("fit-verdict", after), "exists")


def test_the_covariance_can_be_fitted_alone():
    needs_open3d()
    shipped = weights.load("prnet")
    *layers, last = shipped.verdict.spread.layers
    wide = replace(shipped.verdict.spread, layers=(*layers, replace(last, bias=last.bias + 10)))
    before = replace(shipped, verdict=replace(shipped.verdict, spread=wide))
    after = fit_verdict(before, Fitting(10, covariance_only=True)).verdict
    assert after.spread.layers[-1].bias < wide.layers[-1].bias
    assert after.fit is shipped.verdict.fit
    assert after.duel is shipped.verdict.duel
