import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import POSE_A, assert_pose
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pcreg_ros import Registrar, Settings, register
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.models import weights
from pcreg_ros.models.prnet.graph import Graph
from pcreg_ros.models.prnet.matching import POSES
from pcreg_ros.models.prnet.network import Batch
from pcreg_ros.models.sharp_matching import SharpMatcher
from pcreg_ros.registration.cloud import example_cloud
from pcreg_ros.runtime.workers import Workers


def test_descriptors_ignore_a_rigid_motion():
    model = weights.load("prnet").model

    def describe(points):
        surface = Surface(points.astype(np.float32), 0.1)
        return model(Batch.of(Graph.pair(surface, surface, 0.3, model.architecture), model.like))[0][
            0
        ].detach()

    points = example_cloud(0)[:900]
    assert (describe(points) * describe(apply(POSE_A, points))).sum(-1).quantile(0.02) > 0.999


def example_batch(model):
    surfaces = [Surface(example_cloud(seed).astype(np.float32), 0.1) for seed in (0, 1)]
    return surfaces, Batch.of(Graph.pair(*surfaces, 0.25, model.architecture), model.like)


def test_the_gpus_function_stays_on_its_device_and_never_waits_for_a_value():
    """A meta tensor has no values, so reading one back, or shaping a result by one, raises."""
    model = weights.load("prnet").model.to("meta", torch.bfloat16)
    inputs = vars(example_batch(model)[1]).values()
    model.solve(*inputs)  # fills the caches, as the calls before recording do
    operations, devices = set(), set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, _, arguments=(), keywords=None):
            result = function(*arguments, **(keywords or {}))
            operations.add(str(function))
            devices.update(
                x.device.type
                for x in tree_leaves((arguments, result))
                if isinstance(x, torch.Tensor) and x.ndim
            )
            return result

    with Watch(), torch.no_grad():
        rotations, *_ = model.solve(*inputs)
    assert (devices, rotations.shape) == ({"meta"}, (POSES, 3, 3))
    # On CUDA, these check a status on the host.
    assert not [name for name in operations if re.search("svd|eig|det\\b|inv|solve|chol|check_errors", name)]


def test_the_gpus_function_gives_the_cpu_paths_pose():
    model = weights.load("prnet").model
    surfaces, batch = example_batch(model)
    rotations, translations, *_ = model.solve(*vars(batch).values())
    pose = model.propose(*surfaces, 0.25, Workers()).poses[0]
    assert np.allclose(rotations[0].detach(), pose[:3, :3], atol=1e-3)
    assert np.allclose(0.25 * translations[0].detach(), pose[:3, 3], atol=1e-3)


def test_shipped_weights_are_small_and_have_cards():
    files = {name: weights.locate(name) for name in weights.KINDS}
    assert files["prnet"].stat().st_size < 5e6
    assert sum(file.stat().st_size for file in files.values()) < 15e6
    for name, file in files.items():
        loaded = weights.load(name)
        model, runs = loaded.model, loaded.runs
        card = file.with_suffix(".md").read_text()
        assert model.name == name
        assert all(run.command in card and run.data in card for run in runs)
        assert all(("simulated" if name == "prnet" else "research only") in run.data for run in runs)


def test_a_weights_file_gives_the_same_pose_as_its_name(street):
    by_path = register(street.source, street.target, model=weights.locate("prnet"))
    assert np.array_equal(by_path.T_target_source, register(street.source, street.target).T_target_source)


