"""The order of the steps. Where a time only seems to fall, the order of recording stands."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import CALENDAR, calendar_parts
from mask_torch.io.tables.steps import changes
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import CLOCK, MONTHS, STOPWATCH, ZONED, Where, time_keys

_HOUR = 3600
KEPT = "the rows keep their order of recording"
_SECONDS = {"doy": 86400, "day": 86400, "hour": _HOUR, "minute": 60, "second": 1, "ms": 1e-3}
# What a count may start again after, by its name; any other may be a clock or a register.
_CYCLES = {"quarter": (4,), "month": (12,), "week": (53,), "doy": (366,), "day": (7, 31, 366)}
_CYCLES |= {"hour": (24, 2400), "minute": (60,), "second": (60, 86400), "ms": (1000, 2**16, 2**32)}
# Dates as numbers, other than those that `time_keys` reads, by the factor that makes them whole;
# and their fields from the coarsest.
_NUMBERED_DATES = {
    1: ("my", "dm", "dmyH", "mdyH", "dmyHM", "mdyHM", "dmyHMS", "mdyHMS"),
    100: ("dm", "md"),
    10_000: ("my",),
}
_FIELDS = {"y": (1900, 2100), "m": (1, 12), "d": (1, 31), "H": (0, 24), "M": (0, 59), "S": (0, 59)}
_ANY_CYCLE = (24, 60, 2400, 3600, 2**16, 86400, 240_000, 604_800, 86_400_000, 2**32)


class Times(NamedTuple):
    keys: np.ndarray  # (rows,): they sort the rows of one sequence
    values: np.ndarray | None  # (rows,), or None if several columns add up to no single time
    kind: str
    phrase: str = ""
    part: str = ""  # the coarsest, as a key of CALENDAR, or ""
    without: str = '--time ""'  # the options that keep the order of the rows


def read_times(table: Table, columns: list[int], options: ReadOptions) -> Times:
    """Sort by the first of `columns`, then the next; parts of a date go from the coarsest."""
    parts = calendar_parts(table.names[j] for j in columns)
    if all(parts) and len(set(parts)) == len(parts):
        order = sorted(range(len(parts)), key=lambda k: list(CALENDAR).index(parts[k]))
        columns, parts = [columns[k] for k in order], [parts[k] for k in order]
    found: list[tuple[np.ndarray, str]] = []
    for j, part in zip(columns, parts, strict=True):
        after_date = bool(found) and found[-1][0].dtype.kind == "M"
        own, kind = time_keys(
            table.frame[j],
            table.where(j),
            decimal=table.decimal,
            date_order=options.date_order,
            part="clock" if after_date else part,
        )
        if part == "year" and len(columns) > 1 and kind == "numbers" and own.max() < 100:
            own = own + np.where(own < 69, 2000, 1900) if own.max() >= 69 else own + 2000
        found.append((own, kind))
    phrases = (f"{table.title(j)} ({kind})" for j, (_, kind) in zip(columns, found, strict=True))
    phrase = f"time {', '.join(phrases)}"
    without = f'--time "" --ignore {table.choice(columns)}'  # or it would become a channel
    keys, kind = found[0]
    if len(found) == 1:
        return Times(keys, keys, kind, phrase, parts[0], without)
    for own, _ in found[1:]:
        major, minor = (pd.factorize(each, sort=True)[0].astype(np.int64) for each in (keys, own))
        keys = major * (minor.max() + 1) + minor
    total = _added([own for own, _ in found], parts)
    if (
        total is None
        or (pd.factorize(total, sort=True)[0] != pd.factorize(keys, sort=True)[0]).any()
    ):
        return Times(keys, None, "ranks", phrase, "", without)
    kind = "dates" if total.dtype.kind == "M" else CLOCK if parts[0] == "hour" else "durations"
    return Times(total, total, kind, phrase, "", without)


def _added(columns: list[np.ndarray], parts: list[str]) -> np.ndarray | None:
    """A date, or a year and month, plus days, hours and so on."""
    named = dict(zip(parts, columns, strict=True))
    total = np.zeros(len(columns[0]), dtype="m8[us]")
    for k, (own, part) in enumerate(zip(columns, parts, strict=True)):
        counts = own.dtype.kind in "iuf" and np.abs(own).max() < 10**5
        if own.dtype.kind == "m" or (own.dtype.kind == "M" and k == 0):
            total = total + own
        elif counts and part == "year" and k == 0:
            months = 12 * (own.astype(np.int64) - 1970) + named.get("month", 1) - 1
            if months.dtype.kind not in "iuf" or np.abs(months).max() > 12 * 250:
                return None
            total = total + months.astype(np.int64).astype("M8[M]").astype("M8[us]")
        elif counts and part in _SECONDS:
            first = part in ("day", "doy") and "year" in named
            total = total + (1e6 * _SECONDS[part] * (own.astype(float) - first)).round().astype(
                "m8[us]"
            )
        elif not (counts and part == "month" and parts[0] == "year"):
            return None
    return total


def recorded_order(
    times: Times, groups: np.ndarray, repeats: str | None, where: Where, warnings: list[str]
) -> Times:
    """Let the keys run on where the time starts again: at midnight, or as summer time ends.

    That takes rows which are otherwise in order, oldest or newest first. Where rows that are
    nearly in order get sorted, a warning says so.
    """
    keys, second = times.keys, 1
    if keys.dtype.kind in "mM":
        second = {"ms": 10**3, "us": 10**6, "ns": 10**9}.get(np.datetime_data(keys.dtype)[0], 1)
        keys = keys.view(np.int64)
    keys = keys.astype(np.float64 if keys.dtype.kind in "fu" else np.int64, copy=False)
    sample = changes(groups[:100_000], keys[:100_000])
    shuffled = len(sample) > 1000 and min((sample < 0).mean(), (sample > 0).mean()) > 0.4
    if shuffled or times.kind.startswith(ZONED):
        return times
    rows = np.argsort(groups, kind="stable")
    within = np.diff(groups[rows]) == 0
    steps = np.diff(keys[rows]) * within
    if not (steps < 0).any():
        return times

    for spelled in _as_calendar(keys) if times.kind == "numbers" else ():
        if (np.diff(spelled[rows])[within] > 0).all() and (steps > 0).any():
            warnings.append(
                f"{where(int(rows[1:][steps < 0].min()))}: the time falls as a number but rises "
                f"as a date; {KEPT}"
            )
            return times._replace(keys=spelled)
    few = 3 * (steps < 0).sum() <= within.sum()
    if times.keys.dtype.kind == "M":
        cycles = [] if repeats in ("mean", "first", "last") else [(_HOUR * second, 0.0)]
    else:
        cycles = _cycles(times, keys, second, few)
        if not times.part or times.part == "time":  # two runs from 0 to 59 may be two sequences
            repeated = pd.MultiIndex.from_arrays([groups, keys]).has_duplicates
            cycles = [] if times.kind == "numbers" and repeated and repeats != "keep" else cycles
    for period, least in cycles:
        jumps = within & (np.abs(steps) >= least * period) & (np.abs(steps) < period)
        ordinary = steps[~jumps] if least else steps
        forward = 1 if (ordinary < 0).sum() <= (ordinary > 0).sum() else -1
        if times.keys.dtype.kind == "M":
            jumps &= forward * steps <= 0
            jumps[jumps] = as_summer_ends(times.keys[rows[1:][jumps]], repeats == "keep")
        back = forward * steps < 0
        wraps = jumps & (back | ((steps == 0) & (repeats == "keep")))
        if wraps.any() and (back & ~wraps).sum() <= 0.1 * within.sum():
            laps = np.r_[0, np.cumsum(wraps, dtype=np.int64)]
            laps -= np.maximum.accumulate(laps * np.r_[True, ~within])
            unwound = np.empty_like(keys)
            unwound[rows] = keys[rows] + forward * period * laps
            warnings.append(
                f"{where(int(rows[1:][wraps].min()))}: the time falls, and is taken to start "
                f"again there, as a clock does; {KEPT}"
            )
            return times._replace(keys=unwound)
    if few or (times.kind in (CLOCK, STOPWATCH, MONTHS) and (steps > 0).any()):
        warnings.append(
            f"{where(int(rows[1:][steps < 0].min()))}: the time falls, and the rows are sorted "
            f"by it; if they are in their order of recording, keep that with {times.without}"
        )
    return times


def word_on_falls(
    table: Table, columns: list[int], groups: np.ndarray, options: ReadOptions
) -> str:
    """What `recorded_order` would say of this time. It ends in `KEPT` if no row is moved."""
    said: list[str] = []
    recorded_order(read_times(table, columns, options), groups, options.repeats, str, said)
    return "".join(said)


def _as_calendar(keys: np.ndarray) -> Iterator[np.ndarray]:
    """Keys for each way in which all the numbers spell dates, as 31.01 and 01.2024 do."""
    if not 1 < keys.min() <= keys.max() < 10**14:
        return
    for scale, forms in _NUMBERED_DATES.items():
        numbers = keys * scale
        if np.abs(numbers - numbers.round()).max() < 1e-6:
            yield from _in_forms(numbers, forms)
            return


def _in_forms(numbers: np.ndarray, forms: tuple[str, ...]) -> Iterator[np.ndarray]:
    for form in forms:
        rest, fields = numbers.round().astype(np.int64), {}
        for unit in reversed(form):
            low, high = _FIELDS[unit]
            rest, fields[unit] = np.divmod(rest, 10 ** len(str(high)))
            if fields[unit].min() < low or fields[unit].max() > high:
                break
        else:
            if not rest.any():
                spelled = np.zeros(len(numbers), dtype=np.int64)
                for unit in (unit for unit in _FIELDS if unit in form):
                    spelled = 100 * spelled + fields[unit]
                yield spelled


def _cycles(times: Times, keys: np.ndarray, second: int, few: bool) -> list[tuple[int, float]]:
    """The periods that the time may have, each with the least share of it that a fall must be."""
    low, high = keys.min(), keys.max()
    if times.kind in (CLOCK, STOPWATCH):
        hours = [1] if times.kind == STOPWATCH else [24, 60]  # "59:58" may be minutes and seconds
        hours = [12] if _HOUR * second <= low and high < 13 * _HOUR * second else hours
        spans = [n * _HOUR * second for n in hours if n == 12 or high <= n * _HOUR * second]
        return [(span, 1 / 4 if few else 2 / 3) for span in spans[:1]]
    part = "month" if times.kind == MONTHS else times.part
    if low < 0 or (times.kind != "numbers" and part not in _CYCLES) or times.keys.dtype.kind == "m":
        return []
    least = 2 / 3 if part in ("hour", "month") else 3 / 4 if part in _CYCLES else 0.95
    return [(period, least) for period in _CYCLES.get(part, _ANY_CYCLE) if high <= period]


def as_summer_ends(instants: np.ndarray, any_day: bool = False) -> np.ndarray:
    """Clocks go back in a weekend's night of the northern or the southern autumn.

    A file of one night does not show whether its day or its month comes first, so both count.
    """
    dates = pd.DatetimeIndex(instants)
    turned = pd.DataFrame({"year": dates.year, "month": dates.day, "day": dates.month})
    fits = np.full(len(dates), any_day)
    for days in (dates, pd.DatetimeIndex(pd.to_datetime(turned, errors="coerce"))):
        fits |= (days.dayofweek >= 5) & days.month.isin([2, 3, 4, 9, 10, 11])
    return fits & ((dates.hour <= 3) | (dates.hour == 23))
