"""The kernel of `mixture.py` as an inner product, for terms that all have explicit features.

With each term's features f_v, their mean m_v over the anchors and the weights w_v,

    u = (sqrt(w_1) (f_1 - m_1), sqrt(w_2) (f_2 - m_2), ..., sqrt(softening))

and a sequence's features are (u / |u|, 1) / sqrt(2). Without a centre they are the sqrt(w_v) f_v.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from mask_torch.kernel import finish
from mask_torch.kernel.settings import Pairing
from mask_torch.resources import limit_threads
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, over_batches
from mask_torch.views.mixture import Mixture
from mask_torch.views.terms import Explicit


@dataclass(frozen=True, eq=False)
class FeatureMixture(Mixture):
    terms: Sequence[Explicit]
    mean: np.ndarray | None = None  # of the weighted features of the terms, side by side
    softening: float = 0.0

    @cached_property
    def width(self) -> int:
        return sum(term.width for term in self.terms) + 2 * (self.mean is not None)

    def encode(self, x: Ragged) -> np.ndarray:
        """The features, (N, width)."""
        with limit_threads(self.runtime.threads):
            features = np.concatenate(over_batches(self._features, x))
        if not self.normalize:
            finish.check_finite(torch.from_numpy(features).square().sum(1), normalized=False)
        return features

    def encode_references(self, references: np.ndarray) -> np.ndarray:
        return references

    def block(self, x: np.ndarray, y: np.ndarray, pairing: Pairing, distance: bool) -> np.ndarray:
        if not (self.normalize or distance):
            return _products(x.astype(np.float64), y.astype(np.float64), pairing)
        # Length 1 to the last digit of float64, so that duplicates are at distance 0.
        left = _unit(x)
        gap = 1 - _products(left, left if y is x else _unit(y), pairing)
        gap[gap <= finish.rounding(getattr(torch, self.dtype))] = 0
        return np.sqrt(gap) if distance else 1 - gap

    def joint(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """u, with room for the last feature; and the factor (N,) that gives it its length."""
        joint, end = np.zeros((len(batch), self.width)), 0
        for term, weight in zip(self.terms, self.weights, strict=True):
            start, end = end, end + term.width
            np.multiply(term.features(batch, self.runtime), math.sqrt(weight), joint[:, start:end])
        if self.mean is None:
            return joint, np.ones(len(batch))
        joint[:, :end] -= self.mean
        joint[:, end] = math.sqrt(self.softening)
        return joint, 1 / np.sqrt(2 * np.einsum("nf,nf->n", joint, joint))

    def _features(self, batch: Batch) -> np.ndarray:
        joint, factor = self.joint(batch)
        features = np.empty(joint.shape, self.dtype)
        with np.errstate(over="ignore"):
            np.multiply(joint, factor[:, None], features, casting="same_kind")
        if self.mean is not None:
            features[:, -1] = math.sqrt(0.5)
        return features


def _unit(features: np.ndarray) -> np.ndarray:
    wide = features.astype(np.float64)
    wide /= np.sqrt(np.einsum("nf,nf->n", wide, wide) + 1e-300)[:, None]
    return wide


def _products(x: np.ndarray, y: np.ndarray, pairing: Pairing) -> np.ndarray:
    if pairing == "paired":
        return np.einsum("nf,nf->n", x, y)
    return x @ (x if pairing == "symmetric" else y).T
