"""A map on matplotlib axes."""

from collections.abc import Collection
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mask_torch.plots.colors import GREY, PALETTE, as_groups, as_scale
from mask_torch.plots.plane import marker_width, plane
from mask_torch.plots.scales import fit_scale

_LEGEND_ROWS = 21


def draw_map(
    ax: Axes,
    points: ArrayLike,
    labels: Collection[Any] | None = None,
    *,
    legend: bool = True,
    legend_title: str = "",
) -> None:
    """Scatter (N, d) `points`, coloured by `labels`, with a legend or colour bar on the right."""
    xy, (x_title, y_title) = plane(points)
    ax.set(xlabel=x_title, ylabel=y_title)
    ax.spines[["top", "right"]].set_visible(False)
    width = marker_width(len(xy))
    style: dict[str, Any] = {"s": width**2, "linewidths": 0, "alpha": 0.85}
    if labels is None:
        ax.scatter(xy[:, 0], xy[:, 1], color=PALETTE[0], **style)
        return
    if len(labels) != len(xy):
        raise ValueError(f"there are {len(labels)} labels for {len(xy)} points")

    if (values := as_scale(labels, legend_title)) is not None:
        scale = fit_scale(values)
        style |= {"cmap": scale.colormap(), "norm": scale.norm(), "plotnonfinite": True}
        dots = ax.scatter(xy[:, 0], xy[:, 1], c=values, **style)
        if legend:
            beyond = (values < scale.low).any() + 2 * (values > scale.high).any()
            extend = ("neither", "min", "max", "both")[beyond]
            ax.figure.colorbar(dots, ax=ax, label=legend_title, extend=extend)
        return

    groups = as_groups(labels)
    handles = [
        ax.scatter(
            xy[group.members, 0],
            xy[group.members, 1],
            color=group.color,
            marker=group.marker[0],
            zorder=1 if group.color == GREY else 2,
            **style,
        )
        for group in groups
    ]
    if legend:
        box = ax.legend(
            handles,
            ["-"] * len(groups),
            title=legend_title or None,
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            ncols=ceil(len(groups) / _LEGEND_ROWS),
            markerscale=7 / width,
            frameon=False,
        )
        # Set afterwards, since matplotlib hides "_name" and typesets "$x$".
        for text, group in zip(box.get_texts(), groups, strict=True):
            text.set(text=printable(group.name, 32), parse_math=False, usetex=False)


def printable(text: str, most: int) -> str:
    """One line of at most `most` characters, without those that SVG cannot hold."""
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= most else text[: most // 2] + "…" + text[1 - most // 2 :]
