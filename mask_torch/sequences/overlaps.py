"""Which pieces of long recordings share steps."""

from typing import Any

import numpy as np


def places_of(data: Any) -> np.ndarray | None:
    """(N, 3): each piece's recording, its first step there and its length, if from `cut`."""
    if (places := getattr(data, "places", None)) is None:
        return None
    return np.column_stack([places, [len(piece) for piece in data.sequences]]).astype(np.int64)


def spans_of(places: np.ndarray) -> np.ndarray:
    """(N, 2): each piece's first step and its end, with all recordings laid end to end."""
    recordings, firsts, lengths = places.T
    starts = recordings * (firsts + lengths).max() + firsts
    return np.column_stack([starts, starts + lengths])


def stretches(data: Any) -> np.ndarray | None:
    """The spans of the pieces in `data`, or None unless it comes from `cut`."""
    return None if (places := places_of(data)) is None else spans_of(places)


def count_overlaps(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of the stretches `spans` (N, 2), how many of `others` (M, 2) it overlaps."""
    begun = np.searchsorted(np.sort(others[:, 0]), spans[:, 1])
    return begun - np.searchsorted(np.sort(others[:, 1]), spans[:, 0], side="right")


def overlap(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each pair shares a step. Both are (..., 2), and broadcast."""
    return (spans[..., 0] < others[..., 1]) & (others[..., 0] < spans[..., 1])


def strongest_apart(scores: np.ndarray, spans: np.ndarray | None, count: int) -> list[int]:
    """The rows of the `count` highest scores, without the pieces that overlap a higher one."""
    rows: list[int] = []
    for row in np.argsort(-scores, kind="stable").tolist():
        if spans is None or not overlap(spans[row], spans[rows]).any():
            rows.append(row)
        if len(rows) == count:
            break
    return rows


def first_apart(
    rows: np.ndarray, spans: np.ndarray, count: int, own: np.ndarray | None = None
) -> np.ndarray:
    """The first `count` columns of each line of `rows` whose pieces overlap no earlier choice.

    Nor may they overlap that line's stretch in `own` (N, 2). Where none is left, -1 stands.
    """
    candidates, chosen = spans[rows], np.full((len(rows), count), -1, dtype=np.int64)
    free = np.ones(rows.shape, bool) if own is None else ~overlap(candidates, own[:, None])
    for rank in range(count):
        first = free.argmax(axis=1)
        chosen[:, rank] = np.where(free.any(axis=1), first, -1)
        free &= ~overlap(candidates, candidates[np.arange(len(rows)), first][:, None])
    return chosen
