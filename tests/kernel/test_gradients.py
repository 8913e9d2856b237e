"""Every kind of derivative, against finite differences, and the kernel inside a model."""

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import functional_call

from mask_torch import RNTK
from mask_torch.kernel.backends import operator
from tests.kernel.helpers import assert_near, each, gradients, leaves, sequences

LENGTHS = [3, 1, 2]


def as_function(kernel):
    """The kernel as a function of a padded batch and its four parameters, and their values."""
    names = [name for name, _ in kernel.named_parameters()]

    def gram(batch, *parameters):
        return functional_call(
            kernel, dict(zip(names, parameters, strict=True)), batch, {"lengths": LENGTHS}
        )

    return gram, leaves([torch.stack(sequences([3] * 3)), *kernel.double().parameters()])


@pytest.mark.slow
@each(
    {},
    {"bidirectional": True, "normalize": True},
    {"readout": "last", "kind": "nngp"},
    {"n_layers": 3, "readout": "sum"},
    {"n_layers": 2, "activation": "erf", "bidirectional": True},
)
def test_gradcheck_in_inputs_and_sigmas(backend, settings):
    assert gradcheck(
        *as_function(RNTK(learnable=True, backend=backend, **settings)), fast_mode=True
    )


@pytest.mark.slow
@each({"normalize": True}, {"n_layers": 2, "activation": "erf"})
def test_second_derivatives(settings):
    assert gradgradcheck(*as_function(RNTK(learnable=True, **settings)), fast_mode=True)


def test_a_gradient_that_is_recorded_equals_the_plain_one():
    X, kernel = leaves(sequences(LENGTHS)), RNTK()
    for call in (kernel, kernel.diag, lambda X: kernel(X, sequences([2], seed=1))):
        recorded = torch.autograd.grad(call(X).sum(), X, create_graph=True)
        torch.testing.assert_close(recorded, torch.autograd.grad(call(X).sum(), X))


@pytest.mark.slow
@pytest.mark.parametrize("pairing", ["symmetric", "cross", "paired"])
def test_opcheck(pairing):
    kernel = RNTK(bidirectional=True)
    x, y = (
        kernel.encode(sequences(LENGTHS, seed=seed)).steps.features
        for seed in (0, pairing != "symmetric")
    )
    arguments = operator.operands(x, y, pairing, kernel.cell(), "numba")
    weights = operator.cell_sums(*arguments)
    results = [*torch.library.opcheck(operator.cell_sums_backward, (weights, *arguments)).values()]
    results += torch.library.opcheck(
        operator.cell_sums, (*leaves(arguments[:2]), *arguments[2:])
    ).values()
    assert set(results) == {"SUCCESS"}


@each({"normalize": True}, {"n_layers": 2, "activation": "erf"})
def test_torch_func_and_forward_mode_agree_with_backward(settings):
    gram, inputs = as_function(RNTK(learnable=True, **settings))
    expected = torch.autograd.functional.jacobian(gram, tuple(inputs))
    every = tuple(range(len(inputs)))
    torch.testing.assert_close(torch.func.jacrev(gram, every)(*inputs), expected)
    torch.testing.assert_close(torch.func.jacfwd(gram, every)(*inputs), expected)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(inputs[0], torch.ones_like(inputs[0]))
        tangent = forward_ad.unpack_dual(gram(dual, *inputs[1:])).tangent
    torch.testing.assert_close(tangent, expected[0].sum((2, 3, 4)))


def test_vmap_gives_a_gradient_for_each_sample():
    batch, references, kernel = torch.stack(sequences([4] * 3)), sequences([2, 5], seed=1), RNTK()
    found = torch.vmap(torch.func.grad(lambda x: kernel([x], references).sum()))(batch)
    kernel(batch.requires_grad_(), references).sum().backward()
    assert_near(found, batch.grad, 1e-9)


def test_vmap_over_sigmas():
    gram, (batch, log_w, *rest) = as_function(RNTK(learnable=True))
    several = log_w.detach() + torch.tensor([-0.5, 0.0, 0.5])
    found = torch.vmap(lambda w: gram(batch, w, *rest))(several)
    assert_near(found, torch.stack([gram(batch, w, *rest) for w in several]), 1e-9)


def test_a_named_fused_back_end_refuses_torch_func():
    with pytest.raises(ValueError, match="backend='auto' or 'torch'"):
        torch.func.grad(lambda X: RNTK(backend="numba")(X).sum())(torch.ones(2, 3))


def test_backward_keeps_steps_and_not_cells(backend):
    X, saved = leaves(sequences([40] * 8)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()), lambda t: t):
        RNTK(backend=backend)(X)
    assert 0 < sum(saved) < (8 * 40) ** 2 / 4


def test_gradients_are_the_same_on_any_number_of_threads(monkeypatch):
    from mask_torch.kernel.backends.fused_cpu import schedule
    from mask_torch.resources import limit_threads

    monkeypatch.setattr(schedule, "TASK_COST", 2000)
    X, found = leaves(sequences(range(1, 36), dtype=torch.float32)), []
    for threads in (1, 3):
        with limit_threads(threads):
            found.append(gradients(RNTK()(X), X))
    assert torch.equal(*found)
    wide = leaves([x.double() for x in X])
    assert_near(found[0], gradients(RNTK(backend="torch")(wide), wide), 1e-4)
