import json
import subprocess
import sys
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import pcreg
from safetensors.torch import load_file, save_file
from support import POSE_A, assert_bad_input, assert_pose, data_folder, rig

from pcreg_ros import register
from pcreg_ros.learning import feed, modelnet
from pcreg_ros.learning.checkpoint import load_checkpoint
from pcreg_ros.learning.examples import Examples, joined
from pcreg_ros.learning.objectives.paper import cycle_loss
from pcreg_ros.learning.objectives.prnet import PRNetLoss, PRNetObjective
from pcreg_ros.learning.recipe import Recipe
from pcreg_ros.learning.training import Machine, train
from pcreg_ros.models import weights
from pcreg_ros.models.unit_sphere import Motion
from pcreg_ros.simulation.known_pairs import Source

NARROW = ("width=32", "points=64", "keypoints=40", "neighbours=6")
SMALL = ("code=64", "head=64", "points=64")
BRIEFLY = ("--verdict-trials", 2)
TINY = Recipe(steps=2, seed=0, batch=2, learning_rate=1e-3, validation_pairs=2)


def losses_of(folder, recipe, every, source=None):
    lines = []
    train(folder, recipe, Machine("cpu", 1, every, lines.append), source)
    return losses_in(lines)


def losses_in(lines):
    return [float(line.split("loss ")[1].split(",")[0]) for line in lines if "loss" in line]


def few_pairs(shapes, count, protocol):
    points = modelnet.load(shapes, "train").points
    pairs = [
        modelnet.make_pair(np.random.default_rng(i), points[i], protocol, False, i) for i in range(count)
    ]
    return Source("a few pairs", lambda *_: pairs)


def test_the_default_model_learns_from_the_simulator_and_resumes(tmp_path, shapes):
    class KilledError(Exception):
        pass

    def kill(_):
        raise KilledError

    recipe = replace(TINY, steps=70, learning_rate=4e-3)
    with pytest.raises(KilledError):
        train(tmp_path, recipe, Machine("cpu", 1, 4, kill))
    run = pcreg(*(tmp_path if word == "OUT" else word for word in recipe.command.split()[1:]), *BRIEFLY)
    assert "resuming at step 4\nstep 70" in run.stderr
    (untrained, _), (trained, _) = recipe.objective(), recipe.objective()
    state = load_file(tmp_path / "checkpoint.safetensors")
    trained.load_state_dict({name: state[name] for name in trained.state_dict()})
    scenes = islice(recipe.source().independent_pairs(0, "test"), 12)
    examples = filter(None, (trained.example(np.random.default_rng(0), known) for known in scenes))
    assert np.median([(untrained(example) - trained(example)).item() for example in examples]) > 0.3
    assert_bad_input(pcreg("train", tmp_path, "--steps", 5), "holds another run", recipe.command)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("prnet", ("pose_weight=1", "temperature=0", "keypoint_choice=norm")),
        ("prnet-paper", (*NARROW, "passes=1", "matching=soft", "keypoints=64", "temperature=1")),
        ("prnet-paper", (*NARROW, "keypoint_choice=random", "discount=0.5", "match_weight=1")),
        ("prnet-paper", (*NARROW, "keypoint_choice=centre")),
        ("pcrnet", (*SMALL, "passes=1", "translation_weight=0.5")),
        ("pcrnet", (*SMALL, "adversary_weight=0.1")),
    ],
)
def test_each_variant_trains_all_its_weights_and_registers_deterministically(
    tmp_path, shapes, model, settings
):
    recipe = replace(TINY, model=model, data=shapes, set=settings)
    torch.manual_seed(0)
    before = dict(recipe.objective()[0].model.named_parameters())
    assert np.isfinite(losses_of(tmp_path, recipe, 2)).all()
    path = str(tmp_path / f"{model}.safetensors")
    assert not [
        name
        for name, after in weights.load(path).model.named_parameters()
        if after.ndim == 2 and torch.equal(after, before[name])
    ]
    pair = few_pairs(shapes, 1, "paper").draw()[0]
    assert np.array_equal(
        *(register(pair.source, pair.target, model=path, polish=False).T_target_source for _ in range(2))
    )


def test_the_full_width_paper_model_overfits_a_few_pairs(tmp_path, shapes):
    recipe = replace(
        TINY, model="prnet-paper", steps=30, learning_rate=1e-3, set=("points=96", "keypoints=64")
    )
    assert sum(p.numel() for p in weights.build("prnet-paper", {}).parameters()) == pytest.approx(
        5.7e6, rel=0.03
    )
    losses = losses_of(tmp_path, recipe, 5, few_pairs(shapes, 2, "whole"))
    assert min(losses[-2:]) < losses[0] / 3


