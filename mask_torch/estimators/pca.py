"""Kernel PCA."""

import warnings
from typing import Any

import numpy as np

from mask_torch.checks import check_count
from mask_torch.estimators.base import Transformer
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.spectrum import Linear, padded
from mask_torch.sequences.ragged import Ragged


class RNTKPCA(Transformer):
    """Principal components of sequences in the RNTK's feature space.

    Args:
        n_components: the number of axes.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        eigenvalues_: those of the centred Gram matrix, in falling order.
        explained_variance_, explained_variance_ratio_: along each axis.
    """

    _bytes_a_pair = 12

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

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _fit_transform(self, X: Any, lengths: Any) -> np.ndarray:
        count = check_count("n_components", self.n_components)
        fit = self._begin(X, lengths)
        found = fit.space().spectrum(count)
        if len(found.values) < count:
            warnings.warn(
                f"the sequences span only {len(found.values)} of the {count} components asked "
                "for, as too few of them or of the landmarks are distinct: the rest are 0",
                stacklevel=4,
            )
        axes = found.axes
        self._axes = Linear(
            axes.references, padded(axes.weights, count), padded(axes.offset, count)
        )
        self.eigenvalues_ = padded(found.values, count)
        self.explained_variance_ = self.eigenvalues_ / max(len(fit.x) - 1, 1)
        self.explained_variance_ratio_ = self.eigenvalues_ / (max(found.total, 0) or 1)
        self._finish(fit)
        return padded(found.scores, count)

    def _transform(self, x: Ragged) -> np.ndarray:
        return self._axes(self._mixture, x)
