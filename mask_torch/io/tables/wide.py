"""Wide tables, where a row is a sequence, and their transpose, where a column is one."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import assemble
from mask_torch.io.base.numbers import is_number
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.long import channel_names, read_times
from mask_torch.io.tables.names import Roles, is_index, role_of
from mask_torch.io.tables.steps import order_steps
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import is_date, time_keys
from mask_torch.sequences.data import SequenceData, listing, quote

_NUMBERED = re.compile(r"(.*?)(\d+(?:\.\d+)?)(\D*)")


def stem_of(name: str) -> str | None:
    """What is left of a step's name without its number: "x" of "x_12", "" of a date, else None."""
    if is_number(name) or is_date(name):
        return ""
    match = _NUMBERED.fullmatch(name)
    return (match[1].strip(" _.-[(") + match[3].strip(" _.])")) if match else None


def read_wide(table: Table, roles: Roles, options: ReadOptions) -> SequenceData:
    """Read each row as a sequence, which ends at its last value."""
    names, columns = table.names, list(roles.values)
    id_columns, label = list(roles.id), roles.label
    if options.channels is None:
        for j in columns[:3]:
            role = _leading_role(table, j, options, taken=(bool(id_columns), label is not None))
            if role is None:
                break
            columns.remove(j)
            id_columns, label = ([j], label) if role == "id" else (id_columns, j)
        described = [j for j in columns if role_of(names[j])[0] or (j == 0 and _is_index(table))]
        table.warnings += [f"column {table.title(j)} is left out" for j in described + roles.time]
        columns = [j for j in columns if j not in described]
    if not columns:
        raise ValueError("has no column of values; name them with --channels")

    values = table.numbers(columns)
    order, channels = _arrange(table, columns, options)
    ids = ["/".join(parts) for parts in zip(*map(table.cells, id_columns), strict=True)]
    if blank := [i for i, name in enumerate(ids) if not name.strip()]:
        raise ValueError(f"{table.where(id_columns[0])(blank[0])}: the id is missing")
    if (empty := np.isnan(values).all(axis=1)).any():
        raise ValueError(f"{table.row(int(empty.argmax()))}: the sequence has no values")
    if label is None and options.label is None and _ends_in_classes(values):
        title = table.title(columns[-1])
        table.warnings.append(
            f"column {title} alone holds whole numbers, and is read as the last step; if it is "
            f"the label, use --label {title}"
        )
    parts = [
        f"id {', '.join(map(table.title, id_columns))}" if id_columns else "no id",
        "no label" if label is None else f"label {table.title(label)}",
        f"steps {table.title(columns[order[0, 0]])} to {table.title(columns[order[-1, -1]])}",
        *([f"channels {listing(channels)}"] if channels else []),
    ]
    return assemble(
        list(values[:, order]),
        f"wide table, {table.note}; {'; '.join(parts)}",
        ids=ids,
        labels=None if label is None else table.cells(label),
        channels=channels,
        padded=True,
    )


def read_columns(table: Table, roles: Roles, options: ReadOptions) -> SequenceData:
    """Read each column as a sequence of one channel, from its first value to its last."""
    columns = sorted(roles.values + roles.id) if options.channels is None else roles.values
    if _is_index(table) and 0 in columns and options.channels is None:
        table.warnings.append("column 1 is left out: it numbers the rows")
        columns.remove(0)
    if roles.label is not None:
        table.warnings.append(f"column {table.title(roles.label)} is left out")
    names = channel_names(table, columns)
    times, order = read_times(table, roles.time, options)
    groups = np.zeros(len(table.frame), dtype=np.int64)
    steps = order_steps(groups, times, table.numbers(columns), options.repeats, table.row)
    sequences = [column[np.isnan(column).argmin() :, None] for column in steps.values.T]
    note = f"one sequence a column, from its first value on, {table.note}; {order}"
    return assemble(sequences, note, ids=names, padded=True)