def test_pcrnet_is_pretrained_by_classification_and_then_learns_poses(tmp_path, shapes):
    recipe = replace(
        TINY, model="pcrnet", steps=120, batch=4, learning_rate=3e-3, set=(*SMALL, "task=classify")
    )
    source = few_pairs(shapes, 4, "whole")
    first = losses_of(tmp_path / "a", recipe, 40, source)
    second = losses_of(
        tmp_path / "b", replace(recipe, init=str(tmp_path / "a/pcrnet.safetensors"), set=()), 40, source
    )
    assert first[-1] < first[0] / 2
    assert second[-1] < second[0] / 2
    assert len(weights.load(str(tmp_path / "b/pcrnet.safetensors")).runs) == 2


def test_the_cycle_loss_is_a_true_composition():
    motion = Motion.of(torch.tensor(POSE_A, dtype=torch.float32)[None])
    assert cycle_loss(motion, motion.inverse()) < 1e-10
    assert cycle_loss(motion, Motion(motion.rotation.mT, -motion.translation)) > 1


def test_two_ranks_train_one_model_on_different_pairs(tmp_path, shapes):
    options = [
        "--model",
        "pcrnet",
        "--data",
        shapes,
        "--steps",
        3,
        "--validation-pairs",
        2,
        *BRIEFLY,
        *(w for s in SMALL for w in ("--set", s)),
    ]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "-m",
        "pcreg_ros.cli",
    ]
    run = subprocess.run(
        list(map(str, [sys.executable, *torchrun, "train", tmp_path / "two", *options])),
        capture_output=True,
        text=True,
        check=False,
        timeout=180,
    )
    assert run.returncode == 0, run.stderr
    assert pcreg("train", tmp_path / "one", *options).returncode == 0
    two, one = (weights.load(str(tmp_path / name / "pcrnet.safetensors")) for name in ("two", "one"))
    assert two.runs[0].hardware.startswith("2 x")
    assert not torch.equal(two.model.like, one.model.like)


def test_workers_feed_different_pairs_and_the_same_ones_every_time(shapes):
    recipe = replace(TINY, model="pcrnet", data=shapes, set=SMALL)
    objective, _ = recipe.objective()

    def fed():
        examples = islice(feed.fresh_examples(objective, recipe.source(), 0, "test", 1, workers=2), 6)
        return [example.points.numpy().tobytes() for example in examples]

    first = fed()
    assert len(set(first)) == 6
    assert fed() == first


