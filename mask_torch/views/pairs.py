"""The kernel in its exact form: a weighted sum of terms that is computed pair by pair.

Each term's normalised kernel is k_v, and D = sum of w_v (1 - k_v) is half the squared distance
between two sequences in the joint feature space. Without a centre the result is 1 - D. With one,
it is (1 + c) / 2, where c is the cosine of the angle at the mean of a few anchor sequences:

    rho(x)^2 = 2 mean D(x, anchors) - mean D(anchors, anchors) + softening
    1 - c    = (D - (rho(x) - rho(y))^2 / 2) / (rho(x) rho(y))

Both are inner products of unit vectors. Working with 1 - k keeps duplicates at distance 0.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import threshold

from mask_torch.kernel import finish
from mask_torch.kernel.module import Encoded
from mask_torch.kernel.settings import Pairing
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.views.attribution import on_input
from mask_torch.views.batch import over_slices
from mask_torch.views.module import MultiViewKernel, finished
from mask_torch.views.part import Sequences

SOFTENING = 0.02  # of the anchors' variance: keeps the angle continuous at the centre
_STRIP_ENTRIES = 2**20


class Codes(NamedTuple):
    terms: list[Any]  # what each term's `encode` gave
    precision: torch.dtype
    radius: Tensor | None = None  # (N,): rho


class PairKernel(MultiViewKernel):
    anchors: Sequences | None = None
    offset: Tensor | None = None  # the two constant terms of rho^2

    has_features = False

    def encode(self, x: Ragged, precision: torch.dtype | None = None) -> Codes:
        codes = self.encode_terms(x, precision)
        if self.anchors is None:
            return codes
        anchors, offset = self._centre(codes.precision)
        return codes._replace(radius=_radius(self._total_gap(codes, anchors, "cross"), offset))

    def encode_terms(self, x: Ragged, precision: torch.dtype | None = None) -> Codes:
        batch = self.batch(x, precision)
        return Codes([term.encode(batch) for term in self.terms], batch.precision)

    def encode_references(self, references: Ragged) -> Codes:
        latest = self.kept("references", list[Any])
        pair = latest[:]  # as another thread may replace it
        if not pair or pair[0] is not references:
            latest[:] = pair = [references, self.encode(references)]
        return pair[1]

    def compare(self, x: Codes, y: Codes, pairing: Pairing, distance: bool = False) -> Tensor:
        if not self.normalize:
            (term,), (left,), (right,) = self.terms, x.terms, y.terms
            block = term.compare(left, right, pairing)
            if not distance:
                finish.check_finite(block.to(x.precision), normalized=False)
                return block
            own = [term.compare(side, side, "paired") for side in (left, right)]
            return finish.distance(finish.cosine(block, own[0][:, None], own[1]), x.precision)
        gap = self._total_gap(x, y, pairing)
        if x.radius is not None and y.radius is not None:
            gap = _centred(gap, x.radius if pairing == "paired" else x.radius[:, None], y.radius)
        return finished(gap, distance)

    def gaps(self, x: Codes, y: Codes, pairing: Pairing) -> Iterator[Tensor]:
        """One minus the normalised kernel, for each term."""
        for term, left, right in zip(self.terms, x.terms, y.terms, strict=True):
            gap = 1 - term.compare(left, right, pairing)
            if pairing == "symmetric":
                gap.diagonal().zero_()
            exact = isinstance(left, Encoded)
            working = left.steps.features.values.dtype if exact else x.precision
            yield threshold(gap, finish.rounding(working), 0, inplace=True)

    def shares(
        self, x: Ragged, references: Ragged, weights: Tensor, offset: Tensor, outputs: Tensor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        batch, columns = self.batch(x), self.encode_references(references)
        own = None if outputs is not None and self.anchors is None else self.encode(x)
        if outputs is None:
            assert own is not None
            outputs = (self.compare(own, columns, "cross") @ weights.double() + offset).argmax(1)
        weights, constants = weights.T[outputs].double(), offset[outputs]
        even, sides = weights.new_zeros(len(x)), [(columns, weights)]
        if own is not None and own.radius is not None and columns.radius is not None:
            # c rho(x) rho(r) = sum of w_v (k_v(x, r) - mean k_v(x, anchors))
            #                   + (offset + rho(r)^2) / 2
            anchors, shift = self._centre(self.dtype)
            constants = constants + weights.sum(dim=1) / 2
            weights = weights / (2 * torch.outer(own.radius, columns.radius))
            even, count = weights @ (shift + columns.radius**2) / 2, self._anchor_count
            towards = (-weights.sum(dim=1, keepdim=True) / count).expand(-1, count)
            sides = [(columns, weights), (anchors, towards)]
        parts = [
            (term, term.shares(batch, code, weight * factors))
            for codes, factors in sides
            for term, weight, code in zip(self.terms, self.weights, codes.terms, strict=True)
        ]
        return on_input(x.lengths, parts, even), to_host(constants)

    def pair_shares(self, x: Ragged, rows: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """A sequence is in many pairs, so what depends on it alone is computed once."""
        codes, firsts = self.encode(x), x[rows].to(self.weights.device)

        def split(some: slice) -> np.ndarray:
            batch = self.batch(firsts[some])
            parts = [
                (term, weight * term.pair_shares(batch, code, rows[some], partners[some]))
                for term, weight, code in zip(self.terms, self.weights, codes.terms, strict=True)
            ]
            return on_input(batch.grid.lengths, parts, self.weights.new_zeros(len(batch)))

        shares = np.concatenate(over_slices(split, firsts, self.weights.device))
        if self.anchors is None or codes.radius is None:
            return shares
        evenly = self.weights.new_full((self._anchor_count, 1), 1 / self._anchor_count)
        first = torch.zeros(len(x), dtype=torch.int64, device=evenly.device)
        usual = self._plain().shares(x, self.anchors.ragged(), evenly, evenly[0], first)[0]
        radii, offset = to_host(codes.radius), float(self._centre(self.dtype)[1])
        rest = (offset + radii[partners] ** 2) / 2 / firsts.lengths
        shares += rest.repeat(firsts.lengths) - usual[x.rows_of(rows)]
        return shares / (2 * radii[rows] * radii[partners]).repeat(firsts.lengths)

    def uncentred(self) -> Self:
        weights = self.weights / self.weights.sum()
        return self.kept("uncentred", lambda: self._plain().like(weights=weights))

    def centred_later(self, x: Ragged) -> tuple[Self, Callable[[Tensor, bool], None] | None]:
        """If the anchors are among x, centring afterwards saves computing their columns twice."""
        if self.anchors is None or (places := _places(self.anchors.ragged(), x)) is None:
            return self, None

        def centre(roots: Tensor, distance: bool) -> None:
            assert self.offset is not None
            radius = _radius(roots[:, places].double().square(), self.offset.to(roots.device))
            height = max(1, _STRIP_ENTRIES // len(x))
            for strip, own in zip(roots.split(height), radius.split(height), strict=True):
                gap = _centred(strip.double().square(), own[:, None], radius)
                strip.copy_(finished(gap, distance))

        return self._plain(), centre

    @property
    def _anchor_count(self) -> int:
        return 0 if self.anchors is None else len(self.anchors.lengths)

    def _plain(self) -> Self:
        return self.kept("plain", lambda: self.like(anchors=None, offset=None))

    def _centre(self, precision: torch.dtype) -> tuple[Codes, Tensor]:
        """The encoded anchors, and the offset. Training moves the anchors' mean, and so that."""

        def encode() -> tuple[Codes, Tensor]:
            assert self.anchors is not None and self.offset is not None
            codes = self.encode_terms(self.anchors.ragged(), precision)
            if any(map(_is_learned, self.modules())):
                return codes, SOFTENING - self._total_gap(codes, codes, "symmetric").mean()
            return codes, self.offset

        return self.kept(("anchors", precision), encode)

    def _total_gap(self, x: Codes, y: Codes, pairing: Pairing) -> Tensor:
        weights = self.weights.double()
        if (gains := self.gains()) is not None:
            weights = weights * gains
            weights = weights if self.anchors is not None else weights / weights.sum()
        total: Any = 0
        for gap, weight in zip(self.gaps(x, y, pairing), weights, strict=True):
            total = total + gap * weight
        return total


