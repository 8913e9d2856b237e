"""Long tables, where a row is a step, and tall ones, where it is one variable at one step."""

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import assemble
from mask_torch.io.base.limits import check_bytes, check_shape
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.facts import add_facts, described, variables_of
from mask_torch.io.tables.guess.calendar import read_times
from mask_torch.io.tables.guess.names import role_of
from mask_torch.io.tables.guess.order import recorded_order
from mask_torch.io.tables.roles import Roles
from mask_torch.io.tables.steps import Steps, order_steps, ranks
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import ZONED, Times, Where, time_keys
from mask_torch.sequences.data import SequenceData, listing
from mask_torch.sequences.facts import as_texts


def read_long(table: Table, roles: Roles, options: ReadOptions) -> SequenceData:
    """Group the rows by id and sort them by time. Without an id, they are one sequence."""
    codes, variables = variables_of(table, roles, options)
    groups, ids = table.keys(roles.id, "id")
    ids_among = [name for name in variables if role_of(name)[0] == "id" and not options.channels]
    named = {*ids_among, *(options.facts or ())}
    if facts := _measured_once(table, roles, variables, named, codes, groups):
        kept = np.array([name not in facts for name in variables])
        table.drop_rows(np.flatnonzero(~kept[codes]))
        if unasked := [name for name in facts if name not in (options.facts or ())]:
            table.warnings.append(f"variables that are ids, and so no channels: {listing(unasked)}")
        groups, codes = groups[kept[codes]], (kept.cumsum() - 1)[codes[kept[codes]]]
        variables = [name for name in variables if name not in facts]
    names = channel_names(table, roles.values)
    check_shape(0, len(variables) * len(roles.values))
    series = groups * len(variables) + codes if roles.variable else groups
    steps, times = read_steps(table, roles, series, _recordings(groups, series), options)
    parts = described(table, roles, "no id, so one sequence")
    parts.insert(1, times.phrase if times else "no time, so steps in row order")
    if merged := len(groups) - len(steps.groups):
        parts.append(f"{merged:,} repeated times merged ({options.repeats})")
    if roles.variable:
        steps = _pivot(steps, times, len(variables))
        own = [""] if len(roles.values) == 1 else names or [str(j + 1) for j in roles.values]
        names = [f"{variable} {name}".strip() for variable in variables for name in own]
    parts.append(f"channels {listing(names)}" if names else "every other column a channel")

    cuts = np.flatnonzero(np.diff(steps.groups)) + 1
    note = f"long table, {table.note}; {'; '.join(parts)}"
    data = assemble(np.split(steps.values, cuts), note, channels=names)
    add_facts(data, table, roles, groups, ids)
    data.metadata |= facts
    data.sparse = bool(roles.variable)
    if times and times.values is not None:
        data.times = np.split(times.values[steps.rows], cuts)
        data.utc = times.kind.startswith(ZONED)
    for j in roles.step_labels:
        labels, texts = table.spellings(j)
        data.step_labels = np.split(np.array(texts, dtype=str)[labels[steps.rows]], cuts)
    return data


def read_steps(
    table: Table, roles: Roles, series: np.ndarray, recordings: np.ndarray, options: ReadOptions
) -> tuple[Steps, Times | None]:
    """The values of each of the `series` in order. The rows of a recording were written in turn."""
    if options.time_format and not roles.time:
        raise ValueError("--time-format needs a column of times; name it with --time")
    times = read_times(table, roles.time, options) if roles.time else None
    values = table.numbers(roles.values)
    times = times and recorded_order(times, recordings, options, table.row, table.warnings)
    keys = times.keys if times else None
    return order_steps(series, keys, values, options.repeats, table.row, hint=""), times


def stamped_steps(
    stamps: pd.Series,
    series: np.ndarray,
    values: np.ndarray,
    where: Where,
    options: ReadOptions,
    warnings: list[str],
    variables: int = 1,
) -> tuple[list[np.ndarray], list[np.ndarray], str]:
    """Sequences, their times and the kind of those, from values that each carry a time stamp.

    `series` is the sequence of each value, times `variables`, plus its variable.
    """
    keys, kind = time_keys(stamps, where, options, options.decimal)
    times = recorded_order(Times(keys, keys, kind), series, options, where, warnings)
    steps = order_steps(series, times.keys, values, options.repeats, where)
    steps = _pivot(steps, times, variables) if variables > 1 else steps
    cuts = np.searchsorted(steps.groups, np.arange(steps.groups[-1], dtype=np.int64) + 1)
    return np.split(steps.values, cuts), np.split(keys[steps.rows], cuts), kind


def channel_names(table: Table, columns: list[int]) -> list[str] | None:
    """The header of the columns of values, after checking that it tells them apart."""
    if not columns:
        raise ValueError(
            "has no column of values; name one with --channels, or if it holds the labels of "
            "other files, name it with --labels"
        )
    if table.header is None:
        return None
    names = [table.header[j] or f"column{j + 1}" for j in columns]
    if len(set(names)) < len(names):
        j = columns[int(pd.Index(names).duplicated().argmax())]
        raise ValueError(
            f"two columns are called {table.title(j)}; rename one, or if one is a copy, "
            f"use --ignore {j + 1}"
        )
    return names


def _measured_once(
    table: Table,
    roles: Roles,
    variables: list[str],
    names: set[str],
    codes: np.ndarray,
    groups: np.ndarray,
) -> dict[str, np.ndarray]:
    """The variables that have these `names` and one value a sequence, with those values."""
    named = [k for k, name in enumerate(variables) if roles.variable and name in names]
    size, facts = groups.max() + 1, {}
    if named and np.bincount(groups[~np.isin(codes, named)], minlength=size).all():
        for k in named if len(roles.values) == 1 else ():
            cells = pd.Series(as_texts(table.frame[roles.values[0]][codes == k]))
            if (own := cells.groupby(groups[codes == k])).nunique().max() == 1:
                facts[variables[k]] = own.first().reindex(range(size), fill_value="").to_numpy(str)
    return facts


def _recordings(groups: np.ndarray, series: np.ndarray) -> np.ndarray:
    """A tall table lists one variable after the other, or all of them step by step."""
    if series is groups:
        return groups
    head = series[:100_000][np.argsort(groups[:100_000], kind="stable")]
    return series if np.count_nonzero(np.diff(head)) < len(np.unique(head)) else groups


def _pivot(steps: Steps, times: Times | None, variables: int) -> Steps:
    """One step for each time at which any variable of the sequence has a value."""
    groups, codes = np.divmod(steps.groups, variables)
    key = groups * len(times.keys) + ranks(times.keys)[steps.rows] if times else groups
    again = (np.diff(key) == 0) & (np.diff(codes) == 0)
    if again.any():  # the second value of each variable at one time makes a second step
        turn = pd.Series(key).groupby(np.cumsum(np.r_[0, ~again], dtype=np.int64)).cumcount()
        key = ranks(key) * (turn.max() + 1) + turn.to_numpy(dtype=np.int64)
    step, distinct = pd.factorize(key, sort=True)
    check_bytes(8 * len(distinct) * variables * steps.values.shape[1])
    values = np.full((len(distinct), variables, steps.values.shape[1]), np.nan)
    values[step, codes] = steps.values
    any_row = np.empty(len(distinct), dtype=np.int64)
    any_row[step] = np.arange(len(step), dtype=np.int64)
    return Steps(groups[any_row], values.reshape(len(distinct), -1), steps.rows[any_row])
