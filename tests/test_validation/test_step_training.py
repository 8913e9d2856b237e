import numpy as np
import pytest
import torch

from mask_torch import RNTK
from tests.test_validation.helpers import ragged
from validation import ElmanNetwork
from validation.step_training import check_step_training, step_outputs

X = ragged((5, 4, 3, 5))


def check(kernel):
    rng = np.random.default_rng(0)
    return check_step_training(kernel, X, width=192, seeds=20, updates=8, rng=rng)


def test_the_outputs_at_the_steps_add_up_to_the_network():
    kernel = RNTK(readout="sum", n_layers=2, bidirectional=True)
    network = ElmanNetwork(kernel, channels=2, width=8, dtype=torch.float64)
    outputs = step_outputs(network, network.batch(X)).split([len(x) for x in X])
    torch.testing.assert_close(torch.stack([own.sum() for own in outputs]), network(X)[:, 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [RNTK(), RNTK(bidirectional=True, normalize=True, kind="nngp", backend="torch")],
    ids=["default", "other"],
)
def test_trained_networks_predict_what_the_cells_do(kernel):
    result = check(kernel)
    assert result["verdict"] == "pass"
    assert result["prediction_error"] < np.std(result["kernel"]) / 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "cells",
    [
        RNTK(kind="nngp").cells,
        RNTK(sigma_w=0.7).cells,
        lambda x, y: RNTK().cells(x.flip(0), y.flip(0)).flip(0, 1),
    ],
    ids=["NNGP", "shorter memory", "looks ahead"],
)
def test_a_wrong_kernel_between_steps_fails(cells):
    kernel = RNTK()
    kernel.cells = cells
    assert check(kernel)["verdict"] == "fail"
