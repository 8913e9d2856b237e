"""Split the kernel of chosen pairs of sequences among their steps.

These are the shares of `shares.py` with one reference each. A sequence is in many pairs, so what
depends on it alone is computed once.
"""

from dataclasses import replace

import numpy as np

from mask_torch.kernel.shares import paired_shares
from mask_torch.resources import limit_threads
from mask_torch.sequences.ragged import Ragged
from mask_torch.views import shares
from mask_torch.views.batch import Batch, over_slices
from mask_torch.views.features import FeatureMixture
from mask_torch.views.mixture import Codes, Mixture, PairMixture
from mask_torch.views.terms import Cache, Explicit

_DIRECTIONS = 512  # rows of features at a time


def of_partners(
    mixture: Mixture, x: Ragged, rows: np.ndarray, partners: np.ndarray
) -> list[np.ndarray]:
    """The shares (T,) of each of the `rows` of x, in its kernel with its partner among x.

    It is quickest if equal rows stand together.
    """
    if isinstance(mixture, FeatureMixture):
        return _through_features(mixture, x, rows, partners)
    assert isinstance(mixture, PairMixture)
    codes = mixture.encode(x)
    found = _before_centring(mixture, x[rows], codes, rows, partners)
    if (centre := mixture.centre) is None or codes.radius is None:
        return found
    plain = replace(mixture, centre=None, cache=Cache())
    evenly = np.full((len(x), len(centre.anchors)), 1 / len(centre.anchors))
    usual, radii = _split(shares.of_pairs(plain, x, centre.anchors, evenly)[0], x), codes.radius
    return [
        (own - usual[row] + (centre.offset + other**2) / 2 / len(own)) / (2 * radius * other)
        for own, row, radius, other in zip(
            found, rows, radii[rows].tolist(), radii[partners].tolist(), strict=True
        )
    ]


def pair_work(mixture: Mixture, steps: np.ndarray) -> np.ndarray:
    """About the cells (P,) that both sides' shares take, for pairs of lengths (P, 2)."""
    usual = np.array([np.median(steps)], dtype=np.int64)
    work = mixture.own_cells(usual) * steps.sum(axis=1) / usual
    if isinstance(mixture, PairMixture):
        work += mixture.pair_cells(usual, usual) * steps.prod(axis=1) / usual**2
    return 2 * work


def _through_features(
    mixture: FeatureMixture, x: Ragged, rows: np.ndarray, partners: np.ndarray
) -> list[np.ndarray]:
    features, found = mixture.encode(x), []
    for top in range(0, len(rows), _DIRECTIONS):
        some = x[rows[top : top + _DIRECTIONS]]
        directions = features[partners[top : top + _DIRECTIONS]].T.astype(np.float64)
        own = np.zeros(len(some)), np.arange(len(some))
        found += _split(shares.of_features(mixture, some, directions, *own)[0], some)
    return found


def _before_centring(
    mixture: PairMixture, x: Ragged, codes: Codes, rows: np.ndarray, partners: np.ndarray
) -> list[np.ndarray]:
    """x has a sequence for each pair, and `rows` and `partners` count along `codes`."""
    runtime = mixture.runtime

    def split(some: slice) -> np.ndarray:
        batch, parts = Batch(x[some]), []
        for term, weight, code in zip(mixture.terms, mixture.weights, codes.terms, strict=True):
            if isinstance(term, Explicit):
                part = term.shares_along(batch, code.cpu().numpy()[partners[some]], runtime)
            else:
                part = paired_shares(term.network.rntk(runtime), code, rows[some], partners[some])
            parts.append((term, weight * part))
        return shares.on_input(batch.grid, parts, np.zeros(len(batch)))

    with limit_threads(runtime.threads):
        return _split(np.concatenate(over_slices(split, x)), x)


def _split(steps: np.ndarray, x: Ragged) -> list[np.ndarray]:
    return np.split(steps, x.starts[1:])
