"""What is known of each sequence besides its steps, as columns for a table or a map."""

from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any

import numpy as np

from mask_torch.sequences.data import SequenceData


def facts(data: SequenceData) -> dict[str, Collection[Any]]:
    """The group, the first and last time, and the further columns, where the data has them.

    Times that are plain numbers and all start alike only count the steps, and are left out.
    """
    columns: dict[str, Collection[Any]] = {} if data.groups is None else {"group": data.groups}
    if times := extents(data):
        start = times["start"]
        columns |= times if start.dtype.kind == "M" or (start != start[0]).any() else {}
    return columns | renamed(data.metadata, columns)


def extents(data: SequenceData) -> dict[str, np.ndarray]:
    """The times of the first and last step, "start" and "end", if any. Durations are seconds."""
    if not data.times or not on_one_clock(data.times):
        return {}
    start, end = (np.array([times[at] for times in data.times]) for at in (0, -1))
    if start.dtype.kind == "m":
        start, end = start / np.timedelta64(1, "s"), end / np.timedelta64(1, "s")
    return {"start": start, "end": end}


def on_one_clock(times: Sequence[np.ndarray]) -> bool:
    """Whether every step has a time, and all are dates, or all durations, or all numbers."""
    kinds = {own.dtype.kind if own.dtype.kind in "mM" else "f" for own in times}
    return len(kinds) == 1 and bool(np.isfinite(np.concatenate(times)).all())


def renamed(columns: Mapping[str, Any], taken: Container[str]) -> dict[str, Any]:
    """The same columns, with "_input" after each name that is taken."""
    result: dict[str, Any] = {}
    for given, values in columns.items():
        name = str(given)
        while name in taken or name in result or (name != str(given) and name in columns):
            name += "_input"
        result[name] = values
    return result


def as_texts(values: Collection[Any]) -> list[str]:
    """A column as people write it: "" if missing, 3 for 3.0, and dates without idle zeros."""
    import pandas as pd

    column = pd.Series(values if hasattr(values, "dtype") else list(values))
    if column.dtype.kind == "f":
        texts = [str(value).removesuffix(".0") for value in column.to_numpy()]
    else:
        texts = [
            str(value) for value in (column.astype(str) if column.dtype.kind == "M" else column)
        ]
    return ["" if absent else text for text, absent in zip(texts, column.isna(), strict=True)]
