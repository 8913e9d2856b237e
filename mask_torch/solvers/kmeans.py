"""k-means on features of length 1 at most, and the choice of k."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mask_torch.solvers.spectrum import chunks

if TYPE_CHECKING:
    from sklearn.cluster import KMeans


class Clusters(NamedTuple):
    """Eq. 12's squared distances to the centres, largest cluster first: constant - x . centre."""

    centres: np.ndarray  # (k, features)
    constant: np.ndarray  # (k,)
    squares: np.ndarray  # (N, k), of the rows
    steps: int


def cluster(features: np.ndarray, model: "KMeans") -> Clusters:
    sizes = np.bincount(model.fit(features).labels_)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    centres = model.cluster_centers_[order].astype(np.float64)
    constant = (1 + (centres**2).sum(axis=1)) / 2  # as K(x, x) = 1
    parts = [constant - features[rows] @ centres.T for rows in chunks(len(features))]
    return Clusters(centres, constant, np.maximum(np.concatenate(parts), 0), int(model.n_iter_))


def silhouettes(sample: np.ndarray, model: "KMeans", most: int) -> dict[int, float]:
    """Of each count of clusters from 2 to `most`."""
    from sklearn.metrics import euclidean_distances, silhouette_score

    distances = euclidean_distances(sample)
    found = {k: model.set_params(n_clusters=k).fit(sample).labels_ for k in range(2, most + 1)}
    return {
        count: float(silhouette_score(distances, labels, metric="precomputed"))
        for count, labels in found.items()
        if np.ptp(labels)
    }
