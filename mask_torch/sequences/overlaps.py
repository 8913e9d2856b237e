"""Which pieces of long recordings share steps."""

from typing import Any

import numpy as np


def stretches(data: Any) -> np.ndarray | None:
    """(N, 2): each piece's first step and its end, with all recordings laid end to end.

    It is None unless `data` comes from `cut`.
    """
    if (places := getattr(data, "places", None)) is None:
        return None
    lengths = np.array([len(piece) for piece in data.sequences], dtype=np.int64)
    starts = places[:, 0] * (places[:, 1] + lengths).max() + places[:, 1]
    return np.column_stack([starts, starts + lengths])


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
