"""One call of `fit`: from the checked sequences to their feature space."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from mask_torch.compute import matrices
from mask_torch.compute.budget import FEWER, announce, announce_features, count_landmarks
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core import landmarks
from mask_torch.estimators.core.fitted_kernel import FittedKernel
from mask_torch.estimators.core.space import Basis, Gram, Index, LowRank, Space
from mask_torch.kernel.cache import Cache
from mask_torch.resources import require_memory
from mask_torch.sequences.fingerprints import random_keys
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.module import References

RANK = 512  # of the features of many sequences, unless a method asks for less
_GRAM = 2048  # up to this many sequences, their features are used whole
FEW_VALUES = 2**22  # training sequences up to this size stay in memory, for `kernel_.transform`


class Footprint(NamedTuple):
    """A method's memory at its peak."""

    bytes_a_pair: int  # on the Gram matrix, in float32
    copies_of_features: float = 1  # on a low-rank space


class Training:
    """
    Attributes:
        x: the cleaned sequences.
        landmarks: their number once a space is made, or None.
        is_whole: whether x is all that the model learns from.
    """

    def __init__(
        self,
        kernel: FittedKernel,
        runner: Runner,
        x: Ragged,
        n_landmarks: Any,
        random_state: Any,
        footprint: Footprint,
    ) -> None:
        self.kernel, self.runner, self.x, self._given = kernel, runner, x, x
        self.asked, self.footprint = n_landmarks, footprint
        self.rng = check_random_state(random_state)
        self.landmarks: int | None = None
        self.is_whole = True

    @property
    def has_features(self) -> bool:
        return self.kernel.module.has_features

    @cached_property
    def keys(self) -> np.ndarray:
        return random_keys(self.x)

    @cached_property
    def order(self) -> np.ndarray:
        """Random draws go to the sequences in this order, so that the given one does not matter."""
        return np.argsort(self.keys)

    def seed(self) -> int:
        return int(self.rng.randint(2**31 - 1))

    def shuffled(self) -> np.ndarray:
        return self.order[self.rng.permutation(len(self.x))]

    def sort(self) -> np.ndarray:
        """Put the sequences in `order`, and return the positions that undo that."""
        order = self.order
        self.x, self.order = self.x[order], np.arange(len(order))
        return np.argsort(order)

    def keep(self, references: References | None) -> None:
        """Note that the model holds all the training sequences, or their features, in order."""
        self.kernel = replace(self.kernel, columns=references)

    def space(self, rank: int = RANK) -> Space:
        count = self._count(rank)
        if count is not None:
            return self._low_rank(count)
        x, runner = self.x, self.runner
        size = self._bytes_a_pair * len(x) ** 2
        size += 2 * len(x) * runner.width * np.dtype(runner.dtype).itemsize
        cells = runner.pair_cells(x.lengths, x.lengths) / 2
        advice = "Use landmarks: n_landmarks=256 (--landmarks 256), or 'auto'."
        announce(runner, x, f"the exact kernel of {len(x):,} sequences", cells, size, advice)
        space = Gram.of(runner, x)
        self.keep(None if self.has_features else space.references)
        return space

    def index(self) -> Index:
        """That of `space`, without a Gram matrix."""
        count = self._count(RANK)
        if count is not None:
            return self._low_rank(count).index()
        announce_features(self.runner, self.x, self.runner.width)
        self.keep(references := matrices.references_of(self.runner, self.x))
        return Index.of(references)

    def basis(self, count: int) -> tuple[Basis, float]:
        """Of `count` dimensions at most; and a sequence's variance outside it, if that is known."""
        require_memory(40 * count**2, f"the matrix of {count:,} landmarks", FEWER)
        runner, x = self.runner.quiet(), self.x
        if self.has_features:
            self.landmarks = None if self.asked == "auto" else count
            return landmarks.principal_axes(runner, x, self.order, count)
        if count < len(x):
            pool = self.rng.choice(len(x), landmarks.pool_size(len(x), count), replace=False)
            basis = landmarks.choose_landmarks(runner, x[self.order[pool]], count, self.rng)
        else:
            basis = landmarks.basis_of(runner, x)
        assert basis.references is not None
        self.kernel = replace(self.kernel, landmarks=basis.references)
        self.landmarks = len(basis.references)
        return basis, 0.0

    def finished_kernel(self) -> FittedKernel:
        if (
            self.is_whole
            and self.kernel.columns is None
            and self._given.values.numel() <= FEW_VALUES
        ):
            return replace(self.kernel, unsaved=Cache(sequences=self._given.clone()))
        return self.kernel

    @property
    def _bytes_a_pair(self) -> int:
        size = self.footprint.bytes_a_pair
        return size and size + np.dtype(self.runner.dtype).itemsize - 4

    def _count(self, rank: int) -> int | None:
        if self.has_features and self.asked == "auto":
            return None if len(self.x) <= _GRAM else min(rank, len(self.x))
        return count_landmarks(self.asked, self.runner, self.x, self._bytes_a_pair)

    def _low_rank(self, count: int) -> LowRank:
        announce_features(self.runner, self.x, count, self.footprint.copies_of_features)
        basis, lost = self.basis(count)
        return LowRank(basis, basis.tensor(self.runner, self.x), lost * len(self.x))
