"""Rows in any order to steps in order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from mask_torch.io.tables.table import MisfitError


class Steps(NamedTuple):
    groups: np.ndarray  # (n,), ascending: the sequence of each step
    values: np.ndarray  # (n, m)
    rows: np.ndarray  # (n,): the input row of each step


def ranks(keys: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 in the order of `keys`, the same for equal ones."""
    return pd.factorize(keys, sort=True)[0].astype(np.int64, copy=False)


def changes(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From each row to the next one of its sequence."""
    rows = np.argsort(groups, kind="stable")
    with np.errstate(invalid="ignore", over="ignore"):
        return np.diff(values[rows], axis=0)[np.diff(groups[rows]) == 0]


def order_steps(
    groups: np.ndarray,
    times: np.ndarray | None,
    values: np.ndarray,
    repeats: str | None,
    where: Callable[[int], str],
    hint: str = "; choose --repeats keep, mean, first or last",
) -> Steps:
    """Sort rows by group, then time; `repeats` settles rows that have both in common."""
    key = groups.astype(np.int64)
    if times is not None:
        # One integer key sorts several times faster than np.lexsort on the two.
        key = key * len(key) + ranks(times)
    rows = np.arange(len(key), dtype=np.int64)
    if (key[1:] < key[:-1]).any():
        rows = np.argsort(key, kind="stable" if times is None or repeats else None)
        key, groups, values = key[rows], groups[rows], values.take(rows, axis=0)

    repeated = key[1:] == key[:-1]
    if times is None or repeats == "keep" or not repeated.any():
        return Steps(groups, values, rows)
    if repeats is None:
        first, second = np.sort(rows[key == key[repeated.argmax()]])[:2]
        also = "" if where(first) == where(second) else f", as on {where(first)}"
        message = f"{where(second)}: the same sequence has this time twice{also}"
        raise MisfitError(f"{message}{hint}", "time")
    starts = np.flatnonzero(np.r_[True, ~repeated])
    merged = pd.DataFrame(values).groupby(key).agg(repeats).to_numpy(copy=True)
    return Steps(groups[starts], merged, rows[starts])
