"""The tables and the figure of docs/accuracy.md, from a row of scores for each method and set."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from scipy.stats import wilcoxon

from experiments.accuracy.sets import UNEQUAL, held_out
from experiments.timing import print_header, print_row

SCORES = ["test", "neighbour", "ari"]
PUBLISHED = {
    "dtw": "DTW",
    "minirocket": "MiniRocket",
    "multirocket_hydra": "MultiRocket-Hydra",
    "hive_cote_2": "HIVE-COTE 2",
}
_TIE = 5e-4  # the published figures have four decimals


def print_tables(results: pd.DataFrame, names: list[str]) -> None:
    """`results` has the index (method, set)."""
    parts = {
        "all": names,
        "tuning": [name for name in names if name not in held_out(names)],
        "held out": held_out(names),
        "unequal lengths": list(UNEQUAL),
    }
    for part, sets in parts.items():
        print_header(f"Means over {len(sets)} sets: {part}", "method", *SCORES, "seconds")
        for method, rows in _complete(results, sets).items():
            means = (f"{rows[score].mean():.3f}" for score in SCORES)
            print_row(method, *means, f"{rows['seconds'].sum():.1f}")

    ours = results.loc["default"]
    print_header("The default beside", "peer", "score", "its", "ours", "won, tied, lost", "p")
    for method, rows in _complete(results, names).items():
        if "Rocket" in method:
            for score in rows[SCORES].dropna(axis=1):
                _compare(method, score, ours[score], rows[score])
    published = pd.read_csv(Path(__file__).with_name("published.csv"), index_col="dataset")
    for column, peer in PUBLISHED.items():
        _compare(f"{peer}, published", "test", ours["test"], published[column])


def save_figure(results: pd.DataFrame, names: list[str], path: Path) -> None:
    methods, figure = _complete(results, names), Figure(figsize=(7, 4.2), layout="constrained")
    ax, unit = figure.add_subplot(), methods["MiniRocket"]["seconds"].sum()
    for method, rows in methods.items():
        point = rows["seconds"].sum() / unit, rows["test"].mean()
        ax.plot(*point, "s" if "Rocket" in method else "o", markersize=8, label=method)
    ax.set(xscale="log", ylabel=f"mean test accuracy on {len(names)} sets")
    ax.set_xlabel("time to fit and predict, relative to MiniRocket")
    ax.set_xticks(np.logspace(-2, 4, 7, base=2))
    ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    ax.margins(0.12)
    ax.autoscale_view()
    ax.grid(alpha=0.3)
    ax.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def _complete(results: pd.DataFrame, sets: list[str]) -> dict[str, pd.DataFrame]:
    """The rows of these sets, for each method that has them all."""
    found = {method: results.loc[method] for method in results.index.unique("method")}
    return {method: rows.loc[sets] for method, rows in found.items() if set(sets) <= {*rows.index}}


def _compare(peer: str, score: str, ours: pd.Series, theirs: pd.Series) -> None:
    ours, theirs = ours.align(theirs, join="inner")
    lead = (ours - theirs).where(lambda lead: lead.abs() > _TIE, 0)
    if lead.any():
        counts = f"{(lead > 0).sum()}, {(lead == 0).sum()}, {(lead < 0).sum()}"
        means = f"{theirs.mean():.3f}", f"{ours.mean():.3f}"
        print_row(peer, score, *means, counts, f"{wilcoxon(lead).pvalue:.2g}")
