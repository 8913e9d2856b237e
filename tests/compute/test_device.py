"""The estimators on a simulated accelerator: their results, and what crosses to and from it."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import mask_torch as mt
from experiments import gpu_speed, rockets
from experiments.torch_minirocket import TorchMiniRocket
from mask_torch import resources
from mask_torch.views import batch
from mask_torch.views.families import FAMILIES
from tests.estimators.helpers import answer, make, waves
from tests.simulated import META, simulated_device

pytestmark = pytest.mark.slow

X, Y = waves(15, noise=0.4, shortest=16, longest=22)
NEW = waves(7, seed=1, noise=0.4)[0]
VALUES = sum(x.size for x in X)
FEW = {"views": ("patch", "match"), "step_landmarks": 8}


@pytest.fixture
def transfers():
    with simulated_device() as record:
        yield record


@pytest.mark.parametrize(
    ("name", "path"),
    [
        *((name, "features") for name in ("classifier", "regressor", "neighbors", "kmeans")),
        ("classifier", "exact"),
        ("pca", "landmarks"),
    ],
)
def test_the_results_are_the_cpus(name, path, tmp_path):
    settings = FEW if path == "features" else {"views": "dilated"}
    train, new = [x[::2] for x in X], [x[::2] for x in NEW]  # each step is slow on this device
    expected = answer(make(name, path, **settings).fit(train, Y), new)
    with simulated_device():
        model = make(name, path, **settings, device=META).fit(train, Y)
        assert_allclose(answer(model, new), expected, atol=2e-3)
        mt.save(model, tmp_path / "model")
    loaded = mt.load(tmp_path / "model").set_params(kernel__device="cpu")
    assert_allclose(answer(loaded, new), expected, atol=2e-3)


def test_a_model_from_the_cpu_predicts_and_explains_on_the_device():
    model = make("classifier", "features", **FEW).fit(X, Y)
    expected = model.decision_function(NEW), np.concatenate(model.explain(NEW))
    with simulated_device():
        model.set_params(kernel__device=META)
        assert_allclose(model.decision_function(NEW), expected[0], atol=1e-4)
        assert_allclose(np.concatenate(model.explain(NEW)), expected[1], atol=1e-4)


@pytest.mark.parametrize("name", ["classifier", "pca", "neighbors"])
def test_the_transfers_of_a_prediction_do_not_grow_with_the_views(name):
    records = []
    for views in (("dilated",), tuple(FAMILIES)):
        model = make(name, "features", views=views, step_landmarks=4).fit(X, Y)
        with simulated_device() as transfers:
            answer(model.set_params(kernel__device=META), NEW[:1])  # the model goes up
            transfers.clear()
            answer(model, NEW)
        records.append(list(transfers))
    assert len(records[0]) == len(records[1]) <= 7
    assert sum(t.up and t.size == sum(x.size for x in NEW) for t in records[1]) == 1


@pytest.mark.parametrize("name", ["classifier", "pca", "neighbors"])
def test_fit_sends_the_input_up_once_and_brings_no_features_down(name, transfers):
    model = make(name, "features", **FEW, device=META).fit(X, Y)
    width = model.kernel_.state_.module.width
    numbers = [t for t in transfers if t.dtype.is_floating_point]
    assert [t.size for t in numbers if t.up and t.size > VALUES / 2] == [VALUES]
    assert not [t for t in numbers if t.size == len(X) * width]


def test_more_batches_in_fit_cost_the_same_transfers_whatever_the_views(monkeypatch):
    def count(views, steps):
        monkeypatch.setattr(batch, "_BATCH_STEPS", steps)
        with simulated_device() as transfers:
            make("pca", "features", views=views, step_landmarks=4, device=META).fit(X)
        return len(transfers)

    few, many = (count(views, 3) - count(views, 2**15) for views in ("dilated", FEW["views"]))
    assert few == many > 0


def test_tensors_on_the_device_stay_there(transfers):
    steps = torch.randn(12, 4000, 1, generator=torch.Generator().manual_seed(0)).to(META)
    transfers.clear()
    model = make("classifier", "features", views="mean", device=META).fit(steps, Y[:12])
    assert model.predict(steps).shape == (12,)
    assert max(t.size for t in transfers if t.dtype.is_floating_point) < 0.8 * steps.numel()


def test_data_that_has_no_room_streams_through_the_device(monkeypatch):
    expected = make("pca", "features", **FEW).fit(X).transform(NEW)
    monkeypatch.setattr(resources, "available_memory", lambda device=None: 0 if device else 2**40)
    monkeypatch.setattr(batch, "_BATCH_STEPS", 1)
    with simulated_device() as transfers:
        model = make("pca", "features", **FEW, device=META).fit(X)
        transfers.clear()
        assert_allclose(model.transform(NEW), expected, atol=2e-3)
    size = sum(x.size for x in NEW)
    assert not [t for t in transfers if t.size == size]


def test_the_gpu_benchmark_runs(capsys):
    gpu_speed.main(["--device", "cpu", "--backend", "torch", "--scale", "0.0001"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[-3:]]
    assert rows[1][1].startswith("CPU")
    assert rows[1][5] == "1.0000 |"


def test_its_peer_classifies():
    (train, labels), (new, truth) = (rockets.waves(60, 100, seed, 2) for seed in (0, 1))
    assert np.mean(TorchMiniRocket("cpu", 840).fit(train, labels).predict(new) == truth) > 0.9
