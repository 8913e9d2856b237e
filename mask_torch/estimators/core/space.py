"""The training sequences in the kernel's feature space: by their Gram matrix, or by a few axes.

The methods see only what the two forms share, so each has one code path.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mask_torch.compute import matrices
from mask_torch.compute.linear import Linear
from mask_torch.compute.runner import Runner
from mask_torch.kernel.nystrom import spanned_by
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.solvers import search, spectrum
from mask_torch.solvers.search import Neighbors
from mask_torch.solvers.spectrum import Spectrum
from mask_torch.views.module import References

_SAME = 1e-3  # distances up to this may be rounding
_SYMMETRIC = 8192  # up to this many sequences, a search holds their matrix and halves its work


@dataclass(frozen=True, eq=False)
class Basis:
    """Coordinates: K(x, references) @ projection, or without references features(x) @ projection.

    Without either they are the runner's features themselves.
    """

    references: Ragged | None
    projection: np.ndarray | None

    def __call__(self, runner: Runner, x: Ragged) -> np.ndarray:
        return matrices.project(runner, x, self.references, self.projection)

    def tensor(self, runner: Runner, x: Ragged) -> Tensor:
        """The coordinates, left on the device."""
        return matrices.project_tensor(runner, x, self.references, self.projection)

    def linear(self, weights: np.ndarray, offset: np.ndarray) -> Linear:
        """coordinates @ weights + offset."""
        whole = weights if self.projection is None else self.projection @ weights
        return Linear(self.references, whole, offset)


@dataclass(frozen=True, eq=False)
class Index:
    """What a search reads: the references of the basis themselves, or else coordinates."""

    basis: Basis
    coordinates: np.ndarray | Tensor | None = None

    @classmethod
    def of(cls, references: References) -> "Index":
        if isinstance(references, Ragged):
            return cls(Basis(references, None))
        return cls(Basis(None, None), references)

    def __len__(self) -> int:
        return len(self._references if self.coordinates is None else self.coordinates)

    def take(self, rows: np.ndarray) -> "Index":
        if self.coordinates is None:
            return Index(Basis(self._references[rows], None))
        return Index(self.basis, self.coordinates[rows])

    def query(self, runner: Runner, x: Ragged, count: int) -> Neighbors:
        if self.coordinates is None:
            strips = matrices.strips(runner, x, self._references, distance=True)
            return search.smallest(strips, count, False)
        parts = matrices.strips(runner, x, self.basis.references, weights=self.basis.projection)
        return search.euclidean(runner.tensor(self.coordinates), (b for _, b in parts), count)

    def within(self, runner: Runner, count: int) -> Neighbors:
        """The neighbours of each training sequence among the others."""
        if self.coordinates is not None:
            return search.euclidean(runner.tensor(self.coordinates), None, count)
        x = self._references
        if len(x) > _SYMMETRIC:
            return search.smallest(matrices.strips(runner, x, x, distance=True), count, True)
        matrix = matrices.matrix_tensor(runner, x, distance=True)
        return search.smallest([(slice(None), matrix)], count, True)

    @property
    def _references(self) -> Ragged:
        assert self.basis.references is not None
        return self.basis.references


@dataclass(frozen=True, eq=False)
class Gram:
    """A *row* of a sequence is its kernel with the references: sequences, or their features."""

    references: References
    gram: Tensor

    @classmethod
    def of(cls, runner: Runner, x: Ragged) -> "Gram":
        references = matrices.references_of(runner, x)
        return cls(references, matrices.matrix_tensor(runner, references))

    def __len__(self) -> int:
        return len(self.gram)

    def spectrum(self, count: int | None) -> Spectrum:
        return spectrum.of_gram(self.gram, count)

    def linear(self, weights: np.ndarray, offset: np.ndarray) -> Linear:
        """row @ weights + offset."""
        if isinstance(self.references, Ragged):
            return Linear(self.references, weights, offset)
        features = torch.as_tensor(self.references)
        factors = torch.as_tensor(weights, dtype=torch.float64, device=features.device)
        return Linear(None, to_host(features.T.double() @ factors), offset)

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the training sequences, and the matrix that gives them from a row."""
        kept, projection, features = spanned_by(gram := to_host(self.gram), gram.dtype.name)
        weights = np.zeros((len(self), len(kept)))
        weights[kept] = projection
        return features.astype(gram.dtype), weights

    def distances(self, rows: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(1 - to_host(self.gram[rows]), 0))

    def graph(self, count: int, seed: int) -> Neighbors:
        return search.in_gram(self.gram, count)

    def index(self) -> Index:
        return Index.of(self.references)


@dataclass(frozen=True, eq=False)
class LowRank:
    """A *row* of a sequence is its coordinates in the basis."""

    basis: Basis
    features: Tensor
    lost: float = 0.0  # the variance that is known to lie outside the basis, times the count

    def __len__(self) -> int:
        return len(self.features)

    def spectrum(self, count: int | None) -> Spectrum:
        found = spectrum.of_features(self.features, count)
        return found._replace(total=found.total + self.lost)

    def linear(self, weights: np.ndarray, offset: np.ndarray) -> Linear:
        return self.basis.linear(weights, offset)

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        return to_host(self.features), np.eye(self.features.shape[1])

    def distances(self, rows: np.ndarray) -> np.ndarray:
        own = self.features[rows]  # in float64, as the expanded square cancels
        parts = [torch.cdist(own.double(), part.double()) for part in self.features.split(2**14)]
        return to_host(torch.cat(parts, dim=1).to(own.dtype)) / np.sqrt(2)

    def graph(self, count: int, seed: int) -> Neighbors:
        return search.in_features(self.features, count, seed)

    def index(self) -> Index:
        return Index(self.basis, self.features)


Space = Gram | LowRank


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
