"""The examples in the docs run as printed, and learn."""

import re
from functools import partial
from pathlib import Path

import pytest
import torch

DOCS = Path(__file__).parents[1] / "docs"


def run(page, heading):
    section = (DOCS / page).read_text().split(f"## {heading}\n")[1]
    names = {}
    with torch.random.fork_rng(devices=[]):
        exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)
    return names


@pytest.fixture
def before_and_after(capsys):
    def results(heading):
        run("training.md", heading)
        return map(float, re.findall(r"held-out .*: (\S+)", capsys.readouterr().out))

    return results


@pytest.mark.slow
def test_the_encoder_learns(before_and_after):
    before, after = before_and_after("An encoder trained through the kernel")
    assert before < 0.7
    assert after > 0.9


@pytest.mark.slow
def test_the_sigmas_are_learned(before_and_after):
    pytest.importorskip("gpytorch")
    before, after = before_and_after("Sigmas learned by marginal likelihood")
    assert after < before / 2


@pytest.mark.slow
def test_the_generator_learns(before_and_after):
    before, after = before_and_after("A generator fitted with the MMD loss")
    assert abs(after) < before / 20


@pytest.mark.slow
def test_the_compiled_model_has_gradients(monkeypatch):
    # The default back end has its own test, and takes seconds in the C++ compiler.
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    assert run("training.md", "Compiled models")["kernel"].log_sigma_w.grad.abs() > 0


def test_the_kernels_usage():
    names = run("kernel.md", "Use")
    assert names["gram"].shape == (3, 3)
    torch.testing.assert_close(names["same"], names["gram"])


def test_the_default_kernel_and_a_models_module():
    names = run("training.md", "The default kernel")
    torch.testing.assert_close(names["features"] @ names["features"].T, names["gram"])
    assert names["X"].grad.abs().sum() > 0


def test_the_feature_layer_learns(before_and_after):
    before, after = before_and_after("A learnable feature layer")
    assert before < 0.7
    assert after > 0.9


def test_the_deviation_grows_outside_the_training_range():
    names = run("evaluation.md", "Predictions and their deviations")
    assert names["deviation"][0] > names["periods"].std()
