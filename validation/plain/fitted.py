"""The statistics that were fitted, measured again. Each check yields a name and a difference."""

import math
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from validation.plain.cleaning import cleaned
from validation.plain.extras import Sequence
from validation.plain.views import centred, step_columns

Differences = Iterator[tuple[str, float]]

_CONSTANT = 1e-9  # a column whose deviation is less than this part of its size has no spread
_LEAST_PEAK_DEVIATION, _PEAK_SIZE = 0.01, 0.1


def limits(kernel: SimpleNamespace, training: list[Sequence]) -> Differences:
    """Ten usual ranges beyond the usual range, for each channel that has limits."""
    lows, highs = (
        np.array([end.reduce(x.steps) for x in training], float) for end in (np.fmin, np.fmax)
    )
    for channel in np.flatnonzero(np.isfinite(kernel.cleaning.low)):
        low, high = (np.sort(a[~np.isnan(a)]) for a in (lows[:, channel], highs[:, channel]))
        aside = math.ceil(0.02 * len(low))
        least, most = low[aside], high[-1 - aside]
        errors = (
            kernel.cleaning.low[channel] - (least - 10 * (most - least)),
            kernel.cleaning.high[channel] - (most + 10 * (most - least)),
        )
        yield "the limits of wild values", np.abs(errors).max() / (most - least)


def standardisation(kernel: SimpleNamespace, training: list[Sequence]) -> Differences:
    """The means and deviations of the channels, and of each level and shape view's columns."""
    results = [cleaned(kernel.cleaning, steps, kernel.wild) for steps in training]
    usual = [i for i, (_, clipped) in enumerate(results) if not clipped]
    usual = usual if 2 * len(usual) > len(training) else list(range(len(training)))
    sequences = [results[i][0].steps.astype(float) for i in usual]
    has = [~np.isnan(training[i].steps).all(axis=0) for i in usual]
    presence = np.average(has, axis=0, weights=list(map(len, sequences)))
    presence[presence == 0] = 1
    steps = np.concatenate(sequences)
    size, (mean, deviation) = abs(steps).max(axis=0), _moments(steps, presence)
    varies = deviation > _CONSTANT * size
    errors = (abs(kernel.cleaning.fill - mean) - kernel.input_rounding * size) / deviation
    yield "the channels' means", errors[varies].max(initial=0)
    for term in kernel.terms:
        view = term.view
        if getattr(view, "unit", None) is not None:
            yield "the channels' deviations", abs(view.unit / deviation - 1)[varies].max(initial=0)
        if view.type == "StepView":
            columns = np.concatenate([step_columns(view, x, None) for x in sequences])
            kinds = 1 + view.difference
            offset, spread = _moments(columns, np.tile(presence, kinds))
            offset[len(size) :] = 0  # changes are not centred
            errors = np.maximum(abs(view.offset - offset), abs(view.spread - spread)) / spread
            counted = spread > _CONSTANT * (1 if view.relative else np.tile(size, kinds))
            yield f"the standardisation of {term.name}", errors[counted].max(initial=0)


def peaks(term: SimpleNamespace, features: np.ndarray) -> Differences:
    """The standardisation of a term of maxima, from its features of the anchors."""
    maxima = features[:, :-1] / features[:, -1:] * term.spread + term.offset
    spread = np.hypot(maxima.std(axis=0), _LEAST_PEAK_DEVIATION)
    errors = maxima.mean(0) - term.offset, spread - term.spread / _PEAK_SIZE / len(spread) ** 0.5
    yield f"the standardisation of {term.name}", np.abs(errors).max()


def _moments(columns: np.ndarray, presence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The deviation counts only the share `presence` of the steps, as the rest are at the mean."""
    unit = abs(columns).max(axis=0).clip(min=np.finfo(float).tiny)  # squares may overflow
    varying, mean = centred(columns / unit)
    return mean * unit, np.sqrt((varying**2).mean(axis=0) / presence) * unit
