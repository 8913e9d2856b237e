"""The kernel through step landmarks."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.compute import budget
from mask_torch.sequences.convert import as_ragged
from mask_torch.views.batch import Batch
from mask_torch.views.families import ADDED, FAMILIES
from tests.estimators.helpers import make, waves

X, Y = waves(24, noise=0.5, shortest=20, longest=40)
RNTKS = [name for name, family in FAMILIES.items() if not family.maximum and name not in ADDED]


@pytest.mark.slow
@pytest.mark.parametrize("family", RNTKS)
def test_more_steps_come_closer_to_the_exact_kernel_and_know_their_error(family):
    exact, errors = mt.SequenceKernel(views=(family,), step_landmarks=None), []
    gram = exact.fit_transform(X)
    assert (exact.step_landmarks_, exact.approximation_error_) == (None, None)
    for count in (32, 256):
        kernel = mt.SequenceKernel(views=(family,), step_landmarks=count)
        differences = (kernel.fit_transform(X) - gram)[np.triu_indices(24, 1)]
        errors.append(np.sqrt(np.mean(differences**2)))
        assert kernel.views_ == (family,)
        assert kernel.approximation_error_ == pytest.approx(errors[-1], rel=0.05, abs=1e-4)
    assert errors[1] < max(errors[0] / 2, 0.005)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ADDED])
def test_a_view_knows_its_lengths_and_where_its_steps_come_from(family):
    kernel = mt.SequenceKernel(views=(family,), step_landmarks=16).fit(X)
    x = as_ragged([np.ones((length, 2)) for length in (1, 2, 7, 100)])
    for term in kernel.state_.module.terms:
        prepared, (starts, ends) = term.view(Batch(x)), term.view.extents(x.lengths)
        assert prepared.lengths.tolist() == term.view.lengths(x.lengths).tolist()
        assert prepared.values.isfinite().all()
        limits = x.lengths.repeat(prepared.lengths) + 1e-9
        assert ((starts >= 0) & (starts < ends) & (ends <= limits)).all()


def test_the_features_give_the_kernel():
    features = make("features", "features").fit_transform(X)
    assert_allclose(features @ features.T, make("kernel", "features").fit_transform(X), atol=1e-5)


def test_auto_is_exact_only_while_that_is_quick(monkeypatch):
    assert mt.SequenceKernel().fit(X[:6]).step_landmarks_ is None
    monkeypatch.setattr(budget, "_QUICK_CELLS", 0)
    assert mt.SequenceKernel().fit(X[:6]).step_landmarks_ > 0
    for kernel in (mt.SequenceKernel(multiscale=False), mt.SequenceKernel.paper()):
        assert kernel.fit(X[:6]).step_landmarks_ is None
        assert kernel.set_params(step_landmarks=32).fit(X[:6]).step_landmarks_ == 32


def test_one_very_long_sequence_among_short_ones():
    long = np.sin(np.arange(200_000)[:, None] / 5 + [0, 1])
    model = make("classifier", "features").fit(X, Y)
    tracemalloc.start()
    try:
        model.fit([*X, long], [*Y, 3])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * long.nbytes
    assert model.predict([X[0], long[:5000]]).tolist() == [Y[0], 3]
