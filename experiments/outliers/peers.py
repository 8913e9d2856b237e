"""Neighbour distances under DTW and MiniRocket, kept between runs."""

from pathlib import Path

import joblib
import numpy as np
from sklearn.metrics import euclidean_distances, roc_auc_score
from sklearn.preprocessing import StandardScaler

from experiments.accuracy.peers import dtw, resampled
from experiments.accuracy.sets import Sequences
from experiments.outliers.tasks import Task

NEIGHBOURS = (1, 2, 3, 5, 10)


def peer_aucs(task: Task, cache: Path) -> dict[tuple[str, str], float]:
    """For each peer and each of its settings. The score is the mean distance to k neighbours."""
    path = cache / f"{joblib.hash([x.tolist() for x in (*task.fitted, *task.scored)])}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        raw, scaled = minirocket(task.fitted, task.scored)
        np.savez(path, dtw=dtw(task.fitted, task.scored), raw=raw, scaled=scaled)
    found = {}
    with np.load(path) as matrices:
        for name, distances in matrices.items():
            nearest = np.sort(distances)[:, 0 if task.scored else 1 :]
            peer, kind = ("DTW", "") if name == "dtw" else ("MiniRocket", f"{name} features, ")
            for k in NEIGHBOURS:
                found[peer, f"{kind}k = {k}"] = roc_auc_score(task.strange, nearest[:, :k].mean(1))
    return found


def minirocket(train: Sequences, new: Sequences) -> list[np.ndarray]:
    """Distances between its features as they are, and standardised."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    fitted, others = resampled(train, new)
    raw = (
        MiniRocket(random_state=0).fit(fitted).transform(np.vstack([fitted, others])).astype(float)
    )
    scaled = StandardScaler().fit(raw[: len(train)]).transform(raw)
    return [
        euclidean_distances(f[len(train) if new else 0 :], f[: len(train)]) for f in (raw, scaled)
    ]
