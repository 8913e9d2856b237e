"""Read each sequence at even times, so that the views' scales are spans of time."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.interpolation import has_missing, interpolated, parts_of, read_at
from mask_torch.sequences.ragged import Grid, Ragged, concatenate, to_host
from mask_torch.sequences.times import JITTER, Clock
from mask_torch.views.course import fit_course, on_course
from mask_torch.views.part import Part

_SAME_RATE = 0.021  # an even sequence whose rate is this close to the grid's is left as it is
_DENSEST = 1.6  # points of the grid for each observation in training, at most
_LONGEST = 4  # times a sequence's observed time: a gap beyond that is a break
_ALL_GAPS = 8  # times the observed time, that all the long gaps of a sequence may take
_BREAK = 4  # usual gaps, which a break counts as
_SLOWEST = 100  # times the training rate: the greatest gap that counts as usual
_BURSTY = 9  # the upper quartile of the gaps over the lower, beyond which there is no rate
_FEWEST_UNEVEN = 0.05  # of the sequences, for the gaps to be an input
_QUANTUM = 2.0**-24  # sums of its multiples are exact, so no sequence's rounding affects another's


class Timing(Part):
    """From steps with `gaps` in units of the clock's rate, to the steps that the views see.

    Attributes:
        clock: the fields of a `Clock`.
        step: the grid's spacing in those units. None keeps the steps, as suits events.
        unevenness: the share of the training sequences whose gaps varied, or 0 if too few did.
            Unless it is 0, the result has `gaps`. On a grid, they are log(1 + e), read like a
            channel, where e is the excess of the longer gap beside each step over the sequence's
            usual one. Otherwise they are the logarithms of the gaps.
        course: (K, m) the mean training sequence, at even parts of its span. What is interpolated
            is the difference from it, so a gap gets the shape that the others have there.
    """

    clock: tuple
    step: float | None
    unevenness: float
    course: Tensor | None = None

    def forward(self, x: Ragged) -> Ragged:
        if self._keeps(x):
            gaps = x.values.new_zeros(len(x.values)) if self.unevenness else None
            return interpolated(x).with_extras(gaps=gaps)
        return concatenate([self._timed(part) for part in parts_of(x)])

    def on_steps(self, x: Ragged, shares: np.ndarray) -> np.ndarray:
        """Hand the shares of the points of `self(x)` to the steps of x that are nearest in time."""
        if self.step is None or self._keeps(x):
            return shares
        result, first = [], 0
        for part in parts_of(x):
            gaps, _, new = _layout(part, self.step)
            for own, count in zip(
                np.split(to_host(gaps), part.starts[1:]), new.lengths, strict=True
            ):
                edges = (own.cumsum() - own / 2)[1:] * (count - 1) / (own.sum() or 1) + 0.5
                totals = np.append(0, shares[first : first + count].cumsum())
                result.append(np.diff(np.interp([0, *edges, count], range(count + 1), totals)))
                first += count
        return np.concatenate(result)

    def _keeps(self, x: Ragged) -> bool:
        """Whether the times leave x as it is."""
        return x.gaps is None if self.step is None else self.step == 1 and _is_even(x)

    def _timed(self, x: Ragged) -> Ragged:
        grid = x.grid()
        if self.step is None:
            gaps = x.gaps_or_even()
            values = x.values
            if has_missing(x):
                rows = torch.arange(grid.size, device=grid.device)
                values = read_at(x, _layout(x, 1).gaps.cumsum(0), rows, rows * 0.0, grid)
            logs = gaps.where(gaps > 0, 1).log().to(values.dtype)
            return x.with_values(values).with_extras(gaps=logs)
        gaps, excess, new = _layout(x, self.step)
        places = (gaps + (grid.positions == 0)).cumsum(0)
        first, last = places[grid.starts], places[grid.starts + grid.counts - 1]
        along = new.positions * new.each(last - first) / new.each(new.counts - 1).clamp_min(1)
        along = _quantized(along)
        points = (new.each(first) + along).detach()
        rows = torch.searchsorted(places.detach(), points, right=True) - 1
        past = along - (places[rows] - new.each(first))
        values = read_at(x, places, rows, past, new)
        if self.course is not None:
            spans = (last - first).where(grid.counts > 1, 1)
            own = on_course(self.course, (places - grid.each(first)) / grid.each(spans))
            chords = read_at(
                x.with_values(own.where(~x.values.isnan(), torch.nan)), places, rows, past, new
            )
            bends = on_course(self.course, along / new.each(spans)) - chords.nan_to_num()
            values = values + bends.to(values.dtype)
        around = None
        if self.unevenness:
            sides = excess.maximum(excess.roll(-1)).log1p()[:, None]
            around = read_at(grid.ragged(sides), places, rows, past, new)[:, 0].to(values.dtype)
        return new.ragged(values).with_extras(gaps=around, facts=x.facts)


def fit_timing(x: Ragged, clock: Clock | None, measured: bool) -> Timing | None:
    """For training sequences with `gaps`. Only `measured` values can be read between steps."""
    if clock is None or x.gaps is None:
        return None
    if _is_even(x):
        return Timing(tuple(clock), 1.0, 0.0) if measured else None
    grid, layout, inner = x.grid(), _layout(x, 1), x.gaps > 0
    uneven = float((grid.sums(layout.excess[:, None]) > 0).double().mean())
    uneven = uneven if uneven >= _FEWEST_UNEVEN else 0.0
    lower, upper = _quartiles((x.gaps / grid.each(_usual(x.gaps, grid)))[inner])
    if not measured or upper > _BURSTY * lower:
        uneven = 1.0 if clock.slowest > (1 + 2 * JITTER) * clock.fastest else uneven
        return Timing(tuple(clock), None, uneven) if uneven else None
    observations = float(x.values.isnan().logical_not_().count_nonzero()) / x.values.shape[1]
    step = max(_quartiles(x.gaps[inner])[0], float(layout.gaps.sum()) / observations / _DENSEST)
    is_rate = not uneven or abs(step - 1) < JITTER
    timing = Timing(tuple(clock), 1.0 if is_rate else float(f"{step:.3g}"), uneven)
    if not uneven or has_missing(x):
        return timing
    course = fit_course(x, lambda x, course: timing.replace(course=course, unevenness=0.0)(x))
    return timing.replace(course=course)


def _is_even(x: Ragged) -> bool:
    """Whether all of x is even at the training rate."""
    if x.gaps is None:
        return True
    odd = ((x.gaps - 1).abs() > _SAME_RATE).count_nonzero()
    return int(odd) == len(x) and not x.gaps.requires_grad  # each first step has the gap 0


def _quartiles(values: Tensor) -> np.ndarray:
    return np.quantile(to_host(values), [0.25, 0.75])


class _Layout(NamedTuple):
    gaps: Tensor  # (S,) in steps of the grid, without jitter and with vast ones shortened
    excess: Tensor  # (S,) of those over their sequence's usual gap
    grid: Grid  # of even points from each sequence's first step to its last


def _layout(x: Ragged, step: float) -> _Layout:
    grid, gaps = x.grid(), x.gaps_or_even()
    inner, usual = gaps > 0, _usual(gaps, grid).clamp_max(_SLOWEST)

    def total(values: Tensor) -> Tensor:
        return grid.each(grid.sums(values[:, None].double())[:, 0])

    # A gap keeps its length up to a limit. The further beyond, the more it is a mere break.
    observed, usual = grid.each(usual * grid.counts), grid.each(usual)
    long = (gaps - _BREAK * usual).clamp_min(0)
    kept = long * (_LONGEST * observed / long.maximum(_LONGEST * observed)).square()
    kept = kept * _ALL_GAPS * observed / total(kept).maximum(_ALL_GAPS * observed)
    gaps = gaps.minimum(_BREAK * usual) + kept

    mean = total(gaps) / grid.each(grid.counts - 1).clamp_min(1)
    is_even = total(inner & ((gaps - mean).abs() > JITTER * mean)) == 0
    mean = mean.where((mean - 1).abs() > _SAME_RATE, 1)
    excess = (gaps - usual).clamp_min(0) * ~is_even / step
    gaps = _quantized(torch.where(is_even, mean, gaps) / step).clamp_min(_QUANTUM) * inner
    counts = (grid.sums(gaps.detach()[:, None])[:, 0] + 0.501).long().clamp_min(1) + 1
    counts = counts.where(grid.counts > 1, 1)
    return _Layout(gaps, excess, Grid(to_host(counts), grid.device, counts))


def _usual(gaps: Tensor, grid: Grid) -> Tensor:
    """The geometric mean (N,) of each sequence's gaps."""
    logs = grid.sums(gaps.where(gaps > 0, 1).log()[:, None])[:, 0]
    return (logs / (grid.counts - 1).clamp_min(1)).exp()


def _quantized(times: Tensor) -> Tensor:
    return times if times.requires_grad else (times / _QUANTUM).round_() * _QUANTUM
