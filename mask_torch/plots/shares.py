"""Sequences coloured by each step's share of a result."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mask_torch.plots.scatter import printable
from mask_torch.storage.atomic import atomic_path

# Without its darkest ends, so that black lines and letters stay legible on it.
_COLORS = LinearSegmentedColormap.from_list("shares", colormaps["RdBu_r"](np.linspace(0.15, 0.85)))
_WIDTH = 11  # inches
_BANDS = 600
_CHANNELS = 12
_LINE, _LINES = 100, 12  # characters, and lines of them


class Panel(NamedTuple):
    """One sequence. It has `values` to draw as curves, or `names` to write out."""

    title: str
    shares: np.ndarray  # (T,)
    times: np.ndarray  # (T,): numbers or dates
    unit: str  # of the times, or "letter", "event" or "word"
    values: np.ndarray | None = None  # (T, m); of audio, its samples
    value_times: np.ndarray | None = None  # if they differ from `times`
    channels: Sequence[str] = ()
    names: Sequence[str] | None = None


def save_shares(path: str | os.PathLike[str], panels: Sequence[Panel], legend: str) -> None:
    """Write the panels atomically, in the format of the suffix."""
    with atomic_path(path) as draft:
        figure = draw_shares(panels, legend)
        figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=130)


def draw_shares(panels: Sequence[Panel], legend: str) -> Figure:
    """All panels have one scale of colours, on which red raises the result and blue lowers it.

    A colour shows the share times the length, or short sequences would take the whole scale.
    """
    panels = [panel._replace(shares=panel.shares * len(panel.shares)) for panel in panels]
    # Near the typical panel's peak, so that one extreme sequence does not blank the others.
    peaks = [abs(panel.shares).max() for panel in panels]
    most = float(min(max(peaks), 3 * np.median(peaks))) or float(max(peaks)) or 1.0
    scale = ScalarMappable(Normalize(-most, most), _COLORS)
    texts = [None if panel.names is None else _typeset(panel) for panel in panels]
    columns = 2 if panels[0].names is None and len(panels) > 3 else 1
    heights = [_height(panel, text) for panel, text in zip(panels, texts, strict=True)][::columns]
    margins = [0.35 if text else 0.75 for text in texts][::columns]
    figure = Figure(figsize=(_WIDTH, sum(heights) + sum(margins) + 0.9), layout="constrained")
    grid = figure.add_gridspec(len(heights) + 1, columns, height_ratios=[0.14, *heights])
    for number, (panel, text) in enumerate(zip(panels, texts, strict=True)):
        ax = figure.add_subplot(grid[1 + number // columns, number % columns])
        title = printable(panel.title, 140 // columns)
        ax.set_title(title, loc="left", fontsize=10, parse_math=False, usetex=False)
        if text:
            _write(ax, text, panel.shares, scale)
        else:
            _draw(ax, panel, scale)
    ends = "both" if max(peaks) > most else "neither"
    bar = figure.colorbar(scale, figure.add_subplot(grid[0, :]), location="top", extend=ends)
    label = f"{printable(legend, 90)}, times the sequence's length"
    bar.set_label(label, parse_math=False, usetex=False)
    return figure


class _Word(NamedTuple):
    text: str
    line: int
    column: int


def _typeset(panel: Panel) -> list[_Word] | None:
    """The place of each name in lines of fixed-width text, or None if there are too many."""
    assert panel.names is not None
    words, line, column = [], 0, 0
    for name in panel.names:
        text = printable(name, 24) or " "
        if column + len(text) > _LINE:
            line, column = line + 1, 0
        if line == _LINES:
            return None
        words.append(_Word(text, line, column))
        column += len(text) + (panel.unit != "letter")
    return words


def _height(panel: Panel, text: list[_Word] | None) -> float:
    if text:
        return 0.27 * (text[-1].line + 1)
    lanes = 0 if panel.values is None else min(panel.values.shape[1], _CHANNELS)
    return max(1.1, 0.2 * lanes) if lanes else 0.5


def _write(ax: Axes, words: list[_Word], shares: np.ndarray, scale: ScalarMappable) -> None:
    style = {"family": "monospace", "fontsize": 11, "parse_math": False, "usetex": False}
    for (text, line, column), color in zip(words, scale.to_rgba(shares), strict=True):
        pad = 0.3 * (len(words) > 1 and words[1].column > len(words[0].text))
        corner, width = (column - pad, line - 0.43), len(text) + 2 * pad
        ax.add_artist(Rectangle(corner, width, 0.86, facecolor=color, in_layout=False))
        middle = column + len(text) / 2
        ax.text(middle, line, text, style, ha="center", va="center_baseline", in_layout=False)
    ax.set(xlim=(-0.5, _LINE + 0.5), ylim=(words[-1].line + 0.5, -0.5))
    ax.set_axis_off()


def _draw(ax: Axes, panel: Panel, scale: ScalarMappable) -> None:
    dated = panel.times.dtype.kind == "M"
    times = dates.date2num(panel.times) if dated else panel.times.astype(float)
    places = times if panel.value_times is None else panel.value_times
    if panel.value_times is None:
        half = np.diff(times) / 2 if len(times) > 1 else np.array([0.5])
        edges = np.r_[times[0] - half[0], times[:-1] + half[: len(times) - 1], times[-1] + half[-1]]
    else:
        edges = np.r_[times, max(places[-1], times[-1])]
    low, high = _curves(ax, places, panel)
    edges, shares = _bands(edges, panel.shares)
    mesh = ax.pcolormesh(edges, [low, high], shares[None], cmap=_COLORS, rasterized=True)
    mesh.set_clim(*scale.get_clim())
    ax.set(xlim=(edges[0], edges[-1]), ylim=(low, high))
    ax.set_xlabel(panel.unit, fontsize=9, labelpad=1)
    ax.tick_params(labelsize=8)
    if dated:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif panel.times.dtype.kind in "iu":
        ax.locator_params("x", integer=True)


def _curves(ax: Axes, places: np.ndarray, panel: Panel) -> tuple[float, float]:
    """Several channels get a lane each, which they fill. Returns the limits of the y axis."""
    if panel.values is None:
        ax.set_yticks([])
        return 0, 1
    values = np.ma.masked_invalid(np.asarray(panel.values[:, :_CHANNELS], float))
    if values.shape[1] > 1:
        lanes, spread = -np.arange(values.shape[1]), np.ma.ptp(values, axis=0).filled(0)
        middle = values.min(axis=0) + spread / 2
        values = lanes + 0.85 * (values - middle) / np.where(spread, spread, 1)
        names = [printable(name, 16) for name in panel.channels[:_CHANNELS]]
        ax.set_yticks(lanes, names, parse_math=False, usetex=False)
        if (total := panel.values.shape[1]) > _CHANNELS:
            ax.set_ylabel(f"{_CHANNELS} of {total:,} channels", fontsize=8)
    marker = "." if len(places) == 1 else ""
    width = 0.9 if len(places) < 2000 else 0.4
    ax.plot(places, values, color="black", linewidth=width, marker=marker)
    return ax.get_ylim()


def _bands(edges: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """No more bands than can be seen. Each shows its share of the largest size."""
    firsts = np.arange(0, len(shares), -(-len(shares) // _BANDS))
    low, high = np.minimum.reduceat(shares, firsts), np.maximum.reduceat(shares, firsts)
    return np.r_[edges[firsts], edges[-1]], np.where(high >= -low, high, low)
