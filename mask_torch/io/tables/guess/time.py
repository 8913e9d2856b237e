"""Which columns are the time."""

import numpy as np

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import (
    CALENDAR,
    calendar_parts,
    is_index,
    may_be_measured,
    plain,
    proposed,
    role_of,
)
from mask_torch.io.tables.guess.order import read_times
from mask_torch.io.tables.roles import Roles
from mask_torch.io.tables.steps import changes
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import is_clock, is_date
from mask_torch.sequences.data import listing

_ORDER = list(CALENDAR)
_LARGEST = {"month": 12, "doy": 366, "day": 31, "hour": 24, "minute": 59, "second": 61}


def guess_time(head: Table, roles: Roles, options: ReadOptions, warnings: list[str]) -> list[int]:
    """The column with the surest name that fits its values, and any parts that complete it."""
    names, keys = head.names, roles.id + roles.variable
    parts = _parts(head, roles, options)
    dated = "date" in parts or {"year", "month", "day"} <= {*parts} or {"year", "doy"} <= {*parts}
    for rivals in proposed("time", names, roles.free):
        sure = role_of(names[rivals[0]])[1] == 0
        weak = role_of(names[rivals[0]])[1] > 1 or all(may_be_measured(names[j]) for j in rivals)
        if weak and (dated or "time" in parts) and not {*rivals} <= {*parts.values()}:
            continue
        if len(rivals) > 1 and {*rivals} <= {*parts.values()}:
            return _completed(head, keys, rivals, parts, options)
        fitting = [j for j in rivals if sure or _fits(head, j, keys, options, warnings)]
        fitting = [j for j in fitting if not may_be_measured(names[j])] or fitting
        if len(fitting) == 1 or (fitting and {*fitting} <= {*parts.values()}):
            return _completed(head, keys, fitting, parts, options)
        if fitting:
            shown = [names[j] for j in fitting]
            raise ValueError(
                f"any of the columns {listing(shown)} may be the time; name one with --time, or "
                f"use them together: --time {','.join(shown)!r}"
            )
    return list(parts.values()) if dated or "time" in parts else []


def holds_dates(table: Table, j: int) -> bool:
    return table.is_text(j) and is_date(_first(table, j))


def _first(table: Table, j: int) -> str:
    return str(table.frame[j].iloc[table.first_filled(j)])


def _parts(head: Table, roles: Roles, options: ReadOptions) -> dict[str, int]:
    """The columns that may be parts of one time, from the coarsest."""
    names, free = head.names, roles.free[:50]
    found: dict[str, int] = {}
    for j, part in zip(free, calendar_parts(names[j] for j in free), strict=True):
        if part and (part not in found or plain(names[j]) == part):
            found[part] = j
    # Dates and clock times are known by their look, unless the rows may be sequences.
    named = bool(head.header or roles.id or options.layout) and options.layout != "wide"
    unknown = [
        j
        for j in free
        if named
        and (not roles.chosen or is_index(names[j]))
        and not role_of(names[j])[0]
        and holds_dates(head, j)
        and not (len(head.frame) > 1 and roles.id and head.follows(j, roles.id))
    ]
    clocks = [j for j in unknown if is_clock(_first(head, j))]
    for part, columns in (("date", [j for j in unknown if j not in clocks]), ("time", clocks)):
        if len(columns) == 1:
            found.setdefault(part, columns[0])

    whole_date = "date" in found and holds_dates(head, found["date"])
    parts: dict[str, int] = {}
    for part in sorted(found, key=_ORDER.index):
        j = found[part]
        if whole_date and part != "date" and _ORDER.index(part) < _ORDER.index("hour"):
            continue
        if part in ("date", "time") or _is_part(head, j, part, parts):
            parts[part] = j
    return parts


def _is_part(head: Table, j: int, part: str, coarser: dict[str, int]) -> bool:
    """An abbreviation counts only beside the next larger unit: "hr" may be a heart rate."""
    if role_of(head.names[j])[0] == "time":
        counts = head.is_whole(j) or part in ("second", "ms")
        return counts or (
            head.is_text(j) and (part in ("month", "quarter") or holds_dates(head, j))
        )
    values = head.floats(j)
    if values is None or not (part == "second" or head.is_whole(j)):
        return False
    above = {"month": "year", "doy": "year", "day": "month", "hour": "date day doy"}
    above |= {"minute": "hour", "second": "minute", "ms": "second time"}
    beside = part == "year" or any(abs(coarser.get(p, -9) - j) <= 2 for p in above[part].split())
    return beside and values.min() >= 0 and values.max() <= _LARGEST.get(part, np.inf)


def _completed(
    head: Table, keys: list[int], best: list[int], parts: dict[str, int], options: ReadOptions
) -> list[int]:
    """All the parts if they order the steps better than `best` alone, as date and hour do."""
    every = list(parts.values())
    if not {*best} < {*every}:
        return sorted(best, key=every.index) if len(best) > 1 else best
    best = sorted(best, key=every.index)
    if role_of(head.names[best[0]])[1] > 1 or head.distinct(keys + every) > head.distinct(
        keys + best
    ):
        return every
    coarser = every[: every.index(best[-1]) + 1]
    if len(coarser) == len(best):
        return best
    if head.is_text(best[0]):
        return (
            best if holds_dates(head, best[0]) and not is_clock(_first(head, best[0])) else coarser
        )
    groups = head.codes(keys)
    falls = [(changes(groups, _ranks(head, each, options)) < 0).any() for each in (best, coarser)]
    return coarser if falls == [True, False] else best


def _ranks(head: Table, columns: list[int], options: ReadOptions) -> np.ndarray:
    return np.unique(read_times(head, columns, options).keys, return_inverse=True)[1]


def _fits(head: Table, j: int, keys: list[int], options: ReadOptions, warnings: list[str]) -> bool:
    """Whether a column with a doubtful name, such as "T" or "period", behaves like a time."""
    values, name, title = head.floats(j), head.names[j], head.title(j)
    if values is None:
        return True
    measured = may_be_measured(name)
    if not np.isfinite(values).all():
        return not measured
    steps = changes(head.codes(keys), values)
    gaps = np.diff(np.unique(values))
    even = len(gaps) < 2 or np.isclose(gaps, np.median(gaps), rtol=0.05).mean() > 0.6
    once = head.distinct([*keys, j]) > 0.95 * len(values)
    rising = (steps < 0).sum() <= 0.1 * len(steps)
    if (rising and (not measured or even)) or (even and once and not measured):
        return True
    counts = head.is_whole(j) or plain(name) in ("t", "ts") or role_of(name)[1] == 1
    if rising or (even and once) or (counts and not measured):
        if once and (measured or role_of(name)[1] > 1):
            warnings.append(
                f"column {title} is taken as the time and orders the steps; if it is a "
                'measurement, use --time ""'
            )
        return True
    warnings.append(
        f"column {title} is read as a channel, since it does not rise from row to row; if it is "
        f"the time, use --time {title}"
    )
    return False
