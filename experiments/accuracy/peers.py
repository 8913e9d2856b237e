"""The methods that this library is compared with.

Each takes the sequences to fit on and, optionally, new ones. It returns its matrix within the
former, or the rows of the latter against the former. All of them standardise channels first.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import resample
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import StandardScaler

from experiments.accuracy import scores
from experiments.accuracy.gak import gak

Sequences = list[np.ndarray]


def standardized(train: Sequences, new: Sequences) -> tuple[Sequences, Sequences]:
    scaler = StandardScaler().fit(np.concatenate(train))
    mean, scale = scaler.mean_, scaler.scale_
    return [(x - mean) / scale for x in train], [(x - mean) / scale for x in new]


def prepared(train: Sequences, new: Sequences) -> tuple[Sequences, Sequences]:
    """Values, differences and time: the channels of this library's finest scale."""
    train, new = standardized(train, new)
    spread = np.concatenate([np.diff(x, axis=0, prepend=x[:1]) for x in train]).std(axis=0)

    def prepare(x: np.ndarray) -> np.ndarray:
        time = np.linspace(-1, 1, len(x))[:, None] * np.sqrt(3 * x.shape[1])
        return np.hstack([x, np.diff(x, axis=0, prepend=x[:1]) / np.maximum(spread, 1e-12), time])

    return [prepare(x) for x in train], [prepare(x) for x in new]


def zero_padded(train: Sequences, new: Sequences) -> np.ndarray:
    train, new = standardized(train, new)
    longest = max(map(len, train + new))
    flat = np.array([np.pad(x, ((0, longest - len(x)), (0, 0))).ravel() for x in train + new])
    return pairwise_distances(flat[len(train) :] if new else flat, flat[: len(train)])


def _dtw(train: Sequences, new: Sequences) -> np.ndarray:
    from aeon.distances import dtw_pairwise_distance

    sides = [[np.ascontiguousarray(x.T) for x in side] for side in (new, train) if side]
    return np.sqrt(dtw_pairwise_distance(*sides, n_jobs=torch.get_num_threads()))


def dtw(train: Sequences, new: Sequences) -> np.ndarray:
    return _dtw(*standardized(train, new))


def dtw_prepared(train: Sequences, new: Sequences) -> np.ndarray:
    return _dtw(*prepared(train, new))


def gak_bandwidth(train: Sequences) -> float:
    """Cuturi's rule: the median distance between steps, times the root of the median length."""
    steps = np.concatenate(train)
    sample = steps[np.random.default_rng(0).choice(len(steps), min(len(steps), 500), False)]
    gaps = pairwise_distances(sample)[np.triu_indices(len(sample), 1)]
    return float(np.median(gaps) * np.sqrt(np.median([len(x) for x in train])))


def global_alignment(train: Sequences, new: Sequences) -> np.ndarray:
    train, new = standardized(train, new)
    return gak(new or train, train if new else None, gak_bandwidth(train))


def minirocket(train: Sequences, new: Sequences) -> np.ndarray:
    from aeon.transformations.collection.convolution_based import MiniRocket

    train, new = standardized(train, new)
    length = max(9, *map(len, train))  # its filters have 9 taps
    equal = np.array([(x if len(x) == length else resample(x, length)).T for x in train + new])
    features = (
        MiniRocket(random_state=0, n_jobs=torch.get_num_threads())
        .fit(equal[: len(train)])
        .transform(equal)
    )
    features = StandardScaler().fit(features[: len(train)]).transform(features.astype(float))
    return (features[len(train) :] if new else features) @ features[: len(train)].T


class Peer(NamedTuple):
    matrix: Callable[[Sequences, Sequences], np.ndarray]
    is_kernel: bool

    def evaluate(self, X: Sequences, y: np.ndarray, n_train: int) -> dict[str, float]:
        """The four scores. The first `n_train` sequences are the published training set."""
        pooled = self.matrix(X, [])
        rows = self.matrix(X[:n_train], X[n_train:])
        if self.is_kernel:
            gram, distances = pooled, scores.gram_distances(pooled)
            predicted = scores.ridge_predictions(self.matrix(X[:n_train], []), y[:n_train], rows)
        else:
            gram, distances = scores.distance_gram(pooled), pooled
            predicted = y[rows.argmin(axis=1)]
        return {
            "neighbour": scores.neighbour_accuracy(distances, y),
            "map2d": scores.map_accuracy(scores.tsne(distances), y),
            "ari": scores.kmeans_ari(gram, y),
            "test": float(np.mean(predicted == y[n_train:])),
        }


PEERS = {
    "zero_padded": Peer(zero_padded, is_kernel=False),
    "dtw": Peer(dtw, is_kernel=False),
    "dtw_prepared": Peer(dtw_prepared, is_kernel=False),
    "gak": Peer(global_alignment, is_kernel=True),
    "minirocket": Peer(minirocket, is_kernel=True),
}
