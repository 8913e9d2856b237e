import json
import math
import pickle
from dataclasses import asdict

import numpy as np
import pytest
import torch

from experiments.wrong_kernels import Impostor, faulty_ntk, wrong_kernels
from mask_torch import RNTK, make_ode_sequences
from tests.test_validation.helpers import ARCHITECTURES, ragged
from validation import Report, certify, limit
from validation.certificate import Trial

pytestmark = pytest.mark.slow

X = ragged()


@pytest.fixture(scope="module", params=["default", "paper"])
def trial(request):
    """Settings, and draws that all the tests with these settings share."""
    settings = asdict(ARCHITECTURES[request.param])
    sequences = X if request.param == "default" else make_ode_sequences(random_state=0)[0]
    return settings, Trial(RNTK(**settings), sequences, 0)


@pytest.fixture
def few_networks(monkeypatch):
    """A quarter of the networks, which cannot resolve enough to pass but can still fail."""
    monkeypatch.setattr("validation.certificate.ROUNDS", (12,))
    monkeypatch.setattr("validation.certificate.RESOLUTION", {"diagonal": 1.0, "cosine": 1.0})


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("backend", ["torch", "auto"])
def test_the_kernel_passes(trial, normalize, backend):
    settings, draws = trial
    assert draws.judge(RNTK(**settings, normalize=normalize, backend=backend)).verdict == "pass"


@pytest.mark.parametrize("normalize", [False, True])
def test_every_wrong_kernel_fails(trial, normalize):
    settings, draws = trial
    wrong = wrong_kernels(RNTK(**settings, normalize=normalize))
    verdicts = {name: draws.judge(kernel).verdict for name, kernel in wrong.items()}
    assert verdicts == dict.fromkeys(wrong, "fail")


LONG = ragged((40, 33, 35))


def test_networks_that_forget_soon_see_32_steps_and_a_fault_that_starts_late():
    kernel = RNTK(sigma_w=0.8)
    trial = Trial(kernel, LONG, 0)
    report = trial.judge(kernel)
    assert report.verdict == "pass" and "crops of up to 32 steps" in report.reason

    def late(sequences):
        return kernel([torch.cat([x[:8], 1.3 * x[8:]]) for x in sequences])

    assert trial.judge(Impostor(kernel, late)).verdict == "fail"


def test_crops_that_the_networks_cannot_resolve_give_way_to_short_ones(few_networks, monkeypatch):
    assert Trial(RNTK(), LONG, 0).crops[0].length == 8
    monkeypatch.setattr("validation.certificate.STEADY", math.inf)
    monkeypatch.setattr("validation.certificate.ROUNDS", (12, 24))
    trial = Trial(RNTK(), LONG, 0)
    report = trial.judge(RNTK())
    assert (trial.crops[0].length, report.crops[0].length, report.verdict) == (32, 8, "pass")


def test_the_faulty_recursion_is_right_without_its_faults():
    torch.testing.assert_close(faulty_ntk(RNTK(), X[2:]), RNTK()(X[2:]))


def test_broken_output_fails(trial):
    settings, draws = trial
    kernel = RNTK(**settings)
    for damage in (lambda k: k * math.nan, lambda k: -k, lambda k: k - k.tril(-1) / 5):
        report = draws.judge(Impostor(kernel, lambda x, damage=damage: damage(kernel(x))))
        assert report.verdict == "fail"
        assert Report.from_dict(json.loads(report.to_json())) == report


def test_the_report_survives_storage_and_prints_its_evidence(trial):
    settings, draws = trial
    report = draws.judge(RNTK(**settings))
    stored = json.loads(report.to_json())
    assert stored == report.to_dict()
    assert Report.from_dict(stored | {"added later": 1}) == report
    assert pickle.loads(pickle.dumps(report)) == report
    assert report.summary().startswith("pass: ") and "\n" not in report.summary()
    assert all(word in str(report) for word in ("sigma_w", "diagonal", "cosine", "allowance"))
    with pytest.raises(ValueError, match="not a report"):
        Report.from_dict({"verdict": "pass"})


def test_a_stored_report_still_opens():
    entry = {"quantity": "cosine", "row": 0, "column": 1, "kernel": 0.5, "networks": 0.6}
    entry |= {"difference": -0.1, "standard_error": 0.01, "allowance": 0.02}
    stored = {"verdict": "fail", "reason": "why", "settings": {"sigma_w": 1.3}, "seed": 0}
    stored |= {"dtype": "float32", "device": "cpu", "widths": [64, 256], "networks": 1536}
    stored |= {"pass_below": 3.8, "fail_above": 7.2, "comparisons": [entry]}
    stored |= {"crops": [{"sequence": 3, "start": 0, "length": 8}]}
    report = Report.from_dict(stored)
    assert report.to_dict() == stored
    assert report.comparisons[0].excess == pytest.approx(8)


