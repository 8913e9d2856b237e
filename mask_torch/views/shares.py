"""Split a linear function of the kernel among the input steps.

Every term is a sum over steps, or a maximum that one step reaches. The norms that scale a sequence
are held at their values, and what the centre takes away is spread evenly over its steps.
"""

import math
from collections.abc import Iterable

import numpy as np

from mask_torch.resources import limit_threads
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, Grid, over_slices
from mask_torch.views.features import FeatureMixture
from mask_torch.views.mixture import PairMixture
from mask_torch.views.terms import Network, Term

_LONGEST_MEMORY = 0.9  # as a factor a step


def of_features(
    mixture: FeatureMixture,
    x: Ragged,
    weights: np.ndarray,
    offset: np.ndarray,
    outputs: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Shares (S,) and constants (N,) of the `outputs` (N,) of features @ weights + offset.

    None takes each sequence's largest.
    """
    mean, ends = mixture.mean, np.cumsum([term.width for term in mixture.terms])
    constants = offset if mean is None else offset + weights[-1] * math.sqrt(0.5)

    def split(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        batch = Batch(x[rows])
        joint, factor = mixture.joint(batch)
        if outputs is None:
            chosen = (joint @ weights * factor[:, None] + constants).argmax(axis=1)
        else:
            chosen = outputs[rows]
        along = weights.T[chosen] * factor[:, None]
        even = np.zeros(len(batch))
        if mean is not None:
            even = along[:, -2] * math.sqrt(mixture.softening) - along[:, :-2] @ mean
        blocks = zip(mixture.terms, mixture.weights, np.split(along, ends, axis=1), strict=False)
        parts = (
            (term, term.shares_along(batch, math.sqrt(weight) * block, mixture.runtime))
            for term, weight, block in blocks
        )
        return on_input(batch.grid, parts, even), constants[chosen]

    with limit_threads(mixture.runtime.threads):
        shares, own = zip(*over_slices(split, x), strict=True)
    return np.concatenate(shares), np.concatenate(own)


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
        (term, term.shares(batch, code, weight * factors, mixture.runtime))
        for codes, factors in sides
        for term, weight, code in zip(mixture.terms, mixture.weights, codes.terms, strict=True)
    )
    with limit_threads(mixture.runtime.threads):
        return on_input(batch.grid, parts, even), constants


def on_input(grid: Grid, parts: Iterable[tuple[Term, np.ndarray]], even: np.ndarray) -> np.ndarray:
    """Spread each prepared step's share evenly over the input steps that it was made from."""
    changes = np.zeros(len(grid.positions) + 2)  # from one input step's share to the next one's
    for term, shares in parts:
        (starts, ends), lengths = term.view.extents(grid.lengths), term.view.lengths(grid.lengths)
        density = _over_memory(shares, lengths, term.network) / (ends - starts)
        first = grid.starts.repeat(lengths)
        for edges, amounts in ((starts, density), (ends, -density)):
            whole = edges.astype(np.int64)
            later = amounts * (edges - whole)
            changes += np.bincount(first + whole, amounts - later, len(changes))
            changes += np.bincount(first + whole + 1, later, len(changes))
    return changes.cumsum()[:-2] + grid.each(even / grid.lengths)


def _over_memory(shares: np.ndarray, lengths: np.ndarray, network: Network) -> np.ndarray:
    """Hand each step's share back to the steps that the network remembers there.

    A cell answers to what came before it, so the shares would otherwise lag behind their cause. A
    ReLU network forgets by about the factor sigma_w^2 / 2 a step. One that reads both ways has no
    lag.
    """
    from scipy.signal import lfilter  # a slow import, which only explanations need

    decay = min(network.settings["sigma_w"] ** 2 / 2, _LONGEST_MEMORY)
    if not decay or network.settings["bidirectional"]:
        return shares
    grid, powers = Grid.of(lengths), decay ** np.arange(1, lengths.max() + 1)
    handed = shares * (1 - decay) / (1 - powers[grid.positions])
    spread = lfilter([1], [1, -decay], handed[::-1])[::-1]
    from_next = np.append(spread[grid.starts[1:]], 0)  # the filter runs on into earlier sequences
    return spread - grid.each(from_next) * powers[grid.each(lengths - 1) - grid.positions]
