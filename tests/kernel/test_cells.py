"""The kernel between steps, and sequences that are encoded once."""

import pytest
import torch

from mask_torch import RNTK
from tests.kernel.helpers import assert_near, each, exact, sequences


def readout_weights(readout, length):
    weights = torch.ones(length, dtype=torch.float64)
    if readout == "last":
        weights[:-1] = 0
    return weights / length if readout == "mean" else weights


@each(
    {},
    {"readout": "sum", "sigma_w": 2, "sigma_v": 3},
    {"readout": "last"},
    {"bidirectional": True, "n_layers": 2},
    {"activation": "erf", "kind": "nngp"},
    {"normalize": True, "sigma_w": 2},
    {"normalize": True, "readout": "last"},
)
def test_the_weighted_sum_of_the_cells_is_the_kernel(settings):
    kernel, (x, y) = RNTK(**settings), sequences([5, 9])
    w, w_other = (readout_weights(kernel.readout, len(side)) for side in (x, y))
    assert_near(w @ kernel.cells(x, y) @ w_other, kernel([x], [y])[0, 0], 1e-9)


def test_a_cell_is_the_kernel_of_two_prefixes_at_their_last_steps():
    x, y = sequences([4, 3])
    prefixes = [x[: t + 1] for t in range(4)] + [y[: t + 1] for t in range(3)]
    expected = torch.tensor(exact(prefixes, readout="last").astype(float))[:4, 4:]
    assert_near(RNTK().cells(x, y), expected, 1e-9)


@each({}, {"normalize": True}, {"normalize": True, "activation": "erf"})
def test_encoded_sequences_give_the_same_results(settings):
    kernel, X, Y = RNTK(**settings), sequences([4, 1, 6]), sequences([2, 7, 3], seed=1)
    x, y = kernel.encode(X), kernel.encode(Y)
    for method in (kernel, kernel.paired, kernel.distance):
        assert torch.equal(method(x, y), method(X, Y))
    assert torch.equal(kernel(x), kernel(X))


def test_encoded_sequences_must_match():
    kernel, X = RNTK(), sequences([4, 2])
    with pytest.raises(ValueError, match="both come from encode"):
        kernel(kernel.encode(X), X)
    with pytest.raises(ValueError, match="other channels"):
        kernel(kernel.encode(X), kernel.encode(X, precision=torch.float32))
