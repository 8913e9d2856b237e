"""Vectors whose inner products approximate the kernel."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted
from torch import nn

from mask_torch.compute.budget import affordable_landmarks, affordable_width, announce_features
from mask_torch.compute.linear import Linear
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.landmarks import basis_error
from mask_torch.estimators.core.method import Transformer, opened, runner_of
from mask_torch.estimators.core.space import Basis
from mask_torch.estimators.core.training import Footprint
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.ragged import Ragged
from mask_torch.solvers.spectrum import padded


class Projection(NamedTuple):
    basis: Basis
    error: float  # against the fitted kernel


class RNTKFeatures(Transformer):
    """A vector for each sequence, such that inner products approximate the kernel.

    An exact kernel is approximated through landmark sequences (Nystrom's method). One with step
    landmarks has features of its own, and a count keeps their principal axes. There is a column
    for each landmark asked for. Those of duplicate landmarks are 0.

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    `transform` gives (N, features).

    Args:
        n_landmarks: their number; None for all sequences, which is exact; or "auto". That gives the
            kernel's own features if they fit in 1.5 GB, and otherwise 128 to 1,024 columns.
        kernel, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        approximation_error_: the root mean square error of the inner products on sampled pairs,
            relative to the mean of K(x, x).

    Examples:
        >>> X, _ = make_ode_sequences(random_state=0)
        >>> RNTKFeatures(8).fit_transform(X[:20]).shape
        (20, 8)
    """

    _footprint = Footprint(0)

    def __init__(
        self,
        n_landmarks: int | str | None = "auto",
        *,
        kernel: SequenceKernel | None = None,
        random_state: Any = 0,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Learn the kernel and choose the landmarks, without the features of all of X."""
        self._fit(X, lengths)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, lengths: Any = None, client: Any = None
    ) -> np.ndarray:
        """`fit`, and then `transform` with any `client`."""
        return self._fit_transform(X, lengths, client)

    def transform(self, X: Any, *, lengths: Any = None, client: Any = None) -> np.ndarray:
        """The features. With a Dask `client`, or its scheduler's address, workers compute them."""
        runner, x = opened(self, X, lengths)
        return self._transform(runner.with_client(client), x)

    def to_module(self) -> nn.Module:
        """A torch module that gives `transform` of numeric steps, and is differentiable in them."""
        check_is_fitted(self)
        basis = self.solution_.basis
        if basis.projection is None:
            return self._module(None)
        return self._module(Linear(basis.references, basis.projection, np.zeros(1)))

    @property
    def approximation_error_(self) -> float:
        """The errors of the kernel and of the basis are taken as independent."""
        return math.hypot(self.solution_.error, self.kernel_.approximation_error_ or 0)

    @property
    def _n_features_out(self) -> int:
        if (projection := self.solution_.basis.projection) is not None:
            return projection.shape[1]
        return self.kernel_.state_.module.width

    def _fit(self, X: Any, lengths: Any) -> Ragged:
        training = self._train(self._read(X, lengths))
        asked, runner, x = self.n_landmarks, training.runner.quiet(), training.x
        if (
            asked == "auto"
            and training.has_features
            and runner.width <= affordable_width(runner, x)
        ):
            self.solution_ = Projection(Basis(None, None), 0.0)
        else:
            count = affordable_landmarks(runner, x) if asked == "auto" else asked or len(x)
            count = min(int(count), len(x))
            basis, _ = training.basis(count)
            assert basis.projection is not None
            error = basis_error(runner, basis, x, training.shuffled())
            whole_width = Basis(basis.references, padded(basis.projection, count))
            self.solution_ = Projection(whole_width, error)
        self._finish(training)
        return x

    def _fit_transform(self, X: Any, lengths: Any, client: Any = None) -> np.ndarray:
        x = self._fit(X, lengths)
        return self._transform(runner_of(self).with_client(client), x)

    def _transform(self, runner: Runner, x: Ragged) -> np.ndarray:
        announce_features(runner, x, self._n_features_out)
        return self.solution_.basis(runner, x)
