"""The methods that this library is compared with. All of them standardise channels first."""

from typing import Any

import numpy as np
import torch
from scipy.signal import resample
from sklearn.preprocessing import StandardScaler

from experiments.accuracy.sets import Sequences


def standardized(train: Sequences, new: Sequences) -> tuple[Sequences, Sequences]:
    scaler = StandardScaler().fit(np.concatenate(train))
    mean, scale = scaler.mean_, scaler.scale_
    return [(x - mean) / scale for x in train], [(x - mean) / scale for x in new]


def dtw(train: Sequences, new: Sequences) -> np.ndarray:
    """The distances of the new sequences to the training ones or, without any, among those."""
    from aeon.distances import dtw_pairwise_distance

    train, new = standardized(train, new)
    sides = [[np.ascontiguousarray(x.T) for x in side] for side in (new, train) if side]
    return np.sqrt(dtw_pairwise_distance(*sides, n_jobs=torch.get_num_threads()))


def resampled(train: Sequences, new: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """As arrays (N, channels, steps), at the length of the longest training sequence."""
    train, new = standardized(train, new)
    length = max(9, *map(len, train))  # the filters have 9 taps
    equal = np.array([(x if len(x) == length else resample(x, length)).T for x in train + new])
    return equal[: len(train)], equal[len(train) :]


def minirocket_gram(X: Sequences) -> np.ndarray:
    from aeon.transformations.collection.convolution_based import MiniRocket

    transform = MiniRocket(random_state=0, n_jobs=torch.get_num_threads())
    features = transform.fit_transform(resampled(X, [])[0]).astype(np.float64)
    features = StandardScaler().fit_transform(features)
    return features @ features.T


def rocket(name: str) -> Any:
    """One of aeon's classifiers, such as "MiniRocketClassifier"."""
    from aeon.classification import convolution_based

    return getattr(convolution_based, name)(random_state=0, n_jobs=torch.get_num_threads())


def rocket_predictions(name: str, train: Sequences, y: np.ndarray, new: Sequences) -> np.ndarray:
    fitted, others = resampled(train, new)
    return rocket(name).fit(fitted, y).predict(others)
