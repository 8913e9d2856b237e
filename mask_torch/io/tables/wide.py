"""Wide tables, where a row is a sequence, and their transpose, where a column is one."""

from collections import Counter

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import assemble
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.facts import described, from_rows, variables_of
from mask_torch.io.tables.guess.names import NUMBERED, is_index, stem_of
from mask_torch.io.tables.long import channel_names, read_steps
from mask_torch.io.tables.roles import Roles
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import ZONED, Times, time_keys
from mask_torch.sequences.data import SequenceData, listing, quote


def read_wide(table: Table, roles: Roles, options: ReadOptions) -> SequenceData:
    """Read each row as a sequence, or as one variable of it, which ends at its last value."""
    if not (columns := roles.values):
        raise ValueError("has no column of values; name them with --channels")
    codes, variables = variables_of(table, roles, options)
    values = table.numbers(columns)
    order, channels, times, kind = _arrange(table, columns, roles.chosen, options)
    if not roles.variable and (empty := np.isnan(values).all(axis=1)).any():
        raise ValueError(f"{table.row(int(empty.argmax()))}: the sequence has no values")
    parts = [
        *described(table, roles),
        f"steps {table.title(columns[order[0, 0]])} to {table.title(columns[order[-1, -1]])}",
        *([f"channels {listing(channels)}"] if channels else []),
    ]
    data = assemble(
        list(values[:, order]),
        f"wide table, {table.note}; {'; '.join(parts)}",
        channels=channels,
        times=None if times is None else [times] * len(values),
        utc=kind.startswith(ZONED),
        padded=True,
    )
    return from_rows(data, table, roles, codes, variables)


def read_columns(table: Table, roles: Roles, options: ReadOptions) -> SequenceData:
    """Read each column as a sequence of one channel, from its first value to its last."""
    if roles.variable:
        raise ValueError("--variable does not go with --layout columns")
    if not roles.chosen:
        roles.values, roles.id = sorted(roles.values + roles.id), []
        if table.header and is_index(table.header[0]) and 0 in roles.values:
            table.warnings.append("column 1 is left out: it numbers the rows")
            roles.values.remove(0)
    if roles.label is not None:
        table.warnings.append(f"column {table.title(roles.label)} is left out")
    names = channel_names(table, roles.values)
    groups = np.zeros(len(table.frame), dtype=np.int64)
    steps, times = read_steps(table, roles, groups, groups, options)
    starts = np.isnan(steps.values).argmin(axis=0)
    sequences = [column[start:, None] for column, start in zip(steps.values.T, starts, strict=True)]
    stamps = None if times is None or times.values is None else times.values[steps.rows]
    order = times.phrase if times else "no time, so steps in row order"
    note = f"one sequence a column, from its first value on, {table.note}; {order}"
    own = None if stamps is None else [stamps[start:] for start in starts]
    utc = times is not None and times.kind.startswith(ZONED)
    return assemble(sequences, note, ids=names, times=own, utc=utc, padded=True)


def _arrange(
    table: Table, columns: list[int], chosen: bool, options: ReadOptions
) -> tuple[np.ndarray, list[str] | None, np.ndarray | None, str]:
    """(steps, channels) positions in `columns`, the channels' names, the times and their kind."""
    names = table.names
    names = [names[j] for j in columns]
    stems = [stem_of(name) for name in names]
    stems = [""] * len(names) if options.time_format and table.header else stems
    as_written = np.arange(len(columns), dtype=np.int64)[:, None]
    if 2 * stems.count(None) >= len(stems) or "" in names:
        return as_written, None, None, ""
    sizes = Counter(stems)
    if len(sizes) == len(stems) and None not in sizes:
        return as_written, None, None, ""
    if None in sizes or len(set(sizes.values())) > 1:
        if chosen:
            return as_written, None, None, ""
        odd = stems.index(None if None in sizes else min(sizes, key=sizes.__getitem__))
        title = table.title(columns[odd])
        variable = (
            f"if it says which variable a row holds, use --variable {title}; otherwise "
            if not options.variable and 1 < table.distinct([columns[odd]]) < len(table.frame)
            else ""
        )
        raise ValueError(
            f"column {title} is not named like the steps beside it; {variable}give it a role with "
            f"--id or --label, use --ignore {title}, or name the steps with --channels"
        )

    def where(i: int) -> str:
        return f"the header of column {columns[i] + 1}"

    if set(sizes) == {""}:
        keys, kind = time_keys(pd.Series(names), where, options, table.decimal)
        kept = Times(keys, keys, kind).cyclic or options.falls == "keep"
        if kept and len(set(names)) == len(names):
            return as_written, None, keys, kind  # they may pass midnight
    else:
        kind = ""
        matches = [NUMBERED.fullmatch(name) for name in names]
        keys = np.array([float(match[2]) if match else 0.0 for match in matches])
        negative = np.array([bool(match and match[1].endswith("-")) for match in matches])
        if negative.all():  # "t-3, t-2, t-1" may count back, or the dash may be a hyphen
            keys = np.arange(len(keys), dtype=float)
        else:
            keys[negative] *= -1
    groups, channels = pd.factorize(np.array(stems, dtype=object))
    order = np.lexsort((keys, groups)).reshape(len(channels), -1).T
    if (twice := keys[order[1:]] == keys[order[:-1]]).any():
        i = int(order[1:][twice][0])
        raise ValueError(f"{where(i)}: the step {quote(names[i])} is there twice; rename one")
    times = keys[order[:, 0]] if set(sizes) == {""} else None
    return order, list(channels) if len(channels) > 1 else None, times, kind
