"""k-means in the kernel's feature space."""

from typing import Any

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from mask_torch.checks import check_count
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.method import Explanation, Transformer, checked_target, opened
from mask_torch.estimators.core.space import count_distinct, warn_too_few
from mask_torch.estimators.core.training import Footprint
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.ragged import Ragged
from mask_torch.solvers import kmeans

_RANK = 128  # of the features of many sequences, and more for many clusters
_SILHOUETTE_SAMPLE = 3000


class RNTKKMeans(ClusterMixin, Transformer):
    """Kernel k-means from k-means++ starts.

    `transform` gives the distance to each centre, in the units of sqrt(1 - K). Clusters are
    numbered from the largest down.

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    `predict` gives (N,), and `transform` (N, n_clusters).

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

    Examples:
        >>> X = [np.sin(np.arange(n) / period) for period in (1, 6) for n in (40, 50, 60)]
        >>> labels = RNTKKMeans(2, random_state=0).fit_predict(X)
        >>> (labels == labels[0]).tolist()
        [True, True, True, False, False, False]
    """

    _footprint = Footprint(48, 3)
    uses_distance = True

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
        """The cluster of each training sequence."""
        return self.fit(X, lengths=lengths).labels_

    def predict(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """The cluster with the nearest centre."""
        return self._transform(*opened(self, X, lengths)).argmin(axis=1)

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """Minus the inertia of these sequences."""
        return -float((self._transform(*opened(self, X, lengths)).min(axis=1) ** 2).sum())

    def explain(
        self,
        X: Any,
        target: Any = None,
        *,
        lengths: Any = None,
        return_baseline: bool = False,
        return_facts: bool = False,
    ) -> Explanation:
        """Each input step's share of the pull of the cluster `target`, the nearest by default.

        Returns:
            An array (T,) for each sequence and, if asked, the baselines (N,). A sequence's shares
            and its baseline add up to the pull: minus its squared distance to the centre.
            With `return_facts`, the shares (N,) of the facts follow by name.
        """
        check_is_fitted(self)
        output = None if target is None else checked_target(target, self.n_clusters_, "cluster")
        pull = self.solution_.compose(-np.eye(self.n_clusters_))
        return self._explain(pull, output, X, lengths, (return_baseline, return_facts))

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def _fit_transform(self, X: Any, lengths: Any) -> np.ndarray:
        from sklearn.cluster import KMeans

        automatic = self.n_clusters == "auto"
        most = check_count("max_clusters", self.max_clusters, least=2)
        most = most if automatic else check_count("n_clusters, unless 'auto',", self.n_clusters)
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        training = self._train(self._read(X, lengths))
        space = training.space(max(_RANK, 2 * most))
        count = count_distinct(space, most)
        if count < (2 if automatic else most):
            warn_too_few(count, f"{2 if automatic else most} clusters", f"making {count}")
        features, to_coordinates = space.coordinates()

        model = KMeans(n_init=self.n_init, max_iter=self.max_iter, random_state=training.seed())
        silhouettes = {}
        if automatic and count > 1 and len(features) > 2:
            sample = features[training.shuffled()[:_SILHOUETTE_SAMPLE]]
            silhouettes = kmeans.silhouettes(sample, model, min(count, len(sample) - 1))
            count = max(silhouettes, key=silhouettes.__getitem__, default=1)
        found = kmeans.cluster(features[training.order], model.set_params(n_clusters=count))
        squares = found.squares[np.argsort(training.order)]

        self.solution_ = space.linear(to_coordinates @ -found.centres.T, found.constant)
        self.labels_, self.n_clusters_ = squares.argmin(axis=1), len(found.centres)
        members = self.labels_[:, None] == np.arange(self.n_clusters_)
        self.medoid_indices_ = np.where(members, squares, np.inf).argmin(axis=0)
        self.inertia_, self.n_iter_ = float(squares.min(axis=1).sum()), found.steps
        self.silhouette_scores_ = silhouettes
        self._finish(training)
        return np.sqrt(squares)

    def _transform(self, runner: Runner, x: Ragged) -> np.ndarray:
        return np.sqrt(np.maximum(self.solution_(runner, x), 0))
