"""t-SNE on the distance of Eq. 12."""

import warnings
from typing import Any

import numpy as np

from mask_torch.checks import check_count, check_number
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.method import Transformer
from mask_torch.estimators.core.space import count_distinct, warn_too_few
from mask_torch.estimators.core.training import Footprint
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.ragged import Ragged
from mask_torch.solvers import tsne
from mask_torch.solvers.spectrum import padded

_PLACEMENT_NEIGHBOURS = 10


class RNTKTSNE(Transformer):
    """A t-SNE map of sequences, started from their principal components.

    The affinities come from the distance sqrt(1 - K). `transform` leaves the map as it is, and puts
    a new sequence at the weighted median of its nearest training sequences.

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    `fit_transform` and `transform` give (N, n_components).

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

    Examples:
        >>> X, _ = make_ode_sequences(random_state=0)
        >>> RNTKTSNE(random_state=0).fit_transform(X[:20]).shape
        (20, 2)
    """

    _footprint = Footprint(12, 2)
    uses_distance = True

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
        training = self._train(self._read(X, lengths))
        size, perplexity = len(training.x), self._perplexity(len(training.x))
        given_order = training.sort()  # the optimiser magnifies even rounding
        space = training.space()
        distinct = count_distinct(space, dimensions + 1)
        if distinct <= dimensions:
            warn_too_few(distinct, f"a map of {dimensions} dimensions", "its shape means little")

        points, loss, steps = np.zeros((size, dimensions)), 0.0, 0
        if distinct > 1:
            graph = space.graph(min(size - 1, max(int(3 * perplexity), 5)), training.seed())
            start = padded(space.spectrum(dimensions).scores.astype(np.float64), dimensions)
            start = start / (start[:, 0].std() or 1) + training.rng.normal(0, 0.01, start.shape)
            steps, runtime = int(self.max_iter), training.runner.runtime
            schedule = tsne.Schedule(steps, self.early_exaggeration, self.learning_rate)
            points, loss = tsne.optimise(graph, perplexity, 5e-5 * start, schedule, runtime)

        self.solution_ = space.index().take(given_order)
        self.embedding_ = points[given_order].astype(training.runner.dtype)
        self.perplexity_, self.kl_divergence_, self.n_iter_ = perplexity, loss, steps
        if training.kernel.columns is not None:  # they stand in the sorted order
            training.keep(self.solution_.basis.references)
        self._finish(training)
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

    def _transform(self, runner: Runner, x: Ragged) -> np.ndarray:
        count = min(_PLACEMENT_NEIGHBOURS + 1, len(self.solution_))
        return tsne.place(self.embedding_, self.solution_.query(runner, x, count))
