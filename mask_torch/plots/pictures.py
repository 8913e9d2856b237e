"""Save a map as a picture."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mask_torch.plots.scatter import draw_map, printable
from mask_torch.storage.atomic import atomic_path


def save_picture(
    path: str | os.PathLike[str],
    points: ArrayLike,
    colorings: Mapping[str, Collection[Any]],
    title: str = "",
) -> None:
    """Write a map atomically, in the format of the suffix, such as .png, .svg or .pdf.

    Args:
        points: (N, d). The first two dimensions are drawn.
        colorings: N values each to colour by, one panel each.
    """
    with atomic_path(path) as draft:
        figure = _figure(points, colorings, title)
        figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=150, bbox_inches="tight")


def _figure(points: ArrayLike, colorings: Mapping[str, Collection[Any]], title: str) -> Figure:
    # Panels are stacked and the saved area grows around them, so no legend squeezes a map.
    panels: list[tuple[str, Collection[Any] | None]] = [*colorings.items()] or [("", None)]
    figure = Figure(figsize=(7.5, 6.5 * len(panels)))
    axes = figure.subplots(len(panels), squeeze=False, gridspec_kw={"hspace": 0.15})[:, 0]
    for ax, (name, values) in zip(axes, panels, strict=True):
        draw_map(ax, points, values, legend_title=name)
    axes[0].set_title(printable(title, 80), parse_math=False, usetex=False)
    return figure
