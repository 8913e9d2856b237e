"""The estimators' kernel: one network's RNTK, mixed over several views of the sequences.

Each view's normalised kernel is 1 - g_v, and D = sum of w_v g_v is half the squared distance
between two sequences in the joint feature space. Without a centre the result is 1 - D. With one,
it is (1 + c) / 2, where c is the cosine of the angle at the mean of a few anchor sequences:

    rho(x)^2 = 2 mean D(x, anchors) - mean D(anchors, anchors) + softening
    1 - c    = (D - (rho(x) - rho(y))^2 / 2) / (rho(x) rho(y))

Both are inner products of unit vectors. Working with the gaps g_v keeps duplicates at distance 0.

With windows, each view's kernel is replaced by its Nystrom approximation through them. A network
that forgets sees a sequence as the mean of its windows, so little is lost, and the cost is linear
in the length.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.estimators.runtime import Runtime
from mask_torch.estimators.views import CHUNK_VALUES, View
from mask_torch.kernel import finish
from mask_torch.kernel.module import RNTK
from mask_torch.kernel.settings import Pairing
from mask_torch.kernel.steps import Steps
from mask_torch.resources import limit_threads
from mask_torch.sequences.convert import widest_float
from mask_torch.sequences.ragged import Ragged, concatenate

_PRODUCTS_A_CELL = 16  # terms of a matrix product that take about as long as a cell


@dataclass(frozen=True, eq=False)
class Encoded:
    """All that the kernel needs from each sequence alone."""

    steps: list[Steps]  # one for each view; with windows, a sequence is one row of features
    own: Tensor  # (N, views): the sums of each sequence with itself
    radius: Tensor  # (N,): rho


@dataclass(frozen=True, eq=False)
class Centre:
    anchors: Ragged
    offset: float  # the two constant terms of rho^2

    def radius(self, to_anchors: Tensor) -> Tensor:
        """rho, from D to each anchor."""
        return (2 * to_anchors.mean(dim=1) + self.offset).sqrt()

    def places_in(self, x: Ragged) -> list[int] | None:
        """Where each anchor stands in x, if all of them are there."""
        places, firsts = [], x.values.numpy()[x.starts, 0]
        for anchor in self.anchors.unbind():
            likely = np.flatnonzero((x.lengths == len(anchor)) & (firsts == anchor[0, 0].item()))
            equal = (i for i in likely if np.array_equal(x[i : i + 1].values, anchor))
            if (place := next(equal, None)) is None:
                return None
            places.append(int(place))
        return places


@dataclass(frozen=True, eq=False)
class Windows:
    """Short runs of one view's prepared steps, which serve as its landmarks."""

    pieces: Ragged
    projection: np.ndarray  # from the sums of cells with the pieces to features


