"""MiniRocket (Dempster et al., 2021) with a ridge classifier in plain torch, as a peer on a GPU."""

import math
from itertools import combinations
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv1d, one_hot

_KERNELS, _WIDTH, _MOST_DILATIONS = 84, 9, 32
_GOLDEN = (1 + math.sqrt(5)) / 2
_BATCH_VALUES = 2**27  # of one dilation's comparisons with its biases
_PENALTIES = np.logspace(-3, 3, 10)


class TorchMiniRocket:
    """For arrays (N, T, m) of one length. The penalty is chosen by generalised cross-validation."""

    def __init__(self, device: torch.device, features: int = 9996) -> None:
        self.device, self.per_kernel = device, features // _KERNELS
        self.random = torch.Generator().manual_seed(0)

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        steps = self._uploaded(X)
        self._draw(steps)
        features = self._features(steps)
        self.mean, self.scale = features.mean(dim=0), features.std(dim=0) + 1e-8
        features.sub_(self.mean).div_(self.scale)
        targets = 2 * one_hot(torch.as_tensor(y, device=self.device)).float() - 1
        self.offset = targets.mean(dim=0)
        self.weights = _ridge(features, targets - self.offset)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        features = self._features(self._uploaded(X)).sub_(self.mean).div_(self.scale)
        return (features @ self.weights + self.offset).argmax(dim=1).cpu().numpy()

    def _uploaded(self, X: np.ndarray) -> Tensor:
        return torch.as_tensor(X, device=self.device).float().mT.contiguous()

    def _draw(self, steps: Tensor) -> None:
        """For each dilation: kernels over random channels, and quantiles of one example each."""
        count, channels, length = steps.shape
        taps = torch.full((_KERNELS, 1, _WIDTH), -1.0)
        for kernel, places in enumerate(combinations(range(_WIDTH), 3)):
            taps[kernel, 0, list(places)] = 2
        top, many = math.log2(max(1, (length - 1) / 8)), min(self.per_kernel, _MOST_DILATIONS)
        wanted = np.logspace(0, top, many, base=2).astype(np.int64)
        dilations, biases = np.unique(np.resize(wanted, self.per_kernel), return_counts=True)
        self.layers, done = [], 0
        for dilation, size in zip(dilations.tolist(), biases.tolist(), strict=True):
            ranks = torch.rand(_KERNELS, channels, generator=self.random).argsort(dim=1)
            used = 2 ** (
                torch.rand(_KERNELS, 1, generator=self.random) * math.log2(min(channels, 9) + 1)
            )
            weights = (taps * (ranks < used.long())[..., None]).to(self.device)
            examples = steps[torch.randint(count, (_KERNELS,), generator=self.random)]
            outputs = conv1d(examples, weights, dilation=dilation, padding=4 * dilation)
            levels = (done + 1 + torch.arange(_KERNELS * size, device=self.device)) * _GOLDEN % 1
            ranked = (levels.view(_KERNELS, size) * (length - 1)).long()
            self.layers.append(
                (dilation, weights, outputs.diagonal().T.sort().values.gather(1, ranked))
            )
            done += _KERNELS * size

    def _features(self, steps: Tensor) -> Tensor:
        """The share of positive values. Half of the kernels leave out the padded ends."""
        features, start = steps.new_empty(len(steps), _KERNELS * self.per_kernel), 0
        for number, (dilation, weights, biases) in enumerate(self.layers):
            height, edge = max(1, _BATCH_VALUES // (biases.numel() * steps.shape[2])), 4 * dilation
            columns = features[:, start : start + biases.numel()]
            for rows, some in zip(columns.split(height), steps.split(height), strict=True):
                above = (
                    conv1d(some, weights, dilation=dilation, padding=edge)[:, :, None]
                    > biases[..., None]
                )
                halves = above[:, number % 2 :: 2], above[:, 1 - number % 2 :: 2, :, edge:-edge]
                rows.copy_(
                    torch.cat([half.sum(dim=3).flatten(1) / half.shape[3] for half in halves], 1)
                )
            start += biases.numel()
        return features


def _ridge(features: Tensor, targets: Tensor) -> Tensor:
    """Through the smaller of the two matrices of products."""
    is_dual = len(features) <= features.shape[1]
    values, vectors = torch.linalg.eigh(features @ features.T if is_dual else features.T @ features)
    values, along = values.clamp_min(0), vectors.T @ (targets if is_dual else features.T @ targets)

    def solved(penalty: float) -> tuple[float, Tensor]:
        weights = vectors @ (along / (values + penalty)[:, None])
        weights = features.T @ weights if is_dual else weights
        freedom = len(features) - (values / (values + penalty)).sum()
        return float((features @ weights - targets).square().sum() / freedom**2), weights

    return min(map(solved, _PENALTIES), key=lambda pair: pair[0])[1]
