"""The paper's Figure 1 over several seeds, beside the zero-padded baselines."""

import argparse
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from experiments.timing import print_header, print_row
from mask_torch import SequenceKernel, make_ode_sequences
from mask_torch.datasets import scale_and_drop
from mask_torch.plots.figure1 import four_maps, save_figure


def authors_data(path: Path, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Caeuler.mat of github.com/dlej/MASK: a sequence a row, the first half in class 1."""
    (rows,) = (value for name, value in loadmat(path).items() if not name.startswith("__"))
    return scale_and_drop(rows, 0.2, np.random.default_rng(seed)), np.repeat([0, 1], len(rows) // 2)


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.figure1", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="Caeuler.mat", help="the authors' file, not new draws")
    add("--seeds", type=int, default=10)
    add("--certify", action=argparse.BooleanOptionalAction, default=True)
    add("-o", "--output", type=Path, metavar="FIGURE.png", help="draw the first seed")
    args = parser.parse_args()
    runs = []
    for seed in range(args.seeds):
        X, y = authors_data(args.data, seed) if args.data else make_ode_sequences(random_state=seed)
        runs.append(four_maps(X, y, SequenceKernel.paper(certify=args.certify and not seed), seed))
        if args.output and not seed:
            save_figure(args.output, runs[0], y)
    title = f"Five-fold accuracy on the map: mean (lowest) of {args.seeds} seeds"
    print_header(title, "map", "linear", "5 neighbours")
    for maps in zip(*runs, strict=True):
        scores = np.array([(found.linear, found.neighbours) for found in maps]).T
        print_row(maps[0].name, *(f"{s.mean():.3f} ({s.min():.3f})" for s in scores))


if __name__ == "__main__":
    main()
