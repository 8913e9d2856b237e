"""The families that show a sequence as one step: position, mean and outline."""

import numpy as np
import pytest

from mask_torch import RNTKClassifier, SequenceKernel
from mask_torch.sequences.convert import as_ragged
from mask_torch.views.batch import Batch
from mask_torch.views.mean import MeanView

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("parts", [1, 5])
def test_a_mean_view_averages_equal_parts_of_any_length(parts):
    X = [RNG.normal(size=(length, 2)) for length in (1, 3, 5, 13)]
    view = MeanView(np.zeros((parts, 2)), np.ones((parts, 2)))
    expected = [x.repeat(parts, axis=0).reshape(parts, -1, 2).mean(axis=1).ravel() for x in X]
    np.testing.assert_allclose(view(Batch(as_ragged(X))).values, expected, atol=1e-12)


def test_the_mean_ignores_order_and_the_outline_pace():
    X = list(RNG.normal(size=(9, 10, 2)))
    changed = [X[0], X[0][::-1], X[0].repeat(3, axis=0)]
    for family, same in (("mean", [True, True, True]), ("outline", [True, False, True])):
        kernel = SequenceKernel(views=family, step_landmarks=None).fit(X)
        assert (kernel.transform(changed)[:, 0] > 0.999).tolist() == same


@pytest.mark.slow
def test_position_tells_a_motif_from_the_same_one_a_step_later():
    y, noise = np.arange(120) % 2, RNG.choice(list("ACGT"), (120, 36))
    X = [
        "".join([*row[: 17 + k], *"GTAA", *row[17 + k :]]) for row, k in zip(noise, y, strict=True)
    ]

    def score(views):
        model = RNTKClassifier(kernel=SequenceKernel(views=views))
        return model.fit(X[:60], y[:60]).score(X[60:], y[60:])

    assert score("auto") > 0.9 > 0.75 > score(("level", "shape"))


def test_position_reads_sequences_shorter_and_longer_than_those_it_was_fitted_on():
    X = list(RNG.normal(size=(9, 8)))
    kernel = SequenceKernel(views="position", step_landmarks=None).fit(X)
    short, padded, longer = kernel.transform([X[0][:2], X[0][[0, *[1] * 7]], np.r_[X[0], 5, 5]])
    np.testing.assert_allclose(short, padded, atol=1e-5)
    assert longer[0] == pytest.approx(1, abs=1e-4)
