"""What every method shares: its kernel, and the choice between exact and low-rank."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mask_torch.checks import check_choice, check_flag
from mask_torch.estimators import matrices
from mask_torch.estimators.budget import (
    FEWER,
    announce,
    announce_features,
    checked_landmarks,
    count_landmarks,
)
from mask_torch.estimators.inputs import channel_names, with_channels
from mask_torch.estimators.landmarks import Basis, choose_landmarks
from mask_torch.estimators.mixture import Mixture
from mask_torch.estimators.sequence_kernel import SequenceKernel, sequence_tags
from mask_torch.estimators.space import Exact, LowRank, Space
from mask_torch.resources import require_memory
from mask_torch.sequences.convert import MISSING
from mask_torch.sequences.ragged import Ragged


class KernelMethod(BaseEstimator):
    """A method on the kernel of sequences. docs/estimators.md describes the shared parameters.

    Attributes:
        kernel_: the fitted kernel. Its columns are the training sequences or the landmarks.
        n_landmarks_: the number of landmarks in use, or None if the kernel is exact.
    """

    _bytes_a_pair: ClassVar[int]  # at the peak of an exact fit in float32
    _copies_of_features: ClassVar[float] = 1  # at the peak of a low-rank fit
    _uses_distance: ClassVar[bool] = False  # Eq. 12 is defined on the normalised kernel

    def __init__(
        self,
        kernel: SequenceKernel | None,
        n_landmarks: int | str | None,
        random_state: Any,
        missing: str,
        channels_first: bool,
    ) -> None:
        self.kernel, self.n_landmarks, self.random_state = kernel, n_landmarks, random_state
        self.missing, self.channels_first = missing, channels_first

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those named `kernel__...` also apply to the default kernel."""
        nested = any(name.startswith("kernel__") for name in params)
        if nested and params.get("kernel", self.kernel) is None:
            params["kernel"] = SequenceKernel()
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        return sequence_tags(super().__sklearn_tags__())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "kernel_")

    @property
    def _mixture(self) -> Mixture:
        return replace(self.kernel_._learned, runtime=self._unfitted_kernel()._runtime())

    def _read_new(self, X: Any, lengths: Any) -> Ragged:
        check_is_fitted(self)
        x, fitted = self._unfitted_kernel()._read(X, lengths), self.kernel_
        return with_channels(x, channel_names(X), fitted._references, fitted.channel_names_)

    def _unfitted_kernel(self) -> SequenceKernel:
        """A new kernel with the current parameters, which also rule how a fitted model is run."""
        check_choice("missing", self.missing, MISSING)
        kernel = SequenceKernel._like(self.kernel)
        kernel.output = "kernel"
        if self._uses_distance:
            kernel.normalize = True
        if self.missing != "error":
            kernel.missing = self.missing
        if check_flag("channels_first", self.channels_first):
            kernel.channels_first = True
        return kernel

    def _begin(self, X: Any, lengths: Any) -> "Fit":
        checked_landmarks(self.n_landmarks)
        kernel = self._unfitted_kernel()
        return Fit(self, kernel, kernel._read(X, lengths), channel_names(X))

    def _finish(self, fit: "Fit") -> None:
        self.kernel_ = fit.kernel
        self.n_landmarks_ = None if fit.exact else len(fit.kernel._references)


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelMethod, ABC):
    """A method that gives each sequence coordinates, in the kernel's dtype."""

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        self._fit_transform(X, lengths)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, lengths: Any = None) -> np.ndarray:
        """The coordinates of the training sequences, without computing the kernel twice."""
        return self._fit_transform(X, lengths).astype(self._mixture.dtype, copy=False)

    def transform(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """The coordinates of any sequences. Each row depends on its own sequence alone."""
        return self._transform(self._read_new(X, lengths)).astype(self._mixture.dtype, copy=False)

    def __sklearn_tags__(self) -> Tags:
        return sequence_tags(super().__sklearn_tags__())  # again, as the mixin resets some

    @abstractmethod
    def _fit_transform(self, X: Any, lengths: Any) -> np.ndarray: ...

    @abstractmethod
    def _transform(self, x: Ragged) -> np.ndarray: ...


class Fit:
    """One call of `fit`, from the checked sequences to their feature space."""

    def __init__(
        self, method: KernelMethod, kernel: SequenceKernel, x: Ragged, names: list[str] | None
    ) -> None:
        self.method, self.kernel, self.x, self.names = method, kernel, x, names
        self.rng = check_random_state(method.random_state)
        self.exact = True

    def seed(self) -> int:
        return int(self.rng.randint(2**31 - 1))

    def space(self) -> Space:
        count = self.plan()
        if count is not None:
            return self.low_rank(count)
        references = self.keep_all()
        return Exact(references, matrices.matrix(self.kernel._mixture, references))

    def plan(self) -> int | None:
        """Fit the preparation, and return the number of landmarks, or None to stay exact."""
        self.kernel._learn(self.x, self.names)
        mixture, x = self.kernel._mixture, self.x
        a_pair = self.method._bytes_a_pair
        a_pair += (np.dtype(mixture.dtype).itemsize - 4) * (a_pair > 0)
        count = count_landmarks(self.method.n_landmarks, mixture, x, a_pair)
        if count is None and a_pair:
            what = f"the exact kernel of {len(x):,} sequences"
            cells = mixture.cells(x.lengths, x.lengths)
            advice = "Use landmarks: n_landmarks=256 (--landmarks 256), or 'auto'."
            announce(mixture, x, what, cells / 2, a_pair * len(x) ** 2, advice)
        return count

    def keep_all(self) -> Ragged:
        self.kernel._references = self.x.clone()
        return self.kernel._references

    def low_rank(self, count: int) -> LowRank:
        mixture = self.kernel._mixture
        announce_features(mixture, self.x, count, self.method._copies_of_features)
        basis = self.landmarks(count)
        return LowRank(basis, basis.features(mixture, self.x))

    def landmarks(self, count: int) -> Basis:
        require_memory(40 * count**2, f"the matrix of {count:,} landmarks", FEWER)
        basis = choose_landmarks(self.kernel._mixture.quiet(), self.x, count, self.rng)
        self.kernel._references, self.exact = basis.references, False
        return basis
