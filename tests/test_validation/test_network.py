import math

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence, pad_sequence

from tests.test_validation.helpers import ARCHITECTURES, ragged
from validation import Architecture, ElmanNetwork, empirical_kernel
from validation import empirical as empirical_module
from validation.crops import fewer_channels
from validation.ensemble import Ensemble

each_architecture = pytest.mark.parametrize("settings", ARCHITECTURES.values(), ids=ARCHITECTURES)
X = ragged(dtype=torch.float64)


def build(settings, width=12, **options):
    return ElmanNetwork(settings, channels=2, width=width, dtype=torch.float64, **options)


@pytest.mark.parametrize("n_layers", [1, 3])
@pytest.mark.parametrize("readout", ["mean", "sum", "last"])
def test_the_network_is_torchs_rnn_with_scaled_weights(n_layers, readout):
    s = Architecture(n_layers=n_layers, readout=readout, bidirectional=True, sigma_v=0.7)
    network = build(s, n_outputs=3)
    stacks = []
    for layers in (network.layers[:n_layers], network.layers[n_layers:]):
        rnn = torch.nn.RNN(2, 12, n_layers, nonlinearity="relu", dtype=torch.float64)
        for (u, w, b, unused), layer in zip(rnn.all_weights, layers, strict=True):
            u.data = layer.u * s.sigma_u / math.sqrt(layer.u.shape[1])
            w.data = layer.w * s.sigma_w / math.sqrt(12)
            b.data, unused.data = layer.b * s.sigma_b, 0 * layer.b
        stacks.append(rnn)
    pool = {"mean": lambda h: h.mean(0), "sum": lambda h: h.sum(0), "last": lambda h: h[-1]}[
        readout
    ]
    pooled = [torch.cat([pool(stacks[0](x)[0]), pool(stacks[1](x.flip(0))[0])]) for x in X]
    expected = torch.stack(pooled) @ network.v.T * s.sigma_v / math.sqrt(12)
    torch.testing.assert_close(network(X), expected)


def test_every_form_of_input_gives_the_same_output():
    network = build(Architecture())
    for form in (
        [x.numpy() for x in X],
        [np.asfortranarray(x.numpy().astype(">f8")) for x in X],
        pad_sequence(X, batch_first=True, padding_value=math.nan),
        pack_sequence(X, enforce_sorted=False),
        torch.nested.nested_tensor(X, layout=torch.jagged),
    ):
        torch.testing.assert_close(network(form), network(X))


@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        ([], "no sequences"),
        ([np.ones((3, 2)), np.ones((0, 2))], "sequence 1 is empty"),
        ([np.ones((3, 2)), np.ones((3, 1))], r"\(3, 1\).*\(3, 2\)"),
        ([np.ones((3, 5))], "5 channels"),
        ([np.ones((3, 2, 2))], "shape"),
        ([["a", "b"]], "not real numbers"),
    ],
)
def test_bad_input_is_named(sequences, message):
    with pytest.raises(ValueError, match=message):
        build(Architecture())(sequences)


@pytest.mark.parametrize("bad", [{"sigma_w": -1.0}, {"readout": "max"}, {"n_layers": 0}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Architecture(**bad)


@each_architecture
@pytest.mark.parametrize("kind", ["ntk", "nngp"])
def test_contraction_equals_the_jacobian(settings, kind, monkeypatch):
    monkeypatch.setattr(empirical_module, "BLOCK_CELLS", 900)  # several blocks, the last one short
    network = build(settings, n_outputs=2)
    for per_output in (False, True):
        fast, plain = (
            empirical_kernel(network, X, kind=kind, method=method, per_output=per_output)
            for method in ("contract", "jacobian")
        )
        torch.testing.assert_close(fast, plain, rtol=1e-10, atol=1e-12 * plain.abs().max())


def test_the_network_is_left_as_it_was():
    network = build(Architecture())
    expected = empirical_kernel(network, X)
    network.requires_grad_(False)
    with torch.inference_mode():
        torch.testing.assert_close(empirical_kernel(network, X), expected)
    assert all(not p.requires_grad and p.grad is None for p in network.parameters())


def test_different_outputs_decouple_as_the_width_grows():
    def coupling(width):
        networks = (build(Architecture(), width, n_outputs=2, seed=seed) for seed in range(8))
        blocks = [empirical_kernel(network, X, per_output=True) for network in networks]
        return np.log([float(b[0, 1].norm() / b[0, 0].norm()) for b in blocks])

    narrow, wide = coupling(16), coupling(512)
    standard_error = math.sqrt((narrow.var(ddof=1) + wide.var(ddof=1)) / 8)
    fall = narrow.mean() - wide.mean()
    assert abs(fall - math.log(32) / 2) < 4 * standard_error < fall


@each_architecture
def test_a_member_of_an_ensemble_is_an_ordinary_network(settings):
    ensemble = Ensemble(settings, members=3, channels=2, width=12, dtype=torch.float64)
    member = build(settings)
    member.v.data = ensemble.v[1]
    for depth, (own, shared) in enumerate(zip(member.layers, ensemble.layers, strict=True)):
        reads_data = depth % settings.n_layers == 0
        own.u.data = shared.u[12:24] if reads_data else shared.u * shared.signs[0, 1]
        own.w.data, own.b.data = shared.w * shared.signs[1, 1], shared.b[1]
    expected = empirical_kernel(member, X, method="jacobian")
    torch.testing.assert_close(empirical_kernel(ensemble, X)[1], expected)


def test_fewer_channels_keeps_the_products_of_steps():
    wide = ragged((3, 2), channels=300, dtype=torch.float64)
    before, after = torch.cat(wide), torch.cat(fewer_channels(wide))
    assert after.shape == (5, 5)
    torch.testing.assert_close(after @ after.T / 5, before @ before.T / 300)
