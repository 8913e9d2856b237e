"""The kernel inside a model: compiled, exported, under autocast, and saved."""

import io
import shutil

import pytest
import torch
from torch import nn

from mask_torch import RNTK, mmd
from mask_torch.kernel import opaque
from mask_torch.kernel.module import as_operands
from tests.kernel.helpers import assert_near, each, gradients, leaves, sequences

pytestmark = pytest.mark.slow

BATCH, LENGTHS = torch.stack(sequences([5] * 3, dtype=torch.float32)), torch.tensor([5, 2, 3])


class Model(nn.Module):
    def __init__(self, seed=0, **settings):
        super().__init__()
        self.encoder = nn.Linear(2, 3)
        self.kernel = RNTK(normalize=True, learnable=True, **settings)
        for parameter in self.encoder.parameters():
            nn.init.normal_(parameter, generator=torch.Generator().manual_seed(seed))

    def forward(self, batch, lengths):
        return self.kernel(self.encoder(batch).tanh(), lengths=lengths).square()


@pytest.fixture(autouse=True)
def no_earlier_graphs():
    torch.compiler.reset()


def whole_graph(function, **options):
    """Traced as for the default back end, without its seconds in the C++ compiler."""
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def assert_same(compiled, plain, arguments, inputs, tolerance=1e-5):
    found, expected = compiled(*arguments), plain(*arguments)
    assert found.dtype == expected.dtype
    assert_near(found, expected, tolerance)
    assert_near(gradients(found, inputs), gradients(expected, inputs), tolerance)


@pytest.mark.skipif(not (shutil.which("g++") or shutil.which("clang++")), reason="needs C++")
def test_the_default_back_end_compiles_one_graph_for_all_lengths():
    model = Model(n_layers=2, activation="erf", bidirectional=True)
    compiled, parameters = torch.compile(model, fullgraph=True), list(model.parameters())
    assert_same(compiled, model, (BATCH, LENGTHS), parameters)
    with torch.compiler.set_stance("fail_on_recompile"):
        for lengths in torch.tensor([[1, 4, 5], [5, 5, 5], [1, 1, 1]]):
            assert_same(compiled, model, (BATCH, lengths), parameters)


def test_dynamic_shapes_compile_once():
    model = Model()
    compiled, parameters = whole_graph(model, dynamic=True), list(model.parameters())
    first, second = (torch.stack(sequences([t] * n)).float() for n, t in [(4, 7), (6, 300)])
    assert_same(compiled, model, (first, torch.tensor([7, 2, 3, 1])), parameters)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(compiled, model, (second, torch.arange(1, 300, 50)), parameters)


def test_every_call_is_part_of_the_graph():
    kernel = RNTK(0.9, kind="nngp")

    def calls(X, Y, lengths):
        both = {"lengths": lengths, "y_lengths": [1, 4, 2]}
        results = [
            kernel(X[:2], Y),
            kernel(X, X, lengths=lengths, y_lengths=lengths),
            kernel(X[..., 0], lengths=lengths),
            kernel.diag(X.mT, lengths=lengths, channels_first=True),
            kernel.paired(X, Y, **both),
            kernel.distance(X, Y.round().long(), **both),
            mmd(X, Y, kernel, unbiased=True, **both),
            mmd(X, Y, **both),
        ]
        return torch.cat([result.flatten() for result in results])

    X, Y = leaves([BATCH, torch.stack(sequences([4] * 3, seed=1))])
    compiled = whole_graph(calls)
    assert_same(compiled, calls, (X, Y, LENGTHS), [X, Y])


def test_a_compiled_kernel_follows_its_settings():
    kernel = RNTK()
    compiled = whole_graph(kernel)
    for name, value in [("sigma_w", 0.5), ("sigma_w", 0.7), ("n_layers", 2), ("n_layers", 3)]:
        setattr(kernel, name, value)
        assert_near(compiled(BATCH), kernel(BATCH), 1e-6)


def test_compiled_calls_keep_nan_padding_and_their_messages():
    kernel, batch = RNTK(), BATCH.clone()
    batch[1, 2:] = batch[2, 3:] = torch.nan
    compiled = whole_graph(kernel)
    assert torch.equal(compiled(batch), kernel(BATCH, lengths=LENGTHS))
    batch[0, 1, 1] = torch.inf
    with pytest.raises(ValueError, match="sequence 0 has an infinity at step 1, channel 1"):
        compiled(batch)


def test_a_list_runs_between_graphs():
    X, kernel = leaves(sequences([3, 5])), RNTK()
    assert_same(torch.compile(kernel, backend="aot_eager"), kernel, (X,), X)


def test_an_exported_model_takes_new_lengths():
    model = Model()
    exported = torch.export.export(model, (BATCH, LENGTHS)).module()
    assert_near(exported(BATCH, LENGTHS.flip(0)), model(BATCH, LENGTHS.flip(0)), 1e-6)


@each({"normalize": True, "n_layers": 2, "activation": "erf"})
def test_opcheck(settings):
    words, sigmas = as_operands(RNTK(**settings), BATCH.device)
    function = "RNTK", f"{words}|False|False|False", "X sigmas lengths"
    backward = torch.ones(3, 3), [BATCH, sigmas, LENGTHS], [0, 1], *function
    forward = [*leaves([BATCH, sigmas]), LENGTHS], *function, [3, 3], torch.float32
    for operator, arguments in [(opaque.evaluate, forward), (opaque.evaluate_backward, backward)]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@each({}, {"n_layers": 2, "activation": "erf"})
def test_autocast_rounds_the_encoder_and_not_the_kernel(backend, settings):
    model, wide = Model(backend=backend, **settings), sequences([3, 4], 12, torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        found, inside = model(BATCH, LENGTHS), model.kernel(wide)
    assert torch.equal(inside, model.kernel(wide))
    expected = model(BATCH, LENGTHS)
    assert found.dtype == torch.bfloat16
    assert_near(found, expected, 0.02)
    assert_near(*(gradients(r, model.parameters()) for r in (found, expected)), 0.1)


def test_a_compiled_model_under_autocast():
    model = Model()
    with torch.autocast("cpu", torch.bfloat16):
        found, expected = whole_graph(model)(BATCH, LENGTHS), model(BATCH, LENGTHS)
    assert found.dtype == torch.bfloat16
    assert_near(found, expected, 0.01)
    assert_near(*(gradients(r, model.parameters()) for r in (found, expected)), 0.02)


def test_a_state_dict_reaches_a_model_that_is_already_compiled():
    trained, fresh, file = Model(seed=1, sigma_w=0.6), Model(), io.BytesIO()
    compiled = whole_graph(fresh)
    assert not torch.allclose(compiled(BATCH, LENGTHS), trained(BATCH, LENGTHS))
    torch.save(trained.state_dict(), file)
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert torch.equal(fresh(BATCH, LENGTHS), trained(BATCH, LENGTHS))
    assert_near(compiled(BATCH, LENGTHS), trained(BATCH, LENGTHS), 1e-6)
