"""Records whose fields hold lists: a row is a sequence."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import assemble, select
from mask_torch.io.base.columns import find
from mask_torch.io.base.limits import check_shape
from mask_torch.io.base.numbers import (
    is_list,
    is_missing,
    is_number,
    list_items,
    missing_codes,
    to_numbers,
)
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.facts import described, from_rows, variables_of
from mask_torch.io.tables.guess.columns import roles_by_name
from mask_torch.io.tables.guess.names import is_index, plain, role_of
from mask_torch.io.tables.long import stamped_steps
from mask_torch.io.tables.roles import given_roles
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import ZONED
from mask_torch.sequences.data import SequenceData, listing


def is_nested(cell: object) -> bool:
    return isinstance(cell, list | tuple | pd.Series) or getattr(cell, "ndim", 0) > 0


def list_columns(table: Table, options: ReadOptions) -> list[int]:
    """The columns whose cells hold whole sequences. Other odd objects become text."""
    for j in range(min(table.frame.shape[1], 100)) if not options.encoder else ():
        if table.frame[j].dtype.kind == "O" and _spells_lists(table, j, options):
            table.frame[j], table.typed = table.frame[j].astype(object).map(_spelled), True
    if not table.typed:
        return []
    mixed = [j for j, own in table.frame.items() if own.dtype == object and _is_mixed(own)]
    nested = [j for j in mixed if any(map(is_nested, table.frame[j]))]
    for j in table.frame:
        column = table.frame[j]
        if column.dtype.kind == "c":
            raise ValueError(f"column {table.title(j)} holds complex numbers")
        if j in mixed and j not in nested:
            table.frame[j] = column.map(lambda c: str(c) if isinstance(c, dict | set) else c)
    return nested


def _spells_lists(table: Table, j: int, options: ReadOptions) -> bool:
    """Whether text cells hold lists of numbers, as when pandas writes a column of lists."""
    cells = [c for c in table.frame[j].iloc[:20] if isinstance(c, str) and not is_missing(c)]
    several = [cell for cell in cells if not is_number(cell)]
    brackets = any(cell.lstrip().startswith("[") for cell in several)
    # Beside an "id", a "series" or a "sequence" may be the values.
    second_id = role_of(table.names[j]) == ("id", 1) and "id" in map(plain, table.names[:j])
    keyed = role_of(table.names[j])[0] and not second_id
    if not several or (not brackets and (2 * len(several) < len(cells) or keyed)):
        return False
    roles = given_roles(table.names, replace(options, channels=None))
    lone = [c for c in several if re.fullmatch(r"\s*[\[({]+[^\s,]+,?[\])}]+\s*", c)]
    timed = brackets and role_of(table.names[j])[0] == "time"
    listed = [cell for cell in several if timed or is_list(cell)]
    wanted = j in roles.free + roles.time + roles.values
    return wanted and bool(listed) and len({*listed, *lone}) == len({*several})


def _spelled(cell: object) -> object:
    if not isinstance(cell, str) or is_missing(cell):
        return None
    bare = re.sub(r"np\.\w+\(([^()]*)\)|array\((\[[^()]*\])[^()]*\)", r"\1\2", cell).strip()
    deep = re.match(r"[\[({]\s*[\[({]", bare)
    inner = re.findall(r"[\[({]([^\[\](){}]*)[\])}]", bare[1:]) if deep else []
    rows = [list(map(str.strip, list_items(text))) for text in inner or [cell]]
    return rows if inner else rows[0]


def _is_mixed(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column).startswith(("mixed", "unknown"))


def read_nested(table: Table, nested: list[int], options: ReadOptions) -> SequenceData:
    """Each of the `nested` columns is a channel or the time, or the only one holds all channels."""
    names = table.names
    if not any(map(is_nested, table.frame[nested[0]].iloc[-1:])):
        table.drop_rows(table.blank_rows())
    by_variable = options
    if options.variable:
        options = replace(options, channels=options.value, ignore=None, value=None)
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
    others = replace(options, time="", channels=None, ignore=ignored)
    roles = roles_by_name(scalars, others, table.declared)
    if wrong := [j for j in nested if j in roles.id or j == roles.label]:
        raise ValueError(f"field {table.title(min(wrong))} cannot be an id or a label")

    codes, variables = variables_of(table, roles, by_variable)
    sequences = [_sequence(table, i, columns, options) for i in range(len(table.frame))]
    parts = [*described(table, roles), f"values {', '.join(map(table.title, columns))}"]
    times, kind = None, ""
    if time:
        sequences, times, kind = _sorted(table, sequences, time[0], options)
        parts.append(f"time {table.title(time[0])} ({kind})")
        if roles.variable:
            raise ValueError('--variable cannot align lists of times; align by step with --time ""')
    named = not whole and sequences[0].shape[1] == len(columns) and table.header is not None
    data = assemble(
        sequences,
        f"{table.note}, one sequence a record; {'; '.join(parts)}",
        channels=[names[j] for j in columns] if named else None,
        times=times,
        utc=kind.startswith(ZONED),
        padded=table.padded,
    )
    rest = [j for j in roles.free if j not in nested and not table.is_empty(j)]
    roles.metadata += [j for j in rest if not roles.variable and not is_index(names[j])]
    data = from_rows(data, table, roles, codes, variables)
    data.warnings += table.warnings
    if rest:
        left = listing([names[j] or str(j + 1) for j in rest])
        data.warnings.append(f"fields that are left out of the values: {left}")
    only_channels = ReadOptions(channels=options.channels)
    return select(data, only_channels) if whole else data


def _wanted(options: ReadOptions) -> list[str]:
    choice = options.channels or ()
    return [plain(str(name)) for name in ([choice] if isinstance(choice, str | int) else choice)]


def _sequence(table: Table, i: int, columns: list[int], options: ReadOptions) -> np.ndarray:
    blocks = [_block(table, i, j, options) for j in columns]
    if len({len(block) for block in blocks}) > 1:
        lengths = ", ".join(f"{table.title(j)} has {len(blocks[k])}" for k, j in enumerate(columns))
        raise ValueError(f"{table.row(i)}: the lists differ in length ({lengths}); see --ignore")
    return np.hstack(blocks)


def _block(table: Table, i: int, j: int, options: ReadOptions) -> np.ndarray:
    """One cell as (T, m)."""
    cell = table.frame.iat[i, j]

    def place(_: int = 0) -> str:  # on demand: finding a line means reading up to it
        return table.where(j)(i)

    if not is_nested(cell) or not len(cell):
        raise ValueError(f"{place()}: expected a list of values")
    deep = is_nested(next(iter(cell)))
    rows: Any = list(cell) if deep else [cell]
    if not all(is_nested(row) and len(row) == len(rows[0]) > 0 for row in rows):
        raise ValueError(f"{place()}: the inner lists differ in length, or are empty")
    if all(isinstance(r, np.ndarray) and r.ndim == 1 and r.dtype.kind in "biuf" for r in rows):
        values = np.array(rows, dtype=np.float64)
    elif all(type(value) in (float, np.float64) for row in rows for value in row):
        values = np.array([list(row) for row in rows], dtype=np.float64)
    else:
        cells = _items(rows)
        if "..." in (cell for cell in cells if isinstance(cell, str)):
            raise ValueError(f"{place()}: NumPy shortened this list with '...'; use .tolist()")
        cells = [None if isinstance(v, str) and v in table.na else v for v in cells]
        values = to_numbers(pd.Series(cells, dtype=object), options.decimal, place)
    values[np.isin(values, missing_codes(table.na))] = np.nan
    block = values.reshape(len(rows), -1)
    block = block.T if options.channels_first or not deep else block
    check_shape(*block.shape)
    return block


def _items(lists: Any) -> list:
    """The items of all the lists. Deeper nesting becomes text, which is then refused."""
    return [str(v) if is_nested(v) or isinstance(v, dict) else v for own in lists for v in own]


def _sorted(
    table: Table, sequences: list[np.ndarray], j: int, options: ReadOptions
) -> tuple[list[np.ndarray], list[np.ndarray] | None, str]:
    for i, (times, sequence) in enumerate(zip(table.frame[j], sequences, strict=True)):
        if not is_nested(times) or len(times) != len(sequence):
            raise ValueError(f"{table.where(j)(i)}: expected a list of {len(sequence)} times")
    groups = np.arange(len(sequences), dtype=np.int64).repeat(list(map(len, sequences)))

    def where(i: int) -> str:
        return table.where(j)(int(groups[i]))

    if len({sequence.shape[1] for sequence in sequences}) > 1:
        return sequences, None, ""  # `finish` reports the shapes
    column = pd.Series(_items(table.frame[j]), dtype=object)
    options = table.options_for(j, options)
    return stamped_steps(column, groups, np.vstack(sequences), where, options, table.warnings)
