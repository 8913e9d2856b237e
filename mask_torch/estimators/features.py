"""Nystrom features."""

from typing import Any, Self

import numpy as np

from mask_torch.estimators.base import Fit, Transformer
from mask_torch.estimators.budget import affordable_landmarks, announce_features
from mask_torch.estimators.landmarks import Basis, approximation_error
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.spectrum import padded
from mask_torch.sequences.ragged import Ragged


class RNTKFeatures(Transformer):
    """A vector for each sequence, such that inner products approximate the kernel.

    There is a column for each landmark asked for. Those of duplicate landmarks are 0.

    Args:
        n_landmarks: their number; None for all sequences, which is exact; or "auto" for as many
            as are affordable, from 128 to 1,024.
        kernel, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        approximation_error_: the root mean square error of the inner products on up to 512
            sampled pairs, relative to the mean of K(x, x).
    """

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
        """Learn the preparation and choose the landmarks, without the features of all of X."""
        self._fit(self._begin(X, lengths))
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, lengths: Any = None, client: Any = None
    ) -> np.ndarray:
        return self._fit_transform(X, lengths, client)

    def transform(self, X: Any, *, lengths: Any = None, client: Any = None) -> np.ndarray:
        """The features. With a Dask `client`, or its scheduler's address, workers compute them."""
        return self._transform(self._read_new(X, lengths), client)

    @property
    def _n_features_out(self) -> int:
        return self._basis.projection.shape[1]

    def _fit(self, fit: Fit) -> None:
        asked = self.n_landmarks
        fit.kernel._learn(fit.x, fit.names)
        mixture = fit.kernel._mixture.quiet()
        count = affordable_landmarks(mixture, fit.x) if asked == "auto" else asked or len(fit.x)
        count = min(int(count), len(fit.x))
        basis = fit.landmarks(count)
        self.approximation_error_ = approximation_error(mixture, basis, fit.x, fit.rng)
        self._basis = Basis(basis.references, padded(basis.projection, count))
        self._finish(fit)

    def _fit_transform(self, X: Any, lengths: Any, client: Any = None) -> np.ndarray:
        fit = self._begin(X, lengths)
        self._fit(fit)
        return self._transform(fit.x, client)

    def _transform(self, x: Ragged, client: Any = None) -> np.ndarray:
        mixture = self._mixture.on(client)
        announce_features(mixture, x, self._n_features_out)
        return self._basis.features(mixture, x)
