"""One call of `fit`: from the checked sequences to their feature space."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from mask_torch.compute import matrices
from mask_torch.compute.budget import FEWER, announce, announce_features, count_landmarks
from mask_torch.estimators.core import landmarks
from mask_torch.estimators.core.fitted_kernel import FittedKernel
from mask_torch.estimators.core.space import Basis, Gram, Index, LowRank, Space
from mask_torch.resources import require_memory
from mask_torch.sequences.fingerprints import random_keys
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.features import FeatureMixture
from mask_torch.views.mixture import Mixture

RANK = 512  # of the features of many sequences, unless a method asks for less
_GRAM = 2048  # up to this many sequences, their features are used whole
_COLUMNS = 16  # sequences whose features the kernel keeps, where the model needs none


class Footprint(NamedTuple):
    """A method's memory at its peak."""

    bytes_a_pair: int  # on the Gram matrix, in float32
    copies_of_features: float = 1  # on a low-rank space


class Training:
    """
    Attributes:
        x: the cleaned sequences.
        landmarks: their number once a space is made, or None.
    """

    def __init__(
        self,
        kernel: FittedKernel,
        x: Ragged,
        n_landmarks: Any,
        random_state: Any,
        footprint: Footprint,
        by_position: bool,
    ) -> None:
        self.kernel, self.x, self.asked, self.footprint = kernel, x, n_landmarks, footprint
        self.rng, self.by_position = check_random_state(random_state), by_position
        self.landmarks: int | None = None

    @property
    def mixture(self) -> Mixture:
        return self.kernel.mixture

    @property
    def has_features(self) -> bool:
        return isinstance(self.mixture, FeatureMixture)

    @cached_property
    def keys(self) -> np.ndarray:
        return random_keys(self.x)

    @cached_property
    def order(self) -> np.ndarray:
        """Random draws go to the sequences in this order, so that the given one does not matter."""
        return np.arange(len(self.x)) if self.by_position else np.argsort(self.keys)

    def seed(self) -> int:
        return int(self.rng.randint(2**31 - 1))

    def shuffled(self) -> np.ndarray:
        return self.order[self.rng.permutation(len(self.x))]

    def sort(self) -> np.ndarray:
        """Put the sequences in `order`, and return the positions that undo that."""
        order = self.order
        self.x, self.order = self.x[order], np.arange(len(order))
        return np.argsort(order)

    def keep(self, references: Ragged | None) -> None:
        """Make these the kernel's columns."""
        self.kernel = replace(self.kernel, columns=references)

    def space(self, rank: int = RANK) -> Space:
        count = self._count(rank)
        if count is not None:
            return self._low_rank(count)
        x, mixture = self.x, self.mixture
        size = self._bytes_a_pair * len(x) ** 2
        if isinstance(mixture, FeatureMixture):
            size += 2 * len(x) * mixture.width * np.dtype(mixture.dtype).itemsize
        cells = mixture.pair_cells(x.lengths, x.lengths) / 2
        advice = "Use landmarks: n_landmarks=256 (--landmarks 256), or 'auto'."
        announce(mixture, x, f"the exact kernel of {len(x):,} sequences", cells, size, advice)
        return Gram.of(mixture, x if self.has_features else self._keep_all())

    def index(self) -> Index:
        """That of `space`, without a Gram matrix."""
        count = self._count(RANK)
        if count is not None:
            return self._low_rank(count).index()
        if isinstance(self.mixture, FeatureMixture):
            announce_features(self.mixture, self.x, self.mixture.width)
            return Index(Basis(None, None), matrices.features(self.mixture, self.x))
        return Index(Basis(self._keep_all(), None))

    def basis(self, count: int) -> tuple[Basis, float]:
        """Of `count` dimensions at most; and a sequence's variance outside it, if that is known."""
        require_memory(40 * count**2, f"the matrix of {count:,} landmarks", FEWER)
        mixture, x = self.mixture.quiet(), self.x
        if isinstance(mixture, FeatureMixture):
            basis, sample = landmarks.principal_axes(mixture, x, self.order, count)
            self.landmarks = None if self.asked == "auto" else count
            inside = (sample @ basis.projection).var(axis=0, dtype=np.float64).sum()
            return basis, max(0.0, sample.var(axis=0, dtype=np.float64).sum() - inside)
        if count < len(x):
            pool = self.rng.choice(len(x), landmarks.pool_size(len(x), count), replace=False)
            basis = landmarks.choose_landmarks(mixture, x[self.order[pool]], count, self.rng)
        else:
            basis = landmarks.basis_of(mixture, x)
        assert basis.references is not None
        self.keep(basis.references)
        self.landmarks = len(basis.references)
        return basis, 0.0

    def finished_kernel(self) -> FittedKernel:
        if self.kernel.columns is not None:
            return self.kernel
        some = self.x[self.order[:_COLUMNS]]
        return replace(self.kernel, columns=self.mixture.encode(some))

    @property
    def _bytes_a_pair(self) -> int:
        size = self.footprint.bytes_a_pair
        return size and size + np.dtype(self.mixture.dtype).itemsize - 4

    def _count(self, rank: int) -> int | None:
        if self.has_features and self.asked == "auto":
            return None if len(self.x) <= _GRAM else min(rank, len(self.x))
        return count_landmarks(self.asked, self.mixture, self.x, self._bytes_a_pair)

    def _keep_all(self) -> Ragged:
        self.keep(self.x.clone())
        return self.kernel.columns

    def _low_rank(self, count: int) -> LowRank:
        announce_features(self.mixture, self.x, count, self.footprint.copies_of_features)
        basis, lost = self.basis(count)
        return LowRank(basis, basis(self.mixture, self.x), lost * len(self.x))
