"""A map on matplotlib axes."""

import re
from collections.abc import Collection
from itertools import takewhile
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
        names = shorten_apart([group.name for group in groups], 32)
        for text, group in zip(box.get_texts(), groups, strict=True):
            text.set(text=_one_line(names[group.name]), parse_math=False, usetex=False)


def printable(text: str, most: int) -> str:
    """One line of at most `most` characters, without those that SVG cannot hold."""
    return _one_line(_shorten(text, most))


def shorten_apart(texts: Collection[str], most: int) -> dict[str, str]:
    """Shorten each text to about `most` characters, and never two to the same.

    Where cutting out the middle would do that, the texts keep their start and the part in which
    they differ, as on the page.
    """
    half, shortened = most // 2, {text: _shorten(text, most) for text in texts}
    families: dict[str, list[str]] = {}
    for text in shortened:
        if len(text) > most:
            families.setdefault(text[:half], []).append(text)
    for head, family in families.items():
        if len({shortened[text] for text in family}) < len(family):
            start = _cuttable([text[half:] for text in family])
            end = _cuttable([text[half + start :][::-1] for text in family])
            middles = {text: text[half + start : len(text) - end] for text in family}
            brief = shorten_apart(middles.values(), most)
            for text, middle in middles.items():
                shortened[text] = head + "…" * (start > 0) + brief[middle] + "…" * (end > 0)
    return shortened


def _cuttable(texts: list[str]) -> int:
    """The length of the texts' common start, less up to six letters of the word that differs."""
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(min(texts), max(texts), strict=False))
    return len(re.sub(r"[^\W_]{1,6}\Z", "", "".join(letter for letter, _ in pairs)))


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most // 2] + "…" + text[1 - most // 2 :]
