"""The time of each row, from one column or from the parts of a date in several."""

from itertools import cycle

import numpy as np
import pandas as pd

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import CALENDAR, calendar_parts
from mask_torch.io.tables.steps import ranks
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import CLOCK, Times, full_years, time_keys

_SECONDS = {"doy": 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1, "ms": 1e-3}


def read_times(table: Table, columns: list[int], options: ReadOptions) -> Times:
    """Sort by the first of `columns`, then the next; parts of a date go from the coarsest."""
    given, parts = columns, calendar_parts(table.names[j] for j in columns)
    if all(parts) and len(set(parts)) == len(parts):
        order = sorted(range(len(parts)), key=lambda k: list(CALENDAR).index(parts[k]))
        columns, parts = [columns[k] for k in order], [parts[k] for k in order]
    cells = [table.frame[j] for j in columns]
    if options.time_format and len(columns) > 1:  # one format spells them all, between spaces
        cells = [pd.Series(map(" ".join, zip(*map(table.cells, given), strict=True)))]
    found: list[tuple[np.ndarray, str]] = []
    for column, j, part in zip(cells, columns, parts, strict=False):
        after_date = bool(found) and found[-1][0].dtype.kind == "M"
        chosen, role = table.options_for(j, options), "clock" if after_date else part
        own, kind = time_keys(column, table.where(j), chosen, table.decimal, role)
        if part == "year" and len(columns) > 1 and kind == "numbers" and own.max() < 100:
            own = full_years(own)
        found.append((own, kind))
    phrases = (f"{table.title(j)} ({kind})" for j, (_, kind) in zip(columns, cycle(found)))
    phrase = f"time {', '.join(phrases)}"
    keys, kind = found[0]
    if len(found) == 1:
        return Times(keys, keys, kind, phrase, parts[0])
    for own, _ in found[1:]:
        keys = ranks(keys) * len(own) + ranks(own)
    total = _added([own for own, _ in found], parts)
    if total is None or (ranks(total) != ranks(keys)).any():
        return Times(keys, None, "ranks", phrase, parts[0])
    kind = "dates" if total.dtype.kind == "M" else CLOCK if parts[0] == "hour" else "durations"
    return Times(total, total, kind, phrase, parts[0])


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
            microseconds = 1e6 * _SECONDS[part] * (own.astype(float) - first)
            total = total + microseconds.round().astype("m8[us]")
        elif not (counts and part == "month" and parts[0] == "year"):
            return None
    return total
