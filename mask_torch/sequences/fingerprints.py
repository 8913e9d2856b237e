"""Random numbers that belong to the sequences, so that their order does not change a draw."""

import numpy as np

from mask_torch.sequences.ragged import Ragged


def fingerprints(x: Ragged) -> np.ndarray:
    """A hash (N,) of each sequence's values, rounded to float32."""
    found = []
    for rows in x.chunks(2**18 // x.values.shape[1]):
        part = x[rows]
        words = part.values.float().contiguous().numpy().view(np.uint32).astype(np.uint64)
        width = words.shape[1]
        places = part.positions()[:, None] * width + np.arange(width, dtype=np.int64)
        cells = scrambled(words + (places.astype(np.uint64) + 1 << np.uint64(32)))
        found.append(np.add.reduceat(cells.sum(axis=1), part.starts))
    return np.concatenate(found)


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
    """The output function of SplitMix64."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