def _is_learned(module: Any) -> bool:
    return bool(vars(module).get("learned"))


def _radius(to_anchors: Tensor, offset: Tensor) -> Tensor:
    """rho, from D to each anchor."""
    return (2 * to_anchors.mean(dim=1) + offset).sqrt()


def _centred(gap: Tensor, x_radius: Tensor, y_radius: Tensor) -> Tensor:
    """From D to (1 - c) / 2."""
    return ((gap - (x_radius - y_radius).square() / 2) / (2 * x_radius * y_radius)).clamp(0, 1)


def _places(anchors: Ragged, x: Ragged) -> list[int] | None:
    """Where each anchor stands in x, if all of them are there."""
    if not (x.values.is_cpu and anchors.values.is_cpu):
        return None  # on an accelerator, their columns cost less than the search would
    places, firsts = [], x.values.numpy()[x.starts, 0]
    for number, anchor in enumerate(anchors.unbind()):
        likely = np.flatnonzero((x.lengths == len(anchor)) & (firsts == anchor[0, 0].item()))
        own = anchors[number : number + 1].tensors()
        equal = (i for i in likely if all(map(np.array_equal, x[i : i + 1].tensors(), own)))
        if (place := next(equal, None)) is None:
            return None
        places.append(int(place))
    return places
