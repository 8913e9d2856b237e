"""The scores that judge a Gram matrix, which has not seen the labels."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import KernelPCA
from sklearn.metrics import adjusted_rand_score

KMEANS_SEEDS = 5
COMPONENTS = 40


def neighbour_accuracy(distances: np.ndarray, labels: np.ndarray) -> float:
    """Leave-one-out accuracy of the nearest neighbour."""
    others = distances + np.diag(np.full(len(labels), np.inf))
    return float(np.mean(labels[others.argmin(axis=1)] == labels))


def gram_distances(gram: np.ndarray) -> np.ndarray:
    norms = np.diag(gram)
    return np.sqrt(np.maximum(norms[:, None] + norms - 2 * gram, 0))


def kmeans_ari(gram: np.ndarray, labels: np.ndarray) -> float:
    """On the top principal components. The mean over several seeds, as one run is noisy."""
    pca = KernelPCA(min(COMPONENTS, len(gram) - 1), kernel="precomputed", eigen_solver="dense")
    points = pca.fit_transform(gram)
    runs = [
        KMeans(len(set(labels)), n_init=10, random_state=seed).fit_predict(points)
        for seed in range(KMEANS_SEEDS)
    ]
    return float(np.mean([adjusted_rand_score(labels, run) for run in runs]))
