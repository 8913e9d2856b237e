"""Cut the pieces whose steps serve as landmarks."""

import math
import zlib

import numpy as np
import torch
from scipy.special import betainc

from mask_torch.kernel.module import RNTK
from mask_torch.sequences.ragged import Ragged

_FORGOTTEN = 0.005  # of a step's memory may lie before the start of its piece
_SAMPLE = 32, 256  # the sequences, and the steps of each, on which erf's memory is measured


def cut_pieces(
    kernel: RNTK, x: Ragged, n_steps: int, piece_steps: int | None, random: np.random.Generator
) -> Ragged:
    """Random pieces that do not overlap, with `n_steps` steps in all. The last may be cut short.

    Sequences that have no more steps than that are returned whole. Their order has no effect.
    """
    order = _by_content(x)
    starts, lengths = x.starts[order], x.lengths[order]
    if len(x.values) <= n_steps:
        return x.windows(starts, lengths)
    if piece_steps is None:
        sample = x.windows(starts[: _SAMPLE[0]], lengths[: _SAMPLE[0]].clip(max=_SAMPLE[1]))
        piece_steps = memory_steps(kernel, sample, n_steps)
    size = min(piece_steps, n_steps)

    # Each sequence is cut every `size` steps. Its own offset keeps aligned data from all being cut
    # at the same places.
    offsets = random.integers(0, (lengths - size).clip(0, size - 1), endpoint=True)
    grid = Ragged(x.values, lengths)
    positions, owners = grid.positions(), grid.owners()
    cuts = np.flatnonzero((positions == 0) | (positions % size == offsets[owners]))
    sizes, owners = np.diff(cuts, append=len(positions)), owners[cuts]
    stub = (sizes < size) & (sizes < lengths[owners])
    drawn = np.lexsort((random.random(len(cuts)), stub))
    room = n_steps - (np.cumsum(sizes[drawn]) - sizes[drawn])
    drawn, room = drawn[room > 0], room[room > 0]
    return x.windows(starts[owners[drawn]] + positions[cuts[drawn]], np.minimum(sizes[drawn], room))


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


def _by_content(x: Ragged) -> np.ndarray:
    rows = x.values.detach().cpu().float().contiguous().numpy()
    checksums = [zlib.crc32(sequence.data) for sequence in np.split(rows, x.starts[1:])]
    return np.lexsort((x.lengths, np.array(checksums, np.int64)))
