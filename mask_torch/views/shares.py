"""Split a linear function of the kernel among the input steps.

Every term is a sum over steps, or a maximum that one step reaches. The norms that scale a sequence
are held at their values, and what the centre takes away is spread evenly over its steps.
"""

import math
from collections.abc import Iterable

import numpy as np

from mask_torch.resources import limit_threads
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, Grid, View, over_slices
from mask_torch.views.features import FeatureMixture
from mask_torch.views.mixture import PairMixture


def of_features(
    mixture: FeatureMixture, x: Ragged, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Shares (S,) and constants (N,) of each sequence's features times directions (N, width)."""
    mean, ends = mixture.mean, np.cumsum([term.width for term in mixture.terms])

    def split(rows: slice) -> np.ndarray:
        batch = Batch(x[rows])
        along = directions[rows] * mixture.joint(batch)[1][:, None]
        even = np.zeros(len(batch))
        if mean is not None:
            even = along[:, -2] * math.sqrt(mixture.softening) - along[:, :-2] @ mean
        blocks = zip(mixture.terms, mixture.weights, np.split(along, ends, axis=1), strict=False)
        parts = (
            (term.view, term.shares_along(batch, math.sqrt(weight) * block, mixture.runtime))
            for term, weight, block in blocks
        )
        return on_input(batch.grid, parts, even)

    with limit_threads(mixture.runtime.threads):
        shares = np.concatenate(over_slices(split, x))
    return shares, np.zeros(len(x)) if mean is None else directions[:, -1] * math.sqrt(0.5)


def of_pairs(
    mixture: PairMixture, x: Ragged, references: Ragged, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Shares (S,) and constants (N,) of the kernel with the references times weights (N, R)."""
    batch, columns = Batch(x), mixture.encode_references(references)
    even, constants, sides = np.zeros(len(x)), np.zeros(len(x)), [(columns, weights)]
    if mixture.centre is not None:
        # c rho(x) rho(r) = sum of w_v (k_v(x, r) - mean k_v(x, anchors)) + (offset + rho(r)^2) / 2
        own, radii = (side.radius.cpu().numpy() for side in (mixture.encode(x), columns))  # type: ignore[union-attr]
        constants, weights = weights.sum(axis=1) / 2, weights / (2 * np.outer(own, radii))
        even, count = weights @ (mixture.centre.offset + radii**2) / 2, len(mixture.centre.anchors)
        towards = np.outer(-weights.sum(axis=1) / count, np.ones(count))
        sides = [(columns, weights), (mixture.encoded_anchors(), towards)]
    parts = (
        (term.view, term.shares(batch, code, weight * factors, mixture.runtime))
        for codes, factors in sides
        for term, weight, code in zip(mixture.terms, mixture.weights, codes.terms, strict=True)
    )
    with limit_threads(mixture.runtime.threads):
        return on_input(batch.grid, parts, even), constants


def on_input(grid: Grid, parts: Iterable[tuple[View, np.ndarray]], even: np.ndarray) -> np.ndarray:
    """Spread each prepared step's share evenly over the input steps that it was made from."""
    changes = np.zeros(len(grid.positions) + 2)  # from one input step's share to the next one's
    for view, shares in parts:
        starts, ends = view.extents(grid.lengths)
        first, density = grid.starts.repeat(view.lengths(grid.lengths)), shares / (ends - starts)
        for edges, amounts in ((starts, density), (ends, -density)):
            whole = edges.astype(np.int64)
            later = amounts * (edges - whole)
            changes += np.bincount(first + whole, amounts - later, len(changes))
            changes += np.bincount(first + whole + 1, later, len(changes))
    return changes.cumsum()[:-2] + grid.each(even / grid.lengths)
