"""The kernel's neighbours on the page: how many the map keeps near, and which pairs to explain."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mask_torch.plots.page.packing import packed, packed_counts, packed_starts
from mask_torch.sequences.data import count as counted

N_NEIGHBORS = 10

# The pairs whose steps' shares the page holds. Two limits bound the work, and one the bytes.
MAX_PAIRS = 2000
MAX_CELLS = 2_000_000_000
MAX_SHARES = 2_000_000

Shares = Mapping[tuple[int, int], tuple[np.ndarray, np.ndarray]]


class Neighbors(NamedTuple):
    """Each sequence's nearest others under the kernel, nearest first. Both are (N, k)."""

    distances: np.ndarray
    indices: np.ndarray

    @property
    def judged(self) -> int:
        """How many the trust rests on: at most a third of the others, or any map keeps them."""
        size, count = self.indices.shape
        return min(count, max(1, (size - 1) // 3))


def stay_near(points: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
    """(N, k): whether each neighbour is as near on the map as the point's `count`-th nearest."""
    # Copies of a point enter the tree once, since a pile of them makes its search quadratic.
    places, place_of, copies = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    ranks = range(1, min(count + 1, len(places)) + 1)
    gaps, nearest = KDTree(places).query(places, ranks)
    reached = (copies[nearest].cumsum(axis=1) > count).argmax(axis=1)
    radius = gaps[np.arange(len(places)), reached][place_of.ravel()]
    return np.linalg.norm(points[indices] - points[:, None], axis=2) <= radius[:, None] * (1 + 1e-9)


def choose_pairs(
    neighbors: Neighbors,
    lengths: np.ndarray,
    labels: Collection[Any] | None,
    work: Callable[[np.ndarray], np.ndarray],
) -> list[tuple[int, int]]:
    """The pairs (i, j), i < j, that fit the limits above, in the order that people ask about them.

    First come the nearest neighbours, then the second nearest, and so on. Within a rank, pairs of
    unlike labels come first, and then the more distant. On a small map all other pairs follow.
    `work` gives the cells (P,) that pairs of some lengths (P, 2) take.
    """
    size, count = neighbors.indices.shape
    rows, others = np.repeat(np.arange(size), count), neighbors.indices.ravel()
    classes = np.zeros(size) if labels is None else np.asarray(labels)
    alike = classes[rows] == classes[others]
    order = np.lexsort((-neighbors.distances.ravel(), alike, np.tile(np.arange(count), size)))
    pairs = np.sort(np.c_[rows, others][order], axis=1)
    if size * (size - 1) // 2 <= MAX_PAIRS:
        pairs = np.r_[pairs, np.transpose(np.triu_indices(size, 1))]
    steps = lengths.astype(np.int64)[pairs]
    cells = work(steps)
    kept = np.flatnonzero(cells <= MAX_CELLS // 2)[: 2 * MAX_PAIRS]
    kept = kept[np.sort(np.unique(pairs[kept], axis=0, return_index=True)[1])][:MAX_PAIRS]
    fits = (cells[kept].cumsum() <= MAX_CELLS) & (steps[kept].sum(axis=1).cumsum() <= MAX_SHARES)
    return [(i, j) for i, j in pairs[kept[fits]].tolist()]


def pack_neighbors(neighbors: Neighbors, near: np.ndarray) -> dict[str, Any]:
    return {
        "count": neighbors.indices.shape[1],
        "judged": neighbors.judged,
        "indices": packed_counts(neighbors.indices),
        "distances": packed(neighbors.distances, "float32"),
        "near": packed_counts(near),
        "usualDistance": float(np.median(neighbors.distances[:, 0])),
    }


def pack_shares(shares: Shares) -> dict[str, Any]:
    """Two rows a pair, each as 16-bit fractions of its largest share."""
    rows = [np.asarray(row, dtype=np.float64) for pair in shares.values() for row in pair]
    units = [np.abs(row).max() / 32767 or 1 for row in rows]
    levels = [(row / unit).round() for row, unit in zip(rows, units, strict=True)]
    return {
        "pairs": packed_counts(np.array(list(shares), dtype=np.int64)),
        "starts": packed_starts([len(row) for row in rows]),
        "units": packed(units, "float32"),
        "levels": packed(np.concatenate([[], *levels]), "int16"),
    }


def shares_notice(shares: Shares, neighbors: Neighbors) -> str | None:
    """What to say if some listed neighbours have no shares."""
    size, count = neighbors.indices.shape
    keys = np.sort(np.c_[np.repeat(np.arange(size), count), neighbors.indices.ravel()]) @ [size, 1]
    held = np.isin(keys, [min(pair) * size + max(pair) for pair in shares]).reshape(size, count)
    if held.all():
        return None
    if not shares:
        return "The steps that make two sequences alike are held for no pair."
    whole = int(held.all(axis=0).argmin())
    if whole:
        nearest = "nearest neighbour" if whole == 1 else f"{whole} nearest neighbours"
        which = f"each sequence with its {nearest}, and some more"
    else:
        which = f"{held[:, 0].sum():,} of the {size:,} sequences with their nearest neighbour"
    pairs = counted(len(shares), "pair")
    return f"The steps that make two sequences alike are held for {pairs}: {which}."
