"""Save a map as a picture or as a page to explore."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mask_torch.plots.scatter import draw_map, plane, printable
from mask_torch.storage.atomic import atomic_path, check_writable

SUFFIXES = (".png", ".svg", ".pdf", ".html")


def check_map_path(path: str | os.PathLike[str]) -> None:
    """Raise ValueError unless `save_map` can write `path`."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise ValueError(f"cannot draw {path}: its name must end in one of {', '.join(SUFFIXES)}")
    check_writable(path)


def save_map(
    path: str | os.PathLike[str],
    points: ArrayLike,
    *,
    ids: Collection[Any],
    labels: Collection[Any] | None = None,
    clusters: Collection[Any] | None = None,
    sequences: Sequence[np.ndarray] | None = None,
    channels: Sequence[str] | None = None,
    neighbors: np.ndarray | None = None,
    title: str = "",
) -> None:
    """Write a map atomically, in the format of the suffix: .png, .svg, .pdf or .html.

    Args:
        points: (N, d). The first two dimensions are drawn.
        ids: N names, which the page shows on hover.
        labels, clusters: N values each to colour by. Given both, a picture has two panels and
            the page has a switch.
        sequences: N arrays (T, m), which the page draws for a chosen point.
        channels: their m channel names.
        neighbors: (N, k) row numbers, nearest first, to draw beside the chosen sequence.
    """
    check_map_path(path)
    size = len(plane(points)[0])
    given = {"label": labels, "cluster": clusters}
    colorings = {name: values for name, values in given.items() if values is not None}
    per_point = {"id": ids, "sequence": sequences, "neighbour list": neighbors} | given
    for name, values in per_point.items():
        if values is not None and len(values) != size:
            raise ValueError(f"there are {len(values)} {name}s for {size} points")

    suffix = Path(path).suffix.lower()
    with atomic_path(path) as draft:
        if suffix == ".html":
            from mask_torch.plots.page import render_page

            page = render_page(points, ids, colorings, sequences, channels, neighbors, title)
            draft.write_text(page, encoding="utf-8", errors="replace")
        else:
            figure = _figure(points, colorings, title)
            figure.savefig(draft, format=suffix[1:], dpi=150, bbox_inches="tight")


def _figure(points: ArrayLike, colorings: dict[str, Collection[Any]], title: str) -> Figure:
    # Panels are stacked and the saved area grows around them, so no legend squeezes a map.
    panels: list[tuple[str, Collection[Any] | None]] = [*colorings.items()] or [("", None)]
    figure = Figure(figsize=(7.5, 6.5 * len(panels)))
    axes = figure.subplots(len(panels), squeeze=False, gridspec_kw={"hspace": 0.15})[:, 0]
    for ax, (name, values) in zip(axes, panels, strict=True):
        draw_map(ax, points, values, legend_title=name)
    axes[0].set_title(printable(title, 80), parse_math=False, usetex=False)
    return figure
