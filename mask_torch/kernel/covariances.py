"""Sigma and Pi of Eq. 7 and 8, which the kernel itself never needs to store."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from mask_torch.kernel.recursion import advance, shifted
from mask_torch.kernel.settings import Cell, Sigmas
from mask_torch.kernel.steps import run_layers, step_features
from mask_torch.sequences.ragged import Ragged


def step_covariances(
    x: Ragged, y: Ragged, sigmas: Sigmas, cell: Cell, readout: str
) -> tuple[Tensor, Tensor]:
    """Two tensors (n_layers, T, T') for one pair, from the cells that the kernel sums."""
    dtype = sigmas.w.dtype
    rows, columns = (
        step_features(side, sigmas, cell, readout, False, dtype).features.values[:, 0]
        for side in (x, y)
    )
    zero = rows.new_zeros(len(columns))
    state, d, gain = [(zero, zero)] * cell.n_layers, [], []
    for row in rows:
        layers = advance(row[:, None], columns.T, state, cell)
        state = shifted([layer[:2] for layer in layers])
        d.append(torch.stack([layer[2] for layer in layers]))
        gain.append(torch.stack([layer[3] for layer in layers]))

    (x_root, x_ratio, x_w), (y_root, y_ratio, y_w) = (
        _scales(side, sigmas, cell, readout) for side in (x, y)
    )
    sigma = (1 - torch.stack(d, dim=1)) * x_root * y_root.mT
    derivative = torch.stack(gain, dim=1) * x_ratio * y_ratio.mT

    pi, from_above = [], sigmas.v**2 * torch.outer(x_w, y_w)
    for layer in reversed(range(cell.n_layers)):
        later = [zero]
        for t in reversed(range(len(rows))):
            from_later = sigmas.w**2 * pad(later[-1][1:], (0, 1))
            later.append(derivative[layer, t] * (from_above[t] + from_later))
        pi.append(torch.stack(later[:0:-1]))
        from_above = sigmas.u**2 * pi[-1]
    return sigma, torch.stack(pi[::-1])


def _scales(x: Ragged, sigmas: Sigmas, cell: Cell, readout: str) -> tuple[Tensor, Tensor, Tensor]:
    """sqrt(q) and sqrt(P / q), each (n_layers, T, 1), and the readout's weights (T,)."""
    layers = run_layers(x, sigmas, cell)
    size = torch.stack([layer.size * layer.exponent.to(layer.size).exp2() for layer in layers])
    ratio = torch.full_like(size, 0.5**0.5)
    if cell.erf:
        extras = torch.stack([layer.erf for layer in layers if layer.erf is not None])
        kappa, h_squared, gamma = extras.split(1, dim=-1)
        ratio = (2 * h_squared).sqrt() / (kappa * gamma)
    w = size.new_ones(len(x.values))
    if readout == "last":
        w[:-1] = 0
    return size / ratio, ratio, w / len(w) if readout == "mean" else w
