"""t-SNE on the distance of Eq. 12."""

import warnings
from typing import Any

import numpy as np

from mask_torch.checks import check_count, check_number
from mask_torch.estimators.base import Transformer
from mask_torch.estimators.runtime import Runtime
from mask_torch.estimators.search import Found
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.space import count_distinct, warn_too_few
from mask_torch.estimators.spectrum import padded
from mask_torch.resources import thread_count
from mask_torch.sequences.ragged import Ragged

_EARLY_ITERATIONS = 250
_INTERPOLATED = 10_000  # from this many points, openTSNE's grid beats its tree
_THREADED = 2_000
_PLACEMENT_NEIGHBOURS = 10
_PLACEMENT_ITERATIONS = 50


class RNTKTSNE(Transformer):
    """A t-SNE map of sequences, started from their principal components.

    `transform` leaves the map as it is, and puts a new sequence at the weighted median of its
    nearest training sequences.

    Args:
        n_components: 1, 2 or 3.
        perplexity: about the number of neighbours that each point attends to. "auto" is 30, or a
            quarter of the sequences if that is less.
        max_iter: the optimiser's steps. The first 250, or the first half, are exaggerated.
        early_exaggeration: how much harder neighbours attract in those steps.
        learning_rate: "auto" scales it with the number of sequences.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        embedding_: the map of the training sequences.
        perplexity_: the perplexity that was used.
        kl_divergence_, n_iter_: the final loss, and the steps taken.
    """

    _bytes_a_pair = 12
    _copies_of_features = 2
    _uses_distance = True

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: SequenceKernel | None = None,
        perplexity: float | str = "auto",
        max_iter: int = 750,
        early_exaggeration: float = 12.0,
        learning_rate: float | str = "auto",
        n_landmarks: int | str | None = "auto",
        random_state: Any = None,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)
        self.n_components, self.perplexity, self.max_iter = n_components, perplexity, max_iter
        self.early_exaggeration, self.learning_rate = early_exaggeration, learning_rate

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _fit_transform(self, X: Any, lengths: Any) -> np.ndarray:
        dimensions = check_count("n_components", self.n_components)
        if dimensions > 3:
            raise ValueError(f"t-SNE maps have at most 3 components; got n_components={dimensions}")
        check_count("max_iter", self.max_iter)
        check_number("early_exaggeration", self.early_exaggeration, positive=True)
        if self.learning_rate != "auto":
            check_number("learning_rate", self.learning_rate, positive=True)
        fit = self._begin(X, lengths)
        size, perplexity = len(fit.x), self._perplexity(len(fit.x))
        space = fit.space()
        distinct = count_distinct(space, dimensions + 1)
        if distinct <= dimensions:
            warn_too_few(distinct, f"a map of {dimensions} dimensions", "its shape means little")

        points, loss, steps = np.zeros((size, dimensions)), 0.0, 0
        if distinct > 1:
            graph = space.graph(min(size - 1, max(int(3 * perplexity), 5)), fit.seed())
            start = padded(space.spectrum(dimensions).scores.astype(np.float64), dimensions)
            start = start / (start[:, 0].std() or 1) + fit.rng.normal(0, 0.01, start.shape)
            runtime, steps = fit.kernel._runtime(), int(self.max_iter)
            points, loss = self._optimise(graph, perplexity, 5e-5 * start, runtime)
        self.embedding_ = points.astype(fit.kernel._learned.dtype)
        self.perplexity_, self.kl_divergence_, self.n_iter_ = perplexity, loss, steps
        self._index = space.index()
        self._finish(fit)
        return self.embedding_.copy()

    def _perplexity(self, size: int) -> float:
        automatic = float(np.clip(size / 4, 1, 30))
        if self.perplexity == "auto":
            return automatic
        perplexity = check_number("perplexity", self.perplexity, positive=True)
        if perplexity > max(size - 1, 1):
            warnings.warn(
                f"perplexity={perplexity:g} is too high for {size} sequences: using {automatic:g}",
                stacklevel=5,
            )
            return automatic
        return perplexity

    def _optimise(
        self, graph: Found, perplexity: float, start: np.ndarray, runtime: Runtime
    ) -> tuple[np.ndarray, float]:
        from openTSNE import TSNEEmbedding
        from openTSNE.affinity import PrecomputedAffinities, joint_probabilities_nn

        size, dimensions = start.shape
        threads = (runtime.threads or thread_count()) if size >= _THREADED else 1
        distances = graph.distances.astype(np.float64) / (graph.distances.mean() or 1)
        joint = joint_probabilities_nn(graph.indices, distances, [perplexity], n_jobs=threads)
        affinities = PrecomputedAffinities(joint, normalize=False)
        method = "fft" if size >= _INTERPOLATED and dimensions < 3 else "bh"
        points = TSNEEmbedding(start, affinities, negative_gradient_method=method, n_jobs=threads)
        early = min(_EARLY_ITERATIONS, self.max_iter // 2)
        phases = (early, self.early_exaggeration), (self.max_iter - early, None)
        with runtime.bar("t-SNE", self.max_iter) as bar:
            for steps, exaggeration in phases:
                for done in range(0, steps, 50):
                    now = min(50, steps - done)
                    points.optimize(
                        now,
                        inplace=True,
                        exaggeration=exaggeration,
                        learning_rate=self.learning_rate,
                    )
                    bar.update(now)
        return np.array(points), float(points.kl_divergence)

    def _transform(self, x: Ragged) -> np.ndarray:
        count = min(_PLACEMENT_NEIGHBOURS + 1, len(self._index))
        distances, indices = self._index.query(self._mixture, x, count)
        # The furthest neighbour has almost no weight, so a swap with the next one moves nothing.
        closeness = 1 / np.maximum(distances.astype(np.float64), 1e-9)
        weights = (closeness - (1 - 1e-3) * closeness[:, -1:]) ** 2
        return _weighted_median(self.embedding_[indices].astype(np.float64), weights)


def _weighted_median(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weiszfeld's iteration on (N, k, d). A mean would fall in the gap between two clusters."""
    pull = weights
    for _ in range(_PLACEMENT_ITERATIONS):
        centre = np.einsum("nk,nkd->nd", pull, points) / pull.sum(axis=1, keepdims=True)
        pull = weights / np.sqrt(((points - centre[:, None]) ** 2).sum(axis=2) + 1)
    return centre
