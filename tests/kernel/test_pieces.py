"""Which pieces are cut, and how long they are."""

import pytest
import torch

from mask_torch import RNTK, StepFeatures
from mask_torch.kernel.pieces import cut_pieces, memory_steps
from mask_torch.sequences.convert import as_ragged
from tests.kernel.helpers import sequences


@pytest.mark.parametrize(("sigma_w", "steps"), [(0, 1), (1, 8), (1.3, 32), (1.5, 500)])
def test_a_piece_is_as_long_as_the_memory(sigma_w, steps):
    assert memory_steps(RNTK(sigma_w), as_ragged(sequences([9])), 500) == steps


@pytest.mark.parametrize("n_steps", [1, 17, 60, 73, 500])
def test_pieces_are_runs_of_one_sequence(n_steps):
    X = [1000 * i + torch.arange(float(length)) for i, length in enumerate([40, 3, 1, 30])]
    pieces = cut_pieces(RNTK(), as_ragged(X), n_steps, 5)
    assert len(pieces.values) == min(n_steps, 74)
    assert all((piece[:, 0].diff() == 1).all() for piece in pieces.unbind())
    assert pieces.lengths.max() <= (5 if n_steps < 74 else 40)


def test_the_error_falls_as_landmarks_are_added():
    X, kernel = sequences([40] * 30), RNTK(1.0)
    errors = []
    for n_steps in (16, 64, 256):
        features = StepFeatures.from_sequences(kernel, X, n_steps)(X)
        errors.append((features @ features.T - kernel(X)).norm())
    assert errors[0] > 2 * errors[1] > 4 * errors[2]
