"""This library's scores, and the gallery of its maps."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

from experiments.accuracy import scores
from experiments.accuracy.peers import Sequences
from mask_torch import RNTKTSNE, RNTKClassifier, SequenceKernel
from mask_torch.plots.scatter import draw_map

KERNELS = {
    "default": SequenceKernel(),
    "one_scale": SequenceKernel(multiscale=False),
    "paper": SequenceKernel.paper(standardize=True),
}
_COLUMNS = 5


def kernel_matrix(kernel: SequenceKernel, X: Sequences, _: Sequences) -> np.ndarray:
    return clone(kernel).fit_transform(X)


def own_scores(
    kernel: SequenceKernel, X: Sequences, y: np.ndarray, n_train: int
) -> tuple[dict[str, float], np.ndarray]:
    """The four scores and the map. The map and the classifier are the library's own."""
    gram = kernel_matrix(kernel, X, []).astype(np.float64)
    points = RNTKTSNE(kernel=kernel, max_iter=scores.TSNE_STEPS, random_state=0).fit_transform(X)
    classifier = RNTKClassifier(kernel=kernel).fit(X[:n_train], y[:n_train])
    return {
        "neighbour": scores.neighbour_accuracy(scores.gram_distances(gram), y),
        "map2d": scores.map_accuracy(points, y),
        "ari": scores.kmeans_ari(gram, y),
        "test": classifier.score(X[n_train:], y[n_train:]),
    }, points


def save_gallery(path: Path, maps: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    rows = -(-len(maps) // _COLUMNS)
    figure = Figure(figsize=(3.2 * _COLUMNS, 3.2 * rows), layout="constrained")
    for number, (name, (points, labels)) in enumerate(maps.items(), start=1):
        ax = figure.add_subplot(rows, _COLUMNS, number)
        draw_map(ax, points, labels, legend=False)
        ax.set_title(f"{name} ({scores.map_accuracy(points, labels):.2f})", parse_math=False)
        ax.set_axis_off()
    figure.savefig(path, dpi=80)
