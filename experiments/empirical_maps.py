"""The paper's maps from single finite networks of growing width, beside the analytic kernel's.

python -m experiments.empirical_maps [-o docs/images/validation-maps.png]
"""

import argparse
from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import procrustes
from sklearn.decomposition import KernelPCA
from sklearn.manifold import TSNE

from mask_torch import RNTK, make_ode_sequences
from validation import ElmanNetwork, empirical_kernel
from validation.empirical import cosines


def pca(gram: np.ndarray) -> np.ndarray:
    return KernelPCA(2, kernel="precomputed", eigen_solver="dense").fit_transform(gram)


def tsne(gram: np.ndarray, start: np.ndarray) -> np.ndarray:
    distances = np.sqrt(np.clip(1 - gram, 0, None))  # Eq. 12
    init = 1e-4 * start / start[:, 0].std()
    return TSNE(metric="precomputed", init=init, random_state=0).fit_transform(distances)


def draw(grams: dict[str, np.ndarray], reference: np.ndarray, labels: np.ndarray) -> Figure:
    figure = Figure(figsize=(2.2 * len(grams), 4.9), dpi=110, layout="constrained")
    for column, (title, gram) in zip(figure.subplots(2, len(grams)).T, grams.items(), strict=True):
        points = pca(gram)
        points = points @ orthogonal_procrustes(points, reference)[0]  # Turned, not stretched.
        for ax, xy in zip(column, (points, tsne(gram, points)), strict=True):
            ax.scatter(*xy.T, c=np.where(labels == labels[0], "C0", "C1"), s=9, linewidths=0)
            ax.set(xticks=[], yticks=[])
        column[0].set_title(title, fontsize="medium")
    figure.axes[0].set_ylabel("PCA")
    figure.axes[len(grams)].set_ylabel("t-SNE")
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="validation-maps.png")
    parser.add_argument("--widths", type=int, nargs="+", default=[16, 64, 256, 1024, 4096])
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args(argv)
    arrays, labels = make_ode_sequences(random_state=0)
    sequences = [torch.as_tensor(steps, dtype=torch.float64) for steps in arrays]
    kernel = RNTK.paper(normalize=True)
    analytic = kernel(sequences).numpy()
    reference = pca(analytic)

    grams = {}
    print("| width | Procrustes distance, median | range over seeds |\n| --- | --- | --- |")
    for width in args.widths:
        networks = (
            ElmanNetwork(kernel, channels=1, width=width, seed=s) for s in range(args.seeds)
        )
        found = [cosines(empirical_kernel(n, sequences).double()).numpy() for n in networks]
        distances = np.sqrt([procrustes(reference, pca(gram))[2] for gram in found])
        middle = np.argsort(distances)[len(distances) // 2]
        grams[f"width {width:,}\nProcrustes {distances[middle]:.3f}"] = found[middle]
        print(
            f"| {width:,} | {distances[middle]:.3f} "
            f"| {distances.min():.3f} to {distances.max():.3f} |",
            flush=True,
        )
    grams["analytic kernel\n(infinite width)"] = analytic
    draw(grams, reference, np.asarray(labels)).savefig(args.output)


if __name__ == "__main__":
    main()
