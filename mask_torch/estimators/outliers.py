"""Outlier and novelty detection by the distance to the nearest training sequences."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from mask_torch.checks import check_count, check_number
from mask_torch.compute import matrices
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.method import Explanation, KernelMethod, opened
from mask_torch.estimators.core.references import (
    distance_shares,
    references_of,
)
from mask_torch.estimators.core.space import warn_too_few
from mask_torch.estimators.core.training import Footprint, Training
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.fingerprints import fingerprints
from mask_torch.sequences.overlaps import count_overlaps, overlap, spans_of, stretches
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.sequences.shared_steps import find_places
from mask_torch.solvers import outliers
from mask_torch.solvers.search import Neighbors
from mask_torch.views.module import References

_REFERENCES = 2048
_FEWEST = 5  # distinct sequences, to tell what is usual


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    references: References
    within: np.ndarray  # (R, R): the distances among them
    unit: float  # the median training sequence's distance to its blend
    prints: np.ndarray  # (distinct,): the fingerprints of the training sequences, sorted
    distances: np.ndarray  # (distinct, k): to their neighbours; infinite where there are too few
    indices: np.ndarray  # (distinct, k): of those among the references


class RNTKOutliers(OutlierMixin, KernelMethod):
    """Find the sequences that are unlike the rest, or unlike a reference set.

    A sequence's strangeness is its distance to the closest blend of its nearest training sequences,
    in units of the median training sequence's: 1 is typical. As in scikit-learn, `score_samples`
    gives minus that, so lower is stranger. docs/outliers.md has the method and its accuracy.

    A training sequence, whenever it is scored, is compared neither with its copies nor with the
    other windows that overlap it. Nor do the strangest fifth of the training sequences count as
    its neighbours, so that a few outliers of one kind do not hide each other. A sequence with as
    many copies as `n_neighbors` is not strange at all.

    Args:
        n_neighbors: how many sequences are blended.
        contamination: the share of the training sequences that `predict` calls outliers, up to
            0.5; or "auto" for those 1.5 interquartile ranges above the upper quartile.
        n_landmarks: how many training sequences, drawn at random, can be neighbours. "auto" is up
            to 2,048. None is all, under the exact kernel.
        kernel, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        scores_: `score_samples` of the training sequences, (N,).
        offset_: the score below which a sequence is an outlier.

    Examples:
        >>> X = [np.sin(np.arange(n) / 3) for n in range(40, 60, 2)]
        >>> RNTKOutliers().fit(X).predict([np.sin(np.arange(45) / 3), np.arange(50) % 2]).tolist()
        [1, -1]
    """

    _footprint = Footprint(0)
    uses_distance = True
    keeps_glitches = True

    def __init__(
        self,
        n_neighbors: int = 8,
        *,
        contamination: float | str = "auto",
        kernel: SequenceKernel | None = None,
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)
        self.n_neighbors, self.contamination = n_neighbors, contamination

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Learn the kernel, and score each training sequence against the others."""
        count, share = check_count("n_neighbors", self.n_neighbors), self._checked_share()
        raw = self._read(X, lengths)
        if len(raw.x) < 2:
            raise ValueError("finding outliers needs two sequences or more; got 1 sample")
        training = self._train(raw)
        prints = fingerprints(training.x)
        if (spans := stretches(X)) is None and raw.encoder is None:
            spans = _spans_of_windows(raw.x)
        references, within, nearest, twins = self._search_within(training, prints, spans, count)
        # The unit and the limit say how far a new sequence lies, so copies count once for them.
        apart = outliers.blends(nearest, within).distances
        distinct = apart[np.unique(prints, return_index=True)[1]]
        if len(distinct) < _FEWEST:
            warn_too_few(len(distinct), "a search for outliers", "the scores say little")
        unit = float(np.median(distinct) or distinct.mean() or 1)

        common = twins >= 0
        nearest.distances[common], nearest.indices[common] = np.inf, twins[common, None]
        nearest.distances[common, 0] = 0
        strangeness = np.where(common, 0, apart)
        order = np.argsort(strangeness, kind="stable")  # copies keep the least strange one's
        prints, firsts = np.unique(prints[order], return_index=True)
        own = (part[order[firsts]] for part in nearest)
        self.solution_ = Neighborhoods(references, within, unit, prints, *own)
        self.scores_ = -strangeness / unit
        if share is None:
            self.offset_ = -outliers.fence(distinct / unit)
        else:
            self.offset_ = float(np.quantile(self.scores_, share))
        self._finish(training)
        return self

    def fit_predict(self, X: Any, y: Any = None, *, lengths: Any = None) -> np.ndarray:
        """-1 for the outliers among the training sequences, and 1 for the others."""
        return np.where(self.fit(X, lengths=lengths).scores_ < self.offset_, -1, 1)

    def score_samples(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """Minus the strangeness: -1 is typical, and lower is stranger."""
        (runner, x), known = opened(self, X, lengths), self.solution_
        distances = outliers.blends(self._search(runner, x), known.within).distances
        return -distances / known.unit - np.add.reduceat(self._new_moves(x), x.starts)

    def decision_function(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """`score_samples` less `offset_`, which is negative for outliers."""
        return self.score_samples(X, lengths=lengths) - self.offset_

    def predict(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """-1 for an outlier, and otherwise 1."""
        return np.where(self.decision_function(X, lengths=lengths) < 0, -1, 1)

    def explain(
        self,
        X: Any,
        target: Any = None,
        *,
        lengths: Any = None,
        return_baseline: bool = False,
        return_facts: bool = False,
    ) -> Explanation:
        """Each input step's share of the strangeness, which is minus `score_samples`.

        Returns:
            An array (T,) for each sequence and, if asked, the baselines (N,), which are 0.
            With `return_facts`, the shares (N,) of the facts follow by name.
        """
        if target is not None:
            raise ValueError(f"there is one score to explain: leave out target={target!r}")
        runner, x = opened(self, X, lengths)
        known, nearest = self.solution_, self._search(runner, x)
        blends = outliers.blends(nearest, known.within)
        shares = distance_shares(runner.uncentred(), known.references, x, nearest.indices, blends)
        shares, wanted = shares / known.unit + self._new_moves(x), (return_baseline, return_facts)

        def strangeness(x: Ragged) -> np.ndarray:
            """Against the same neighbours."""
            distances = nearest.distances.copy()
            for rows, block in matrices.strips(
                runner.uncentred(), x, known.references, distance=True
            ):
                own = np.take_along_axis(to_host(block), nearest.indices[rows], axis=1)
                distances[rows] = np.where(np.isfinite(distances[rows]), own, np.inf)
            again = outliers.blends(nearest._replace(distances=distances), known.within)
            return again.distances / known.unit

        return self._explained(X, lengths, x, shares, np.zeros(len(x)), strangeness, wanted)

    def _new_moves(self, x: Ragged) -> np.ndarray:
        """The strangeness (S,) of the steps at which a channel that never moved in training does.

        No landmark has such a move, so the kernel may not see it. It adds the limit to the score.
        """
        moved = self.kernel_.state_.intake.cleaning.moved(x)
        return -self.offset_ * moved / np.add.reduceat(moved, x.starts).clip(1).repeat(x.lengths)

    def _checked_share(self) -> float | None:
        if isinstance(self.contamination, str) and self.contamination == "auto":
            return None
        share = check_number("contamination, unless 'auto',", self.contamination, positive=True)
        if share > 0.5:
            raise ValueError(f"contamination must be 0.5 at most; got {share:g}")
        return share

    def _search_within(
        self, training: Training, prints: np.ndarray, spans: np.ndarray | None, count: int
    ) -> tuple[References, np.ndarray, Neighbors, np.ndarray]:
        """The neighbours of the training sequences, which lie at `spans` if they are pieces.

        The last array gives a reference that is each sequence's copy, if it has `count` such copies
        that it does not overlap; and otherwise -1.
        """
        x, runner = training.x, training.runner.uncentred()
        most: Any = _REFERENCES if self.n_landmarks == "auto" else self.n_landmarks
        kept, rest = np.split(training.shuffled(), [max(2, most or len(x))])
        spans = np.arange(len(x))[:, None] + [0, 1] if spans is None else spans
        if (count_overlaps(spans, spans[kept]) == len(kept)).any():
            raise ValueError(
                "a piece overlaps all the others, so there is nothing to compare it with: cut "
                "shorter pieces, or give a reference set"
            )

        twins = np.full(len(x), -1, np.int64)

        def barred(rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
            allowed = ~overlap(spans[rows, None], spans[kept])
            alike = (prints[rows, None] == prints[kept]) & (rows[:, None] != kept)
            copies = alike & (allowed | (spans[rows, :1] == spans[kept, 0]))
            allowed &= ~alike
            twins[rows] = np.where(copies.sum(axis=1) >= count, copies.argmax(axis=1), -1)
            allowed |= copies & ~allowed.any(axis=1, keepdims=True)
            return np.where(allowed, distances, np.inf)

        references, within = references_of(runner, x[kept], x)
        allowed = barred(kept, within)
        usual = outliers.usual(allowed, np.unique(prints[kept], return_index=True)[1])
        usual |= twins[kept] >= 0
        parts = [outliers.nearest(allowed, count, usual)]
        if len(rest):
            for rows, block in matrices.strips(runner, x[rest], references, distance=True):
                parts.append(outliers.nearest(barred(rest[rows], to_host(block)), count, usual))
        training.landmarks = len(kept) if len(rest) else None
        back = np.argsort(np.r_[kept, rest])
        found = Neighbors(*(np.concatenate(part)[back] for part in zip(*parts, strict=True)))
        return references, within, found, twins

    def _search(self, runner: Runner, x: Ragged) -> Neighbors:
        known, prints = self.solution_, fingerprints(x)
        places = np.searchsorted(known.prints, prints).clip(max=len(known.prints) - 1)
        distances, indices = known.distances[places], known.indices[places]
        if len(new := np.flatnonzero(known.prints[places] != prints)):
            strips = matrices.strips(runner.uncentred(), x[new], known.references, distance=True)
            for rows, block in strips:
                distances[new[rows]], indices[new[rows]] = outliers.nearest(
                    to_host(block), indices.shape[1]
                )
        return Neighbors(distances, indices)


def _spans_of_windows(x: Ragged) -> np.ndarray | None:
    """Of sequences that the user cut to overlap, unless one then overlaps most of the others."""
    if (places := find_places(x, fingerprints(x))) is None:
        return None
    spans = spans_of(places)
    distinct = np.unique(spans, axis=0)
    return spans if 2 * count_overlaps(distinct, distinct).max() <= len(distinct) else None
