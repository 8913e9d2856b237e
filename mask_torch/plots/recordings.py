"""Recordings along their time axis, with an answer at every step or with their segments."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from mask_torch.plots.colors import GREY, PALETTE, as_groups
from mask_torch.plots.scatter import printable, shorten_apart
from mask_torch.sequences.data import SequenceData, is_numeric
from mask_torch.storage.atomic import atomic_path

MOST_RECORDINGS = 8
_CHANNELS = 8
_COLUMNS = 1500  # about the picture's width in pixels
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

PerRecording = Sequence[ArrayLike] | None


def save_recordings(
    path: str | os.PathLike[str],
    data: SequenceData,
    *,
    predicted: PerRecording = None,
    truth: PerRecording = None,
    deviations: PerRecording = None,
    change_points: PerRecording = None,
) -> None:
    """Write `draw_recordings` atomically, in the format of the suffix: .png, .svg or .pdf."""
    figure = draw_recordings(
        data, predicted=predicted, truth=truth, deviations=deviations, change_points=change_points
    )
    with atomic_path(path) as draft:
        figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=130)


def draw_recordings(
    data: SequenceData,
    *,
    predicted: PerRecording = None,
    truth: PerRecording = None,
    deviations: PerRecording = None,
    change_points: PerRecording = None,
) -> Figure:
    """Draw the first `MOST_RECORDINGS` of `data`, each over its answers.

    Args:
        predicted: (T,) for each recording. Floats are values, which become a curve. Anything
            else is a label, and becomes a strip of colours.
        truth: the same for the true answers, as numbers or strings. "" or NaN is unknown.
        deviations: (T,) for each recording. A band spans two of them around the predicted values.
        change_points: for each recording, the first step of each later segment.
    """
    shown = range(min(len(data), MOST_RECORDINGS))
    given = {"predicted": predicted, "true": truth, "deviation": deviations}
    rows = {
        name: [np.asarray(own[i]) for i in shown] for name, own in given.items() if own is not None
    }
    for name, arrays in rows.items():
        if [own.shape for own in arrays] != [(len(data[i]),) for i in shown]:
            raise ValueError(f"there must be one {name} value for each step of each recording")
    numeric = bool(rows) and next(iter(rows.values()))[0].dtype.kind == "f"
    lanes = min(len(data.channels), _CHANNELS)
    heights = [max(1.0, 0.22 * lanes)] + [1.5 if numeric else 0.22 * len(rows)] * bool(rows)
    figure = Figure(figsize=(11, len(shown) * (sum(heights) + 0.75) + 0.6), layout="constrained")
    grid = figure.add_gridspec(len(shown) * len(heights), height_ratios=heights * len(shown))
    colors, legend = ({}, _curve_legend(rows)) if numeric else _label_colors(rows)
    for i in shown:
        top = bottom = figure.add_subplot(grid[i * len(heights)])
        top.set_title(printable(data.ids[i], 120), loc="left", fontsize=10, **_PLAIN_TEXT)
        places, unit = _places(data, i)
        edges = np.r_[places, places[-1] + (np.median(np.diff(places)) if places[1:].size else 1)]
        _draw_channels(top, places, data[i], data.channels)
        if change_points is not None:
            _draw_segments(top, edges, np.asarray(change_points[i], dtype=np.int64))
        if rows:
            bottom = figure.add_subplot(grid[2 * i + 1], sharex=top)
            top.tick_params(labelbottom=False)
            own = {name: arrays[i] for name, arrays in rows.items()}
            if numeric:
                _draw_values(bottom, places, own)
            else:
                _draw_labels(bottom, edges, own, colors)
        _finish_axis(bottom, edges, unit)
        top.tick_params(labelsize=8)
    if legend:
        box = figure.legend(
            [*legend.values()], ["-"] * len(legend), loc="outside lower center", ncols=6
        )
        box.set_frame_on(False)
        for text, name in zip(box.get_texts(), legend, strict=True):  # or "_name" would be hidden
            text.set(text=printable(name, 40), fontsize=9, **_PLAIN_TEXT)
    if len(data) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(data):,} recordings", fontsize=10)
    return figure


def _places(data: SequenceData, number: int) -> tuple[np.ndarray, str]:
    """Where each step lies on the axis, and the axis's unit."""
    steps = np.arange(len(data[number]), dtype=np.float64)
    if rate := getattr(data[number], "rate", None):
        return steps / rate, "seconds"
    if data.times is None or pd.isna(times := data.times[number]).any():
        return steps, "step"
    if times.dtype.kind == "M":
        return dates.date2num(times), "date (UTC)" if data.utc else "date"
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "s"), "seconds"
    return times.astype(np.float64), "time"


def _finish_axis(ax: Axes, edges: np.ndarray, unit: str) -> None:
    if edges[-1] > edges[0]:
        ax.set_xlim(edges[0], edges[-1])
    ax.set_xlabel(unit, fontsize=9, labelpad=1)
    ax.tick_params(labelsize=8)
    if unit.startswith("date"):
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(maxticks=10))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif unit == "step":
        ax.locator_params("x", integer=True)


def _firsts(places: np.ndarray) -> np.ndarray:
    """The first step in each column of pixels that has one."""
    columns = np.linspace(places[0], places[-1], _COLUMNS)
    return np.unique(np.searchsorted(places, columns).clip(0, len(places) - 1))


