"""Cut the pieces whose steps serve as landmarks."""

import math

import numpy as np
import torch
from scipy.special import betainc

from mask_torch.kernel.module import RNTK
from mask_torch.sequences.ragged import Ragged

_FORGOTTEN = 0.005  # of a step's memory may lie before the start of its piece
_SAMPLE = 16, 256  # the sequences, and the steps of each, on which erf's memory is measured
_GOLDEN = (math.sqrt(5) - 1) / 2


def cut_pieces(kernel: RNTK, x: Ragged, n_steps: int, piece_steps: int | None = None) -> Ragged:
    """Pieces of `n_steps` steps in all, spread evenly over x's order and along its sequences.

    The last may be cut short. Sequences that have no more steps than that are returned whole.
    """
    if len(x.values) <= n_steps:
        return x
    if piece_steps is None:
        sample = runs(x, quantiles(len(x), _SAMPLE[0]), _SAMPLE[1])
        piece_steps = memory_steps(kernel, sample, n_steps)
    count = max(1, n_steps // piece_steps)
    while (steps := x.lengths[quantiles(len(x), count)].clip(max=piece_steps).sum()) < n_steps:
        count = -(-count * n_steps // int(steps))
    some = runs(x, quantiles(len(x), count), piece_steps)
    kept = some.starts < n_steps
    return Ragged(some.values[:n_steps], some.lengths.clip(max=n_steps - some.starts)[kept])


def quantiles(size: int, count: int) -> np.ndarray:
    """`count` positions among `size`, evenly spaced."""
    return (2 * np.arange(count, dtype=np.int64) + 1) * size // (2 * count)


def runs(x: Ragged, sources: np.ndarray, steps: int) -> Ragged:
    """A run of up to `steps` steps from each source, at places that spread evenly along them."""
    lengths = np.minimum(x.lengths[sources], steps)
    shifts = (np.arange(len(sources)) * _GOLDEN % 1) * (x.lengths[sources] - lengths + 1)
    return x.windows(x.starts[sources] + shifts.astype(np.int64), lengths)


def memory_steps(kernel: RNTK, x: Ragged, most: int) -> int:
    """The steps in which the network forgets how it started, or `most` if it takes longer.

    Two nearby states of a layer approach each other by the factor sigma_w^2 E[phi'^2] a step. Over
    a stack of layers, the delays of the memory then follow a negative binomial distribution.
    """
    cell, slope = kernel.cell(), 0.5
    with torch.no_grad():
        if cell.erf:
            steps = kernel.encode(x, norms=False).steps.features.values
            h_squared = torch.stack(
                [steps[..., cell.erf_columns(i)][..., 1] for i in range(cell.n_layers)]
            )
            slopes = 4 / math.pi * (h_squared / (2 - h_squared)).sqrt()
            slope = slopes.log().flatten(1).mean(1).max().exp().item()
        factor = min(float(kernel.sigma_w) ** 2 * slope, 1)
    remembered = betainc(np.arange(1, most, dtype=np.int64), cell.n_layers, factor)
    return 1 + int((remembered > _FORGOTTEN).sum())
