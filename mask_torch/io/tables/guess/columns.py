"""Which columns are the id, the label and the channels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.calendar import read_times
from mask_torch.io.tables.guess.hints import id_hint, variable_hint
from mask_torch.io.tables.guess.names import (
    COUNTER,
    VALUE,
    VARIABLE,
    is_index,
    may_be_measured,
    plain,
    proposed,
    role_of,
)
from mask_torch.io.tables.guess.time import guess_time, holds_dates
from mask_torch.io.tables.roles import Roles, given_roles
from mask_torch.io.tables.steps import changes
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import count, listing


def guess_roles(table: Table, options: ReadOptions) -> Roles:
    """Give the columns their roles: as the options say, and otherwise by their names and values."""
    names, head = table.names, table.head()
    roles = given_roles(names, options)
    margins = {j for j in roles.free if not names[j] and table.is_empty(j)}
    if table.header is None and options.layout in (None, "wide"):  # but a step may be empty
        margins -= {*range(min({*roles.free} - margins, default=0), len(names))}
    roles.take(list(margins))
    file = roles.take(table.declared.get("file", []))

    if options.id is None:
        roles.id = roles.take(_guess_id(head, roles, options)) or roles.group
        if roles.group and roles.id != roles.group and not head.follows(roles.group[0], roles.id):
            roles.id = roles.group + roles.id  # each subject has a trial 1
    roles.id = file + roles.id
    if options.time is None:
        roles.time = roles.take(guess_time(head, roles, options, table.warnings))
    if options.label is None:
        # In an event log, an "activity" that changes within the cases holds the events.
        logged = options.encoder == "symbols" and not options.cut and roles.id
        doubtful = [j for j in roles.free if logged and role_of(names[j])[0] == "label"]
        events = [
            j for j in doubtful if role_of(names[j])[1] and not _is_constant(head, j, roles.id)
        ]
        rivals = [
            [j for j in each if not _is_measured(head, j, roles) and j not in events]
            for each in proposed("label", names, roles.free)
        ]
        declared = [j for j in table.declared.get("label", []) if j in roles.free]
        label = _only("label", next(filter(None, [*rivals, declared]), []), names)
        if roles.chosen or len(roles.free) > len(label):  # forecasting tools call values "target"
            roles.label = next(iter(roles.take(label)), None)
    return roles


def roles_by_name(
    names: Sequence[str], options: ReadOptions, declared: Mapping[str, list[int]] | None = None
) -> Roles:
    """The id and the label of a table whose cells are whole sequences."""
    roles, found = given_roles(names, options), {}
    for role in ("id", "label", "metadata"):
        marked = [j for j in (declared or {}).get(role, []) if j in roles.free]
        if role == "metadata" and not roles.variable:
            roles.metadata += roles.take(marked)
        elif role != "metadata" and getattr(options, role) is None:
            rivals = marked or next(iter(proposed(role, names, roles.free)), [])
            found[role] = roles.take(_only(role, rivals, names))
    roles.id = found.get("id", roles.id)
    roles.label = next(iter(found.get("label", [])), roles.label)
    return roles


def _only(role: str, rivals: list[int], names: Sequence[str], hint: str = "") -> list[int]:
    if len(rivals) < 2:
        return rivals
    raise ValueError(
        f"any of the columns {listing([names[j] for j in rivals])} may be the {role}; "
        + (hint or f"name one with --{role}")
    )


def _guess_id(head: Table, roles: Roles, options: ReadOptions) -> list[int]:
    names, rows = head.names, len(head.frame)
    found = proposed("id", names, roles.free)
    if sum(map(len, found)) > 1 and (roles.time or proposed("time", names, roles.free)):
        # Beside a time, an "id" that differs on every row only numbers the rows.
        repeating = [[j for j in rivals if head.distinct([j]) < rows] for rivals in found]
        found = list(filter(None, repeating)) or found
    for rivals in found:
        rivals = [j for j in rivals if not _is_measured(head, j, None)]
        if rivals:
            hint = id_hint(head, rivals, roles) if len(rivals) > 1 else ""
            return _only("id", rivals, names, hint)
    return []


def _is_measured(head: Table, j: int, roles: Roles | None) -> bool:
    """Whether a column with a doubtful name, such as "run" or "activity", holds measurements."""
    role, rank = role_of(head.names[j])
    if rank <= (role == "id") or head.floats(j) is None:
        return False
    many = head.distinct([j]) > max(len(head.frame) // 2, 2)
    if roles is None:
        return many and not head.is_whole(j) and not re.search(r"(?i)id$|name", head.names[j])
    steps = bool(roles.time) or (bool(roles.id) and head.distinct(roles.id) < len(head.frame))
    values = head.floats(j)
    varied = values is not None and ((values % 1 > 0).any() or head.distinct([j]) > 30)
    return steps and bool(varied) and head.frame[j].ne("").all() and not head.follows(j, roles.id)


def settle_channels(table: Table, roles: Roles, options: ReadOptions, layout: str) -> None:
    """Where rows are steps: take out what is no channel, and warn of doubtful channels."""
    width = len(table.header or table.names)
    for j in range(width, table.frame.shape[1]):
        if not table.is_empty(j):
            raise ValueError(
                f"{table.row(table.first_filled(j))}: the row has more cells than the header's "
                f"{count(width, 'name')}; put quotation marks around cells that hold the "
                "separator, or choose another --sep, --header or --layout"
            )
    roles.take(range(width, table.frame.shape[1]))
    if layout == "columns":
        return
    label = None if roles.step_labels or not options.cut else roles.label
    if label is not None and not _is_constant(table, label, roles.id):
        roles.step_labels, roles.label = [label], None
    head = table.head()
    if not roles.chosen:
        for j in roles.free:
            if reason := _why_no_channel(table, head, j, roles, options):
                table.warnings.append(f"column {table.title(j)} is left out: {reason}")
                roles.take([j])
    elif options.value and roles.free:
        names = table.names
        rest = [names[j] or str(j + 1) for j in roles.free]
        table.warnings.append(f"columns that are left out: {listing(rest)}")
    _warn_of_channels(table, head, roles, options)


def _is_constant(table: Table, j: int, ids: list[int]) -> bool:
    """Whether each sequence has one value in column j, which may stand on only some rows."""
    filled = replace(table, frame=table.frame[table.frame[j].notna() & table.frame[j].ne("")])
    return filled.frame.empty or filled.follows(j, ids)


def is_remark(table: Table, j: int, roles: Roles) -> bool:
    """Whether column j has one text throughout its file, such as a unit, beside other values."""
    several = len(table.frame) > 1 and len(roles.values) > 1
    several = several and (bool(roles.time) or not holds_dates(table, j))
    return several and table.is_text(j) and table.follows(j, table.declared.get("file", []))


def _why_no_channel(table: Table, head: Table, j: int, roles: Roles, options: ReadOptions) -> str:
    if table.is_empty(j):
        return "it is empty"
    if is_remark(table, j, roles):
        roles.metadata.append(j)
        return "it has the same text in every row"
    if table.header is None:
        return ""
    name = table.header[j]
    role, rank = role_of(name)
    sure = rank <= (role == "id") and not may_be_measured(name)  # "id" and "time", not "run" or "T"
    if _numbers_rows(head, j, roles):
        return "it numbers the rows"
    if role and getattr(options, role) is not None and (sure or table.is_text(j)):
        return f"--{role} replaces it"
    if role == "time" and roles.time and _is_another_time(head, j, roles, options):
        return "it is another time"
    if role in ("id", "label") and table.follows(j, roles.id):
        roles.metadata.append(j)
        return "it describes whole sequences, and is kept beside them"
    if role == "id" and sure and _all_differ(head, j):
        return "it numbers the rows"
    if roles.variable and table.is_text(j) and head.follows(j, roles.variable):
        return "it describes the variables"
    return ""


def _numbers_rows(head: Table, j: int, roles: Roles) -> bool:
    name = head.names[j]
    if len(roles.values) == 1:
        return False
    leading = all(is_index(before) for before in head.names[:j])
    if is_index(name) and (leading or name.startswith(("Unnamed: 0", "__"))):
        distinct = head.is_text(j) and head.distinct([j]) == len(head.frame)
        return head.is_whole(j) or (distinct and bool(roles.id or roles.time))
    by_r = leading and re.fullmatch(r"X(\.\d)?", name)  # what R calls the old row names
    if by_r and 0 < j < min(roles.id + roles.time, default=0) and _all_differ(head, j):
        return True
    named = by_r or (name and COUNTER.fullmatch(plain(name)))
    return bool(named) and _counts(head, j, roles, least=2)


def _all_differ(head: Table, j: int) -> bool:
    """Whether column j gives each row a name or a whole number of its own."""
    return (head.is_text(j) or head.is_whole(j)) and head.distinct([j]) == len(head.frame)


def _counts(head: Table, j: int, roles: Roles, least: int) -> bool:
    """Whether column j goes up by one from row to row, in the file or in each sequence."""
    if (values := head.floats(j)) is None:
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        both = np.diff(values), changes(head.codes(roles.id), values)
    return any(len(steps) >= least and (steps == 1).mean() >= 0.95 for steps in both)


def _is_another_time(head: Table, j: int, roles: Roles, options: ReadOptions) -> bool:
    """Whether column j never falls as the time goes on, unlike a temperature called "T"."""
    if (values := head.floats(j)) is None:
        return head.is_text(j)
    order = np.argsort(read_times(head, roles.time, options).keys, kind="stable")
    groups = head.codes(roles.id)
    steps = changes(groups[order], values[order])
    if may_be_measured(head.names[j]):  # a temperature may well rise throughout, even evenly
        counts = values.min() in (0, 1) and (steps == 1).all()
        return len(steps) > 0 and steps.min() > 0 and bool(counts or values.min() > 1e5)
    return bool((steps >= 0).all() or (changes(groups, values) > 0).all())


def _sets_the_range(columns: dict[int, np.ndarray], j: int) -> bool:
    """Whether column j keeps changing, and each of its values has its own range in the other."""
    codes, other = columns[j], next(values for k, values in columns.items() if k != j)
    ranges = pd.Series(other).groupby(codes).agg(["min", "max"]).sort_values("min")
    gaps, widths = ranges["min"] - ranges["max"].shift(), ranges["max"] - ranges["min"]
    apart = gaps.max() > widths.median() > 0
    return bool(apart and np.count_nonzero(np.diff(codes)) > len(codes) / 2)


def _warn_of_channels(table: Table, head: Table, roles: Roles, options: ReadOptions) -> None:
    """Channels that behave like a time, a row counter, a label or the code of a variable."""
    names, groups = table.names, head.codes(roles.id + roles.variable)[:10_000]
    columns = {j: v[:10_000] for j in roles.values[:50] if (v := head.floats(j)) is not None}
    steps = {j: changes(groups, values) for j, values in columns.items()}
    # Few rows are evidence enough for a column that stands before the time, as counters do.
    least = {j: 3 if j < max(roles.time, default=0) else 6 for j in steps}
    counters = [j for j in steps if roles.time and _counts(head, j, roles, least[j])]
    steps = {j: own for j, own in steps.items() if len(own) > 3 and len(roles.values) > 1}
    rising = [j for j, own in steps.items() if (own > 0).all()]
    if 0 in columns and len(columns) > 1 and columns[0][0] in (0, 1):
        rising = rising or [0] * _counts(head, 0, roles, least=2)
    remarks = []
    if not roles.time and options.time is None:
        if rising:
            title = table.title(rising[0])
            remarks.append(
                f"column {title} always rises and is read as a channel; if it is the time, "
                f"use --time {title}"
            )
        elif roles.id != table.declared.get("file", []):
            remarks.append("no time column, so steps keep the row order; name one with --time")
    if roles.chosen:
        table.warnings += remarks
        return
    if counters and len(counters) < len(columns):
        title = table.title(counters[0])
        remarks.append(
            f"column {title} counts the rows and is read as a channel; if it is none, "
            f"use --ignore {title}"
        )
    static = [j for j, own in steps.items() if (own == 0).all() and np.ptp(columns[j]) > 0]
    if static and roles.label is None and options.label is None and not roles.step_labels:
        title = table.title(static[0])
        remarks.append(
            f"column {title} changes only between sequences and is read as a channel; if it is "
            f"the label, use --label {title}"
        )
    valued = any(VALUE.fullmatch(plain(names[j])) for j in columns)
    for j in columns if not roles.variable and len(columns) > 1 else ():
        named = VARIABLE.fullmatch(plain(names[j])) or role_of(names[j])[0] == "id"
        if (
            (named or len(columns) == 2)
            and j not in static
            and not VALUE.fullmatch(plain(names[j]))
            and head.is_whole(j)
            and 1 < head.distinct([j]) <= len(head.frame) / 2
            and (named or valued or _sets_the_range(columns, j))
        ):
            remarks.append(
                f"column {table.title(j)} is read as a channel; {variable_hint(head, j, roles)}"
            )
            break
    table.warnings += remarks