def _ends_in_classes(values: np.ndarray) -> bool:
    """Whether the last column holds a few whole numbers, in a table of fractions."""
    first, last = values[:, :-1][:, :2], values[:, -1]
    fractions = (first > np.floor(first)).any()
    return bool(fractions and (last == last.round()).all() and 1 < len(set(last)) <= len(last) / 2)


def _is_index(table: Table) -> bool:
    return table.header is not None and is_index(table.header[0])


def _leading_role(
    table: Table, j: int, options: ReadOptions, taken: tuple[bool, bool]
) -> str | None:
    """The role of a column before the steps, whose name does not give it away."""
    may_be_id = options.id is None and not taken[0]
    may_be_label = options.label is None and options.labels is None and not taken[1]
    if not (may_be_id or may_be_label):
        return None
    cells = table.cells(j)
    distinct = len(set(cells)) == len(cells)
    if j == 0 and _is_index(table):
        return "id" if may_be_id else None
    if role_of(table.names[j])[0] == "id" and not may_be_id:
        return None
    if table.is_text(j) and not is_date(cells[0]):
        last_text = j + 1 == table.frame.shape[1] or not table.is_text(j + 1)
        ucr = table.header is None and table.label_first and last_text
        if may_be_id and distinct and not (ucr and may_be_label):
            return "id"
        return "label" if may_be_label else None
    if j > 0 or table.header is not None or not may_be_label or table.frame.shape[1] == 1:
        return None
    first = table.numbers([0])
    if not (first == first.round()).all():
        return None
    if table.is_text(1):
        return "id" if may_be_id else None
    second = table.numbers([1, table.frame.shape[1] - 1])
    if table.label_first or (not distinct and (second != second.round())[second == second].any()):
        return "label"
    raise ValueError(
        f"{table.where(0)(0)}: {quote(cells[0])} may be a label, an id or the first value; "
        'say which with --label 1, --id 1 --label "" or --label ""'
    )


def _arrange(
    table: Table, columns: list[int], options: ReadOptions
) -> tuple[np.ndarray, list[str] | None]:
    """(steps, channels) positions in `columns`, and the channel names if there are several."""
    names = table.names
    names = [names[j] for j in columns]
    stems = [stem_of(name) for name in names]
    as_written = np.arange(len(columns))[:, None]
    if 2 * stems.count(None) >= len(stems) or "" in names:
        return as_written, None
    sizes = Counter(stems)
    if len(sizes) == len(stems) and None not in sizes:
        return as_written, None
    if None in sizes or len(set(sizes.values())) > 1:
        if options.channels is not None:
            return as_written, None
        odd = stems.index(None if None in sizes else min(sizes, key=sizes.__getitem__))
        title = table.title(columns[odd])
        raise ValueError(
            f"column {title} is not named like the steps beside it; use --ignore {title}, give "
            "it a role with --id or --label, or name the steps with --channels"
        )

    def where(i: int) -> str:
        return f"the header of column {columns[i] + 1}"

    if set(sizes) == {""}:
        keys, _ = time_keys(
            pd.Series(names), where, decimal=table.decimal, date_order=options.date_order
        )
    else:
        matches = [_NUMBERED.fullmatch(name) for name in names]
        keys = np.array([float(match[2]) if match else 0.0 for match in matches])
        negative = np.array([bool(match and match[1].endswith("-")) for match in matches])
        if negative.all():  # "t-3, t-2, t-1" may count back, or the dash may be a hyphen
            keys = np.arange(len(keys), dtype=float)
        else:
            keys[negative] *= -1
    groups, channels = pd.factorize(np.array(stems, dtype=object))
    order = np.lexsort((keys, groups)).reshape(len(channels), -1).T
    if (twice := np.diff(keys[order], axis=0) == 0).any():
        i = int(order[1:][twice][0])
        raise ValueError(f"{where(i)}: the step {quote(names[i])} is there twice; use --ignore")
    return order, list(channels) if len(channels) > 1 else None
