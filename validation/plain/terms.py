"""One view's kernel between prepared sequences, in each form that a fitted kernel may give it."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from validation.plain.recursion import Side, cell_rows, sums

# The Gram matrix over each sequence's scale, and the logarithms of those scales.
Scaled = tuple[np.ndarray, np.ndarray]


def exact(term: SimpleNamespace, sequences: list[np.ndarray]) -> Scaled:
    x = Side(term.network, sequences)
    return sums(term.network, x, x), x.log_scale


def landmarked(term: SimpleNamespace, sequences: list[np.ndarray]) -> Scaled:
    """Nystrom's formula C' (G + jitter diag(G))^-1 C, with single steps as the landmarks."""
    network = term.network
    x, landmarks = Side(network, sequences), Side(network, term.layer.pieces, landmarks=True)
    among, across = sums(network, landmarks, landmarks), sums(network, landmarks, x)
    ridge = term.layer.jitter * np.where(among.diagonal() > 0, among.diagonal(), 1)
    return across.T @ np.linalg.solve(among + np.diag(ridge), across), x.log_scale


def matched(term: SimpleNamespace, sequences: list[np.ndarray]) -> Scaled:
    """Each landmark's largest cell along a sequence, standardised, and a constant 1."""
    x, landmarks = Side(term.network, sequences), Side(term.network, term.layer.pieces)
    peaks = np.empty((len(term.offset), len(sequences)))
    for rows, cells in cell_rows(term.network, landmarks, x):
        peaks[rows] = np.maximum.reduceat(cells, x.starts, axis=1)
    scores = (peaks.T - term.offset) / term.spread
    return scores @ scores.T + 1, np.zeros(len(sequences))


def windowed(term: SimpleNamespace, sequences: list[np.ndarray]) -> Scaled:
    """The kernel with each window, times the fitted projection."""
    x, windows = Side(term.network, sequences), Side(term.network, term.pieces)
    sizes = np.exp(windows.log_scale - term.log_units)
    features = (sums(term.network, windows, x).T * sizes) @ term.projection
    return features @ features.T, x.log_scale


TERMS: dict[str, Callable[[SimpleNamespace, list[np.ndarray]], Scaled]] = {
    "Exact": exact,
    "Landmarked": landmarked,
    "Matched": matched,
    "Windowed": windowed,
}


def gram_of(term: SimpleNamespace, sequences: list[np.ndarray]) -> np.ndarray:
    """The term's kernel, normalised if its network says so."""
    gram, log_scale = TERMS[term.type](term, sequences)
    if not term.network.normalize:
        return gram * np.exp(log_scale[:, None] + log_scale)
    # Sequences of size 0 are equal, but step features of size 0 stay 0.
    empty = gram.diagonal() == 0
    return cosines(gram) + np.outer(empty, empty) * (term.type in ("Exact", "Windowed"))


def cosines(gram: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.where(gram.diagonal() == 0, 1, gram.diagonal()))
    return gram / norms[:, None] / norms
