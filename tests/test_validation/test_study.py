import json
from dataclasses import asdict

import numpy as np
import pytest
import torch

from experiments.wrong_kernels import Impostor
from mask_torch import RNTK
from tests.test_validation.helpers import ARCHITECTURES, ragged
from validation import plot_study, studies, study
from validation.convergence import convergence, width_needed
from validation.rates import slope
from validation.steps import check_steps
from validation.training import closed_form, training

X = ragged((5, 6, 3, 4, 6, 1, 2, 5, 4, 3))
TARGETS = torch.tensor([1.0, -1.0] * 5, dtype=torch.float64)
SMALL = studies.Plan(8, (16, 64), 4, (2, 4), 32, (16, 64), 2, 5)


def rng():
    return np.random.default_rng(0)


def near(found, expected):
    """Within twice the 95% interval, or about four standard errors."""
    return abs(found["value"] - expected) < found["high"] - found["low"]


def test_the_slopes_interval_covers_the_truth_at_its_stated_rate():
    widths = np.array([32, 128, 512])
    noise = rng().normal(size=(1000, 3, 4)) * [[0.8], [0.3], [0.2]]
    fits = [slope(widths, np.exp(draw) / np.sqrt(widths)[:, None]) for draw in noise]
    covered = np.mean([fit["low"] < -0.5 < fit["high"] for fit in fits])
    assert abs(covered - 0.95) < 4 * np.sqrt(0.95 * 0.05 / 1000)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"normalize": True}, {"kind": "nngp"}], ids=str)
def test_the_error_falls_as_the_root_of_the_width(settings):
    options = {"widths": (64, 512), "seeds": 32}
    kernel = RNTK(**settings)
    assert near(convergence(kernel, X, **options, rng=rng())["error"]["slope"], -0.5)
    wrong = Impostor(kernel, RNTK(**settings, sigma_w=0.8))
    assert not near(convergence(wrong, X, **options, rng=rng())["error"]["slope"], -0.5)


def test_longer_sequences_and_a_larger_sigma_w_need_more_width():
    options = {"lengths": (1, 16), "width": 256, "seeds": 16, "rng": rng()}
    calm, wild = (
        width_needed(RNTK(sigma_w=sigma_w), ragged((16, 16, 16)), **options)["width"]
        for sigma_w in (1.0, 2.0)
    )
    assert wild["low"][1] > wild["high"][0]
    assert wild["low"][1] > calm["high"][1]


@pytest.mark.slow
@pytest.mark.parametrize("settings", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_sigma_and_pi_agree_at_every_step(settings):
    result = check_steps(RNTK(**asdict(settings)), X[3], X[2], width=256, ensembles=24, rng=rng())
    assert result["verdict"] == "pass"
    assert np.shape(result["pi"]["networks"]) == (settings.n_layers, 4, 3)


@pytest.mark.parametrize(
    ("quantity", "cells", "origin"),
    [("sigma", np.s_[1, 2:, 1:], [3, 2]), ("pi", np.s_[1, :2, :3], [2, 3])],
)
def test_a_fault_is_traced_to_where_it_starts(quantity, cells, origin):
    class Faulty(RNTK):
        def step_covariances(self, x, y):
            parts = dict(zip(("sigma", "pi"), super().step_covariances(x, y), strict=True))
            parts[quantity][cells] *= 2
            return tuple(parts.values())

    result = check_steps(Faulty(n_layers=2), X[3], X[2], width=128, ensembles=24, rng=rng())
    assert result["verdict"] == "fail"
    assert result["first_mismatch"] == {"quantity": quantity, "layer": 2, "steps": origin}


def test_the_closed_form_is_gradient_descent_on_a_linear_model():
    features = torch.cat(ragged((8,), channels=3, dtype=torch.float64))  # a singular Gram matrix
    weights, losses = torch.zeros(3, dtype=torch.float64), []
    for _ in range(7):
        residuals = features[:5] @ weights - TARGETS[:5]
        losses.append(residuals.square().mean())
        last, weights = weights, weights - 0.1 * features[:5].T @ residuals / 5
    run = closed_form(features @ features.T, TARGETS[:5], 0.1, 6)
    torch.testing.assert_close(run.losses, torch.stack(losses))
    torch.testing.assert_close(run.predictions, features[5:] @ last)


@pytest.mark.slow
@pytest.mark.parametrize("normalize", [False, True])
def test_training_approaches_the_closed_form(normalize):
    options = {"widths": (16, 512), "seeds": 8, "steps": 15}
    kernel = RNTK(normalize=normalize)
    result = training(kernel, X, TARGETS, **options, rng=rng())
    assert result["diverged"][-1] == 0 and result["losses"]["kernel"][-1] < 0.8
    for name in ("drift", "loss_error", "prediction_error"):
        assert result[name]["slope"]["high"] < 0
    assert near(result["prediction_error"]["slope"], -0.5)
    wrong = Impostor(kernel, RNTK(readout="last"))
    missed = training(wrong, X, TARGETS, **options | {"seeds": 4}, rng=rng())["prediction_error"]
    assert missed["low"][-1] > result["prediction_error"]["high"][-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "sequences", "ran"),
    [
        (RNTK(kind="nngp"), X, {"steps", "convergence", "training"}),
        (Impostor(RNTK(), RNTK()), X, {"convergence", "training"}),
        (RNTK(), X[5:6], {"steps"}),
        (RNTK(normalize=True), [X[5]] * 3, {"steps", "convergence", "training"}),
        (RNTK(sigma_b=0.0), [torch.zeros(4)] * 3, set()),
    ],
    ids=["no drift", "no step_covariances", "one step", "duplicates", "zeros"],
)
def test_a_study_runs_the_parts_that_it_can(monkeypatch, kernel, sequences, ran):
    monkeypatch.setattr(studies, "QUICK", SMALL)
    monkeypatch.setattr("validation.certificate.ROUNDS", (8,))
    with torch.no_grad():
        result = json.loads(json.dumps(study(kernel, sequences), allow_nan=False))
    assert result["verdict"] != "fail"
    assert set(plot_study(result)) == ran
    skipped = set(result["skipped"]) - {"width_needed", "step_training"}
    assert skipped == {"steps", "convergence", "training"} - ran


def test_targets_must_match_the_sequences():
    with pytest.raises(ValueError, match="10 finite numbers"):
        study(RNTK(), X, targets=[1, 2])
