"""Learn a mixture from training sequences: its views, their windows and weights, and its centre."""

import math
import warnings
from dataclasses import replace

import numpy as np
import torch

from mask_torch.estimators.landmarks import spanned_by
from mask_torch.estimators.mixture import Centre, Mixture, Windows
from mask_torch.estimators.views import CHUNK_VALUES, View
from mask_torch.resources import require_memory
from mask_torch.sequences.ragged import Ragged

_SCALE_FACTOR = 3
_SHORTEST_MEDIAN = 5  # steps
_COARSE_DECAY = 1 / 3  # coarse scales rest on fewer steps, so they count for less
_ANCHORS = 32
_GOLDEN = (math.sqrt(5) - 1) / 2
_SOFTENING = 0.02  # of the anchors' variance: keeps the angle continuous at the centre
_LEAST_VARIANCE = 1e-3  # so that no weight magnifies rounding in a view that barely varies


def choose_views(
    x: Ragged, *, standardize: bool, difference: bool, time: bool, multiscale: bool
) -> list[View]:
    scales = [1]
    while multiscale and np.median(x.lengths) / (scales[-1] * _SCALE_FACTOR) >= _SHORTEST_MEDIAN:
        scales.append(scales[-1] * _SCALE_FACTOR)
    # The network divides by the root of its number of inputs. The gain undoes that for the added
    # ones, so that adding a kind of input does not weaken the others.
    gain = math.sqrt(1 + difference + time / x.values.shape[1])
    views = [View(scale, False, difference, time, gain) for scale in scales]
    views = [view.standardized(x) for view in views] if standardize else views
    if not multiscale:
        return views
    # Without time, level and amplitude, a shape matches wherever it lies and however large it is.
    unit = None if views[0].spread is None else views[0].spread[: x.values.shape[1]]
    shapes = [View(s, True, difference, False, math.sqrt(1 + difference), unit) for s in scales]
    return views + ([view.standardized(x) for view in shapes] if standardize else shapes)


def with_windows(mixture: Mixture, x: Ragged, steps: int, count: int) -> Mixture:
    """Cut `count` windows of each view, spread evenly over the sequences and along them."""
    network = mixture.network
    if network["readout"] == "last" or network["sigma_w"] >= math.sqrt(2):
        raise ValueError(
            "window needs a network that forgets and pools: sigma_w below sqrt(2), and the readout "
            "'mean' or 'sum'"
        )
    require_memory(40 * count**2, f"the matrix of {count:,} windows", "Lower n_windows.")
    sources, source = np.unique(_spread_sample(x, mixture.views[0], count), return_inverse=True)
    windows = []
    for view in mixture.views:
        some = view(x[sources])
        lengths = np.minimum(some.lengths[source], steps)
        shifts = (np.arange(count) * _GOLDEN % 1) * (some.lengths[source] - lengths + 1)
        pieces = some.windows(some.starts[source] + shifts.astype(np.int64), lengths)
        encoded = mixture.steps(pieces)
        sums = mixture.cell_sums(encoded, encoded, "symmetric").cpu().double().numpy()
        norms = np.sqrt(np.maximum(sums.diagonal(), 1e-100))
        kept, projection, _ = spanned_by(sums / np.outer(norms, norms), mixture.dtype)
        windows.append(Windows(pieces[kept], projection / norms[kept, None]))
    return replace(mixture, windows=windows)


def fit_mixture(mixture: Mixture, x: Ragged, *, balance: bool) -> Mixture:
    """Check the kernel on a sample. With `balance`, also weigh its views and centre it there."""
    anchors = x[_spread_sample(x, mixture.views[0], min(len(x), _ANCHORS))]
    encoded = mixture.encode(anchors)
    gaps = torch.stack(list(mixture.gaps(encoded, encoded, "symmetric"))).cpu().double().numpy()
    _warn_if_degenerate(gaps, _gap_to_flat(mixture, anchors))
    if not balance:
        return mixture
    variances = gaps.mean(axis=(1, 2))
    scales = np.array([view.scale for view in mixture.views])
    # Each scale has a set share of the variance, which its two views split as the data has it.
    shares = scales**-_COARSE_DECAY / (np.unique(scales) ** -_COARSE_DECAY).sum()
    weights = shares / np.maximum((scales[:, None] == scales) @ variances, _LEAST_VARIANCE)
    centre = Centre(anchors, float(_SOFTENING - weights @ variances))
    return replace(mixture, weights=weights, centre=centre)


def _spread_sample(x: Ragged, view: View, count: int) -> np.ndarray:
    """Even quantiles of a projection: a stratified sample that depends on no seed and no order."""
    scores = []
    for part in x.chunks(CHUNK_VALUES // x.values.shape[1]):
        some = view(x[part])
        phase = some.positions() / np.repeat(some.lengths, some.lengths)
        steps = np.arcsinh(some.values.numpy()) @ np.cos(np.arange(some.values.shape[1]))
        scores.append(
            np.add.reduceat(steps * (0.5 + np.cos(4 * phase)), some.starts) / some.lengths
        )
    order = np.lexsort((x.lengths, np.concatenate(scores)))
    return order[(2 * np.arange(count) + 1) * len(x) // (2 * count)]


def _gap_to_flat(mixture: Mixture, x: Ragged) -> float:
    """How far the finest view sets sequences apart from constant ones of the same lengths."""
    finest = replace(mixture, views=mixture.views[:1], weights=np.ones(1))
    flat = x.with_values(x.values[:1].expand_as(x.values))
    return float(next(finest.gaps(finest.encode(x), finest.encode(flat), "paired")).mean())


def _warn_if_degenerate(gaps: np.ndarray, to_flat: float) -> None:
    pairs = gaps[:, *np.triu_indices(gaps.shape[1], 1)]
    if pairs.shape[1] < 3:
        return
    mean, deviation = pairs.mean(axis=1), pairs.std(axis=1)
    if min(mean.max(), to_flat) < _LEAST_VARIANCE:
        warnings.warn(
            "the Gram matrix is nearly constant, or varies with the sequences' lengths alone. If "
            "their values do differ, set standardize=True, raise sigma_u, or lower sigma_b",
            stacklevel=2,
        )
    elif ((abs(1 - pairs).mean(axis=1) < 0.03) | ((mean > 0.5) & (deviation < 0.01))).all():
        warnings.warn(
            "the Gram matrix is nearly diagonal, so no sequence is more like another than the "
            "rest are. Lower sigma_w or sigma_u, or raise sigma_b",
            stacklevel=2,
        )
