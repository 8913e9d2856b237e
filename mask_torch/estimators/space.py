"""The training sequences in the kernel's feature space: exact, or through landmarks.

The methods see only what the two forms share, so each has one code path.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import euclidean_distances

from mask_torch.estimators import search, spectrum
from mask_torch.estimators.landmarks import Basis, spanned_by
from mask_torch.estimators.spectrum import Linear, Spectrum
from mask_torch.sequences.ragged import Ragged

_SAME = 1e-3  # distances up to this may be rounding


@dataclass
class Exact:
    references: Ragged
    gram: np.ndarray

    def __len__(self) -> int:
        return len(self.gram)

    def spectrum(self, count: int | None) -> Spectrum:
        return spectrum.of_gram(self.references, self.gram, count)

    def coordinates(self) -> tuple[Linear, np.ndarray]:
        """A feature map, and its values for the training sequences."""
        kept, projection, features = spanned_by(self.gram, self.gram.dtype.name)
        weights = np.zeros((len(self), len(kept)))
        weights[kept] = projection
        linear = Linear(self.references, weights, np.zeros(len(kept)))
        return linear, features.astype(self.gram.dtype)

    def distances(self, rows: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(1 - self.gram[rows], 0))

    def graph(self, count: int, seed: int) -> search.Found:
        return search.in_gram(self.gram, count)

    def index(self) -> search.Index:
        return search.Index(self.references)


@dataclass
class LowRank:
    basis: Basis
    features: np.ndarray

    def __len__(self) -> int:
        return len(self.features)

    def spectrum(self, count: int | None) -> Spectrum:
        return spectrum.of_features(*self.coordinates(), count)

    def coordinates(self) -> tuple[Linear, np.ndarray]:
        origin = np.zeros(self.features.shape[1])
        return Linear(self.basis.references, self.basis.projection, origin), self.features

    def distances(self, rows: np.ndarray) -> np.ndarray:
        return euclidean_distances(self.features[rows], self.features) / np.sqrt(2)

    def graph(self, count: int, seed: int) -> search.Found:
        return search.in_features(self.features, count, seed)

    def index(self) -> search.Index:
        return search.Index(self.basis.references, self.basis.projection, self.features)


Space = Exact | LowRank


def count_distinct(space: Space, most: int) -> int:
    """The number of distinct sequences, counted no further than `most`."""
    nearest, count = np.full(len(space), np.inf), 0
    while count < min(most, len(space)) and nearest.max() > _SAME:
        nearest = np.minimum(nearest, space.distances(np.array([nearest.argmax()]))[0])
        count += 1
    return count


def warn_too_few(distinct: int, wanted: str, outcome: str) -> None:
    these = "1 distinct sequence is" if distinct == 1 else f"{distinct} distinct sequences are"
    warnings.warn(f"{these} too few for {wanted}: {outcome}", stacklevel=3)
