"""The methods of the benchmark, and their scores on one set."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from experiments.accuracy import peers, scores
from experiments.accuracy.sets import Sequences, pooled
from mask_torch import RNTKClassifier, SequenceKernel, make_ode_sequences


class Method(NamedTuple):
    predict: Callable[[Sequences, np.ndarray, Sequences], np.ndarray]
    gram: Callable[[Sequences], np.ndarray] | None = None

    def warm_up(self) -> None:
        X, y = make_ode_sequences(random_state=0)
        for channels in (1, 2):
            some = [np.tile(x, (4, channels)) for x in X[::2]]
            self.predict(some, y[::2], some)

    def scores(self, X: Sequences, y: np.ndarray, n_train: int) -> dict[str, float]:
        """The first `n_train` sequences are the published training set."""
        start = time.perf_counter()
        predicted = self.predict(X[:n_train], y[:n_train], X[n_train:])
        found = {"seconds": time.perf_counter() - start, "test": np.mean(predicted == y[n_train:])}
        if self.gram is not None:
            X, y = pooled(X, y)
            gram = self.gram(X).astype(np.float64)
            found["neighbour"] = scores.neighbour_accuracy(scores.gram_distances(gram), y)
            found["ari"] = scores.kmeans_ari(gram, y)
        return found


def ours(**settings: Any) -> Method:
    def predict(train: Sequences, y: np.ndarray, new: Sequences) -> np.ndarray:
        return RNTKClassifier(kernel=SequenceKernel(**settings)).fit(train, y).predict(new)

    return Method(predict, lambda X: SequenceKernel(**settings).fit_transform(X))


METHODS = {
    "default": ours(),
    "MiniRocket": Method(
        partial(peers.rocket_predictions, "MiniRocketClassifier"), peers.minirocket_gram
    ),
    "MultiRocket-Hydra": Method(partial(peers.rocket_predictions, "MultiRocketHydraClassifier")),
    "level, shape": ours(views=("level", "shape")),
    "with patch": ours(views=("level", "shape", "patch")),
    "with dilated": ours(views=("level", "shape", "patch", "dilated")),
    "64 landmarks": ours(step_landmarks=64),
}
