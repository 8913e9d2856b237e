"""The times of any input as numbers, and the rate that a fitted model keeps."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mask_torch.sequences.convert import Names
from mask_torch.sequences.data import SequenceData, index_times
from mask_torch.sequences.ragged import to_host

TIME_MODES = ("auto", "ignore")
JITTER = 0.13  # gaps within this part of their mean count as even, as months do

_APART = 100  # rates that differ by more are refused
_FALLS = 0.25  # of a sequence's gaps at most may fall, for its times to be unwrapped
_MANY = 16  # sequences, whose pooled rate is reliable however much their own rates differ
_DAY = 86_400.0
_WEEKS = 4  # that the training dates must cover, to show that they skip weekends


class Times(NamedTuple):
    """
    Attributes:
        gaps: (S,) float64, the time since the step before. It is positive, but 0 at each first
            step, and NaN at the others of a sequence that has no times to use.
        lengths: (N,).
        in_seconds: whether the times were dates or durations, and not plain numbers.
        working_days: whether weekends were left out of the gaps.
    """

    gaps: np.ndarray
    lengths: np.ndarray
    in_seconds: bool = False
    working_days: bool = False

    def own_rates(self) -> np.ndarray:
        """The geometric mean of the gaps, for each sequence that has any."""
        known, starts = self.gaps > 0, self.lengths.cumsum() - self.lengths
        logs = np.log(self.gaps, out=np.zeros_like(self.gaps), where=known)
        counts = np.add.reduceat(known, starts, dtype=np.int64)
        return np.exp(np.add.reduceat(logs, starts)[counts > 0] / counts[counts > 0])


class Clock(NamedTuple):
    """What a model keeps of its training times.

    Attributes:
        rate: the usual time from one step to the next.
        fastest, slowest: the least and the greatest rate of a single sequence.
    """

    rate: float
    fastest: float
    slowest: float
    in_seconds: bool
    working_days: bool

    @classmethod
    def of(cls, times: Times | None) -> "Clock | None":
        """None unless some sequence has two times."""
        if times is None or not len(own := times.own_rates()):
            return None
        return cls(_usual(times.gaps), float(own.min()), float(own.max()), *times[2:])

    def read(self, X: Any, lengths: np.ndarray, times: Any = None) -> np.ndarray | None:
        """`relative` for the times of a new input, or None if it has none."""
        given = times_of(X, lengths, times, working_days=self.working_days)
        return None if given is None else self.relative(given)

    def relative(self, times: Times) -> np.ndarray:
        """The gaps (S,) over the rate, with 1 for those not known. Another unit is refused."""
        low, high = self.rate / _APART, self.rate * _APART
        if len(times.lengths) < _MANY:
            low, high = min(low, self.fastest / 2), max(high, self.slowest * 2)
        known = times.gaps[times.gaps > 0]
        if 2 * max(np.count_nonzero(known < low), np.count_nonzero(known > high)) > len(known):
            ours, theirs = (" seconds" * side.in_seconds for side in (self, times))
            raise ValueError(
                f"the model was fitted on a step every {self.rate:.4g}{ours}, and this input has "
                f"one every {_usual(known):.4g}{theirs}. Rates over {_APART} times apart are "
                "likely in different units: convert the times, or leave them out (--ignore-time) "
                "to read the steps at the model's rate"
            )
        return np.nan_to_num(times.gaps / self.rate, copy=False, nan=1.0)


def times_of(
    X: Any,
    lengths: np.ndarray,
    times: Any = None,
    *,
    working_days: bool | None = None,
    causal: bool = False,
) -> Times | None:
    """The times of the first `lengths` (N,) steps of each sequence, or None if there are none.

    They are `times` if given: (T,) for all, (N, T) or a list of (T,). Otherwise they are those of
    a `SequenceData`, or the indices of data frames. Times that repeat are spread, and those that
    fall are unwrapped or ignored, with a warning. `working_days=None` decides from the dates.
    Those remedies look ahead, so with `causal` such a gap is only marked as unknown.
    """
    if times is None:
        times = X.times if isinstance(X, SequenceData) else index_times(X)
    if times is None:
        return None
    names, rows = Names.of(X), _rows(times, lengths)
    kinds = {row.dtype.kind for row in rows}
    in_seconds, starts = bool(kinds & {"m", "M"}), lengths.cumsum() - lengths
    if in_seconds:  # plain numbers beside dates have no known unit
        rows = [row if row.dtype.kind in "mM" else np.full(len(row), np.nan) for row in rows]
    if kinds == {"f"}:
        elapsed = np.concatenate(rows, dtype=np.float64)
    else:  # a float would lose the last digits of a date, or of a count of nanoseconds
        elapsed = np.concatenate([as_numbers(row - row[0]) for row in rows])
    if working_days := "M" in kinds and working_days is not False and _works(rows, working_days):
        elapsed = np.concatenate([without_weekends(as_numbers(row)) for row in rows])
    with np.errstate(invalid="ignore"):
        gaps = np.diff(elapsed, prepend=0.0)
    gaps[starts] = 1
    if not (increasing := (gaps > 0) & (gaps < np.inf)).all():
        odd = np.flatnonzero(~np.logical_and.reduceat(increasing, starts))
        mend = _forget if causal else _mend
        remedies = [mend(gaps[starts[i] + 1 : starts[i] + lengths[i]]) for i in odd]
        _warn_of(odd, remedies, names)
    gaps[starts] = 0
    return Times(gaps, lengths, in_seconds, bool(working_days))


def as_numbers(times: Any) -> np.ndarray:
    """Times as float64. Durations become seconds, and dates seconds since 1970 in UTC."""
    array = plain_times(times)
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "s")
    return array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array.astype(np.float64)


def without_weekends(seconds: np.ndarray) -> np.ndarray:
    """Seconds since 1970, on a clock that stands still on Saturdays and Sundays."""
    weeks, rest = np.divmod(seconds + 3 * _DAY, 7 * _DAY)  # 1970 began on a Thursday
    return weeks * 5 * _DAY + np.minimum(rest, 5 * _DAY)


def plain_times(times: Any) -> np.ndarray:
    """An array of numbers, of datetime64 or of timedelta64."""
    array = to_host(times.double()) if isinstance(times, Tensor) else np.asarray(times)
    if array.dtype.kind in "fim":
        return array
    if array.dtype.kind == "M":  # months and years have no fixed length
        return array.astype(np.promote_types(array.dtype, "M8[D]"), copy=False)
    if array.dtype.kind == "u":
        return array.astype(np.int64)
    import pandas as pd

    try:
        index = pd.Index(array.tolist())
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        elif index.inferred_type in ("string", "date", "datetime", "datetime64"):
            index = pd.to_datetime(index, utc=True, format="ISO8601").tz_localize(None)
        return index.to_numpy(None if index.dtype.kind in "mM" else np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"times must be numbers, dates or durations: {error}") from None


def _rows(times: Any, lengths: np.ndarray) -> list[np.ndarray]:
    times = to_host(times.double()) if isinstance(times, Tensor) else times
    if not hasattr(times, "__len__") or not len(times):
        raise ValueError(f"times must hold the time of each step; got {times!r}")
    is_shared = np.ndim(next(iter(times))) == 0
    rows = [plain_times(times)] * len(lengths) if is_shared else [plain_times(own) for own in times]
    if len(rows) != len(lengths):
        raise ValueError(f"there are {len(lengths)} sequences, and times for {len(rows)}")
    for number, (row, length) in enumerate(zip(rows, lengths.tolist(), strict=True)):
        if row.ndim != 1 or len(row) < length:
            raise ValueError(
                f"sequence {number} has {length} steps, and its times have shape {row.shape}"
            )
        rows[number] = row[:length]
    return rows


def _works(rows: list[np.ndarray], decided: bool | None) -> bool:
    """Whether dates follow working days: most steps are a day apart, and none is on a weekend."""
    if decided:
        return True
    days = np.concatenate([row.astype("M8[D]") for row in rows if row.dtype.kind == "M"])
    steps = np.diff(days).astype(np.int64)
    is_daily = 2 * np.count_nonzero(steps == 1) > len(steps)
    return bool(is_daily and np.count_nonzero(steps == 3) >= _WEEKS and np.is_busday(days).all())


def _mend(gaps: np.ndarray) -> str | None:
    """Make one sequence's gaps positive or NaN in place, and say what was done."""
    rising, falling = gaps[gaps > 0], gaps < 0
    if np.isnan(gaps).all():
        return None
    if not (np.isfinite(gaps).all() and len(rising)) or falling.sum() > max(1, _FALLS * len(gaps)):
        gaps[:] = np.nan
        return "ignored"
    gaps[falling] = np.median(rising)
    if (gaps == 0).any():  # steps of one time share the least gap, as those of a coarse clock do
        runs = np.cumsum(np.append(0, gaps > 0))
        sizes = np.bincount(runs)
        sizes[-1] = max(sizes[-1], np.median(sizes))
        places = np.arange(len(runs)) - np.searchsorted(runs, runs)
        gaps += np.diff(rising.min() * places / sizes[runs])
    return "unwrapped" if falling.any() else "spread"


