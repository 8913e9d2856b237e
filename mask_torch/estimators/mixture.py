"""The estimators' kernel: one network's RNTK, mixed over several views of the sequences.

Each view's normalised kernel is 1 - g_v, and D = sum of w_v g_v is half the squared distance
between two sequences in the joint feature space. Without a centre the result is 1 - D. With one,
it is (1 + c) / 2, where c is the cosine of the angle at the mean of a few anchor sequences:

    rho(x)^2 = 2 mean D(x, anchors) - mean D(anchors, anchors) + softening
    1 - c    = (D - (rho(x) - rho(y))^2 / 2) / (rho(x) rho(y))

Both are inner products of unit vectors. Working with the gaps g_v keeps duplicates at distance 0.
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
from mask_torch.ragged import Ragged, concatenate
from mask_torch.resources import limit_threads
from mask_torch.sequences import widest_float


@dataclass(frozen=True, eq=False)
class Encoded:
    """All that the kernel needs from each sequence alone."""

    steps: list[Steps]  # one for each view
    own: Tensor  # (N, views): the sums of each sequence with itself
    radius: Tensor  # (N,): rho


@dataclass(frozen=True, eq=False)
class Centre:
    anchors: Ragged
    offset: float  # the two constant terms of rho^2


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

    def cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        """The work of all pairs, in cells of the recursion."""
        if self.network["readout"] == "last":
            y_lengths = np.ones_like(y_lengths)
        depth = self.network["n_layers"] * (1 + self.network["bidirectional"])
        sizes = (float(v.lengths(x_lengths).sum()) * v.lengths(y_lengths).sum() for v in self.views)
        return depth * float(sum(sizes))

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
        to_anchors = self._total_gap(encoded, anchors, "cross").mean(dim=1)
        return replace(encoded, radius=(2 * to_anchors + self.centre.offset).sqrt())

    def encode_references(self, x: Ragged) -> Encoded:
        return self._remembered("references", x)

    def gaps(self, x: Encoded, y: Encoded, pairing: Pairing) -> Iterator[Tensor]:
        """One minus the normalised kernel, for each view."""
        rounding = max(4 * torch.finfo(self.working_dtype).eps, 1e-13)
        for view, (left, right) in enumerate(zip(x.steps, y.steps, strict=True)):
            sums, own = self._sums(left, right, pairing), _rows(x.own[:, view], pairing)
            gap = 1 - finish.check_finite(finish.cosine(sums, own, y.own[:, view]), True)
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
                radius = _rows(x.radius, pairing)
                gap -= (radius - y.radius).square_().div_(2)
                gap.div_(2 * radius * y.radius).clamp_(0, 1)
            block = gap.sqrt_() if distance else 1 - gap
        else:
            (left,), (right,) = x.steps, y.steps
            scale = _rows(left.log_scale, pairing)
            block = finish.raw(self._sums(left, right, pairing), scale, right.log_scale)
            finish.check_finite(block.to(getattr(torch, self.dtype)), False)
        return block.cpu().double().numpy()

    def _sums(self, x: Steps, y: Steps, pairing: Pairing) -> Tensor:
        device = x.log_scale.device
        with limit_threads(self.runtime.threads), torch.autocast(device.type, enabled=False):
            return self.rntk._sums(x, y, pairing).to(widest_float(device))

    def _uncentred(self, x: Ragged) -> Encoded:
        device = torch.device(self.runtime.device)
        steps = []
        for view in self.views:
            prepared = (view(x[part]) for part in x.chunks(CHUNK_VALUES // x.values.shape[1]))
            moved = (p.with_values(p.values.to(device, widest_float(device))) for p in prepared)
            features, scales = zip(
                *(self.rntk._steps(part, self.working_dtype) for part in moved), strict=True
            )
            steps.append(Steps(concatenate(list(features)), torch.cat(scales)))
        own = torch.stack([self._sums(view, view, "paired") for view in steps], dim=1)
        return Encoded(steps, own, own.new_ones(len(x)))

    def _remembered(self, role: str, x: Ragged) -> Encoded:
        key, encoded = self.recent.get(role, (None, None))
        if key != (x, self.runtime.device, self.runtime.backend):
            encoded = self._uncentred(x) if role == "anchors" else self.encode(x)
            self.recent[role] = (x, self.runtime.device, self.runtime.backend), encoded
        return encoded


def _rows(values: Tensor, pairing: Pairing) -> Tensor:
    return values if pairing == "paired" else values[:, None]