def _envelope(places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A curve that looks the same: the least and the greatest value in each column of pixels."""
    if len(places) <= 4 * _COLUMNS:
        return places, values
    firsts = _firsts(places)
    ends = np.stack([pick.reduceat(values, firsts) for pick in (np.fmin, np.fmax)], axis=1)
    return places[firsts].repeat(2), ends.reshape(-1, *values.shape[1:])


def _draw_channels(ax: Axes, places: np.ndarray, recording: Any, channels: list[str]) -> None:
    """Several channels get a lane each, which they fill."""
    if not is_numeric(recording):
        ax.set_yticks([])
        return
    places, values = _envelope(places, np.asarray(recording)[:, :_CHANNELS])
    values = np.ma.masked_invalid(values)
    if values.shape[1] > 1:
        lanes, spread = -np.arange(values.shape[1]), np.ma.ptp(values, axis=0).filled(0)
        values = lanes + 0.85 * (values - values.min(0) - spread / 2) / np.where(spread, spread, 1)
        names = [printable(name, 16) for name in channels[:_CHANNELS]]
        ax.set_yticks(lanes, names, **_PLAIN_TEXT)
        if len(channels) > _CHANNELS:
            ax.set_title(f"{_CHANNELS} of {len(channels):,} channels", loc="right", fontsize=8)
    ax.plot(places, values, color="#222222", linewidth=0.5, marker="." * (len(places) == 1))


def _draw_segments(ax: Axes, edges: np.ndarray, change_points: np.ndarray) -> None:
    bounds = edges[np.r_[0, change_points, -1]]
    ax.set_ylim(ax.get_ylim())  # the shading must not widen it
    colors = to_rgba_array(np.resize(PALETTE[:3], len(bounds) - 1), alpha=0.2)
    ax.pcolormesh(bounds, [0, 1], colors[None], transform=ax.get_xaxis_transform(), zorder=0)


def _draw_values(ax: Axes, places: np.ndarray, rows: dict[str, np.ndarray]) -> None:
    if "deviation" in rows and "predicted" in rows:
        firsts, reach = _firsts(places), 2 * rows["deviation"]
        low = np.fmin.reduceat(rows["predicted"] - reach, firsts)
        high = np.fmax.reduceat(rows["predicted"] + reach, firsts)
        ax.fill_between(places[firsts], low, high, color=PALETTE[0], alpha=0.2, linewidth=0)
    for name, color in (("true", PALETTE[1]), ("predicted", PALETTE[0])):
        if name in rows:
            numbers = np.asarray(pd.to_numeric(rows[name], errors="coerce"), dtype=np.float64)
            x, y = _envelope(places, numbers)
            known = np.r_[False, np.isfinite(y), False]
            alone = known[1:-1] & ~known[:-2] & ~known[2:]  # a line would not show these
            ax.plot(x, y, color=color, linewidth=1.1, marker=".", markevery=alone.tolist())


def _curve_legend(rows: dict[str, Any]) -> dict[str, Any]:
    colors = {"predicted": PALETTE[0], "true": PALETTE[1]}
    legend: dict[str, Any] = {n: Line2D([], [], color=c) for n, c in colors.items() if n in rows}
    if "deviation" in rows:
        legend["two standard deviations"] = Patch(color=PALETTE[0], alpha=0.2, linewidth=0)
    return legend


def _texts(labels: np.ndarray) -> np.ndarray:
    """Strings, with 3 for 3.0 and "" for a missing label."""
    names = [str(label).removesuffix(".0") for label in labels.tolist()]
    return np.where(pd.isna(labels), "", names)


def _label_colors(rows: dict[str, list[np.ndarray]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The colour of each label, and the legend. Colours grow paler once the palette is used up."""
    seen = [_texts(pd.unique(own)) for arrays in rows.values() for own in arrays]
    names = np.concatenate([np.array([], dtype=str), *seen])
    names = names[names != ""]
    groups = as_groups(names) if len(names) else []
    short = shorten_apart([group.name for group in groups], 24)
    colors, legend = {"": np.ones(4)}, {}
    for rank, group in enumerate(groups):
        strength = 1 if group.color == GREY else 0.5 ** (rank // len(PALETTE) % 3)
        color = 1 - strength * (1 - to_rgba_array(group.color)[0])
        colors |= dict.fromkeys(names[group.members].tolist(), color)
        legend[short[group.name]] = Patch(color=tuple(color))
    return colors, legend


def _draw_labels(
    ax: Axes, edges: np.ndarray, rows: dict[str, np.ndarray], colors: dict[str, Any]
) -> None:
    """A strip for each row. A column of pixels shows the label of its first step."""
    firsts = _firsts(edges[:-1])
    strips = np.array([[colors[name] for name in _texts(own[firsts])] for own in rows.values()])
    levels = np.arange(len(rows) + 1) - 0.5
    ax.pcolormesh(np.r_[edges[firsts], edges[-1]], levels, strips, rasterized=True)
    ax.hlines(levels[1:-1], edges[0], edges[-1], color="white", linewidth=2)
    ax.set_yticks(range(len(rows)), list(rows))
    ax.set_ylim(levels[-1], levels[0])