def _forget(gaps: np.ndarray) -> str | None:
    """As `_mend`, without a look at any other gap."""
    remedy = None if np.isnan(gaps).all() else "forgotten"
    gaps[~((gaps > 0) & (gaps < np.inf))] = np.nan
    return remedy


def _warn_of(numbers: np.ndarray, remedies: list[str | None], names: Names) -> None:
    texts = {
        "spread": "repeat, so steps with the same time are spread out in their order",
        "unwrapped": "fall, so they are unwrapped: each fall counts as a usual gap",
        "ignored": "do not increase or are not all known, so they are ignored",
        "forgotten": "repeat, fall or are missing at some steps, each of which gets a usual gap",
    }
    for remedy, text in texts.items():
        if len(some := numbers[[own == remedy for own in remedies]]):
            more = f" and of {len(some) - 1:,} more" * (len(some) > 1)
            warnings.warn(f"the times of {names.sequence(some[0])}{more} {text}", stacklevel=3)


def _usual(gaps: np.ndarray) -> float:
    """The mean of the gaps near the median: of even ones, all."""
    ordered = np.sort(gaps[gaps > 0])
    middle = ordered[(len(ordered) - 1) // 2]
    first, end = np.searchsorted(ordered, [middle * (1 - JITTER), middle * (1 + JITTER)])
    return float(middle + (ordered[first:end] - middle).mean())
