"""The scores of the accuracy benchmark, from a method's Gram or distance matrix."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifierCV
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.preprocessing import KernelCenterer

PENALTIES = np.logspace(-6, 3, 19)
KMEANS_SEEDS = 5
TSNE_STEPS = 500


def perplexity(count: int) -> float:
    return min(30.0, count / 4)


def neighbour_accuracy(distances: np.ndarray, labels: np.ndarray) -> float:
    """Leave-one-out accuracy of the nearest neighbour."""
    others = distances + np.diag(np.full(len(labels), np.inf))
    return float(np.mean(labels[others.argmin(axis=1)] == labels))


def map_accuracy(points: np.ndarray, labels: np.ndarray) -> float:
    return neighbour_accuracy(pairwise_distances(points), labels)


def tsne(distances: np.ndarray) -> np.ndarray:
    return TSNE(
        metric="precomputed",
        init="random",
        max_iter=TSNE_STEPS,
        perplexity=perplexity(len(distances)),
        random_state=0,
    ).fit_transform(distances)


def gram_distances(gram: np.ndarray) -> np.ndarray:
    norms = np.diag(gram)
    return np.sqrt(np.maximum(norms[:, None] + norms - 2 * gram, 0))


def distance_gram(distances: np.ndarray) -> np.ndarray:
    """Classical scaling, which gives a distance such as DTW a feature space."""
    return KernelCenterer().fit_transform(-0.5 * distances**2)


def feature_map(gram: np.ndarray) -> np.ndarray:
    """The matrix that takes rows of the kernel to coordinates in its feature space."""
    values, vectors = np.linalg.eigh(gram)
    keep = values > 1e-10 * values[-1]
    return vectors[:, keep] / np.sqrt(values[keep])


def kmeans_ari(gram: np.ndarray, labels: np.ndarray) -> float:
    """The mean over several seeds, as one k-means run is noisy."""
    features = gram @ feature_map(gram)
    runs = [
        KMeans(len(set(labels)), n_init=10, random_state=seed).fit_predict(features)
        for seed in range(KMEANS_SEEDS)
    ]
    return float(np.mean([adjusted_rand_score(labels, run) for run in runs]))


def ridge_predictions(gram: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    basis = feature_map(gram)
    ridge = RidgeClassifierCV(alphas=PENALTIES * np.diag(gram).mean())
    return ridge.fit(gram @ basis, labels).predict(rows @ basis)
