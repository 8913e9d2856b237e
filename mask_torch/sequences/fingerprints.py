"""Random numbers that belong to the sequences, so that their order does not change a draw."""

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.ragged import Ragged, to_host


def fingerprints(x: Ragged) -> np.ndarray:
    """A hash (N,) of each sequence's values, gaps and facts, rounded to float32."""
    prints = _of_values(x)
    if x.gaps is not None:  # those of even steps are 0 or 1, and add nothing
        gaps = x.gaps.float().round(decimals=3)[:, None]
        told = x.with_values(gaps.where((gaps != 0) & (gaps != 1), 0))
        prints += (_of_values(told) - _of_values(x.with_values(gaps.abs() * 0))) * np.uint64(3)
    if x.facts is not None:
        prints += _of_values(Ragged(x.facts + 0, np.ones(len(x), np.int64))) * np.uint64(5)
    return prints


def _of_values(x: Ragged) -> np.ndarray:
    parts = []
    for rows in x.chunks((2**18 if x.values.is_cpu else 2**24) // x.values.shape[1]):
        part = x[rows]
        words, grid = bits_of(part.values.float()), part.grid()
        columns = torch.arange(1, words.shape[1] + 1, device=words.device)
        cells = mixed(words + (grid.positions[:, None] * words.shape[1] + columns << 32))
        parts.append(grid.sums(cells.sum(dim=1, keepdim=True))[:, 0])
    return to_host(torch.cat(parts)).view(np.uint64)


def bits_of(values: Tensor) -> Tensor:
    """The bits of float32 or float64 values, as whole numbers of 64 bits."""
    if values.dtype == torch.float64:
        return values.contiguous().view(torch.int64)
    return values.contiguous().view(torch.int32).long() & 0xFFFFFFFF


def random_keys(x: Ragged) -> np.ndarray:
    """Fingerprints (N,) that differ between copies too. The lowest few are a fair sample."""
    prints = fingerprints(x)
    return scrambled(prints + ranks_among_equals(prints).astype(np.uint64))


def ranks_among_equals(values: np.ndarray) -> np.ndarray:
    """For each of the values (N,), how many equal ones come before it."""
    order, ranks = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    ranks[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return ranks


def scrambled(words: np.ndarray) -> np.ndarray:
    """`mixed` for an array of unsigned numbers."""
    return mixed(torch.tensor(words.view(np.int64))).numpy().view(np.uint64)


def mixed(words: Tensor) -> Tensor:
    """The output function of SplitMix64, on signed numbers, whose products wrap round alike."""
    words = folded(words, 30) * (0xBF58476D1CE4E5B9 - 2**64)
    return folded(folded(words, 27) * (0x94D049BB133111EB - 2**64), 31)


def folded(words: Tensor, shift: int) -> Tensor:
    """words ^ words >> shift, with the shift of unsigned numbers."""
    return (words >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(words)
