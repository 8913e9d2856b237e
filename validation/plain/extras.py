"""Times, sparse channels and facts of one sequence, as docs/time.md describes them."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np


class Sequence(NamedTuple):
    steps: np.ndarray  # (T, m)
    gaps: np.ndarray | None = None  # (T,)
    facts: np.ndarray | None = None  # (F,)


def regular(cleaning: SimpleNamespace, x: Sequence) -> Sequence:
    """At even times, with what its sparse channels add to the facts. Lacking channels stay NaN."""
    steps, gaps, facts = x.steps, x.gaps, [] if x.facts is None else [x.facts]
    if cleaning.constants is not None:
        once = [measured(steps[:, channel]) for channel in cleaning.constants.channels]
        numbers = np.array([own.mean() if len(own) else np.nan for own in once])
        facts.append(encoded(cleaning.constants.encoder, numbers))
    if cleaning.profile is not None:
        steps, summary = _profiled(cleaning.profile, steps)
        facts.append(summary)
    if gaps is None or cleaning.timing is None:
        gaps = np.sign(np.arange(len(steps), dtype=float))
    if cleaning.timing is None:
        steps, gaps = _read(steps, gaps.cumsum(), gaps.cumsum()), None
    else:
        steps, gaps = _timed(cleaning.timing, steps, gaps)
    return Sequence(steps.astype(x.steps.dtype), gaps, np.concatenate(facts) if facts else None)


def encoded(encoder: SimpleNamespace, numbers: np.ndarray) -> np.ndarray:
    """The columns of one sequence's facts, from a number for each."""
    columns = np.zeros(len(encoder.owners))
    for j, fact in enumerate(encoder.owners):
        value, level = numbers[fact], None if j < len(numbers) else encoder.levels[j - len(numbers)]
        if level is not None and np.isnan(level):
            columns[j] = np.isnan(value)
        elif np.isnan(value):
            columns[j] = encoder.offset[j]
        else:
            columns[j] = _score(encoder.scores, fact, value)[0] if level is None else value == level
    return (columns - encoder.offset) * encoder.gain


def measured(column: np.ndarray) -> np.ndarray:
    return column[~np.isnan(column)].astype(float)


def _score(table: SimpleNamespace, row: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores; and those scores, stretched over the variable's own range."""
    knots, scores = table.knots[row].astype(float), table.scores[row].astype(float)
    unit = np.ptp(knots) / np.ptp(scores) if np.ptp(scores) else abs(knots[0]) or 1
    beyond = values - np.clip(values, knots[0], knots[-1])
    result = np.interp(values, knots, scores) + np.arcsinh(beyond / unit)
    return result, knots[0] + (result - scores[0]) * unit


def _profiled(profile: SimpleNamespace, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    result, summary = steps.copy(), np.zeros((steps.shape[1], 14))
    for channel, column in enumerate(steps.T):
        if len(values := measured(column)):
            own, result[~np.isnan(column), channel] = _score(profile.scores, channel, values)
            late = np.average(
                own, weights=np.exp(4 * np.flatnonzero(~np.isnan(column)) / len(steps))
            )
            levels = own[0], own[-1], own.min(), own.max(), own.mean(), late
            summary[channel] = *levels, *np.abs(levels), 1, np.log1p(len(own))
    return result, (summary.T.ravel() - profile.offset) * profile.gain


def _timed(
    timing: SimpleNamespace, steps: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    spans, excess = _spans(gaps[1:])
    times = np.append(0, spans.cumsum())
    if timing.step is None:
        return _read(steps, times, times), np.append(0, np.log(gaps[1:]))
    count = 1 + max(int(times[-1] / timing.step + 0.501), min(1, len(spans)))
    points = np.linspace(0, times[-1], count)
    sides = np.maximum(np.append(0, excess), np.append(excess, 0))
    around = np.interp(points, times, np.log1p(sides / timing.step))
    result = _read(steps, times, points)
    if timing.course is not None:  # what is interpolated is the difference from it
        course, knots = (
            timing.course.astype(float),
            np.linspace(0, times[-1] or 1, len(timing.course)),
        )
        rest = _read(steps - _read(course, knots, times), times, points)
        result = rest + _read(course, knots, points)
    return result, around if timing.unevenness else None


def _spans(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gaps without jitter and with the vast ones shortened; and their excess over the usual."""
    if not len(gaps):
        return gaps, gaps
    usual = min(np.exp(np.log(gaps).mean()), 100)
    observed, long = usual * (len(gaps) + 1), (gaps - 4 * usual).clip(min=0)
    long = np.minimum(long, (4 * observed) ** 2 / long.clip(min=1e-300))
    gaps = gaps.clip(max=4 * usual) + long / max(1, long.sum() / (8 * observed))
    if (abs(gaps / gaps.mean() - 1) > 0.13).any():
        return gaps, (gaps - usual).clip(min=0)
    return np.full_like(gaps, 1 if abs(gaps.mean() - 1) <= 0.021 else gaps.mean()), 0 * gaps


def _read(steps: np.ndarray, times: np.ndarray, points: np.ndarray) -> np.ndarray:
    if not np.isnan(steps).any() and np.array_equal(times, points):
        return steps
    result = np.full((len(points), steps.shape[1]), np.nan)
    for channel, column in enumerate(steps.T):
        if len(values := measured(column)):
            result[:, channel] = np.interp(points, times[~np.isnan(column)], values)
    return result