class _Recent(dict[str, Any]):
    """Encodings that every call needs again. A copy or a pickle starts without them."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


@dataclass(frozen=True, eq=False)
class Mixture:
    network: dict[str, Any]  # the settings of `RNTK`, without normalize and backend
    normalize: bool
    dtype: str
    views: list[View]
    weights: np.ndarray
    centre: Centre | None = None
    windows: list[Windows] | None = None  # one for each view
    runtime: Runtime = field(default=Runtime(), compare=False)
    recent: _Recent = field(default_factory=_Recent, compare=False, repr=False)

    @cached_property
    def rntk(self) -> RNTK:
        return RNTK(**self.network, normalize=self.normalize, backend=self.runtime.backend)

    @cached_property
    def working_dtype(self) -> torch.dtype:
        """The one that the longest sequences need, so that no batch changes it."""
        device = torch.device(self.runtime.device)
        return self.rntk._working_dtype(getattr(torch, self.dtype), device, sys.maxsize)

    def quiet(self) -> Self:
        """For small jobs: in this process, and without a progress bar."""
        return replace(self, runtime=replace(self.runtime, progress=False, scheduler=None))

    def on(self, client: Any) -> Self:
        """With the work on a Dask client or address, if one is given."""
        if not (isinstance(client, str | None) or hasattr(client, "nthreads")):
            raise ValueError(f"client must be a Dask Client or an address; got {client!r}")
        if client is None:
            return self
        return replace(self, runtime=replace(self.runtime, scheduler=client))

    def cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        """The work of all pairs, in cells of the recursion."""
        if self.windows is not None:
            features = sum(len(windows.pieces) for windows in self.windows)
            return len(x_lengths) * len(y_lengths) * features / _PRODUCTS_A_CELL
        if self.network["readout"] == "last":
            y_lengths = np.ones_like(y_lengths)
        sizes = (float(v.lengths(x_lengths).sum()) * v.lengths(y_lengths).sum() for v in self.views)
        return self._depth * float(sum(sizes))

    def window_cells(self, lengths: np.ndarray) -> float:
        """The work of comparing sequences with the windows, which is done once for each."""
        pairs = zip(self.views, self.windows or [], strict=False)
        sizes = (float(view.lengths(lengths).sum()) * len(w.pieces.values) for view, w in pairs)
        return self._depth * sum(sizes)

    @property
    def _depth(self) -> int:
        return self.network["n_layers"] * (1 + self.network["bidirectional"])

    def paired(self, x: Ragged, y: Ragged) -> np.ndarray:
        return self.block(self.encode(x), self.encode(y), "paired", False)

    def diag(self, x: Ragged) -> np.ndarray:
        if self.normalize:
            return np.ones(len(x))
        return np.concatenate([self.paired(x[part], x[part]) for part in x.chunks(CHUNK_VALUES)])

    def encode(self, x: Ragged) -> Encoded:
        encoded = self._uncentred(x)
        if self.centre is None:
            return encoded
        anchors = self._remembered("anchors", self.centre.anchors)
        radius = self.centre.radius(self._total_gap(encoded, anchors, "cross"))
        return replace(encoded, radius=radius)

    def encode_references(self, x: Ragged) -> Encoded:
        return self._remembered("references", x)

    def gaps(self, x: Encoded, y: Encoded, pairing: Pairing) -> Iterator[Tensor]:
        """One minus the normalised kernel, for each view."""
        rounding = finish.rounding(self.working_dtype)
        for view, (left, right) in enumerate(zip(x.steps, y.steps, strict=True)):
            sums = self._sums(left, right, pairing)
            gap = _gap(sums, _rows(x.own[:, view], pairing), y.own[:, view])
            if pairing == "symmetric":
                gap.fill_diagonal_(0)
            yield torch.threshold_(gap, rounding, 0)

    def _total_gap(self, x: Encoded, y: Encoded, pairing: Pairing) -> Tensor:
        terms = (g.mul_(w) for g, w in zip(self.gaps(x, y, pairing), self.weights, strict=True))
        total = next(terms)
        for term in terms:
            total += term
        return total

    def block(self, x: Encoded, y: Encoded, pairing: Pairing, distance: bool) -> np.ndarray:
        """The kernel or the distance, in float64 on the host."""
        if self.normalize or distance:
            gap = self._total_gap(x, y, pairing)
            if self.centre is not None:
                gap = centred(gap, _rows(x.radius, pairing), y.radius)
            block = gap.sqrt_() if distance else 1 - gap
        else:
            (left,), (right,) = x.steps, y.steps
            scale = _rows(left.log_scale, pairing)
            block = finish.raw(self._sums(left, right, pairing), scale, right.log_scale)
            finish.check_finite(block.to(getattr(torch, self.dtype)), False)
        return block.cpu().double().numpy()

    def _sums(self, x: Steps, y: Steps, pairing: Pairing) -> Tensor:
        if self.windows is None:
            return self.cell_sums(x, y, pairing)
        left, right = x.features.values, y.features.values
        if pairing == "paired":
            return (left * right).sum(dim=1)
        products = left @ right.T
        return (products + products.T) / 2 if pairing == "symmetric" else products

    def cell_sums(self, x: Steps, y: Steps, pairing: Pairing) -> Tensor:
        device = x.log_scale.device
        with limit_threads(self.runtime.threads), torch.autocast(device.type, enabled=False):
            return self.rntk._sums(x, y, pairing).to(widest_float(device))

    def steps(self, prepared: Ragged) -> Steps:
        device = torch.device(self.runtime.device)
        moved = prepared.with_values(prepared.values.to(device, widest_float(device)))
        return self.rntk.encode(moved, precision=self.working_dtype, norms=False).steps

    def _uncentred(self, x: Ragged) -> Encoded:
        steps = []
        for number, view in enumerate(self.views):
            parts = [self.steps(view(x[s])) for s in x.chunks(CHUNK_VALUES // x.values.shape[1])]
            if self.windows is not None:
                parts = [self._through(self.windows[number], part) for part in parts]
            features, scales = zip(*parts, strict=True)
            steps.append(Steps(concatenate(list(features)), torch.cat(scales)))
        own = torch.stack([self._sums(view, view, "paired") for view in steps], dim=1)
        return Encoded(steps, own, own.new_ones(len(x)))

    def _through(self, windows: Windows, x: Steps) -> Steps:
        sums = self.cell_sums(x, self.steps(windows.pieces), "cross")
        features = sums @ sums.new_tensor(windows.projection)
        return Steps(Ragged(features, np.ones(len(features), np.int64)), x.log_scale)

    def _remembered(self, role: str, x: Ragged) -> Encoded:
        key, encoded = self.recent.get(role, (None, None))
        if key != (x, self.runtime.device, self.runtime.backend):
            encoded = self._uncentred(x) if role == "anchors" else self.encode(x)
            self.recent[role] = (x, self.runtime.device, self.runtime.backend), encoded
        return encoded


def centred(gap: Tensor, x_radius: Tensor, y_radius: Tensor) -> Tensor:
    """From D to (1 - c) / 2, in place."""
    gap -= (x_radius - y_radius).square_().div_(2)
    return gap.div_(2 * x_radius * y_radius).clamp_(0, 1)


def _gap(sums: Tensor, x_own: Tensor, y_own: Tensor) -> Tensor:
    x_factor, y_factor = x_own.rsqrt(), y_own.rsqrt()
    if all(((f > 1e-70) & (f < 1e70)).all() for f in (x_factor, y_factor)):
        # The usual case, in a third of the passes over the matrix.
        return (-x_factor * y_factor).mul_(sums).add_(1)
    return 1 - finish.check_finite(finish.cosine(sums, x_own, y_own), normalized=True)


def _rows(values: Tensor, pairing: Pairing) -> Tensor:
    return values if pairing == "paired" else values[:, None]
