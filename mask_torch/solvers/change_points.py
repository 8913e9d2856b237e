"""Change points, from where the nearest neighbours of a recording's windows lie.

Within a stretch of the recording, each window is linked to the few most like it among those that
do not overlap it. Without a change the links ignore time, and with one they stay on their own side
of it. The stretches come from seeded binary segmentation. Each has links of its own, so a state
that returns later does not hide its changes. For that reason no search over an additive cost of
segments, such as those of the library ruptures, applies.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.signal import correlate
from scipy.special import rel_entr

LENGTHS = (4, 8, 16, 32, 64, 128, 256, 512)  # of windows
SEGMENTS = 50  # by default, a segment is at least one in so many of the recording's steps
SHORTEST = 12  # steps in a segment

_SCALES = 5  # lengths of windows for one stretch
_FITTING = 10  # windows fit end to end into a stretch, at least
_WINDOWS = 1024  # of one length in a stretch, at most
_LINKS = 3
_THRESHOLD = 5.0  # standard errors
_LEAST_VARIANCE = 0.01  # of a share of links, which few windows may put at 0 by chance
_SEED = 5  # a seeded stretch is at least this many times as long as the shortest segment
_CLEAR = 8.0  # the evidence with which a short stretch may move a cut
_TIE = 1e-5  # similarities this close differ by rounding

# The features (n, F) of the windows of one length at n first steps.
Features = Callable[[int, np.ndarray], np.ndarray]


class Cut(NamedTuple):
    evidence: float  # in standard errors, times `_spread`
    step: int


class _Links(NamedTuple):
    centres: np.ndarray  # (n,), evenly spaced
    reach: int  # windows fewer than this many apart overlap
    partners: np.ndarray  # (n, _LINKS)


def window_lengths(steps: int) -> tuple[int, ...]:
    """The lengths of the windows for a stretch of so many steps."""
    return tuple(n for n in LENGTHS if n * _FITTING <= steps)[-_SCALES:] or LENGTHS[:1]


def window_starts(start: int, stop: int, length: int) -> np.ndarray:
    """Multiples of a power of two, so that stretches share their windows."""
    stride = max(length // 4, 1 << ((stop - start - 1) // _WINDOWS).bit_length())
    return np.arange(-(-start // stride) * stride, stop - length + 1, stride, dtype=np.int64)


def find_change_points(
    features: Features, size: int, shortest: int, count: int | None
) -> list[Cut]:
    """The cuts of `size` steps, in order: up to `count` of them, or else those with evidence."""

    @cache
    def best(start: int, stop: int, margin: int = shortest) -> Cut:
        if stop - start < 2 * margin:
            return Cut(-np.inf, start)
        links = [_link(features, start, stop, length) for length in window_lengths(stop - start)]
        every = max(1, (stop - start) // (2 * _WINDOWS))
        steps = np.arange(start + margin, stop - margin + 1, every)
        step = int(steps[np.argmax(sum(_separation(own, steps) for own in links))])
        return Cut(_evidence(links, step) * _spread(links, step), step)

    def discounted(stretch: tuple[int, int]) -> Cut:
        """Short stretches are many, and one may hold only two phases of a slow cycle."""
        evidence, step = best(*stretch)
        part = (stretch[1] - stretch[0]) / min(size, SEGMENTS * shortest)
        return Cut(evidence * min(part, 1) ** (1 / 3), step)

    seeds, cuts = _seeded(size, _SEED * shortest), list[Cut]()
    while count is None or len(cuts) < count:
        cut = max(map(discounted, [*pairwise(_edges(cuts, size)), *seeds]))
        if cut.evidence == -np.inf or (count is None and cut.evidence < _THRESHOLD):
            break
        cuts = sorted([*cuts, cut], key=lambda cut: cut.step)
        seeds = [(start, stop) for start, stop in seeds if not start < cut.step < stop]

    # A cut that was found among several changes is placed again between its neighbours.
    for number in range(len(cuts)):
        start, _, stop = _edges(cuts, size)[number : number + 3]
        if (again := best(start, stop)).evidence >= _THRESHOLD:
            cuts[number] = again
    for number, (evidence, step) in enumerate(cuts):
        start, _, stop = _edges(cuts, size)[number : number + 3]
        reach = min(step - start, stop - step)
        while (reach := reach // 2) >= 2 * SHORTEST:  # and then by ever shorter windows
            closer = best(step - reach, step + reach, reach * 3 // 4)
            if closer.evidence < _CLEAR or not start + shortest <= closer.step <= stop - shortest:
                break
            step, reach = closer.step, reach // 2
        cuts[number] = Cut(evidence, step)
    return cuts


def _edges(cuts: list[Cut], size: int) -> list[int]:
    return [0, *(cut.step for cut in cuts), size]


def _seeded(size: int, least: int) -> list[tuple[int, int]]:
    """Halves, quarters and so on of at least `least` steps, each overlapping the next by half."""
    parts = [2**level for level in range(2, (size // least).bit_length() + 1)]
    return [(size * i // n, size * (i + 2) // n) for n in parts for i in range(n - 1)]


def _link(features: Features, start: int, stop: int, length: int) -> _Links:
    starts = window_starts(start, stop, length)
    rows, reach = features(length, starts), -(-length // int(starts[1] - starts[0]))
    similar = rows @ rows.T
    # Equal windows would otherwise be linked by their order, which looks like a change.
    similar += _TIE * np.random.default_rng(0).random(similar.shape, np.float32)
    order = np.arange(len(starts))
    for gap in range(reach):
        similar[order[gap:], order[gap:] - gap] = similar[order[gap:] - gap, order[gap:]] = -np.inf
    return _Links(starts + length / 2, reach, np.argpartition(similar, -_LINKS)[:, -_LINKS:])


def _separation(links: _Links, steps: np.ndarray) -> np.ndarray:
    """For a cut at each step: how far the links that stay on a side exceed chance, in nats."""
    centres, reach, partners = links
    size, own = len(centres), np.arange(len(centres))[:, None]
    counts = np.arange(1, size + 1)
    choices = (counts - reach).clip(0) * (counts - reach + 1) / counts
    chance = (choices / choices[-1]).clip(1e-6, 1 - 1e-6)

    def of_first_windows(last_ends: np.ndarray) -> np.ndarray:
        inside = np.bincount(last_ends.ravel(), minlength=size).cumsum() / (_LINKS * counts)
        ratio = rel_entr(inside, chance) + rel_entr(1 - inside, 1 - chance)
        return np.r_[0, counts * ratio * (inside > chance)] / size

    before = of_first_windows(np.maximum(own, partners))
    after = of_first_windows(size - 1 - np.minimum(own, partners))[::-1]
    half = (centres[1] - centres[0]) / 2
    return np.interp(steps, np.r_[centres[0] - half, centres + half], before + after)


def _spread(links: list[_Links], step: int) -> float:
    """How far the links within a side reach, over how far they would by chance; the lesser side.

    A state that lasts keeps returning to the same patterns. In a drift, or in one phase of a slow
    cycle, a window is most like those next to it.
    """
    seen, expected = np.zeros(2), np.zeros(2)
    for centres, reach, partners in links:
        first = np.searchsorted(centres, step)
        gaps = abs(partners - np.arange(len(centres))[:, None]) - reach
        for side, rows in enumerate((slice(first), slice(first, None))):
            inside = gaps[rows][(partners[rows] >= first) == side]
            seen[side] += inside.sum()
            expected[side] += len(inside) * max(len(gaps[rows]) - reach - 1, 0) / 3
    return min(1.0, *((seen + 1) / (expected + 1)).tolist())


def _evidence(links: list[_Links], step: int) -> float:
    """Student's t between the two sides, of each window's share of links that end before the cut.

    Windows near each other are alike, so the standard error allows for their autocorrelation.
    """
    places, shares = links[0].centres, []
    for centres, reach, partners in links:
        size, own, first = len(centres), np.arange(len(centres)), np.searchsorted(centres, step)
        barred = np.stack([own - reach + 1, own + reach]).clip(0, size)
        chance = (first - np.ptp(barred.clip(0, first), axis=0)) / (size - np.ptp(barred, axis=0))
        shares.append(np.interp(places, centres, (partners < first).mean(axis=1) - chance))
    before, after = np.split(np.mean(shares, axis=0), [np.searchsorted(places, step)])
    if not (len(before) and len(after)):
        return 0.0
    rest = np.r_[before - before.mean(), after - after.mean()]
    covariances = correlate(rest, rest)[len(rest) - 1 :] / len(rest)
    leading = covariances[: np.argmax(covariances <= 0)]
    alike = max(links[0].reach, 2 * leading.sum() / max(covariances[0], 1e-12) - 1)
    variance = (covariances[0] + _LEAST_VARIANCE) * alike * (1 / len(before) + 1 / len(after))
    return float((before.mean() - after.mean()) / np.sqrt(variance))