@pytest.mark.parametrize(
    ("name", "kind", "mistake"),
    [
        ("default", "nngp", {"kind": "ntk"}),
        ("erf-last", "ntk", {"activation": "relu"}),
        ("deep", "ntk", {"n_layers": 2}),
        ("deep-erf-both-ways", "ntk", {"bidirectional": False, "sigma_v": math.sqrt(2)}),
    ],
)
def test_other_architectures_pass_and_their_neighbours_fail(name, kind, mistake):
    settings = asdict(ARCHITECTURES[name]) | {"kind": kind, "backend": "torch"}
    kernel = RNTK(**settings)
    trial = Trial(kernel, X, 0)
    assert trial.judge(kernel).verdict == "pass"
    assert trial.judge(Impostor(kernel, RNTK(**settings | mistake))).verdict == "fail"


def test_extrapolation_removes_a_bias_that_would_fail_the_right_kernel(trial):
    settings, shared = trial
    exact = RNTK(**settings)(shared.inputs)[0, 0].log()
    found = shared.draws.limit(48, lambda mean: mean[..., 0, 0].log())
    assert abs(found.value - exact) < 4 * found.standard_error
    narrow = torch.stack(shared.draws.pairs)[:48, 0, 0, 0]
    assert narrow.mean() - exact.exp() > 4 * narrow.std() / math.sqrt(48)


ODD = {
    "one sequence": ([X[1][:, 0].numpy()], {}),
    "one step": ([X[5]], {}),
    "zeros": ([torch.zeros(9, 2)] * 3, {"normalize": True}),
    "some zeros": ([torch.zeros(9, 2), X[1]], {"sigma_b": 0.0, "normalize": True}),
    "duplicates": ([X[0][:3], X[0][:3] + 1e-6, X[0][:3]], {"normalize": True}),
    "integers": ([np.arange(9) % 4, np.arange(5)], {}),
    "wide": (ragged(channels=600), {"bidirectional": True}),
    "huge": ([x * 1e30 for x in X], {"normalize": True}),
    "tiny": ([x * 1e-30 for x in X], {"normalize": True, "sigma_b": 0.0}),
    "huge, float64": ([x.double() * 1e30 for x in X], {}),
    "bfloat16": ([x.bfloat16() for x in X], {}),
}


@pytest.mark.parametrize(("sequences", "settings"), ODD.values(), ids=ODD)
def test_odd_input_agrees(few_networks, sequences, settings):
    assert certify(RNTK(**settings), sequences).verdict == "pass"


@pytest.mark.parametrize(
    ("sequences", "settings", "reason"),
    [
        ([torch.zeros(4, 1)], {"sigma_b": 0.0}, "zero"),
        ([X[5]], {"normalize": True}, "all alike"),
        ([x * 1e30 for x in X], {}, "normalize=True"),
        ([x.double() * 1e200 for x in X], {"normalize": True}, "overflow"),
        ([x * 1e3 for x in X], {"activation": "erf"}, "saturates"),
    ],
)
def test_inconclusive_where_networks_cannot_tell(few_networks, sequences, settings, reason):
    report = certify(RNTK(**settings), sequences)
    assert report.verdict == "inconclusive" and reason in report.reason
    assert Report.from_dict(json.loads(report.to_json())) == report


def test_networks_that_are_too_narrow_neither_pass_nor_fail():
    report = certify(RNTK.paper(), X, width=64)
    assert report.verdict == "inconclusive" and "larger width" in report.reason


def test_it_is_seeded_and_leaves_everything_alone(few_networks):
    kernel, seen = RNTK(learnable=True), []
    kernel.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].dtype))
    inputs = [x.clone().requires_grad_() for x in X]
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    report = certify(kernel, inputs, seed=3)
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()
    assert all(tensor.grad is None for tensor in [*inputs, *kernel.parameters()])
    assert seen == [torch.float32] and report.verdict == "pass"
    with torch.inference_mode(), torch.autocast("cpu"):
        assert certify(kernel, [x.clone() for x in X], seed=3) == report
    assert certify(kernel, X, seed=4).comparisons != report.comparisons


def test_mistakes_in_the_call_are_named():
    with pytest.raises(ValueError, match="sigma_w"):
        certify(lambda sequences: None, X)
    with pytest.raises(ValueError, match="sequence 1 is not finite at step 2, channel 0"):
        certify(RNTK(), [np.ones(3), np.array([1, 1, np.nan, 1])])
    with pytest.raises(ValueError, match="Gram matrix"):
        certify(Impostor(RNTK(), RNTK().diag), X)
    with pytest.raises(ValueError, match="seed"):
        certify(RNTK(), X, seed=-1)


def test_thresholds_are_students_t():
    assert limit.thresholds(11, 1)[0] == pytest.approx(3.169, abs=1e-3)  # 1%, 10 degrees of freedom
