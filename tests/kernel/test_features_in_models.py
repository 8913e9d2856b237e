"""`StepFeatures` inside a model: compiled, exported, under autocast, saved, and changed."""

import copy
import io
import pickle
import shutil

import pytest
import torch
from torch import nn

from mask_torch import RNTK, StepFeatures
from mask_torch.kernel import opaque
from mask_torch.kernel.module import as_operands
from tests.kernel.helpers import assert_near, each, gradients, leaves, sequences
from tests.kernel.test_in_models import BATCH, LENGTHS, assert_same, whole_graph


class Model(nn.Module):
    def __init__(self, seed=0, cut=(4, 2), learnable=True, **settings):
        super().__init__()
        torch.manual_seed(seed)
        kernel = RNTK(normalize=True, learnable=learnable, **settings)
        self.encoder = nn.Linear(2, 3)
        self.features = StepFeatures(kernel, sequences(cut, 3, torch.float32, seed=seed), learnable)
        self.head = nn.Linear(sum(cut), 2)

    def forward(self, batch, lengths):
        return self.head(self.features(self.encoder(batch).tanh(), lengths=lengths))


@pytest.fixture(autouse=True)
def no_earlier_graphs():
    torch.compiler.reset()


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("g++") or shutil.which("clang++")), reason="needs C++")
def test_the_default_back_end_compiles_one_graph_for_all_lengths_and_updates():
    model = Model()
    compiled, parameters = torch.compile(model, fullgraph=True), list(model.parameters())
    assert_same(compiled, model, (BATCH, LENGTHS), parameters)
    optimizer = torch.optim.SGD(parameters, lr=0.1)
    with torch.compiler.set_stance("fail_on_recompile"):
        for lengths in torch.tensor([[1, 4, 5], [5, 5, 5], [1, 1, 1]]):
            compiled(BATCH, lengths).sum().backward()
            optimizer.step()
            assert_same(compiled, model, (BATCH, lengths), parameters)


@pytest.mark.slow
@each({"learnable": False}, {"activation": "erf", "n_layers": 2, "bidirectional": True})
def test_dynamic_shapes_compile_once(settings):
    model = Model(**settings)
    compiled, parameters = whole_graph(model, dynamic=True), list(model.parameters())
    first, second = (torch.stack(sequences([t] * n)).float() for n, t in [(4, 7), (5, 20)])
    assert_same(compiled, model, (first, torch.tensor([7, 2, 3, 1])), parameters)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(compiled, model, (second, torch.arange(4, 21, 4)), parameters)


def test_an_exported_model_takes_new_lengths():
    model = Model()
    exported = torch.export.export(model, (BATCH, LENGTHS)).module()
    assert_near(exported(BATCH, LENGTHS.flip(0)), model(BATCH, LENGTHS.flip(0)), 1e-6)


def test_opcheck():
    layer = StepFeatures(RNTK(), sequences([3, 1], dtype=torch.float32, seed=1))
    words, sigmas = as_operands(layer.kernel, BATCH.device)
    function = "StepFeatures", f"{words}|False", "X sigmas pieces first_steps jitter lengths"
    varied, fixed = [BATCH, sigmas, layer.pieces], [layer.first_steps, torch.tensor(1e-3), LENGTHS]
    forward = [*leaves(varied), *fixed], *function, [3, 4], torch.float32
    backward = torch.ones(3, 4), [*varied, *fixed], [0, 1, 2], *function
    for operator, arguments in [(opaque.evaluate, forward), (opaque.evaluate_backward, backward)]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("wrap", [lambda model: model, whole_graph], ids=["eager", "compiled"])
def test_autocast_rounds_the_model_and_not_the_layer(wrap):
    model, (X,) = Model(), leaves([torch.stack(sequences([4, 4], 3, torch.float32))])
    inputs = [X, *model.features.parameters()]
    with torch.autocast("cpu", torch.bfloat16):
        found, inside = wrap(model)(BATCH, LENGTHS), wrap(model.features)(X)
    outside = model.features(X)
    assert_near(inside, outside, 1e-6)
    assert_near(gradients(inside, inputs), gradients(outside, inputs), 1e-6)
    expected = model(BATCH, LENGTHS)
    assert found.dtype == torch.bfloat16
    assert_near(found, expected, 0.02)
    assert_near(*(gradients(r, model.parameters()) for r in (found, expected)), 0.1)


@pytest.mark.parametrize("learnable", [False, True])
@torch.no_grad()
def test_a_state_dict_carries_the_pieces_and_their_cuts(learnable):
    trained, fresh = Model(1, (1, 2, 3), learnable), Model(0, (4, 2), learnable)
    compiled, expected, file = whole_graph(fresh), trained(BATCH, LENGTHS), io.BytesIO()
    assert not torch.allclose(compiled(BATCH, LENGTHS), expected)
    torch.save(trained.state_dict(), file)
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for model in (fresh, compiled, copy.deepcopy(fresh), pickle.loads(pickle.dumps(fresh))):
        assert_near(model(BATCH, LENGTHS), expected, 1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.pieces.data.mul_(2),
        lambda layer: layer.first_steps.fill_(True),
        lambda layer: setattr(layer, "jitter", 0.1),
        lambda layer: setattr(layer.kernel, "sigma_w", 0.5),
        lambda layer: setattr(layer.kernel, "n_layers", 2),
    ],
)
def test_the_kept_factor_follows_every_change(change):
    used, fresh = (StepFeatures(RNTK(), sequences([4, 2], seed=1)) for _ in range(2))
    before = used(BATCH)
    change(used), change(fresh)
    assert torch.equal(used(BATCH), fresh(BATCH))
    assert not torch.allclose(used(BATCH), before)


def test_training_after_a_call_in_inference_mode():
    used, fresh = Model(learnable=False), Model(learnable=False)
    with torch.inference_mode():
        used(BATCH, LENGTHS)
    assert torch.equal(*(gradients(m(BATCH, LENGTHS), m.parameters()) for m in (used, fresh)))
