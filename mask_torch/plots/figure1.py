"""The paper's Figure 1: PCA and t-SNE, on zero-padded sequences and on the RNTK."""

import os
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mask_torch.estimators.pca import RNTKPCA
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.tsne import RNTKTSNE
from mask_torch.plots.scatter import draw_map
from mask_torch.storage.atomic import atomic_path


class ScoredMap(NamedTuple):
    name: str
    points: np.ndarray
    linear: float  # the five-fold accuracy of logistic regression on the points
    neighbours: float  # the same for five nearest neighbours


def four_maps(
    X: list[np.ndarray], y: np.ndarray, kernel: SequenceKernel, seed: int
) -> list[ScoredMap]:
    longest = max(map(len, X))
    padded = np.array([np.pad(x.ravel(), (0, longest - len(x))) for x in X])
    checked = clone(kernel).set_params(certify=False)  # by the map before it
    maps = {
        "zero-padded PCA": PCA(2).fit_transform(padded),
        "zero-padded t-SNE": TSNE(random_state=seed).fit_transform(padded),
        "RNTK PCA": RNTKPCA(kernel=kernel).fit_transform(X),
        "RNTK t-SNE": RNTKTSNE(kernel=checked, random_state=seed).fit_transform(X),
    }
    judges = make_pipeline(StandardScaler(), LogisticRegression(C=100)), KNeighborsClassifier(5)
    return [
        ScoredMap(name, points, *(cross_val_score(judge, points, y).mean() for judge in judges))
        for name, points in maps.items()
    ]


def save_figure(path: str | os.PathLike[str], maps: list[ScoredMap], y: np.ndarray) -> None:
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    classes = [f"class {label + 1}" for label in y]
    for ax, found in zip(figure.subplots(1, 4), maps, strict=True):
        draw_map(ax, found.points, classes, legend=found is maps[-1])
        ax.set_title(found.name, fontweight="bold")
        scores = f"linear {found.linear:.3f}, 5 neighbours {found.neighbours:.3f}"
        ax.set(xlabel=scores, ylabel="", xticks=[], yticks=[])
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=110)
