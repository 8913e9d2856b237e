"""Settings, parameters and copies of the module, and the discrepancy built on it."""

import copy
import pickle

import pytest
import torch

from mask_torch import RNTK, mmd
from mask_torch.kernel.settings import SIGMAS
from tests.kernel.helpers import assert_near, each, exact, leaves, sequences

X = sequences([4, 1, 6])


def test_settings_read_back():
    kernel = RNTK.paper(sigma_v=3, kind="nngp")
    assert [getattr(kernel, name) for name in SIGMAS] == [2, 0.316, 1e-5, 3]
    assert (kernel.readout, kernel.kind, kernel.learnable) == ("sum", "nngp", False)
    assert "sigma_u=0.316" in repr(kernel)
    assert not kernel.state_dict()


@each(
    {"sigma_w": -1},
    {"sigma_u": float("nan")},
    {"sigma_v": 0},
    {"sigma_b": "1"},
    {"readout": "max"},
    {"activation": "tanh"},
    {"n_layers": 0},
    {"n_layers": 1.5},
    {"kind": "NTK"},
    {"normalize": "no"},
    {"backend": "cuda"},
)
def test_a_bad_setting_is_named_when_given_or_assigned(settings):
    ((name, value),) = settings.items()
    with pytest.raises(ValueError, match=name):
        RNTK(**settings)
    kernel = RNTK()
    with pytest.raises(ValueError, match=name):
        setattr(kernel, name, value)
        kernel(X)


def test_paired_needs_as_many_on_each_side():
    with pytest.raises(ValueError, match="got 3 and 2"):
        RNTK().paired(X, X[:2])


def test_learnable_sigmas_start_as_given_and_stay_positive():
    kernel = RNTK(learnable=True)
    assert list(kernel.state_dict()) == [f"log_{name}" for name in SIGMAS]
    assert_near(kernel(X), RNTK()(X), 1e-6)
    kernel(X).sum().backward()
    torch.optim.SGD(kernel.parameters(), lr=1e4).step()
    assert all(0 < getattr(kernel, name) < 1e-3 for name in SIGMAS)
    assert kernel(X).isfinite().all()
    with pytest.raises(ValueError, match="learnable sigma_b"):
        RNTK(sigma_b=0, learnable=True)


def test_assigning_a_sigma_keeps_its_parameter():
    kernel = RNTK(learnable=True)
    parameter = kernel.log_sigma_w
    kernel.sigma_w = 0.7
    assert kernel.log_sigma_w is parameter
    assert_near(kernel(X), RNTK(0.7)(X), 1e-6)


@pytest.mark.parametrize("learnable", [False, True])
def test_copies_are_equal_and_independent(learnable):
    kernel = RNTK(0.7, n_layers=2, learnable=learnable)
    expected = kernel(X)
    for other in (copy.deepcopy(kernel), pickle.loads(pickle.dumps(kernel))):
        assert torch.equal(other(X), expected)
        other.sigma_w = 1
        assert torch.equal(kernel(X), expected)


def test_state_dict_and_to():
    kernel, other = RNTK(0.7, 2, 0.1, 3, learnable=True), RNTK(learnable=True)
    other.load_state_dict(kernel.state_dict())
    assert torch.equal(other(X), kernel(X))
    for dtype, tolerance in [(torch.float64, 1e-6), (torch.bfloat16, 0.05)]:
        assert other.to(dtype).sigma_w.dtype == dtype
        assert other(X).dtype == torch.float64
        assert_near(other(X), kernel(X), tolerance)


def test_mmd_is_its_formula():
    Y = sequences([2, 5], seed=1)
    gram = exact(X + Y, normalize=True).astype(float)
    between = 2 * gram[:3, 3:].mean()
    assert mmd(X, Y).item() == pytest.approx(gram[:3, :3].mean() + gram[3:, 3:].mean() - between)
    within = (gram[0, 1] + gram[0, 2] + gram[1, 2]) / 3 + gram[3, 4]
    assert mmd(X, Y, unbiased=True).item() == pytest.approx(within - between)
    assert mmd(X, Y, RNTK(sigma_v=2)).item() == pytest.approx(4 * mmd(X, Y, RNTK()).item())


def test_mmd_of_equal_sets_is_zero_with_a_finite_gradient():
    inputs = leaves(X)
    loss = mmd(inputs, X[::-1])
    assert 0 <= loss < 1e-14
    assert all(part.abs().max() < 1e-12 for part in torch.autograd.grad(loss, inputs))


def test_unbiased_mmd_averages_zero_only_for_one_distribution():
    draws = torch.randn(100, 2, 6, 4, generator=torch.Generator().manual_seed(0))

    def standard_errors_from_zero(shift, unbiased):
        values = torch.stack([mmd(x, y + shift, unbiased=unbiased) for x, y in draws])
        return values.mean() / (values.std() / len(values) ** 0.5)

    assert standard_errors_from_zero(0, True).abs() < 3.5
    assert standard_errors_from_zero(1, True) > 6
    assert standard_errors_from_zero(0, False) > 6


@pytest.mark.parametrize("unbiased", [False, True])
def test_mmd_gradcheck(unbiased):
    inputs = leaves(sequences([2, 3, 1, 2]))
    assert torch.autograd.gradcheck(
        lambda *both: mmd(both[:2], both[2:], unbiased=unbiased), inputs, fast_mode=True
    )


def test_mmd_refuses_what_it_cannot_compare():
    with pytest.raises(ValueError, match="at least two"):
        mmd(X, X[:1], unbiased=True)
    with pytest.raises(ValueError, match="channels differ"):
        mmd(X, sequences([3], 5))
