"""Why the cells contradict their roles. A hint names the cause, and following it loses no data."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import folded
from mask_torch.io.base.numbers import is_missing, is_number
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.calendar import read_times
from mask_torch.io.tables.guess.names import VALUE, VARIABLE, calendar_parts, plain, role_of
from mask_torch.io.tables.guess.order import KEPT, word_on_falls
from mask_torch.io.tables.roles import Roles
from mask_torch.io.tables.steps import changes
from mask_torch.io.tables.table import MisfitError, Table
from mask_torch.io.tables.times import is_date
from mask_torch.sequences.data import listing, quote


def hint_for(
    misfit: MisfitError, table: Table, roles: Roles, options: ReadOptions, layout: str
) -> str:
    head = table.head()
    if misfit.kind == "number":
        return _for_text(head, misfit, roles, layout)
    if misfit.kind == "time":
        return _for_repeats(head, roles, options)
    j = misfit.column
    split = f"--id {head.choice([*roles.id, j])}"
    if j != roles.label:
        return f"correct one, or if these are different sequences, use {split}"
    measured = head.floats(j) is not None and role_of(head.names[j])[1] > 0
    return (
        f"if it marks stretches of a recording, use --step-labels {head.choice([j])}; if each "
        f"label has a sequence of its own, use {split} --label {head.choice([j])}; "
        + ('if it is a measurement, use --label ""; ' if measured else "")
        + ("if it holds events, use --encoder symbols; " if head.is_text(j) else "")
        + "otherwise correct one"
    )


def repeated_header(table: Table) -> str | None:
    """Words for the first row that spells the header again, as where files were concatenated."""
    named = [(j, name) for j, name in enumerate(table.names) if name and not is_number(name)][:3]
    if len(named) < 2 or any(table.frame[j].dtype.kind != "O" for j, _ in named):
        return None
    again = np.logical_and.reduce([table.frame[j].isin([name]) for j, name in named])
    if not again.any():
        return None
    return (
        f"{table.row(int(again.argmax()))}: the header stands here again; delete that row, or "
        "give the parts as separate files"
    )


def variable_hint(head: Table, j: int, roles: Roles) -> str:
    others = [k for k in roles.values if k != j and not head.is_text(k)]
    value = [k for k in others if VALUE.fullmatch(plain(head.names[k]))][-1:] or others
    hint = f"if {head.title(j)} says which variable a row holds, use --variable {head.choice([j])}"
    return hint + (f" --value {head.choice(value)}" if len(value) == 1 else "")


def id_hint(head: Table, rivals: list[int], roles: Roles) -> str:
    """For several columns that are named like ids. Together they may tell every row apart."""
    timed = roles.time or any(role_of(head.names[j])[0] == "time" for j in roles.free)
    variables = [j for j in rivals[1:] if VARIABLE.fullmatch(plain(head.names[j]))][:1]
    rest = [j for j in rivals if j not in variables]
    steps = not timed and len(head.frame) == head.distinct(rivals) and len(roles.free) < 30
    if steps and len(rest) > 2 and not variables and len(roles.free) == len(rivals) + 1:
        variables = [min(rest[1:], key=lambda j: head.distinct([j]))]
        rest.remove(variables[0])
    time = [rest.pop()] if steps and len(rest) > 1 else []
    if not time and not variables:
        return f"name one with --id, or use them together: --id {head.choice(rivals)}"
    options = f"--id {head.choice(rest)}" + (f" --time {head.choice(time)}" if time else "")
    options += f" --variable {head.choice(variables)}" if variables else ""
    row = "one variable at one step" if variables else "a step"
    return f"if a row is {row}, use {options}; otherwise name the id's columns with --id"


def _for_text(head: Table, misfit: MisfitError, roles: Roles, layout: str) -> str:
    j, cell = misfit.column, misfit.cell
    texts = [text for text in head.texts(j)[1][:1000] if not is_missing(text)]
    words = [text for text in texts if not is_number(text)]
    bare = [re.sub(r"^[<>~=(\s]+|[^\d\s]*$", "", folded(text)).strip() for text in words or [cell]]
    if all(map(is_number, bare)) and not is_date(cell):
        return "write the column's values as bare numbers, without units or other marks"
    if (glued := re.fullmatch(r"[-+\d.]+([:;|/])[-+\d.]+", cell)) and not is_date(cell):
        whole_row = f", or use --sep {glued[1]!r}" if head.frame.shape[1] == 1 else ""
        return f"the cell holds two values; give each a column{whole_row}"
    if pair := _id_and_variable(head, roles, layout):
        return pair
    if layout == "long" and not roles.id and _splitters(head, roles, [j]):
        return _for_splitter(head, j, roles)
    if not head.is_text(j) or (len(words) <= 2 and len(words) < len(texts)):
        hint = f"correct it, or if it stands for a missing value, use --na {quote(cell)}"
        return hint + ("; --ignore leaves out a variable by its name" if roles.variable else "")

    columns = [k for k in roles.values[:50] if head.is_text(k)] or [j]
    rows, kinds = len(head.frame), [k for k in columns if not head.follows(k, roles.id)]
    if layout == "wide" and not roles.variable:
        keys = roles.id or [k for k in [roles.label] if k is not None]
        kinds = [k for k in columns if head.distinct(keys) < head.distinct([*keys, k]) == rows]
        if head.header is None and keys == [0] and j == 2 == head.frame.shape[1] - 2:
            return (
                f"there is no header; if a row is one variable at one step, use --id {keys[0] + 1} "
                f"--time {j} --variable {j + 1}; otherwise give the columns their roles by number"
            )
        if keys and kinds:
            return (
                f"if {head.title(kinds[0])} says which variable a row holds, use "
                f"--id {head.choice(keys)} --variable {head.choice(kinds[:1])}; if each row is "
                f"a sequence, use --id {head.choice(keys + kinds[:1])}"
            )
    elif kinds and not roles.variable:
        label = [] if roles.label is None else [roles.label]  # clinical tables' name for a variable
        if splits := _splitters(head, roles, label + kinds):
            return _for_splitter(head, splits[0], roles)
        named = [k for k in kinds if VARIABLE.fullmatch(plain(head.names[k]))]
        valued = any(VALUE.fullmatch(plain(head.names[k])) for k in roles.values)
        valued = valued or len(roles.values) == len(columns) + 1
        if named or (valued and not is_date(cell) and head.distinct(kinds[:1]) <= rows / 2):
            k = (named or kinds)[0]
            return (
                f"{variable_hint(head, k, roles)}; if it labels the steps, use --step-labels "
                f"{head.choice([k])}; if it holds events, use --encoder symbols; if it is a "
                f"remark, use --ignore {head.choice([k])}"
            )
    logged = roles.label if roles.id and layout == "long" else None
    if logged is not None and head.is_text(logged) and not head.follows(logged, roles.id):
        return f"if a row is one of the events in {head.title(logged)}, use --encoder symbols"
    shown = listing([head.names[k] or str(k + 1) for k in columns])
    which = "this column" if len(columns) == 1 else f"each of the columns {shown}"
    keep = "--step-labels" if kinds and layout != "wide" else "--metadata"
    return (
        f"give {which} a role with --id, --time or --label, keep it with {keep}, use --ignore "
        f"{head.choice(columns)}, or name the channels with --channels; to read words, use "
        "--encoder symbols or text"
    )


def _id_and_variable(head: Table, roles: Roles, layout: str) -> str | None:
    """For a long table without an id, whose rows it takes two columns of words to tell apart."""
    words = [k for k in roles.values[:50] if head.is_text(k)][:2]
    if layout != "long" or roles.id or roles.variable or not roles.time or len(words) < 2:
        return None
    apart = [head.distinct(roles.time + own) for own in (words[:1], words[1:], words)]
    if apart[2] < 1.5 * max(apart[:2]):
        return None
    own, variable = sorted(words, key=lambda k: bool(VARIABLE.fullmatch(plain(head.names[k]))))
    return (
        f"{variable_hint(head, variable, roles)} --id {head.choice([own])}; if the two columns "
        f"together tell sequences apart, use --id {head.choice(words)}"
    )


def _splitters(head: Table, roles: Roles, columns: list[int]) -> list[int]:
    """The columns that tell apart most of the rows with the same id and time, the best first."""
    keys, rows = roles.id + roles.variable + roles.time, len(head.frame)
    repeats = rows - head.distinct(keys)
    found = []
    for j in columns[:50] if roles.time and repeats else ():
        name = head.names[j]
        named = bool(VARIABLE.fullmatch(plain(name)) or role_of(name)[0])
        coded = (head.floats(j) is None or head.is_whole(j)) and head.distinct([j]) <= rows * 2 / 3
        if not VALUE.fullmatch(plain(name)) and (named or (coded and 5 * repeats >= rows)):
            left = rows - head.distinct([*keys, j])
            if 5 * left < repeats:
                found.append((not named, not head.is_text(j), head.distinct([j]), j))
    return [j for *_, j in sorted(found)]


def _for_splitter(head: Table, j: int, roles: Roles) -> str:
    name, title = head.names[j], head.title(j)
    role = role_of(name)[0]
    finer = not role and calendar_parts([name]) != [""]
    time = f"if {title} is part of the time, use --time {head.choice([*roles.time, j])}"
    own = f"if {title} tells sequences apart, use --id {head.choice([*roles.id, j])}"
    own += f" --label {head.choice([j])}" if j == roles.label else ""
    if roles.variable:
        more = f"if it tells variables apart, use --variable {head.choice([*roles.variable, j])}"
        return time if role == "time" else f"{own}; {more}"
    variable = variable_hint(head, j, roles)
    if VARIABLE.fullmatch(plain(name)):
        return f"{variable}; {own}"
    if role == "time" or finer:
        return f"{time}; {own}"
    valued = any(VALUE.fullmatch(plain(head.names[k])) for k in roles.values)
    if role == "label" and not valued:
        return own
    hints = [variable, own] if valued and role != "id" else [own, variable]
    return "; ".join(hints if head.is_text(j) or role else [*hints, time])


def _for_repeats(head: Table, roles: Roles, options: ReadOptions) -> str:
    keys = roles.id + roles.variable + roles.time
    others = [j for j in range(head.frame.shape[1]) if j not in keys]
    if splits := _splitters(head, roles, others):
        return _for_splitter(head, splits[0], roles)
    times, series = read_times(head, roles.time, options), head.codes(roles.id + roles.variable)
    steps = changes(series, np.unique(times.keys, return_inverse=True)[1])
    apart = "if these are different sequences, name the columns that tell them apart with --id"
    said = word_on_falls(head, roles.time, series, replace(options, repeats="keep"))
    again = times.keys[head.frame.duplicated(keys).to_numpy()]
    dates = pd.DatetimeIndex(again if again.dtype.kind == "M" else [])
    summer = len(dates) and (dates.hour.isin([1, 2, 3]) & (dates.dayofweek == 6)).all()
    if said.endswith(KEPT) or summer:
        return (
            "if the clock starts again there, as at midnight or when summer time ends, keep the "
            f"order of recording with --repeats keep; {apart}"
        )
    doubtful = options.time is None and role_of(head.names[roles.time[0]])[1] > 1
    if doubtful and 4 * (steps < 0).sum() > len(steps) > 3:
        return f'if {head.title(roles.time[0])} is no time but a channel, use --time ""; {apart}'
    if 0 < 3 * (steps < 0).sum() <= len(steps):
        return (
            "if the time starts again there, keep the order of the rows with --repeats keep "
            "--falls keep; "
            f"{apart}; if the row is a correction, use --repeats last"
        )
    return (
        f"{apart}; if each row is a step, use --repeats keep; if both measure one step, merge "
        "them with --repeats mean, first or last"
    )
