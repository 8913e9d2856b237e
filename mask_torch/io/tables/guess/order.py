"""The one rule for times that fall.

Rows that look like an order of recording keep it if sorting would scramble them, or are refused
if either order may be right. All other rows are sorted. The rule compares the gaps between the
rows as written with the gaps between them when sorted.
"""

from contextlib import suppress

import numpy as np
import pandas as pd

from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.calendar import read_times
from mask_torch.io.tables.steps import changes, ranks
from mask_torch.io.tables.table import Table
from mask_torch.io.tables.times import CLOCK, Times, Where

KEPT = "the rows keep their order of recording"
_HOUR = 3600.0


class _Written:
    """The times of each recording in the order of its rows, turned so that they mostly rise."""

    def __init__(self, times: Times, groups: np.ndarray) -> None:
        self.rows = np.argsort(groups, kind="stable")
        self.groups, keys = groups[self.rows], times.keys[self.rows]
        self.dated, self.cyclic = keys.dtype.kind == "M", times.cyclic
        unit = np.timedelta64(1, "s") if keys.dtype.kind in "mM" else 1
        self.within = np.diff(self.groups) == 0
        values = (keys - keys.min()) / unit
        steps = np.where(self.within, np.diff(values), np.nan)
        # A time restarts if it drops to near zero, or if its last part does: the fraction of
        # "2024.9", or an hour that may lack its "am" or "pm".
        shown = (keys - np.zeros(1, keys.dtype)) / unit
        last = shown % (24 * _HOUR if self.dated else 1)
        twelve = self.dated and bool(((last >= _HOUR) & (last < 13 * _HOUR)).all())
        self.restarts, self.cyclic = np.zeros(len(steps), dtype=bool), self.cyclic or twelve
        for own in (shown, last) if twelve or np.ptp(shown // 1) == 0 else (shown,):
            low, high = np.minimum(own[1:], own[:-1]), np.maximum(own[1:], own[:-1])
            self.restarts |= (low >= 0) & (3 * low <= high) & np.isclose(high - low, abs(steps))
        # A step that covers most of a clock's face more likely passes its end.
        self.turns = (times.kind == CLOCK) & (abs(steps) >= 16 * _HOUR)
        noons = twelve & self.restarts & (abs(steps + 8 * _HOUR) <= 4 * _HOUR)
        self.turns |= noons & (noons.sum() > 1)
        votes = np.nansum(np.sign(steps) * np.where(self.turns, -0.5, 1))
        self.sign = -1 if votes < 0 else 1
        self.values, self.steps = self.sign * values, self.sign * steps
        self.falls = self.steps < 0

    def verdict(self) -> tuple[str, np.ndarray]:
        """Whether to "sort", "keep" or "ask", and the steps at which the time starts again."""
        steps, falls, restarts = self.steps, self.falls, self.restarts
        rises, depths, usual = steps[steps > 0], -steps[falls], _usual(steps, self.groups)
        moves, longest = len(rises) + len(depths), rises.max(initial=0)
        steady = len(rises) > 1 and 2 * _uneven(rises, usual[steps > 0]) < len(rises)
        few = 3 * len(depths) <= moves
        recorded = (
            # Shuffled rows fall half of the time, with a variance of (moves + 2) / 12.
            (few and moves / 2 - len(depths) >= 2 * np.sqrt((moves + 2) / 12))
            or (few and steady and (self.dated or restarts[falls].all()))
            or (self.turns | (restarts & (steps < -10 * longest)))[falls].all()
        )
        before, after = np.r_[np.nan, steps[:-1]], np.r_[steps[1:], np.nan]
        lone = falls & ~(before < 0) & ~(after < 0)
        if self.cyclic and recorded and (wraps := lone & (restarts | self.turns)).any():
            return "keep", wraps | (lone & (steps < -depths.max() / 2))

        order = np.lexsort((self.values, self.groups))
        gaps = np.where(self.within, np.diff(self.values[order]), np.nan)
        if _uneven(gaps, _usual(gaps, self.groups)) <= steady * _uneven(steps, usual):
            return "sort", falls  # sorting fills the holes that the rows left
        apart = np.nanmax(gaps) > (1.5 if steady else 5) * longest
        # A row that is merely out of place leaves a long step beside the fall, or comes last.
        stray = np.fmax(before, after) > np.maximum(-steps, 1.25 * usual)
        stray |= np.isnan(after) & (not apart)
        alike = np.isclose(depths, np.median(depths), rtol=0.25).mean() > 0.8
        if alike and len(depths) > 2 and lone[falls].all():  # unless that happens in every cycle
            recorded, stray = True, ~falls
        if not recorded or not (wraps := lone & ~stray).any():
            return "sort", falls

        crowded = (gaps < 0.85 * usual).sum() > (~(steps < 0) & (steps < 0.85 * usual)).sum()
        counter = not self.dated and restarts[wraps].all()
        if (steady and few and (crowded or counter)) or (counter and apart):
            return "keep", wraps
        # Whole blocks of rows may be out of place, such as the exports of different days.
        seams = ((np.diff(order) != 1) & self.within).sum()
        blocks = few and seams <= 4 * len(depths) - wraps.sum()
        days = self.dated and depths.min() >= 12 * _HOUR and np.nanmax(gaps) <= 10 * rises.sum()
        return "sort" if blocks and (days or not (steady or apart)) else "ask", wraps


def _usual(steps: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each step, the median rise of its recording."""
    return pd.Series(steps).where(steps > 0).groupby(groups[1:]).transform("median").to_numpy()


def _uneven(steps: np.ndarray, usual: np.ndarray) -> int:
    return int(np.count_nonzero((steps >= 0) & (np.abs(steps - usual) > 0.15 * usual)))


def recorded_order(
    times: Times, groups: np.ndarray, options: ReadOptions, where: Where, warnings: list[str]
) -> Times:
    """Give `times` the keys that order the rows of each of the recordings in `groups`."""
    keys = times.keys.view(np.int64) if times.keys.dtype.kind in "mM" else times.keys
    keys = keys.astype(np.int64) if keys.dtype.kind == "u" else keys
    sample = np.sign(changes(groups[:100_000], keys[:100_000]))
    # Shuffled rows fall half of the time, and fall twice running once in six steps.
    twice = (sample[1:] + sample[:-1]) / 2
    shuffled = len(sample) > 1000 and min((twice == 1).mean(), (twice == -1).mean()) > 0.14
    if options.falls == "sort" or (shuffled and not options.falls):
        return times
    if changes(groups, keys).min(initial=0) >= 0:
        return times
    written = _Written(times, groups)
    rows, wraps, sign = written.rows, written.falls, written.sign
    if options.falls == "keep":
        wraps, sign = sign * written.steps < 0, 1
    elif sign < 0 and not wraps.any() and options.repeats == "keep" and not options.variable:
        wraps = written.steps == 0  # the newest row is first, also among those of one time
    else:
        if not written.cyclic and options.repeats != "keep":  # --repeats settles those rows
            again = pd.MultiIndex.from_arrays([written.groups, written.values]).duplicated()
            hour = np.r_[0, written.steps[:-1]] - written.steps == _HOUR  # as summer time ends
            written.falls = wraps & (~again[1:] | hour & (written.dated and not options.repeats))
        both_ways = np.intersect1d(written.groups[1:][wraps], written.groups[1:][written.steps > 0])
        if not written.falls.any() or not (len(both_ways) or written.turns[wraps].all()):
            return times
        verdict, wraps = written.verdict()
        falls = f"{where(int(rows[1:][wraps].min()))}: the time falls"
        keep = "if the rows are in their order of recording, use --falls keep"
        sort = "if the times are right, use --falls sort"
        if verdict == "ask":
            raise ValueError(f"{falls}; {keep}; {sort}")
        if verdict == "sort":
            if 3 * wraps.sum() <= written.within.sum() or times.cyclic:
                warnings.append(f"{falls}, and the rows are sorted by it; {keep}")
            return times
        warnings.append(f"{falls}; {sort}; without it, {KEPT}")
    laps = np.r_[0, np.cumsum(wraps, dtype=np.int64)]
    laps -= np.maximum.accumulate(laps * np.r_[True, ~written.within])
    keys = ranks(times.keys)
    keys[rows] += sign * laps * (keys.max() + 1)
    return times._replace(keys=keys)


def word_on_falls(
    table: Table, columns: list[int], groups: np.ndarray, options: ReadOptions
) -> str:
    """What `recorded_order` would say of this time. It ends in `KEPT` if no row is moved."""
    said: list[str] = []
    times = read_times(table, columns, options)
    with suppress(ValueError):
        recorded_order(times, groups, options, str, said)
    return "".join(said)
