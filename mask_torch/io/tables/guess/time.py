"""Which columns are the time."""

import numpy as np

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.calendar import read_times
from mask_torch.io.tables.guess.names import (
    CALENDAR,
    calendar_parts,
    is_index,
    may_be_measured,
    plain,
    proposed,
    role_of,
)
from mask_torch.io.tables.guess.order import KEPT, word_on_falls
from mask_torch.io.tables.roles import Roles
from mask_torch.io.tables.steps import changes, ranks
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import are_dates, is_clock, is_date
from mask_torch.sequences.data import listing

_ORDER = list(CALENDAR)
_LARGEST = {"month": 12, "doy": 366, "day": 31, "hour": 24, "minute": 59, "second": 61}


def guess_time(head: Table, roles: Roles, options: ReadOptions, warnings: list[str]) -> list[int]:
    """The column with the surest name that fits its values, and any parts that complete it."""
    names, keys = head.names, roles.id + roles.variable
    parts = _parts(head, roles, options)
    dated = "date" in parts or {"year", "month", "day"} <= {*parts} or {"year", "doy"} <= {*parts}
    for rivals in proposed("time", names, roles.free):
        weak = role_of(names[rivals[0]])[1] > 1 or all(may_be_measured(names[j]) for j in rivals)
        if weak and (dated or "time" in parts) and not {*rivals} <= {*parts.values()}:
            continue
        if len(rivals) > 1 and {*rivals} <= {*parts.values()}:
            return _completed(head, keys, rivals, parts, options)
        fitting = [j for j in rivals if _fits(head, j, keys, options, warnings)]
        fitting = [j for j in fitting if not may_be_measured(names[j])] or fitting
        if len(fitting) == 1 or (fitting and {*fitting} <= {*parts.values()}):
            return _completed(head, keys, fitting, parts, options)
        if fitting:
            shown = [names[j] for j in fitting]
            raise ValueError(
                f"any of the columns {listing(shown)} may be the time; name one with --time, or "
                f"use them together: --time {','.join(shown)!r}"
            )
    if dated or "time" in parts:
        return list(parts.values())
    return _rising_beside_values(head, roles, warnings) if options.value else []


def holds_dates(table: Table, j: int) -> bool:
    return j in table.time_formats or (table.is_text(j) and is_date(_first(table, j)))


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
        and (not roles.chosen or options.value or is_index(names[j]))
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
        spelled = head.is_text(j) and (part in ("month", "quarter") or holds_dates(head, j))
        return counts or spelled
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
    finer = head.distinct(keys + every) > head.distinct(keys + best)
    if finer or role_of(head.names[best[0]])[1] > 1:
        return every
    coarser = every[: every.index(best[-1]) + 1]
    if len(coarser) == len(best):
        return best
    if head.is_text(best[0]):
        dated = holds_dates(head, best[0]) and not is_clock(_first(head, best[0]))
        return best if dated else coarser
    groups = head.codes(keys)
    orders = (ranks(read_times(head, each, options).keys) for each in (best, coarser))
    falls = [(changes(groups, order) < 0).any() for order in orders]
    return coarser if falls == [True, False] else best


def _fits(head: Table, j: int, keys: list[int], options: ReadOptions, warnings: list[str]) -> bool:
    """Whether column j behaves like a time. The surer its name, the less that takes."""
    values, name, title = head.floats(j), head.names[j], head.title(j)
    stated = head.options_for(j, options).time_format
    if values is None or stated or are_dates(head.frame[j], options.date_order):
        return True
    measured, rank = may_be_measured(name), role_of(name)[1]
    if not np.isfinite(values).all():
        return not measured
    groups = head.codes(keys)
    steps, order = changes(groups, values), np.argsort(values, kind="stable")
    gaps = changes(groups[order], values[order])
    usual = np.isclose(gaps, np.median(gaps), rtol=0.05).mean() if len(gaps) > 1 else 1
    even = usual == 1 or (usual > 0.6 and (len(gaps) > 8 or not rank))  # a few agree by chance
    once = head.distinct([*keys, j]) > 0.95 * len(values)
    rising = (steps < 0).sum() <= 0.1 * len(steps)
    mixed = len(steps) > 0 and _in_no_order(groups)
    if measured:
        start = np.bincount(groups[values == values.min()], minlength=groups.max() + 1).all()
        certain, likely = rising and even and (start or len(gaps) > 20), rising or (even and start)
    else:
        certain = rising or (steps <= 0).all() or ((once or not rank) and (even or mixed))
        likely = rank < 2 or head.is_whole(j) or plain(name) in ("t", "ts")
    if certain:
        return True
    if not likely:
        warnings.append(
            f"column {title} is read as a channel, since it does not rise from row to row; if it "
            f"is the time, use --time {title}"
        )
        return False
    said = word_on_falls(head, [j], groups, options)
    if (once or not measured) and not (said.endswith(KEPT) or (said and not rank)):
        warnings.append(
            f"column {title} is taken as the time and orders the steps; if it is a "
            f'measurement, use --time ""' + (" and name it in --channels" if rank == 0 else "")
        )
    return True


def _in_no_order(groups: np.ndarray) -> bool:
    """Shuffled rows show it in their ids, which neither stay nor take turns."""
    moves = np.diff(groups)
    if groups.max() == 1:
        return bool(np.count_nonzero(moves) > 2 and (moves == 0)[: len(moves) // 2].mean() > 0.1)
    return bool((~np.isin(moves, (0, 1)) & (groups[1:] > 0)).mean() > 0.1)


def _rising_beside_values(head: Table, roles: Roles, warnings: list[str]) -> list[int]:
    """Where a row holds one variable, the only other column that rises as its time would."""
    series, found = head.codes(roles.id + roles.variable), []
    for j in roles.free[:50]:
        if (values := head.floats(j)) is not None and len(steps := changes(series, values)):
            counter = (np.diff(values) == 1).all()
            found += [j] * bool((steps > 0).all() and not counter and not is_index(head.names[j]))
    if len(found) != 1:
        return []
    warnings.append(
        f"column {head.title(found[0])} is taken as the time; if it is none, name another "
        'with --time, or use --time ""'
    )
    return found
