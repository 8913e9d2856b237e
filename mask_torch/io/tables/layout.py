"""Decide whether a table's rows are steps or sequences, and read it that way."""

import re

import numpy as np

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.long import read_long
from mask_torch.io.tables.names import Roles, assign, is_index, plain
from mask_torch.io.tables.nested import list_columns, read_nested
from mask_torch.io.tables.strings import EventCodes, event_columns, read_strings, string_column
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import is_clock, is_date
from mask_torch.io.tables.wide import read_columns, read_wide, stem_of
from mask_torch.sequences.data import SequenceData, count

_READERS = {"long": read_long, "wide": read_wide, "columns": read_columns}
_STEP = re.compile(r"|t|time|step|timestep|frame|day|week|month|hour|att")
_CHANNEL = re.compile(r"c|ch|chan|channel|dim|sensor|axis")
_CHOOSE = "say which with --layout long (a row is a step) or --layout wide (a row is a sequence)"


def read_table(table: Table, options: ReadOptions) -> SequenceData:
    nested = list_columns(table) if table.typed else []
    if (strings := string_column(table, options)) is not None:
        return read_strings(table, strings, options)
    if nested:
        return read_nested(table, nested, options)
    table.na = options.na_texts
    roles = assign(table.names, options)
    names = table.names
    if options.channels is None:  # margins, and what a final separator leaves
        margins = {j for j in roles.values if not names[j] and table.is_empty(j)}
        inner = range(min({*roles.values} - margins, default=0), len(names))
        keep = table.header is None and options.layout in (None, "wide")
        roles.values = [j for j in roles.values if j not in margins or (keep and j in inner)]
    unnamed_dates = table.header and roles.values[:1] == [0] and is_index(names[0])
    if unnamed_dates and not roles.time and options.time is None and _holds_dates(table, 0):
        roles.time, roles.values = [0], roles.values[1:]

    events = event_columns(table, roles, options)
    codes = EventCodes(table, events, roles.values, options) if events else None
    blank = table.blank_rows()
    whole = table.frame
    table.drop_rows(blank)
    layout = options.layout or _guess(table, roles, options)
    if layout != "wide":
        _check_row_lengths(table, roles)
        if not roles.time and options.time is None and options.channels is None:
            _adopt_dates(table, roles)
        if not roles.id and not roles.time:  # here an empty row may be a step that was lost
            table.frame = whole.loc[table.frame.index[0] : table.frame.index[-1]]
    data = _READERS[layout](table, roles, options)
    data.warnings += table.warnings
    if codes:
        codes.restore(data)
    return data


def _guess(table: Table, roles: Roles, options: ReadOptions) -> str:
    repeated = bool(roles.id) and table.frame.duplicated(roles.id).any() if not roles.time else None
    if roles.time:
        head = table.frame.iloc[:1000]
        unique = roles.id and len(head) > 1 and not head.duplicated(roles.id).any()
        if unique and not table.frame.duplicated(roles.id).any():
            raise ValueError(
                f"every row has its own id in column {table.title(roles.id[0])}, which would make "
                'sequences of one step; name another column with --id (or none with --id ""), '
                f"or {_CHOOSE}"
            )
        return "long"
    if table.header is None:
        if repeated or table.frame.shape[1] == 1:
            return "long"
        if options.label is None and not roles.id and _looks_long(table):
            raise ValueError(
                "has no header, and its first columns may be an id and a time; "
                "name them with --id and --time, or use --layout wide"
            )
        return "wide"

    names = table.names
    stems = [stem_of(names[j]) for j in roles.values if not table.is_text(j)]
    numbered = [plain(stem) for stem in stems if stem is not None]
    series = 2 * len(numbered) > len(stems) and 2 * len(set(numbered)) <= len(numbered)
    if series and all(_STEP.fullmatch(stem) for stem in numbered):
        return "wide"
    if series and all(_CHANNEL.fullmatch(stem) for stem in numbered) and (repeated or not roles.id):
        return "long"
    if repeated:
        if series and len(numbered) > 3:
            raise ValueError(f"its ids repeat, but its columns are numbered; {_CHOOSE}")
        return "long"
    if roles.id or series:
        return "wide"
    if roles.label is not None and len(table.texts(roles.label)[1]) > 1:
        if len(names) > len(table.header) and not table.is_empty(len(table.header)):
            return "wide"
        raise ValueError(f"has labels but no id or time column; name one with --id, or {_CHOOSE}")
    return "long"


def _adopt_dates(table: Table, roles: Roles) -> None:
    """The only column of dates is the time, whatever its name. One of clock times may follow."""
    dated = [j for j in roles.values[:50] if _holds_dates(table, j)]
    clocks = [is_clock(str(table.frame[j].iloc[table.first_filled(j)])) for j in dated]
    if len(dated) == 1 or clocks == [False, True]:
        roles.time, roles.values = dated, [j for j in roles.values if j not in dated]


def _holds_dates(table: Table, j: int) -> bool:
    return table.is_text(j) and is_date(str(table.frame[j].iloc[table.first_filled(j)]))


def _looks_long(table: Table) -> bool:
    """Whether dates lead the rows, or the second column rises wherever the first one repeats."""
    if _holds_dates(table, 0) or _holds_dates(table, 1):
        return True
    if table.is_text(1):
        return False
    groups = table.texts(0)[0]
    order = np.argsort(groups, kind="stable")
    second = table.numbers([1])[order, 0]
    rises = (second[1:] > second[:-1])[np.diff(groups[order]) == 0]
    return len(rises) > 3 and bool(rises.all())


def _check_row_lengths(table: Table, roles: Roles) -> None:
    width = len(table.header or table.names)
    for j in range(width, table.frame.shape[1]):
        if not table.is_empty(j):
            raise ValueError(
                f"{table.row(table.first_filled(j))}: the row has more cells than the header's "
                f"{count(width, 'name')}; put quotation marks around cells that hold the "
                "separator, or choose another --sep, --header or --layout"
            )
    roles.values = [j for j in roles.values if j < width]
