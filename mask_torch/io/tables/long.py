"""Long tables: a row is a step."""

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import assemble, unify
from mask_torch.io.base.limits import check_shape
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.names import Roles, is_index, role_of
from mask_torch.io.tables.steps import Steps, order_steps
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import time_keys
from mask_torch.sequences.data import SequenceData, listing, quote


def read_long(table: Table, roles: Roles, options: ReadOptions) -> SequenceData:
    """Group the rows by id and sort them by time. Without an id, they are one sequence."""
    groups, ids = _groups(table, roles.id)
    times, order = read_times(table, roles.time, options)
    columns = roles.values
    if options.channels is None:
        columns = [j for j in columns if not _left_out(table, j, groups, times, options)]
    names = channel_names(table, columns)
    check_shape(0, len(columns))
    steps = order_steps(groups, times, table.numbers(columns), options.repeats, table.row)
    labels = None if roles.label is None else _labels(table, roles.label, groups, ids)
    if times is None and options.time is None:
        _warn_of_order(table, steps, columns, bool(roles.id))
    if times is not None and "(dates" not in order:
        _warn_of_wrapping(table, groups[:100_000], times[:100_000])
    if roles.label is None and options.label is None and options.channels is None:
        _warn_of_label(table, steps, columns)

    parts = [
        f"id {', '.join(map(table.title, roles.id))}" if roles.id else "no id, so one sequence",
        order,
        "no label" if roles.label is None else f"label {table.title(roles.label)}",
        f"channels {listing(names)}" if names else "every other column a channel",
    ]
    if merged := len(groups) - len(steps.groups):
        parts.append(f"{merged:,} repeated times merged ({options.repeats})")
    cuts = np.flatnonzero(np.diff(steps.groups)) + 1
    sequences = np.split(steps.values, cuts)
    note = f"long table, {table.note}; {'; '.join(parts)}"
    data = assemble(sequences, note, ids=ids if roles.id else None, labels=labels, channels=names)
    if times is not None:
        data.times = np.split(times[steps.rows], cuts)
    for j in roles.group:
        data.groups = np.array(_labels(table, j, groups, ids), dtype=str)
    for j in roles.metadata:
        data.metadata[table.names[j]] = np.array(_labels(table, j, groups, ids), dtype=str)
    for j in roles.step_labels:
        data.step_labels = np.split(np.array(table.cells(j), dtype=str)[steps.rows], cuts)
    return data


def read_times(
    table: Table, columns: list[int], options: ReadOptions
) -> tuple[np.ndarray | None, str]:
    """Keys that sort the rows by the first of `columns`, then the next, and a phrase for that."""
    keys, phrases = None, []
    for j in columns:
        own, kind = time_keys(
            table.frame[j], table.where(j), decimal=table.decimal, date_order=options.date_order
        )
        if keys is not None:
            major, minor = (pd.factorize(part, sort=True)[0] for part in (keys, own))
            own = major * (minor.max() + 1) + minor
        keys = own
        phrases.append(f"{table.title(j)} ({kind})")
    return keys, f"time {', '.join(phrases)}" if columns else "no time, so steps in row order"


def channel_names(table: Table, columns: list[int]) -> list[str] | None:
    """The header of the columns of values, after checking that it tells them apart."""
    if not columns:
        raise ValueError("has no column of values; name one with --channels")
    if table.header is None:
        return None
    names = [table.header[j] or f"column{j + 1}" for j in columns]
    if (twice := pd.Index(names).duplicated()).any():
        j = columns[int(twice.argmax())]
        raise ValueError(
            f"two columns are called {table.title(j)}; rename one, or use --ignore {j + 1}"
        )
    return names


def _spellings(table: Table, j: int) -> tuple[np.ndarray, list[str]]:
    codes, texts = table.texts(j)
    unified = unify(texts, table.warnings)
    if unified != texts:
        merged, distinct = pd.factorize(np.array(unified, dtype=object))
        return merged[codes], list(distinct)
    return codes, texts


def _groups(table: Table, columns: list[int]) -> tuple[np.ndarray, list[str]]:
    """Each row's sequence, numbered by first appearance, and the ids."""
    groups, ids = np.zeros(len(table.frame), dtype=np.int64), [""]
    for k, j in enumerate(columns):
        codes, texts = _spellings(table, j)
        if blanks := [code for code, text in enumerate(texts) if not text.strip()]:
            place = table.where(j)(int(np.argmax(codes == blanks[0])))
            raise ValueError(f"{place}: the id is missing; every row needs one")
        if k == 0:
            groups, ids = codes, texts
            continue
        groups, pairs = pd.factorize(groups * len(texts) + codes)
        ids = [f"{ids[pair // len(texts)]}/{texts[pair % len(texts)]}" for pair in pairs]
    return groups, ids


