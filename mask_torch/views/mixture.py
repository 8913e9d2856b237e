"""The estimators' kernel, as a weighted sum of terms that is computed pair by pair.

Each term's normalised kernel is k_v, and D = sum of w_v (1 - k_v) is half the squared distance
between two sequences in the joint feature space. Without a centre the result is 1 - D. With one,
it is (1 + c) / 2, where c is the cosine of the angle at the mean of a few anchor sequences:

    rho(x)^2 = 2 mean D(x, anchors) - mean D(anchors, anchors) + softening
    1 - c    = (D - (rho(x) - rho(y))^2 / 2) / (rho(x) rho(y))

Both are inner products of unit vectors. Working with 1 - k keeps duplicates at distance 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel import finish
from mask_torch.kernel.module import Encoded
from mask_torch.kernel.settings import Pairing
from mask_torch.resources import limit_threads
from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch
from mask_torch.views.terms import Cache, Term

CHUNK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Mixture(ABC):
    """A fitted kernel. It gives blocks of the matrix, for sequences that it has encoded."""

    terms: Sequence[Term]
    weights: np.ndarray
    runtime: Runtime = field(default=Runtime(), kw_only=True)

    @property
    def dtype(self) -> str:
        return self.terms[0].network.dtype

    @property
    def normalize(self) -> bool:
        return self.terms[0].network.settings["normalize"]

    def run_as(self, **changes: Any) -> Self:
        """With some of the runtime changed."""
        return replace(self, runtime=replace(self.runtime, **changes))

    def quiet(self) -> Self:
        """For small jobs: in this process, and without a progress bar."""
        return self.run_as(progress=False, scheduler=None)

    def with_client(self, client: Any) -> Self:
        """With the work on a Dask client or address, if one is given."""
        if not (isinstance(client, str | None) or hasattr(client, "nthreads")):
            raise ValueError(f"client must be a Dask Client or an address; got {client!r}")
        return self if client is None else self.run_as(scheduler=client)

    def pair_cells(self, x_lengths: np.ndarray, y_lengths: np.ndarray) -> float:
        """The work of all pairs, in cells of the recursion."""
        return sum(term.pair_cells(x_lengths, y_lengths) for term in self.terms)

    def own_cells(self, lengths: np.ndarray) -> float:
        """The work that is done once for each sequence."""
        return sum(term.own_cells(lengths) for term in self.terms)

    def paired(self, x: Ragged, y: Ragged) -> np.ndarray:
        return self.block(self.encode(x), self.encode(y), "paired", False)

    def diag(self, x: Ragged) -> np.ndarray:
        if self.normalize:
            return np.ones(len(x))
        return np.concatenate([self.paired(x[part], x[part]) for part in x.chunks(CHUNK_VALUES)])

    @abstractmethod
    def encode(self, x: Ragged) -> Any:
        """All that the kernel needs from each sequence alone."""

    @abstractmethod
    def encode_references(self, references: Any) -> Any:
        """The same for what a model keeps of its training sequences."""

    @abstractmethod
    def block(self, x: Any, y: Any, pairing: Pairing, distance: bool) -> np.ndarray:
        """The kernel, or Eq. 12's distance, in float64 on the host."""


class Codes(NamedTuple):
    terms: list[Any]  # what each term's `encode` gave
    radius: Tensor | None = None  # (N,): rho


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
class PairMixture(Mixture):
    centre: Centre | None = None
    cache: Cache = field(default_factory=Cache, repr=False, kw_only=True)

    def encode(self, x: Ragged) -> Codes:
        codes = self.encode_terms(x)
        if self.centre is None:
            return codes
        to_anchors = self._total_gap(codes, self.encoded_anchors(), "cross")
        return codes._replace(radius=self.centre.radius(to_anchors))

    def encode_terms(self, x: Ragged) -> Codes:
        batch = Batch(x)
        with limit_threads(self.runtime.threads):
            return Codes([term.encode(batch, self.runtime) for term in self.terms])

    def encode_references(self, references: Ragged) -> Codes:
        latest = self.cache.built(self.runtime, "references", list[Any])
        pair = latest[:]  # as another thread may replace it
        if not pair or pair[0] is not references:
            latest[:] = pair = [references, self.encode(references)]
        return pair[1]

    def encoded_anchors(self) -> Codes:
        assert self.centre is not None
        anchors = self.centre.anchors
        return self.cache.built(self.runtime, anchors, lambda: self.encode_terms(anchors))

    def gaps(self, x: Codes, y: Codes, pairing: Pairing) -> Iterator[Tensor]:
        """One minus the normalised kernel, for each term."""
        for term, left, right in zip(self.terms, x.terms, y.terms, strict=True):
            with limit_threads(self.runtime.threads):
                gap = term.compare(left, right, pairing, self.runtime).neg_().add_(1)
            if pairing == "symmetric":
                gap.fill_diagonal_(0)
            exact = isinstance(left, Encoded)
            working = left.steps.features.values.dtype if exact else getattr(torch, self.dtype)
            yield torch.threshold_(gap, finish.rounding(working), 0)

    def block(self, x: Codes, y: Codes, pairing: Pairing, distance: bool) -> np.ndarray:
        if not self.normalize:
            with limit_threads(self.runtime.threads):
                block = self.terms[0].compare(x.terms[0], y.terms[0], pairing, self.runtime)
            finish.check_finite(block.to(getattr(torch, self.dtype)), normalized=False)
            return block.cpu().numpy()
        gap = self._total_gap(x, y, pairing)
        if x.radius is not None and y.radius is not None:
            gap = centred(gap, x.radius if pairing == "paired" else x.radius[:, None], y.radius)
        return (gap.sqrt_() if distance else 1 - gap).cpu().numpy()

    def normalized(self) -> Self:
        """A raw kernel, which has one term, with K(x, x) scaled to 1."""
        (term,) = self.terms
        network = replace(term.network, settings=term.network.settings | {"normalize": True})
        return replace(self, terms=[replace(term, network=network)], cache=Cache())

    def _total_gap(self, x: Codes, y: Codes, pairing: Pairing) -> Tensor:
        terms = (g.mul_(w) for g, w in zip(self.gaps(x, y, pairing), self.weights, strict=True))
        total = next(terms)
        for term in terms:
            total += term
        return total


def centred(gap: Tensor, x_radius: Tensor, y_radius: Tensor) -> Tensor:
    """From D to (1 - c) / 2, in place."""
    gap -= (x_radius - y_radius).square_().div_(2)
    return gap.div_(2 * x_radius * y_radius).clamp_(0, 1)
