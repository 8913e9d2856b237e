"""The picture of docs/evaluation.md, as results/deviation.png: python -m experiments.deviation"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mask_torch import RNTKRegressor


def main() -> None:
    rng, known, asked = np.random.default_rng(0), np.linspace(10, 20, 100), np.linspace(4, 40, 145)
    X, new = (
        np.sin(2 * np.pi * np.arange(100) / periods[:, None])
        + rng.normal(0, 0.5, (len(periods), 100))
        for periods in (known, asked)
    )
    mean, deviation = RNTKRegressor().fit(X, known).predict(new, return_std=True)
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    ax = figure.add_subplot(xlabel="true period", ylabel="predicted period")
    ax.axvspan(known[0], known[-1], color="0.92", label="training range")
    ax.fill_between(
        asked, mean - 2 * deviation, mean + 2 * deviation, alpha=0.3, label="2 deviations"
    )
    ax.plot(asked, mean, label="prediction")
    ax.plot(asked, asked, "k--", linewidth=1, label="truth")
    ax.legend(loc="upper left")
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/deviation.png", dpi=100)


if __name__ == "__main__":
    main()