@pytest.mark.parametrize("reuse", [1, 4])
def test_a_pair_is_learned_from_about_as_often_as_asked(reuse):
    numbered = Examples(torch.arange(8000)).split(8 // reuse)
    batches = list(islice(feed.batches(iter(numbered), 8, reuse, np.random.default_rng(0)), 900))
    assert {len(batch.T_target_source.unique()) for batch in batches} == {8}
    draws = joined(batches).T_target_source.bincount()
    assert draws[300:1300].float().mean() == pytest.approx(reuse, rel=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(("model", "settings"), [("prnet", ()), ("prnet-paper", NARROW), ("pcrnet", SMALL)])
def test_cuda_trains_each_model_and_resumes(tmp_path, shapes, model, settings):
    recipe = replace(TINY, model=model, steps=120, batch=4, learning_rate=3e-3, set=settings)
    source, lines = few_pairs(shapes, 4, "whole"), []

    def stop(line):
        lines.append(line)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        train(tmp_path, recipe, Machine("cuda", 1, 10, stop, 2), source)
    train(tmp_path, recipe, Machine("cuda", 1, 10, lines.append, 2), source)
    assert lines[1] == "resuming at step 10"
    losses = losses_in(lines)
    assert losses[-1] < 0.8 * losses[0]


def test_a_checkpoint_with_the_tensor_names_of_format_1_resumes(tmp_path):
    old = Path(__file__).parents[1] / "models/format_1/prnet.safetensors"
    tensors = {f"model.{name}": tensor for name, tensor in load_file(old).items()}
    save_file(tensors, tmp_path / "checkpoint", {"progress": json.dumps({"command": "it", "step": 7})})
    trained = weights.load(str(old)).model
    fresh = PRNetObjective(weights.build("prnet", asdict(trained.architecture)), PRNetLoss())
    assert load_checkpoint(tmp_path / "checkpoint", fresh, [], "it").step == 7
    assert all(map(torch.equal, fresh.model.parameters(), trained.parameters()))


def test_a_misspelt_training_setting_is_suggested(tmp_path):
    assert_bad_input(pcreg("train", tmp_path, "--set", "widht=64"), "did you mean 'width'")


@pytest.mark.parametrize(
    ("model", "protocol", "median_deg"),
    [("prnet", "paper", 0.3), ("prnet-paper", "paper", 4), ("pcrnet", "whole", 4)],
)
def test_shipped_models_align_modelnet_shapes_without_the_polish(model, protocol, median_deg):
    from pcreg_ros.geometry.transforms import pose_error

    points = modelnet.load(data_folder() / "modelnet40", "test").points[::165]
    pairs = [
        modelnet.make_pair(np.random.default_rng(i), shape, protocol, False) for i, shape in enumerate(points)
    ]
    errors = [
        pose_error(register(p.source, p.target, model=model, polish=False).T_target_source, p.T_target_source)
        for p in pairs
    ]
    assert (np.median(errors, 0) < (median_deg, 0.04)).all()


def test_evaluate_reports_each_method_and_condition(shapes):
    pytest.importorskip("sklearn")
    *rows, transfer = map(
        json.loads, pcreg("evaluate", shapes, "--protocol", "paper", "--json").stdout.splitlines()
    )
    table = {(row["method"], row["condition"]): row for row in rows}
    assert len(table) == 4 * 3
    assert table["prnet", "unseen categories"]["pairs"] == 2
    assert (
        table["prnet", "unseen shapes"]["rotation"]["mae"]
        < 0.5
        < table["icp", "unseen shapes"]["rotation"]["mae"]
    )
    assert table["prnet + polish", "unseen shapes"]["translation"]["r2"] > 0.99
    assert 0 <= transfer["svm_accuracy"] <= 1


def test_finetune_writes_weights_only_when_they_are_better(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(3):
        np.save(tmp_path / f"{number}.npy", rig().moved((5 * number, 0, 0)).scan_source(rng))
    torch.manual_seed(0)
    untrained = weights.untrained("prnet")
    untrained.model.head[-1].weight.data *= 1e-4  # or it solves a few pairs by luck, which training may lose
    (tmp_path / "untrained").write_bytes(weights.to_bytes(untrained))
    options = (
        "finetune",
        tmp_path,
        "--validation-pairs",
        6,
        "--output",
        tmp_path / "mine.safetensors",
        "--verdict-trials",
        4,
    )
    assert pcreg(*options, "--steps", 1, "--learning-rate", 0).returncode == 1
    assert not list(tmp_path.glob("mine*"))
    assert (
        pcreg(*options, "--steps", 15, "--learning-rate", 0.003, "--model", tmp_path / "untrained").returncode
        == 0
    )
    assert "2 of the user's own clouds" in (tmp_path / "mine.md").read_text()
    refitted, shipped = (weights.load(name).verdict for name in (str(tmp_path / "mine.safetensors"), "prnet"))
    assert "the user's own clouds" in refitted.notes[-1]
    assert not np.allclose(refitted.fit.layers[-1].weight, shipped.fit.layers[-1].weight)
    tuned = register(rig().scan_target(rng), rig().scan_target(rng), model=tmp_path / "mine.safetensors")
    assert_pose(tuned.T_target_source, np.eye(4))
    assert_bad_input(pcreg(*options), "mine.safetensors", "exists")


@pytest.mark.parametrize("precision", [[], ["--fp16"]])
@pytest.mark.parametrize("model", ["prnet", "pcrnet"])
def test_onnx_agrees_with_torch_on_a_scan(tmp_path, street, model, precision):
    onnxruntime = pytest.importorskip("onnxruntime")
    from pcreg_ros.learning.export import network_inputs, wrap

    run = pcreg("export", tmp_path / "model.onnx", "--model", model, *precision)
    assert run.returncode == 0, run.stderr
    network = weights.load(model).model
    inputs = network_inputs(network, street.prepared())
    given = {
        name: (value.half() if precision and value.is_floating_point() else value).numpy()
        for name, value in inputs.items()
    }
    found = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, given)
    for theirs, ours in zip(found, wrap(network)[0](*inputs.values()), strict=True):
        assert np.abs(theirs - ours.detach().numpy()).max() < (0.1 if precision else 1e-3)
