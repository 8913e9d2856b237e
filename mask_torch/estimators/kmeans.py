"""k-means in the kernel's feature space."""

from typing import Any

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances, silhouette_score

from mask_torch.checks import check_count
from mask_torch.estimators.base import Transformer
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.space import count_distinct, warn_too_few
from mask_torch.estimators.spectrum import chunks
from mask_torch.sequences.ragged import Ragged

_SILHOUETTE_SAMPLE = 3000


class RNTKKMeans(ClusterMixin, Transformer):
    """Kernel k-means from k-means++ starts.

    `transform` gives the distance to each centre, in the units of Eq. 12. Clusters are numbered
    from the largest down.

    Args:
        n_clusters: a count, or "auto" for the one with the best silhouette.
        max_clusters: the most that "auto" tries.
        n_init, max_iter: the number of starts, and the most steps of each.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        labels_: the cluster of each training sequence.
        n_clusters_: the number of clusters found.
        medoid_indices_: for each cluster, the training sequence with the least total squared
            distance to its other members.
        inertia_: the sum of the squared distances from sequences to their centres.
        silhouette_scores_: the score of each count that "auto" tried.
        n_iter_: the steps of the best start.
    """

    _bytes_a_pair = 48
    _copies_of_features = 2
    _uses_distance = True

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        kernel: SequenceKernel | None = None,
        max_clusters: int = 10,
        n_init: int = 10,
        max_iter: int = 300,
        n_landmarks: int | str | None = "auto",
        random_state: Any = None,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)
        self.n_clusters, self.max_clusters = n_clusters, max_clusters
        self.n_init, self.max_iter = n_init, max_iter

    def fit_predict(self, X: Any, y: Any = None, *, lengths: Any = None) -> np.ndarray:
        return self.fit(X, lengths=lengths).labels_

    def predict(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """The cluster with the nearest centre."""
        return self._transform(self._read_new(X, lengths)).argmin(axis=1)

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """Minus the inertia of these sequences."""
        return -float((self._transform(self._read_new(X, lengths)).min(axis=1) ** 2).sum())

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def _fit_transform(self, X: Any, lengths: Any) -> np.ndarray:
        automatic = self.n_clusters == "auto"
        most = check_count("max_clusters", self.max_clusters, least=2)
        most = most if automatic else check_count("n_clusters, unless 'auto',", self.n_clusters)
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        fit = self._begin(X, lengths)
        space = fit.space()
        count = count_distinct(space, most)
        if count < (2 if automatic else most):
            warn_too_few(count, f"{2 if automatic else most} clusters", f"making {count}")
        linear, features = space.coordinates()

        seed, silhouettes = fit.seed(), {}
        if automatic and count > 1 and len(features) > 2:
            sample = features[fit.rng.permutation(len(features))[:_SILHOUETTE_SAMPLE]]
            silhouettes = self._silhouettes(sample, min(count, len(sample) - 1), seed)
            count = max(silhouettes, key=silhouettes.__getitem__, default=1)
        model = self._cluster(features, count, seed)
        sizes = np.bincount(model.labels_)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        centres = model.cluster_centers_[order].astype(np.float64)

        # With K(x, x) = 1, Eq. 12's squared distance to a centre c is (1 + |c|^2) / 2 - x . c.
        constant = (1 + (centres**2).sum(axis=1)) / 2
        parts = [constant - features[rows] @ centres.T for rows in chunks(len(features))]
        squares = np.maximum(np.concatenate(parts), 0)
        self._squares = linear.then(-centres.T, constant)
        self.labels_, self.n_clusters_ = squares.argmin(axis=1), len(centres)
        members = self.labels_[:, None] == np.arange(len(centres))
        self.medoid_indices_ = np.where(members, squares, np.inf).argmin(axis=0)
        self.inertia_, self.n_iter_ = float(squares.min(axis=1).sum()), int(model.n_iter_)
        self.silhouette_scores_ = silhouettes
        self._finish(fit)
        return np.sqrt(squares)

    def _transform(self, x: Ragged) -> np.ndarray:
        return np.sqrt(np.maximum(self._squares(self._mixture, x), 0))

    def _cluster(self, features: np.ndarray, count: int, seed: int) -> KMeans:
        model = KMeans(count, n_init=self.n_init, max_iter=self.max_iter, random_state=seed)
        return model.fit(features)

    def _silhouettes(self, sample: np.ndarray, most: int, seed: int) -> dict[int, float]:
        distances = euclidean_distances(sample)
        found = {k: self._cluster(sample, k, seed).labels_ for k in range(2, most + 1)}
        return {
            count: float(silhouette_score(distances, labels, metric="precomputed"))
            for count, labels in found.items()
            if np.ptp(labels)
        }
