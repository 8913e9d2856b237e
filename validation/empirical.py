"""The kernels of one finite network, by automatic differentiation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from validation.architecture import KINDS, Architecture, require_choice
from validation.batch import Batch, as_sequences
from validation.network import ElmanNetwork, LayerTrace, Trace

BLOCK_CELLS = 2**22  # pairs of steps held at once


def empirical_kernel(
    network: ElmanNetwork,
    sequences: Any,
    *,
    kind: str = "ntk",
    method: str = "contract",
    per_output: bool = False,
) -> Tensor:
    """The inner products of the output's parameter gradients (Eq. 1), as (N, N).

    `kind="ntk"` takes the gradient in all parameters, and `kind="nngp"` in the readout alone,
    which gives the covariance of the output over draws of the readout.

    `method="jacobian"` is the definition: it stores each sequence's gradient. `"contract"` gives
    the same numbers from one backward pass an output, and never forms a parameter gradient.

    The result is the mean over the d outputs of each output's kernel. With `per_output` it is
    (d, d, N, N), for every pair of outputs; the limit is the identity in the first two axes.

    Examples:
        >>> from validation import ElmanNetwork
        >>> network = ElmanNetwork(RNTK(), channels=2, width=64)
        >>> empirical_kernel(network, [torch.randn(5, 2), torch.randn(9, 2)]).shape
        torch.Size([2, 2])
    """
    require_choice("kind", kind, KINDS)
    require_choice("method", method, ("contract", "jacobian"))
    if method == "jacobian":
        blocks = _from_jacobian(network, as_sequences(sequences), kind)
        return blocks if per_output else blocks.diagonal().mean(-1)
    with recording(network):
        batch = network.batch(sequences)
        trace = network.trace(batch)
        deltas = pre_activation_gradients(trace) if kind == "ntk" else None
    return contract(network.architecture, batch, trace, deltas, per_output=per_output)


@contextmanager
def recording(network: ElmanNetwork) -> Iterator[None]:
    """Record a graph through every parameter, even under `no_grad` or if some are frozen."""
    frozen = [parameter for parameter in network.parameters() if not parameter.requires_grad]
    try:
        for parameter in frozen:
            parameter.requires_grad_(True)
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        for parameter in frozen:
            parameter.requires_grad_(False)


def pre_activation_gradients(trace: Trace) -> list[tuple[Tensor, ...]]:
    """df/dg for each output and layer, (K, n).

    A row affects only its own sequence, so one pass over the summed outputs serves all sequences.
    """
    drives = [layer.drive for layer in trace.layers]
    return [
        torch.autograd.grad(output.sum(), drives, retain_graph=True)
        for output in trace.output.unbind(-1)
    ]


@torch.no_grad()
def contract(
    settings: Architecture,
    batch: Batch,
    trace: Trace,
    deltas: list[tuple[Tensor, ...]] | None,
    *,
    per_output: bool = False,
) -> Tensor:
    """The NTK from a trace and its df/dg, or the NNGP kernel if `deltas` is None.

    A weight matrix's gradient is a sum over steps of outer products (df/dg_t) a_t^T, where a_t is
    what the matrix multiplied. The inner product of two such gradients is therefore the sum over
    (t, t') of (df/dg_t . df/dg'_t') (a_t . a'_t').
    """
    d = trace.output.shape[-1]
    readout = row_products(trace.pooled)
    pairs = [(i, j) for i in range(d) for j in range(d) if per_output or i == j]
    blocks = torch.stack([readout * (i == j) for i, j in pairs])
    size = max(1, BLOCK_CELLS // len(batch.owner))
    for depth, layer in enumerate(trace.layers):
        if deltas is None:
            break
        for start in range(0, len(batch.owner), size):
            part = slice(start, start + size)
            inputs = _input_products(settings, layer, part)
            for block, (i, j) in zip(blocks, pairs, strict=True):
                cells = inputs * row_products(deltas[i][depth][part], deltas[j][depth])
                block += batch.total(batch.total(cells, -1), -2, part)
    return blocks.unflatten(0, (d, d)) if per_output else blocks.mean(0)


def row_products(left: Tensor, right: Tensor | None = None) -> Tensor:
    """(K, ..., n) and (K', ..., n) to (..., K, K'). An ensemble's axis passes through."""
    return left.movedim(0, -2) @ (left if right is None else right).movedim(0, -2).mT


def cosines(gram: Tensor) -> Tensor:
    """Normalise Gram matrices (..., N, N) to a unit diagonal."""
    norms = gram.diagonal(dim1=-2, dim2=-1).sqrt()
    return gram / norms[..., :, None] / norms[..., None, :]


def _input_products(settings: Architecture, layer: LayerTrace, part: slice) -> Tensor:
    """a_t . a'_t', summed over W, U and b."""

    def mean_products(rows: Tensor) -> Tensor:
        return row_products(rows[part], rows) / rows.shape[-1]

    products = settings.sigma_u**2 * mean_products(layer.inputs) + settings.sigma_b**2
    if not layer.previous:
        return products
    return products + settings.sigma_w**2 * mean_products(torch.cat(layer.previous))


def _from_jacobian(network: ElmanNetwork, sequences: list[Tensor], kind: str) -> Tensor:
    parameters = list(network.parameters()) if kind == "ntk" else [network.v]
    rows = []
    with recording(network):
        for sequence in sequences:
            for output in network([sequence])[0]:
                # A sequence of one step never meets W.
                gradients = torch.autograd.grad(
                    output, parameters, retain_graph=True, materialize_grads=True
                )
                rows.append(torch.cat([gradient.detach().flatten() for gradient in gradients]))
    jacobian = torch.stack(rows).unflatten(0, (len(sequences), network.n_outputs))
    return torch.einsum("xip,yjp->ijxy", jacobian, jacobian)
