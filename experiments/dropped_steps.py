"""The paper's experiment with 20%, 50% and 80% of the steps dropped, with and without their times.

Each map is the default kernel's t-SNE. Its score is the five-fold accuracy of five nearest
neighbours on the map, as a mean over the seeds. The first seed is drawn.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from experiments.timing import print_header, print_row
from experiments.uneven_time import at_random, thinned
from mask_torch import RNTKTSNE, SequenceKernel, make_ode_sequences
from mask_torch.plots.scatter import draw_map

DROPS = 0.2, 0.5, 0.8
MODES = {"ignore": "order alone", "auto": "with times"}


def scored_map(drop: float, time: str, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    X, y = make_ode_sequences(drop=0, random_state=seed)
    model = RNTKTSNE(kernel=SequenceKernel(time=time), random_state=seed)
    points = model.fit_transform(thinned(X, at_random(drop), seed))
    return points, y, cross_val_score(KNeighborsClassifier(5), points, y).mean()


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.dropped_steps", description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("-o", "--output", type=Path, metavar="FIGURE.png")
    args, figure = parser.parse_args(), Figure(figsize=(10, 6.2), layout="constrained")
    print_header("Accuracy on the map", "steps dropped", *(f"{drop:.0%}" for drop in DROPS))
    for (time, name), row in zip(MODES.items(), figure.subplots(2, 3), strict=True):
        scores = []
        for drop, ax in zip(DROPS, row, strict=True):
            points, y, own = zip(
                *(scored_map(drop, time, s) for s in range(args.seeds)), strict=True
            )
            scores.append(f"{np.mean(own):.3f}")
            classes = [f"class {label + 1}" for label in y[0]]
            draw_map(ax, points[0], classes, legend=ax is figure.axes[2])
            ax.set_title(f"{drop:.0%} dropped, {name}", fontweight="bold")
            ax.set(xlabel=f"5 neighbours {scores[-1]}", ylabel="", xticks=[], yticks=[])
        print_row(name, *scores)
    if args.output:
        figure.savefig(args.output, dpi=100)


if __name__ == "__main__":
    main()
