"""The terms of a kernel: one network's kernel on one view, exact or through explicit features."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel import finish
from mask_torch.kernel.features import StepFeatures
from mask_torch.kernel.landmarks import Response
from mask_torch.kernel.module import RNTK, Encoded
from mask_torch.kernel.settings import Pairing
from mask_torch.kernel.shares import paired_shares, step_shares
from mask_torch.views.batch import Batch, View
from mask_torch.views.part import Part

_PRODUCTS_A_CELL = 16  # terms of a matrix product that take about as long as a cell
_LANES = 16  # sequences whose norms the fused loops compute side by side


class Term(Part):
    family: str
    view: View

    if TYPE_CHECKING:

        @property
        def network(self) -> RNTK: ...

    @property
    def width(self) -> int:
        """The number of explicit features."""
        return 0

    def prepare(self, precision: torch.dtype) -> None:
        """Do ahead of time the work that depends on no input."""

    def encode(self, batch: Batch) -> Any:
        """All that the term needs from each sequence alone."""
        raise NotImplementedError

    def compare(self, x: Any, y: Any, pairing: Pairing) -> Tensor:
        """The kernel between encoded sequences, in float64."""
        raise NotImplementedError

    def shares(self, batch: Batch, y: Any, weights: Tensor) -> Tensor:
        """Each prepared step's part (S,) of the kernel with the encoded y, times weights (N, Y)."""
        raise NotImplementedError

    def pair_shares(self, batch: Batch, x: Any, rows: np.ndarray, partners: np.ndarray) -> Tensor:
        """The same for a batch that is the `rows` of the encoded x, each with its partner in x."""
        raise NotImplementedError

    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        """The work of comparing all pairs, in cells of the recursion."""
        raise NotImplementedError

    def own_cells(self, lengths: np.ndarray) -> float:
        """The work of explicit features."""
        return 0.0

    def norm_cells(self, lengths: np.ndarray) -> float:
        """The work of each K(x, x)."""
        return 0.0

    def _rows(self, lengths: np.ndarray) -> float:
        """The prepared steps, times the layers that each passes through."""
        depth = self.network.n_layers * (1 + self.network.bidirectional)
        return depth * float(self.view.lengths(lengths).sum())


class Exact(Term):
    """The RNTK itself."""

    network: RNTK

    def encode(self, batch: Batch) -> Encoded:
        return self.network.encode(self.view(batch), precision=batch.precision)

    def compare(self, x: Encoded, y: Encoded, pairing: Pairing) -> Tensor:
        if pairing == "cross" and x is y:
            y = y._replace()
        return self.network.paired(x, y) if pairing == "paired" else self.network(x, y)

    def shares(self, batch: Batch, y: Encoded, weights: Tensor) -> Tensor:
        return step_shares(self.network, self.encode(batch), y, weights)

    def pair_shares(
        self, batch: Batch, x: Encoded, rows: np.ndarray, partners: np.ndarray
    ) -> Tensor:
        return paired_shares(self.network, x, rows, partners)

    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        last = self.network.readout == "last"
        return self._rows(x_lengths) * (
            len(y_lengths) if last else self.view.lengths(y_lengths).sum()
        )

    def norm_cells(self, lengths: np.ndarray) -> float:
        """One long sequence takes as long as a full set of lanes."""
        longest = np.sort(lengths)[::-_LANES]
        steps = 1 if self.network.readout == "last" else self.view.lengths(longest).astype(float)
        return _LANES * self._rows(longest) * float(np.sum(steps**2) / np.sum(steps))


class Explicit(Term):
    """An inner product of features, each a linear function of sums or maxima of cells."""

    def _unscaled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The features (N, width) over each sequence's scale, and that scale (N,)."""
        raise NotImplementedError

    def _shares(self, batch: Batch, weights: Tensor) -> Tensor:
        """Each prepared step's part (S,) of the unscaled features times weights (N, width)."""
        raise NotImplementedError

    def features(self, batch: Batch, weight: Tensor | float = 1.0) -> Tensor:
        """(N, width), of length `weight` if the network normalises."""
        unscaled, factor = self._scaled(batch)
        return unscaled * (factor * weight)[:, None]

    def shares_along(self, batch: Batch, directions: Tensor) -> Tensor:
        """Each prepared step's part (S,) of the features times directions (N, width)."""
        return self._shares(batch, directions * self._scaled(batch)[1][:, None])

    def encode(self, batch: Batch) -> Tensor:
        features = self.unscaled(batch)[0].double()
        if self.network.normalize:  # to the last digit, so that duplicates are at distance 0
            return features * finish.inverse_norms(features)[:, None]
        return features * self._scaled(batch)[1][:, None]

    def compare(self, x: Tensor, y: Tensor, pairing: Pairing) -> Tensor:
        return products(x, y, pairing)

    def shares(self, batch: Batch, y: Tensor, weights: Tensor) -> Tensor:
        return self.shares_along(batch, weights @ y)

    def pair_shares(
        self, batch: Batch, x: Tensor, rows: np.ndarray, partners: np.ndarray
    ) -> Tensor:
        return self.shares_along(batch, x[partners])

    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        return len(x_lengths) * len(y_lengths) * self.width / _PRODUCTS_A_CELL

    def unscaled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.shared(self, lambda: self._unscaled(batch))

    def _scaled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The unscaled features, and the factors (N,) that make them the features."""
        unscaled, scale = self.unscaled(batch)
        return unscaled, finish.inverse_norms(unscaled) if self.network.normalize else scale


class Layered(Explicit):
    """A term on step landmarks. The terms of one view share its layer, and the layer's cells."""

    layer: StepFeatures

    @property
    def network(self) -> RNTK:
        return self.layer.kernel

    def own_cells(self, lengths: np.ndarray) -> float:
        return self._rows(lengths) * self.layer.out_features

    def _response(self, batch: Batch) -> Response:
        layer = self.layer
        return batch.shared(
            layer, lambda: layer.landmarks(batch.precision).respond(self.view(batch))
        )


class Landmarked(Layered):
    """Nystrom's approximation of the RNTK, with single steps as the landmarks."""

    @property
    def width(self) -> int:
        return self.layer.out_features

    def prepare(self, precision: torch.dtype) -> None:
        self.layer.landmarks(precision).whitening  # noqa: B018

    def _unscaled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        response = self._response(batch)
        return response.landmarks.whitening(response.sums), response.scale

    def _shares(self, batch: Batch, weights: Tensor) -> Tensor:
        response = self._response(batch)
        return response.shares(response.landmarks.whitening.pulled_back(weights))


def products(x: Tensor, y: Tensor, pairing: Pairing) -> Tensor:
    """The inner products of rows of features."""
    if pairing == "paired":
        return (x * y).sum(dim=1)
    result = x @ y.T
    return (result + result.T) / 2 if pairing == "symmetric" else result
