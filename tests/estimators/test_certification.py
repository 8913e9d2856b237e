"""The certificate covers the matrix that the estimators use."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import validation
from mask_torch import RNTKPCA, SequenceKernel, load, save
from mask_torch.kernel import backends
from mask_torch.kernel.backends.fused_cpu import LandmarkLoop
from mask_torch.views import fitting
from mask_torch.views.features import FeatureKernel
from mask_torch.views.pairs import PairKernel
from mask_torch.views.terms import Exact, Explicit
from tests.estimators.helpers import PATHS, RELEASED, waves

X = waves(40)[0]


@pytest.fixture(scope="module")
def certified():
    return RNTKPCA(kernel=SequenceKernel(**PATHS["features"], certify=True)).fit(X)


@pytest.fixture
def networks_agree(certified, monkeypatch):
    """Skip the finite networks, which take nearly all of the time."""
    monkeypatch.setattr(validation, "certify", lambda *_, **__: certified.kernel_.certificate_)


def test_the_default_passes_and_keeps_its_certificate(certified, tmp_path):
    kernel, report = certified.kernel_, certified.kernel_.certificate_
    networks = {term.network for term in kernel.state_.module.terms}
    assert [each.verdict for each in (report, *report.further)] == ["pass"] * len(networks)
    assert report.matrix_error < 1e-4
    assert report.approximation_error == kernel.approximation_error_ > 0
    save(certified, tmp_path / "model")
    assert load(tmp_path / "model").kernel_.certificate_ == report


def altered(change):
    return lambda function: lambda *args, **more: change(function(*args, **more))


def fitted_with(**changes):
    def change(result):
        kernel, gaps = result
        own = {name: changes[name](getattr(kernel, name)) for name in changes}
        return kernel.like(**own), gaps

    return fitting, "weighed", altered(change)


def uneven(values):
    return values * (1 + 0.1 * torch.arange(len(values)).cos())[:, None]


def bent(result):
    return result[0].abs() ** 1.2, result[1]


WEIGHTS = fitted_with(weights=lambda weights: weights * torch.linspace(0.8, 1.2, len(weights)))
FAULTS = {
    ("exact", "view"): (Exact, "compare", altered(lambda k: k**1.1)),
    ("exact", "normalisation"): (PairKernel, "gaps", altered(lambda gs: (g**1.1 for g in gs))),
    ("exact", "weights"): WEIGHTS,
    ("exact", "centring"): fitted_with(offset=lambda offset: offset + 0.1),
    ("exact", "no centring"): fitted_with(anchors=lambda _: None),
    ("features", "view"): (LandmarkLoop, "sums", altered(bent)),
    ("features", "normalisation"): (Explicit, "features", altered(uneven)),
    ("features", "final length"): (FeatureKernel, "_features", altered(uneven)),
    ("features", "weights"): WEIGHTS,
    ("features", "centring"): fitted_with(mean=lambda mean: 0.9 * mean),
}


@pytest.mark.parametrize(("path", "stage"), FAULTS)
def test_a_fault_at_any_stage_stops_the_fit(path, stage, networks_agree, monkeypatch):
    owner, name, corrupt = FAULTS[path, stage]
    monkeypatch.setattr(owner, name, corrupt(getattr(owner, name)))
    with pytest.raises(ValueError, match=r"failed certification.*differ by"):
        RNTKPCA(kernel=SequenceKernel(**PATHS[path], certify=True)).fit(X)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "data",
    [
        X,
        [1e6 + x[:, :1] for x in X],
        [np.round(x) for x in X[:5]] * 4,
        [x[: 1 + i % 3] for i, x in enumerate(X)],
        [np.column_stack([x[:, 0], np.ones(len(x))]) for x in X[:2]],
    ],
    ids=["plain", "offset", "steps and copies", "very short", "two, a constant channel"],
)
def test_a_right_kernel_passes(data, path, networks_agree):
    assert SequenceKernel(**PATHS[path], certify=True).fit(data).certificate_.matrix_error < 1e-3


def test_a_wrong_back_end_stops_the_fit(monkeypatch):
    sums = backends.cell_sums
    monkeypatch.setattr(backends, "cell_sums", lambda *args: sums(*args) ** 1.5)
    kernel = SequenceKernel(**RELEASED, certify=True)
    with pytest.raises(ValueError, match="failed certification"):
        kernel.fit(waves(12)[0])
    assert not hasattr(kernel, "certificate_")


def test_no_verdict_is_a_warning(monkeypatch):
    certify = validation.certify

    def undecided(kernel, sequences, seed):
        assert kernel.backend == "torch"
        return replace(certify(kernel, sequences, seed, width=64), verdict="inconclusive")

    monkeypatch.setattr(validation, "certify", undecided)
    with pytest.warns(UserWarning, match="inconclusive"):
        kernel = SequenceKernel(multiscale=False, certify=True, backend="torch").fit(X[:6])
    assert kernel.certificate_.verdict == "inconclusive"


def test_validation_is_imported_only_to_certify():
    code = (
        "import sys, mask_torch as mt; X, y = mt.make_ode_sequences(3); "
        "mt.RNTKPCA(kernel=mt.SequenceKernel(multiscale=False)).fit(X); mt.save; "
        "assert 'validation' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
