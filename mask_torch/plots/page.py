"""The map as one HTML file, with plotly.js and the data inside it."""

import base64
import html
import json
from collections.abc import Collection, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from plotly.offline import get_plotlyjs

from mask_torch.plots.colors import GREY, PALETTE, as_groups, as_scale
from mask_torch.plots.scatter import marker_width, plane

# What the page holds of the sequences. A value takes 5.3 bytes of it.
MAX_VALUES = 4_000_000
MAX_STEPS = 2000
MAX_CHANNELS = 24
MAX_NEIGHBORS = 8


def render_page(
    points: ArrayLike,
    ids: Collection[Any],
    colorings: dict[str, Collection[Any]],
    sequences: Sequence[np.ndarray] | None,
    channels: Sequence[str] | None,
    neighbors: np.ndarray | None,
    title: str,
) -> str:
    xy, axes = plane(points)
    data = {
        "x": xy[:, 0].tolist(),
        "y": xy[:, 1].tolist(),
        "axes": axes,
        "ids": [str(name) for name in ids],
        "colorings": [_coloring(name, values) for name, values in colorings.items()],
        "palette": PALETTE,
        "grey": GREY,
        "markerSize": 1.4 * marker_width(len(xy)),
        "neighbors": None if neighbors is None else _neighbor_lists(neighbors),
        "sequences": None if sequences is None else _pack(sequences, channels),
    }
    folder = files("mask_torch.plots")
    template, style, script = (
        folder.joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    return Template(template).substitute(
        title=html.escape(title or "Map of sequences"),
        style=style,
        script=script,
        plotly=get_plotlyjs(),
        # Without a "<", no text can close the element that holds it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _coloring(name: str, labels: Collection[Any]) -> dict[str, Any]:
    coloring: dict[str, Any] = {"name": name, "texts": [str(label) for label in labels]}
    if (values := as_scale(labels, name)) is not None:
        return coloring | {"values": [None if np.isnan(v) else v for v in values.tolist()]}
    groups = [
        {"name": g.name, "members": g.members.tolist(), "color": g.color, "symbol": g.marker[1]}
        for g in as_groups(labels)
    ]
    return coloring | {"groups": groups}


def _neighbor_lists(neighbors: np.ndarray) -> list[list[int]]:
    table = np.asarray(neighbors)
    valid = table.ndim == 2 and (table.dtype.kind in "iu" or not table.size)
    if not valid or ((table < 0) | (table >= len(table))).any():
        raise ValueError("neighbors must be an (N, k) array of row numbers")
    return [[j for j in row if j != i][:MAX_NEIGHBORS] for i, row in enumerate(table.tolist())]


def _pack(sequences: Sequence[np.ndarray], channels: Sequence[str] | None) -> dict[str, Any]:
    """All steps as one float32 table, each channel centred and scaled to keep its detail."""
    arrays = [np.asarray(s, dtype=np.float64).reshape(len(s), -1) for s in sequences]
    width = arrays[0].shape[1]
    names = [f"channel{j + 1}" for j in range(width)] if channels is None else list(channels)
    if len(names) != width:
        raise ValueError(f"there are {len(names)} channel names for {width} channels")
    lengths = np.array([len(array) for array in arrays])
    most = MAX_STEPS
    while most > 16 and np.minimum(lengths, most).sum() * min(width, MAX_CHANNELS) > MAX_VALUES:
        most = int(most * 0.9)
    drawn = [_envelope(array[:, :MAX_CHANNELS], most) for array in arrays]
    table = np.concatenate(drawn)
    filled = [column[np.isfinite(column)] for column in table.T]
    centre = np.array([np.percentile(c, 50, method="lower") if len(c) else 0 for c in filled])
    scale = np.array([np.abs(column).max(initial=0) or 1 for column in filled])
    values = (table / scale - centre / scale).astype("<f4")
    return {
        "channels": [str(name) for name in names[:MAX_CHANNELS]],
        "allChannels": width,
        "lengths": lengths.tolist(),
        "starts": np.cumsum([0, *map(len, drawn)]).tolist(),
        "centre": centre.tolist(),
        "scale": scale.tolist(),
        "values": base64.b64encode(values.tobytes()).decode(),
    }


def _envelope(sequence: np.ndarray, most: int) -> np.ndarray:
    """At most `most` steps: the extremes of equal stretches, so that no spike is lost."""
    if len(sequence) <= most:
        return sequence
    edges = np.linspace(0, len(sequence), most // 2 + 1).astype(int)
    low, high = np.fmin.reduceat(sequence, edges[:-1]), np.fmax.reduceat(sequence, edges[:-1])
    falls = sequence[edges[:-1]] > sequence[edges[1:] - 1]
    pairs = np.stack([np.where(falls, high, low), np.where(falls, low, high)], axis=1)
    return pairs.reshape(-1, sequence.shape[1])
