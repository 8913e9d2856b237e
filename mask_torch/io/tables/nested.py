"""Records whose fields hold lists: a row is a sequence."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import assemble, select
from mask_torch.io.base.columns import find
from mask_torch.io.base.limits import check_shape
from mask_torch.io.base.numbers import to_numbers
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.names import assign, plain, role_of
from mask_torch.io.tables.steps import order_steps
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import time_keys
from mask_torch.sequences.data import SequenceData, listing


def is_nested(cell: object) -> bool:
    return isinstance(cell, list | tuple | pd.Series) or getattr(cell, "ndim", 0) > 0


def list_columns(table: Table) -> list[int]:
    """The columns whose cells hold whole sequences. Other odd objects become text."""
    nested = [j for j in table.frame if table.frame[j].dtype == object and _holds_lists(table, j)]
    for j in table.frame:
        column = table.frame[j]
        if column.dtype.kind == "c":
            raise ValueError(f"column {table.title(j)} holds complex numbers")
        if j not in nested and column.dtype == object and _is_mixed(column):
            table.frame[j] = column.map(lambda c: str(c) if isinstance(c, dict | set) else c)
    return nested


def _is_mixed(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column).startswith(("mixed", "unknown"))


def _holds_lists(table: Table, j: int) -> bool:
    return _is_mixed(table.frame[j]) and bool(np.any([is_nested(c) for c in table.frame[j]]))


def read_nested(table: Table, nested: list[int], options: ReadOptions) -> SequenceData:
    """Each of the `nested` columns is a channel or the time, or the only one holds all channels."""
    names = table.names
    lists = [j for j in nested if j not in find(options.ignore, names, "ignore")]
    if options.time is None:
        time = [j for j in lists if role_of(names[j])[0] == "time" and len(lists) > 1][:1]
    else:
        time = find(options.time, names, "time")
        if len(time) > 1 or not set(time) <= set(nested):
            raise ValueError("--time takes one field that holds lists")
    columns = [j for j in lists if j not in time]
    if not columns:
        raise ValueError("has no field with a list of values")
    whole = len(columns) == 1 and plain(names[columns[0]]) not in _wanted(options)
    if options.channels is not None and not whole:
        columns = find(options.channels, names, "channels")
    # Lists are never an id or a label, even if they are called "series" or "target".
    scalars = ["" if j in nested else name for j, name in enumerate(names)]
    ignored = [j + 1 for j in find(options.ignore, names, "ignore")]
    roles = assign([*scalars, ""], replace(options, time="", channels=None, ignore=ignored))
    if wrong := [j for j in (*nested, len(names)) if j in roles.id or j == roles.label]:
        raise ValueError(f"field {table.title(min(wrong))} cannot be an id or a label")

    sequences = [_sequence(table, i, columns, options) for i in range(len(table.frame))]
    parts = [
        f"id {', '.join(map(table.title, roles.id))}" if roles.id else "no id",
        "no label" if roles.label is None else f"label {table.title(roles.label)}",
        f"values {listing([names[j] for j in columns])}",
    ]
    if time:
        sequences, kind = _sorted(table, sequences, time[0], options)
        parts.append(f"time {table.title(time[0])} ({kind})")
    named = not whole and sequences[0].shape[1] == len(columns)
    data = assemble(
        sequences,
        f"{table.note}, one sequence a record; {'; '.join(parts)}",
        ids=["/".join(cells) for cells in zip(*map(table.cells, roles.id), strict=True)],
        labels=None if roles.label is None else table.cells(roles.label),
        channels=[names[j] for j in columns] if named else None,
        padded=True,
    )
    if blank := [i for i, name in enumerate(data.ids) if not name.strip()]:
        raise ValueError(f"{table.where(roles.id[0])(blank[0])}: the id is missing")
    if rest := [names[j] for j in roles.values if j < len(names) and j not in nested]:
        data.warnings.append(f"fields that are left out: {listing(rest)}")
    if options.na is not None:
        data.warnings.append("--na has no effect on lists; write null for a missing value")
    only_channels = ReadOptions(channels=options.channels)
    return select(data, only_channels) if whole else data


def _wanted(options: ReadOptions) -> list[str]:
    choice = options.channels or ()
    return [plain(str(name)) for name in ([choice] if isinstance(choice, str | int) else choice)]


def _sequence(table: Table, i: int, columns: list[int], options: ReadOptions) -> np.ndarray:
    blocks = [_block(table, i, j, options) for j in columns]
    if len({len(block) for block in blocks}) > 1:
        lengths = ", ".join(
            f"{table.title(j)} has {len(block)}" for j, block in zip(columns, blocks, strict=True)
        )
        raise ValueError(f"{table.row(i)}: the lists differ in length ({lengths}); see --ignore")
    return np.hstack(blocks)


def _block(table: Table, i: int, j: int, options: ReadOptions) -> np.ndarray:
    """One cell as (T, m)."""
    cell, place = table.frame.iat[i, j], table.where(j)(i)
    steps: Any = list(cell) if is_nested(cell) else []
    if not steps:
        raise ValueError(f"{place}: expected a list of values")
    deep = is_nested(steps[0])
    rows = steps if deep else [steps]
    if not all(is_nested(row) and len(row) == len(rows[0]) > 0 for row in rows):
        raise ValueError(f"{place}: the inner lists differ in length, or are empty")
    flat = [value for row in rows for value in row]
    if all(type(value) in (float, np.float64) for value in flat):
        values = np.array(flat)
    else:
        cells = [str(v) if is_nested(v) or isinstance(v, dict) else v for v in flat]
        values = to_numbers(pd.Series(cells, dtype=object), options.decimal, lambda _: place)
    block = values.reshape(len(rows), -1)
    block = block.T if options.channels_first or not deep else block
    check_shape(*block.shape)
    return block


def _sorted(
    table: Table, sequences: list[np.ndarray], j: int, options: ReadOptions
) -> tuple[list[np.ndarray], str]:
    for i, (times, sequence) in enumerate(zip(table.frame[j], sequences, strict=True)):
        if not is_nested(times) or len(times) != len(sequence):
            raise ValueError(f"{table.where(j)(i)}: expected a list of {len(sequence)} times")
    groups = np.repeat(np.arange(len(sequences)), [len(sequence) for sequence in sequences])

    def where(i: int) -> str:
        return table.where(j)(int(groups[i]))

    stamps = [
        str(t) if is_nested(t) or isinstance(t, dict) else t for c in table.frame[j] for t in c
    ]
    keys, kind = time_keys(
        pd.Series(stamps, dtype=object),
        where,
        decimal=options.decimal,
        date_order=options.date_order,
    )
    if len({sequence.shape[1] for sequence in sequences}) > 1:
        return sequences, kind  # `finish` reports the shapes
    steps = order_steps(groups, keys, np.vstack(sequences), options.repeats, where)
    return np.split(steps.values, np.flatnonzero(np.diff(steps.groups)) + 1), kind