def test_an_overwritten_weights_file_is_read_again(street, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(weights.locate("prnet").read_bytes())
    assert len(register(street.source, street.target, model=path).matches)
    path.write_bytes(weights.locate("pcrnet").read_bytes())
    assert not len(register(street.source, street.target, model=path).matches)


def test_each_file_is_judged_by_its_own_verdict(street, tmp_path):
    shipped = weights.load("prnet")
    *layers, last = shipped.verdict.duel.layers
    duel = replace(shipped.verdict.duel, layers=(*layers, replace(last, bias=last.bias - 100)))
    doubting = replace(shipped.verdict, duel=duel)
    (tmp_path / "w").write_bytes(weights.to_bytes(replace(shipped, verdict=doubting)))
    assert not register(street.source, street.target, model=tmp_path / "w").accepted
    assert register(street.source, street.target).accepted


def test_a_file_says_how_many_points_its_network_takes(street, tmp_path):
    shipped = weights.load("prnet")
    model = weights.build("prnet", {"points": 1536, "keypoints": 1024})
    model.start_from(shipped.model)
    (tmp_path / "w").write_bytes(weights.to_bytes(replace(shipped, model=model)))
    result, usual = (register(street.source, street.target, model=name) for name in (tmp_path / "w", "prnet"))
    assert len(result.matches) > 512 >= len(usual.matches)
    assert_pose(result.T_target_source, street.T_target_source)
    assert result.fitness == pytest.approx(usual.fitness, abs=0.02), "the engine's own scale has not changed"


def test_a_deeper_network_starts_out_as_the_one_that_it_grew_from():
    small, deep = weights.load("prnet").model, weights.build("prnet", {"layers": "0120x10x2"})
    deep.start_from(small)
    _, batch = example_batch(small)
    assert torch.equal(deep(batch)[0], small(batch)[0])


@pytest.mark.parametrize("name", list(weights.KINDS))
def test_weights_of_format_1_open_whole(name):
    """Release 0.1.0 wrote these tiny models, and the poses that they proposed."""
    path = Path(__file__).with_name("format_1") / f"{name}.safetensors"
    file = weights.load(str(path))
    surfaces = [Surface(example_cloud(seed).astype(np.float32), 0.1) for seed in (0, 1)]
    pose = file.model.propose(*surfaces, 0.25, Workers()).poses[0]
    assert np.allclose(pose, np.loadtxt(path.with_suffix(".txt")), atol=1e-3)
    assert [run.steps for run in file.runs] == [7]
    assert register(example_cloud(0), example_cloud(1), model=path, guess=np.eye(4)).accepted


def test_a_pickle_is_refused_without_being_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    (tmp_path / "model.pt").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match=r"model\.pt is not a pcreg weights file"):
        weights.load(str(tmp_path / "model.pt"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": "99"}, "format 99"),
        ({"model": "other"}, "one of prnet"),
        ({"architecture": '{"width": 64}'}, "state_dict"),
    ],
)
def test_foreign_weights_are_refused_with_the_cause(tmp_path, change, words):
    with safe_open(weights.locate("prnet"), "pt") as file:
        save_file(load_file(weights.locate("prnet")), tmp_path / "w", file.metadata() | change)
    with pytest.raises(ValueError, match=words):
        weights.load(str(tmp_path / "w"))


def test_registering_leaves_the_callers_torch_threads_alone(street):
    before = torch.get_num_threads()
    register(street.source, street.target)
    assert torch.get_num_threads() == before


def test_gumbel_matching_is_hard_and_random_in_training_and_fixed_at_inference():
    torch.manual_seed(0)
    matcher, (source, target) = SharpMatcher(8, "gumbel", 1.0), torch.rand(2, 1, 30, 3)
    logits = torch.randn(1, 30, 30, requires_grad=True)
    (motion, first), (_, second) = (matcher(source, target, logits, 1.0) for _ in range(2))
    motion.translation.sum().backward()
    assert (first[0, :, None] == target[0]).all(-1).any(-1).all()
    assert not torch.equal(first, second)
    assert logits.grad.abs().sum() > 0
    assert torch.equal(matcher.eval()(source, target, logits, 1.0)[1][0], target[0, logits[0].argmax(-1)])


def test_pcrnet_gives_unit_quaternions_with_w_not_negative():
    torch.manual_seed(0)
    model = weights.build("pcrnet", {"code": 32, "head": 32})
    torch.nn.init.normal_(model.head[-1].weight)
    wxyz, _ = model.regress(*torch.randn(2, 100, 32))
    assert torch.allclose(wxyz.norm(dim=1), torch.ones(100))
    assert (wxyz[:, 0] >= 0).all()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error():
    with pytest.raises(ValueError, match="finds no GPU"):
        Registrar(Settings(device="cuda"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("model", list(weights.KINDS))
def test_cuda_agrees_with_the_cpu(model):
    source, target = example_cloud(0), example_cloud(1)
    assert Registrar(Settings(model=model)).device.type == "cuda"
    on_gpu, on_cpu = (register(source, target, model=model, device=device) for device in ("cuda", "cpu"))
    assert np.allclose(on_gpu.T_target_source, on_cpu.T_target_source, atol=0.02)
