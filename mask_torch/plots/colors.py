"""How labels become colours, in the same way on paper and on the page."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from mask_torch.io.base.numbers import label_values
from mask_torch.sequences.data import natural

PALETTE = [to_hex(colormaps["tab10"](i)) for i in (0, 1, 2, 3, 4, 5, 6, 8, 9)] + ["#222222"]
# Each marker as matplotlib and as plotly name it.
MARKERS = [
    ("o", "circle"),
    ("^", "triangle-up"),
    ("s", "square"),
    ("D", "diamond"),
    ("X", "x"),
    ("v", "triangle-down"),
]
GREY = "#b4b4b4"
MAX_GROUPS = len(PALETTE) * len(MARKERS)


@dataclass
class Group:
    """The points of one legend entry."""

    name: str
    members: np.ndarray
    color: str
    marker: tuple[str, str] = MARKERS[0]


def as_scale(labels: Collection[Any], name: str) -> np.ndarray | None:
    """The labels as numbers (NaN for "") if they are a quantity, or None if they are classes."""
    if name in ("cluster", "group"):
        return None
    try:
        values = label_values(labels)
    except ValueError:
        return None
    distinct = np.unique(values[~np.isnan(values)])
    if not np.isfinite(distinct).all():
        return None
    whole = (distinct == distinct.round()).all()
    repeated = 2 * len(distinct) <= len(values)
    most = MAX_GROUPS if whole and repeated else len(PALETTE)
    return values if len(distinct) > most else None


def as_groups(labels: Collection[Any]) -> list[Group]:
    """One group a class, in natural order. The rarest of very many, and "", are grey."""
    names, codes, sizes = np.unique(
        [str(label) for label in labels], return_inverse=True, return_counts=True
    )
    classes = [i for i in np.argsort(-sizes, kind="stable") if names[i]]
    shown = sorted(classes[:MAX_GROUPS], key=lambda i: _natural(str(names[i])))
    groups = [
        Group(
            str(names[i]),
            np.flatnonzero(codes == i),
            PALETTE[rank % len(PALETTE)],
            MARKERS[rank // len(PALETTE)],
        )
        for rank, i in enumerate(shown)
    ]
    if rest := classes[MAX_GROUPS:]:
        groups.append(Group(f"({len(rest):,} more)", np.flatnonzero(np.isin(codes, rest)), GREY))
    if names[0] == "":
        groups.append(Group("(no label)", np.flatnonzero(codes == 0), GREY, MARKERS[4]))
    return groups


def _natural(name: str) -> tuple[float, list[str]]:
    """Sort -1 before 2 before 10, and "run 2" before "run 10"."""
    value = float(name) if re.fullmatch(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", name) else np.inf
    return value, natural(name)
