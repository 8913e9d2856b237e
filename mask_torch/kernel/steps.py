"""What the kernel needs from each sequence alone: a few numbers a step.

A layer's pre-activation at step t has variance q_t, and its state has mean square P_t. The parts
of q_t form the unit vector

    z_t = (a, b, x...) = (sigma_w sqrt(P_(t-1)), sigma_b, sigma_u x_t / sqrt(m)) / sqrt(q_t)

where an upper layer has c = sigma_u sqrt(P_t of the layer below) / sqrt(q_t) in place of x. The
step enters the output with weight omega_t = sigma_v w_t sqrt(P_t), kept relative to a scale of
its sequence. All of these are near 1, however large or small the variances become.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mask_torch.kernel.activations import safe_sqrt
from mask_torch.kernel.settings import Cell, Sigmas
from mask_torch.sequences.ragged import Ragged, concatenate

_CHUNK_VALUES = 2**19


class Steps(NamedTuple):
    features: Ragged  # (S, directions, F), in the columns that `Cell` describes
    log_scale: Tensor  # (N,): the true omega is 2 ** log_scale times the stored one

    def take(self, which: slice | np.ndarray) -> "Steps":
        rows = which if isinstance(which, slice) else self.features.index(which)
        return Steps(self.features[which], self.log_scale[rows])


class Layer(NamedTuple):
    z: Tensor  # (S, 2 + inputs)
    size: Tensor  # (S, 1): sqrt(P_t) is size * 2 ** exponent
    exponent: Tensor  # (S, 1) int64
    erf: Tensor | None = None  # (S, 3): kappa, h^2 and gamma of `activations.erf`


def step_features(
    x: Ragged, sigmas: Sigmas, cell: Cell, readout: str, bidirectional: bool, dtype: torch.dtype
) -> Steps:
    """Computed in the dtype of `sigmas`, and stored in `dtype`."""
    parts, scales = [], []
    room = _CHUNK_VALUES * (1 if x.values.is_cpu else 64)  # a cache, or few launches
    for chunk in x.chunks(room // (x.values.shape[1] + 8)):
        some = x[chunk]
        some = some.grid().ragged(some.values)  # so that the stages below share its indices
        directions = [some, some.reversed()] if bidirectional else [some]
        stacks = [run_layers(direction, sigmas, cell) for direction in directions]
        omegas, scale = _weights(some, [stack[-1] for stack in stacks], sigmas.v, readout)
        columns = [_columns(omega, stack) for omega, stack in zip(omegas, stacks, strict=True)]
        parts.append(Ragged(torch.stack(columns, dim=1).to(dtype), some.lengths))
        scales.append(scale)
    return Steps(concatenate(parts), torch.cat(scales))


def run_layers(x: Ragged, sigmas: Sigmas, cell: Cell) -> list[Layer]:
    run = _erf_layer if cell.erf else _relu_layer
    inputs = x.values.to(sigmas.u.dtype) / math.sqrt(x.values.shape[1])
    exponent = torch.zeros(len(inputs), 1, dtype=torch.int64, device=inputs.device)
    layers = []
    for _ in range(cell.n_layers):
        layers.append(run(x.with_values(sigmas.u * inputs), exponent, sigmas))
        inputs, exponent = layers[-1].size, layers[-1].exponent
    return layers


def _columns(omega: Tensor, layers: list[Layer]) -> Tensor:
    extras = [layer.erf for layer in layers if layer.erf is not None]
    return torch.cat([omega, *extras, *(layer.z for layer in layers[1:]), layers[0].z], dim=1)


def _weights(
    x: Ragged, tops: list[Layer], sigma_v: Tensor, readout: str
) -> tuple[list[Tensor], Tensor]:
    grid = x.grid()
    owners, ends = grid.owners, grid.starts + grid.counts - 1
    exponent = torch.stack([top.exponent[:, 0] for top in tops]).amax(0)
    scale = exponent[ends]
    if readout == "last":
        w = (grid.positions + 1 == grid.each(grid.counts))[:, None]
    else:
        scale = scale.scatter_reduce(0, owners, exponent, "amax")
        w = torch.ones_like(sigma_v)
    # The scale is a constant, so sigma_v's gradient has to pass through omega.
    w = w * (sigma_v / sigma_v.detach())
    omegas = [
        w * top.size * _power((top.exponent - scale[owners, None]).clamp_max(0), w) for top in tops
    ]
    log_scale = scale + sigma_v.detach().log2()[None]
    if readout == "mean":
        log_scale = log_scale - grid.counts.to(w.dtype).log2()
    return omegas, log_scale


def _relu_layer(drive: Ragged, drive_exponent: Tensor, sigmas: Sigmas) -> Layer:
    """Solve q_t = (sigma_w^2 / 2) q_(t-1) + |drive_t|^2 + sigma_b^2, in units of 4 ** exponent."""
    growth = sigmas.w / math.sqrt(2)
    grid = drive.grid()
    position, owner = grid.positions[:, None], grid.owners[:, None]

    # The exponent follows the largest term of q_t. It is a whole number, so scaling is exact and
    # equal sequences get equal bits wherever they stand in the batch.
    floor = round(math.log2(torch.finfo(growth.dtype).tiny) / 2)
    own = _log2(drive.values.detach().abs().amax(1, keepdim=True)) + drive_exponent
    own = own.maximum(_log2(sigmas.b.detach())).clamp_min(floor).long()
    trend = (position * _log2(growth.detach()).clamp_min(2 * floor)).long() - (owner << 38)
    # On one axis, as CUDA would give a column to a single thread.
    exponent = (own - trend)[:, 0].cummax(0).values[:, None] + trend

    rescale = (_previous(exponent) - exponent).clamp_max(-floor)
    carry = growth * (position > 0) * _power(rescale, growth)
    bias = sigmas.b * _power(-exponent, growth)
    inputs = drive.values * _power((drive_exponent - exponent).clamp_max(-floor), growth)
    variance = scan(carry**2, bias**2 + inputs.square().sum(1, keepdim=True), drive.lengths.max())

    # A step without variance has z = 0 and no weight, which is its exact contribution.
    alive = variance > torch.finfo(growth.dtype).eps ** 2
    root = variance.where(alive, 1).sqrt()
    size = root * alive
    z = torch.cat([carry * _previous(size), bias, inputs], dim=1) / root * alive
    return Layer(z, size / math.sqrt(2), exponent)


def _erf_layer(drive: Ragged, drive_exponent: Tensor, sigmas: Sigmas) -> Layer:
    """Solve q_t = sigma_w^2 P(q_(t-1)) + |drive_t|^2 + sigma_b^2, a step at a time."""
    position = drive.positions()
    # By step, longest sequence first: those still running are then a prefix of the step before.
    order = np.lexsort((-np.repeat(drive.lengths, drive.lengths), position))
    fresh = drive.values.square().sum(1, keepdim=True) + sigmas.b**2
    variances: list[Tensor] = []
    for now in fresh[drive.index(order)].split(np.bincount(position).tolist()):
        past = _erf_mean_square(variances[-1][: len(now)]) if variances else 0
        variances.append(now + sigmas.w**2 * past)
    variance = torch.cat(variances)[drive.index(np.argsort(order))]

    alive = variance > math.sqrt(torch.finfo(variance.dtype).tiny)
    variance = variance.where(alive, 1)
    size = safe_sqrt(_erf_mean_square(variance))
    memory = sigmas.w * _previous(size * alive) * drive.index(position > 0)[:, None]
    z = torch.cat([memory, sigmas.b.expand_as(memory), drive.values], dim=1) / variance.sqrt()
    h_squared = 1 / (1 + 2 * variance)
    extras = torch.cat([(2 * variance * h_squared).sqrt(), h_squared, 1 / size], dim=1)
    return Layer(z * alive, size * alive, drive_exponent, extras)


def _erf_mean_square(variance: Tensor) -> Tensor:
    return 2 / math.pi * torch.atan(2 * variance / (1 + 4 * variance).sqrt())


def scan(factor: Tensor, term: Tensor, longest: int) -> Tensor:
    """y_t = factor_t y_(t-1) + term_t, by doubling. A zero factor starts each sequence."""
    shift = 1
    while shift < longest:
        term = term + factor * _previous(term, shift)
        factor = factor * _previous(factor, shift)
        shift *= 2
    return term


def _previous(rows: Tensor, shift: int = 1) -> Tensor:
    return pad(rows[:-shift], (0, 0, shift, 0))


def _log2(value: Tensor) -> Tensor:
    return value.log2().clamp_min(-(2**24))


def _power(exponent: Tensor, like: Tensor) -> Tensor:
    return torch.exp2(exponent.to(like.dtype))