def _per_group(codes: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """The code on each group's first row, or -1 for a group without rows."""
    first = np.full(size, len(codes))
    np.minimum.at(first, groups, np.arange(len(codes)))
    return np.append(codes, -1)[first]


def _labels(table: Table, j: int, groups: np.ndarray, ids: list[str]) -> list[str]:
    """One label a sequence. It may stand on only some of its rows."""
    codes, texts = _spellings(table, j)
    filled = np.array([bool(text.strip()) for text in texts])[codes]
    chosen = _per_group(codes[filled], groups[filled], len(ids))
    if (other := filled & (codes != chosen[groups])).any():
        i = int(other.argmax())
        whose = f"sequence {quote(ids[groups[i]])}" if ids[0] else "the only sequence"
        raise ValueError(
            f"{table.where(j)(i)}: {whose} has two labels, {quote(texts[chosen[groups[i]]])} and "
            f"{quote(texts[codes[i]])}; correct one, name the columns that tell sequences apart "
            f"with --id, or use --ignore {table.title(j)} or --channels"
        )
    return ["" if code < 0 else texts[code] for code in chosen]


def _left_out(
    table: Table, j: int, groups: np.ndarray, times: np.ndarray | None, options: ReadOptions
) -> bool:
    """Whether column j is no channel, by its name and its content. If so, a warning says why."""
    name = table.header[j] if table.header else "value"
    role, rank = role_of(name)
    sure = rank <= (role == "id")  # "id" and "time", but not "run" or "T"
    if table.is_empty(j):
        reason = "it is empty"
    elif is_index(name) and j == 0 and not table.is_text(j) and _whole(table.numbers([j])):
        reason = "it numbers the rows"
    elif role and getattr(options, role) is not None and (sure or table.is_text(j)):
        reason = f"--{role} replaces it"
    elif role == "time" and times is not None and _follows(table, j, groups, times):
        reason = "it is another time"
    elif role in ("id", "label") and _constant(table, j, groups):
        reason = "it describes whole sequences"
    else:
        return False
    table.warnings.append(f"column {table.title(j)} is left out: {reason}")
    return True


def _whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all())


def _constant(table: Table, j: int, groups: np.ndarray) -> bool:
    codes = pd.factorize(table.frame[j])[0]
    return bool((codes == _per_group(codes, groups, groups.max() + 1)[groups]).all())


def _follows(table: Table, j: int, groups: np.ndarray, times: np.ndarray) -> bool:
    """Whether column j never falls within a sequence, unlike a temperature called "T"."""
    if table.is_text(j):
        return True
    steps = order_steps(groups, times, table.numbers([j]), "keep", table.row)
    return bool((_changes(steps) >= 0).all())


def _changes(steps: Steps) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.diff(steps.values, axis=0)[np.diff(steps.groups) == 0]


def _warn_of_order(table: Table, steps: Steps, columns: list[int], several: bool) -> None:
    changes = _changes(Steps(*(part[:10_000] for part in steps)))
    if len(columns) > 1 and len(changes) > 3 and (rising := (changes > 0).all(axis=0)).any():
        title = table.title(columns[int(rising.argmax())])
        table.warnings.append(
            f"column {title} always rises and is read as a channel; if it is the time, "
            f"use --time {title}"
        )
    elif several:
        table.warnings.append("no time column, so steps keep the row order; name one with --time")


def _warn_of_wrapping(table: Table, groups: np.ndarray, times: np.ndarray) -> None:
    """A few falls among rising times suggest a clock that passes midnight, or 31012024."""
    rows = np.argsort(groups, kind="stable")
    within = np.diff(groups[rows]) == 0
    falls = rows[1:][within & (times[rows[1:]] < times[rows[:-1]])]
    if 0 < 5 * len(falls) <= within.sum():
        table.warnings.append(
            f"{table.row(int(falls.min()))}: the time falls, and the rows are sorted by it; if it "
            'starts again there, as a clock does at midnight, keep their order with --time ""'
        )


def _warn_of_label(table: Table, steps: Steps, columns: list[int]) -> None:
    head = Steps(*(part[:10_000] for part in steps))
    changes = _changes(head)
    static = (changes == 0).all(axis=0) & (head.values != head.values[0]).any(axis=0)
    if len(columns) > 1 and len(changes) > 3 and static.any():
        title = table.title(columns[int(static.argmax())])
        table.warnings.append(
            f"column {title} changes only between sequences and is read as a channel; if it is "
            f"the label, use --label {title}"
        )
