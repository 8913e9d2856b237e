"""The kernel of `pairs.py` as an inner product, for terms that all have explicit features.

With each term's features f_v, their mean m_v over the anchors and the weights w_v,

    u = (sqrt(w_1) (f_1 - m_1), sqrt(w_2) (f_2 - m_2), ..., sqrt(softening))

and a sequence's features are (u / |u|, 1) / sqrt(2). Without a centre they are the sqrt(w_v) f_v.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import threshold

from mask_torch.kernel import finish
from mask_torch.kernel.settings import Pairing
from mask_torch.resources import thread_count
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.views.attribution import on_input
from mask_torch.views.batch import Batch, over_slices
from mask_torch.views.module import MultiViewKernel, finished
from mask_torch.views.part import Sequences
from mask_torch.views.terms import products

_DIRECTIONS = 512  # rows of features at a time


class _Centre(NamedTuple):
    roots: Tensor  # of the terms' weights
    shift: Tensor | None  # what is subtracted from their features


class FeatureKernel(MultiViewKernel):
    mean: Tensor | None = None  # of the weighted features of the terms, side by side
    softening: float = 0.0
    anchors: Sequences | None = None  # if training moves the features, whose mean then moves too

    has_features = True

    @property
    def width(self) -> int:
        return sum([term.width for term in self.terms]) + (0 if self.mean is None else 2)

    def encode(self, x: Ragged, precision: torch.dtype | None = None) -> Tensor:
        """The features, (N, width)."""
        return self.project(x, None, None, precision)

    def encode_references(self, references: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(references, device=self.weights.device)

    def compare(self, x: Tensor, y: Tensor, pairing: Pairing, distance: bool = False) -> Tensor:
        if not (self.normalize or distance):
            return products(x.double(), y.double(), pairing)
        # Length 1 to the last digit of float64, so that duplicates are at distance 0.
        left = _unit(x)
        gap = 1 - products(left, left if y is x else _unit(y), pairing)
        return finished(threshold(gap, finish.rounding(x.dtype), 0), distance)

    def project(
        self, x: Ragged, columns: Any, weights: Tensor | None, precision: torch.dtype | None = None
    ) -> Tensor:
        if columns is not None:
            return super().project(x, columns, weights, precision)
        precision = precision or self.dtype
        centre, times = self._centre(precision), _times(weights, precision)

        def of_batch(rows: slice) -> Tensor:
            return times(self._features(self.batch(x[rows], precision), centre))

        if self.is_recorded(*x.tensors()):
            return of_batch(slice(0, len(x)))
        # Once here, or each thread would do it.
        self.kept(precision, lambda: [term.prepare(precision) for term in self.terms])
        parts = over_slices(of_batch, x, self.weights.device, thread_count())
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def shares(
        self, x: Ragged, references: None, weights: Tensor, offset: Tensor, outputs: Tensor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.mean
        constants = offset if mean is None else offset + weights[-1] * math.sqrt(0.5)
        widths = [term.width for term in self.terms]

        def split(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            batch = self.batch(x[rows])
            joint, factor = self._joint(batch, self._centre(self.dtype))
            if outputs is None:
                chosen = (joint.double() @ weights.double() * factor + constants).argmax(dim=1)
            else:
                chosen = outputs[rows]
            along = weights.T[chosen].double() * factor
            even = along.new_zeros(len(batch))
            if mean is not None:
                even = along[:, -2] * math.sqrt(self.softening) - along[:, :-2] @ mean
            blocks = along[:, : sum(widths)].split(widths, dim=1)
            parts = [
                (term, term.shares_along(batch, weight.sqrt() * block))
                for term, weight, block in zip(self.terms, self.weights, blocks, strict=True)
            ]
            return on_input(batch.grid.lengths, parts, even), to_host(constants[chosen])

        shares, own = zip(*over_slices(split, x, self.weights.device), strict=True)
        return np.concatenate(shares), np.concatenate(own)

    def pair_shares(self, x: Ragged, rows: np.ndarray, partners: np.ndarray) -> np.ndarray:
        features, parts = self.encode(x), []
        for top in range(0, len(rows), _DIRECTIONS):
            directions = features[partners[top : top + _DIRECTIONS]].T.double()
            own = torch.arange(directions.shape[1], device=features.device)
            some = x[rows[top : top + _DIRECTIONS]]
            parts.append(self.shares(some, None, directions, own * 0.0, own)[0])
        return np.concatenate(parts)

    def uncentred(self) -> Self:
        weights = self.weights / self.weights.sum()
        return self.kept("uncentred", lambda: self.like(weights=weights, mean=None, softening=0.0))

    def _joint(self, batch: Batch, centre: _Centre) -> tuple[Tensor, Tensor]:
        """u, with a 0 for the last feature; and the factor (N, 1) that gives it its length."""
        blocks = [
            term.features(batch, root) for term, root in zip(self.terms, centre.roots, strict=True)
        ]
        if centre.shift is None:
            return torch.cat(blocks, dim=1), blocks[0].new_ones(len(batch), 1)
        joint = torch.cat([*blocks, blocks[0].new_zeros(len(batch), 2)], dim=1).sub_(centre.shift)
        return joint, math.sqrt(0.5) / torch.linalg.vector_norm(joint, dim=1, keepdim=True)

    def _centre(self, precision: torch.dtype) -> _Centre:
        def measure() -> _Centre:
            gains, mean = self.gains(), self.mean
            weights = self.weights if gains is None else self.weights * gains
            if mean is None:
                return _Centre((weights / weights.sum()).sqrt(), None)
            roots = weights.sqrt()
            if self.anchors is not None:
                anchors = self.batch(self.anchors.ragged(), precision)
                mean = self._joint(anchors, _Centre(roots, None))[0].mean(dim=0)
            ends = [mean.new_full((1,), value) for value in (-math.sqrt(self.softening), 0)]
            return _Centre(roots, torch.cat([mean, *ends]).to(precision))

        return self.kept(("centre", precision), measure)

    def _features(self, batch: Batch, centre: _Centre) -> Tensor:
        if batch.loops and centre.shift is not None and not self.is_recorded(batch.values):
            blocks = [term.unscaled(batch)[0] for term in self.terms]
            return batch.loops.centred_features(blocks, centre.roots, centre.shift)
        joint, factor = self._joint(batch, centre)
        features = (joint * factor).to(batch.precision)
        if self.mean is not None:
            features[:, -1] = math.sqrt(0.5)
        elif not self.normalize:
            finish.check_finite(features.detach().square().sum(dim=1), normalized=False)
        return features


def _times(weights: Tensor | None, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """A product with any weights in the features' dtype, whose range the weights may exceed."""
    if weights is None:
        return lambda features: features
    sizes = (
        weights.detach().abs().T.contiguous().amax(dim=1).clamp_min(torch.finfo(weights.dtype).tiny)
    )
    scaled = (weights / sizes).to(dtype)
    return lambda features: (features @ scaled) * sizes


def _unit(features: Tensor) -> Tensor:
    wide = features.double()
    return wide * finish.inverse_norms(wide)[:, None]
