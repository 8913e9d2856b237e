"""Kernel PCA."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted
from torch import nn

from mask_torch.checks import check_count
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.method import Explanation, Transformer, checked_target
from mask_torch.estimators.core.training import Footprint
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.ragged import Ragged
from mask_torch.solvers.spectrum import padded

_SPARE_AXES = 60  # the components of very many sequences are sought among a sample's leading axes


class RNTKPCA(Transformer):
    """Principal components of sequences in the RNTK's feature space.

    With v an eigenvector of the centred Gram matrix and l its eigenvalue, a sequence's coordinate
    is its centred kernel with the training sequences, times v / sqrt(l).

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    `transform` gives (N, n_components).

    Args:
        n_components: the number of axes.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        eigenvalues_: those of the centred Gram matrix, in falling order.
        explained_variance_, explained_variance_ratio_: along each axis.

    Examples:
        >>> X, _ = make_ode_sequences(random_state=0)
        >>> RNTKPCA(2).fit_transform(X[:20]).shape
        (20, 2)
    """

    _footprint = Footprint(12)

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: SequenceKernel | None = None,
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)
        self.n_components = n_components

    def explain(
        self,
        X: Any,
        target: Any = None,
        *,
        lengths: Any = None,
        return_baseline: bool = False,
        return_facts: bool = False,
    ) -> Explanation:
        """Each input step's share of the component `target`, the first (0) by default.

        Returns:
            An array (T,) for each sequence and, if asked, the baselines (N,). A sequence's shares
            and its baseline add up to its coordinate.
            With `return_facts`, the shares (N,) of the facts follow by name.
        """
        check_is_fitted(self)
        output = checked_target(0 if target is None else target, self._n_features_out, "component")
        return self._explain(self.solution_, output, X, lengths, (return_baseline, return_facts))

    def to_module(self) -> nn.Module:
        """A torch module that gives `transform` of numeric steps, and is differentiable in them."""
        check_is_fitted(self)
        return self._module(self.solution_)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _fit_transform(self, X: Any, lengths: Any) -> np.ndarray:
        count = check_count("n_components", self.n_components)
        training = self._train(self._read(X, lengths))
        space = training.space(2 * count + _SPARE_AXES)
        found = space.spectrum(count)
        if len(found.values) < count:
            warnings.warn(
                f"the sequences span only {len(found.values)} of the {count} components asked "
                "for, as too few of them or of the landmarks are distinct: the rest are 0",
                stacklevel=4,
            )
        self.solution_ = space.linear(padded(found.axes, count), padded(found.offset, count))
        self.eigenvalues_ = padded(found.values, count)
        self.explained_variance_ = self.eigenvalues_ / max(len(space) - 1, 1)
        self.explained_variance_ratio_ = self.eigenvalues_ / (max(found.total, 0) or 1)
        self._finish(training)
        return padded(found.scores, count)

    def _transform(self, runner: Runner, x: Ragged) -> np.ndarray:
        return self.solution_(runner, x)
