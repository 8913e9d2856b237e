"""The terms of a mixture: one network's kernel on one view, exact or through explicit features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.module import RNTK, Encoded
from mask_torch.kernel.settings import Pairing
from mask_torch.kernel.shares import step_shares
from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, View

Result = TypeVar("Result")

_PRODUCTS_A_CELL = 16  # terms of a matrix product that take about as long as a cell


class Cache(dict[Any, Any]):
    """What is built for a device and a back end. A copy or a pickle starts without it."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def built(self, runtime: Runtime, name: Any, build: Callable[[], Result]) -> Result:
        key = name, runtime.device, runtime.backend
        if key not in self:
            self[key] = build()
        return self[key]


@dataclass(frozen=True, eq=False)
class Network:
    """An `RNTK` as plain data: its settings but for the back end, and the arithmetic's dtype."""

    settings: dict[str, Any]
    dtype: str
    cache: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def depth(self) -> int:
        return self.settings["n_layers"] * (1 + self.settings["bidirectional"])

    def rntk(self, runtime: Runtime, normalize: bool | None = None) -> RNTK:
        settings: Any = self.settings | ({} if normalize is None else {"normalize": normalize})
        return self.cache.built(
            runtime, normalize, lambda: RNTK(**settings, backend=runtime.backend)
        )

    def encode(self, prepared: Ragged, runtime: Runtime, normalize: bool | None = None) -> Encoded:
        moved = prepared.with_values(prepared.values.to(runtime.device))
        return self.rntk(runtime, normalize).encode(moved, precision=getattr(torch, self.dtype))


@dataclass(frozen=True, eq=False)
class Term(ABC):
    family: str
    view: View
    network: Network

    @abstractmethod
    def encode(self, batch: Batch, runtime: Runtime) -> Any:
        """All that the term needs from each sequence alone."""

    @abstractmethod
    def compare(self, x: Any, y: Any, pairing: Pairing, runtime: Runtime) -> Tensor:
        """The kernel between encoded sequences, in float64."""

    @abstractmethod
    def shares(self, batch: Batch, y: Any, weights: np.ndarray, runtime: Runtime) -> np.ndarray:
        """Each prepared step's part (S,) of the kernel with the encoded y, times weights (N, Y)."""

    @abstractmethod
    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        """The work of comparing all pairs, in cells of the recursion."""

    def own_cells(self, lengths: np.ndarray) -> float:
        """The work of encoding, where that counts."""
        return 0.0


class Exact(Term):
    """The RNTK itself."""

    def encode(self, batch: Batch, runtime: Runtime) -> Encoded:
        return self.network.encode(self.view(batch), runtime)

    def compare(self, x: Encoded, y: Encoded, pairing: Pairing, runtime: Runtime) -> Tensor:
        rntk = self.network.rntk(runtime)
        if pairing == "cross" and x is y:
            y = y._replace()
        return rntk.paired(x, y) if pairing == "paired" else rntk(x, y)

    def shares(self, batch: Batch, y: Encoded, weights: np.ndarray, runtime: Runtime) -> np.ndarray:
        x, factors = self.encode(batch, runtime), torch.tensor(weights, device=runtime.device)
        return step_shares(self.network.rntk(runtime), x, y, factors).cpu().numpy()

    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        if self.network.settings["readout"] == "last":
            y_lengths = np.ones_like(y_lengths)
        x_steps, y_steps = (float(self.view.lengths(n).sum()) for n in (x_lengths, y_lengths))
        return self.network.depth * x_steps * y_steps


class Explicit(Term):
    """An inner product of features, each a linear function of sums or maxima of cells."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def _unscaled(self, batch: Batch, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        """The features (N, width) over each sequence's scale, and that scale (N,)."""

    @abstractmethod
    def _shares(self, batch: Batch, weights: np.ndarray, runtime: Runtime) -> np.ndarray:
        """Each prepared step's part (S,) of the unscaled features times weights (N, width)."""

    def features(self, batch: Batch, runtime: Runtime) -> np.ndarray:
        """(N, width), of length 1 if the network normalises."""
        unscaled, factor = self._scaled(batch, runtime)
        return unscaled * factor[:, None]

    def shares_along(self, batch: Batch, directions: np.ndarray, runtime: Runtime) -> np.ndarray:
        """Each prepared step's part (S,) of the features times directions (N, width)."""
        return self._shares(batch, directions * self._scaled(batch, runtime)[1][:, None], runtime)

    def encode(self, batch: Batch, runtime: Runtime) -> Tensor:
        return torch.from_numpy(self.features(batch, runtime)).to(runtime.device)

    def compare(self, x: Tensor, y: Tensor, pairing: Pairing, runtime: Runtime) -> Tensor:
        if pairing == "paired":
            return (x * y).sum(dim=1)
        products = x @ y.T
        return (products + products.T) / 2 if pairing == "symmetric" else products

    def shares(self, batch: Batch, y: Tensor, weights: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.shares_along(batch, weights @ y.cpu().numpy(), runtime)

    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        return len(x_lengths) * len(y_lengths) * self.width / _PRODUCTS_A_CELL

    def _scaled(self, batch: Batch, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        def compute() -> tuple[np.ndarray, np.ndarray]:
            unscaled, scale = self._unscaled(batch, runtime)
            unscaled = unscaled.astype(np.float64, copy=False)
            if self.network.settings["normalize"]:
                scale = 1 / np.sqrt(np.einsum("nf,nf->n", unscaled, unscaled) + 1e-300)
            return unscaled, scale

        return batch.shared(self, compute)
