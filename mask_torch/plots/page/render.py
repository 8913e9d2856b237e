"""Put a map's data, plotly.js and the scripts of assets/ into one HTML text."""

import html
import json
from collections.abc import Collection, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from plotly.offline import get_plotlyjs

from mask_torch.plots.colors import GREY, PALETTE
from mask_torch.plots.page.columns import given_columns, measured_column
from mask_torch.plots.page.neighbors import (
    Neighbors,
    Shares,
    pack_neighbors,
    pack_shares,
    shares_notice,
    stay_near,
)
from mask_torch.plots.page.packing import packed, packed_counts
from mask_torch.plots.page.steps import Steps, pack_steps
from mask_torch.plots.plane import marker_width, plane
from mask_torch.plots.scales import Scale, fit_scale
from mask_torch.sequences.facts import renamed

_EXPORTED_DIMENSIONS = 3
# They share one scope, and each runs after those that it needs at once.
_SCRIPTS = (
    *("data", "text", "state", "map", "legend", "picture", "keys", "curves", "frames", "tokens"),
    *("detail", "ranking", "conditions", "search", "export", "selection", "main"),
)


def render_page(
    points: ArrayLike,
    *,
    ids: Collection[Any],
    steps: Steps,
    columns: Mapping[str, Collection[Any]] | None = None,
    neighbors: Neighbors | None = None,
    outlier_scores: np.ndarray | None = None,
    shares: Shares | None = None,
    title: str = "",
    notices: Sequence[str] = (),
) -> str:
    """The page for N sequences.

    Args:
        points: (N, d). The first two dimensions are drawn.
        ids: N names.
        steps: the sequences themselves.
        columns: N values each to colour by. The first colours the map when it opens.
        neighbors: those under the kernel. They give the map's trust.
        outlier_scores: (N,), higher for stranger sequences.
        shares: for some pairs of rows (i, j), each step's share of their kernel, (T_i,) and (T_j,).
        notices: what the caller left out, to show with what is left out here.
    """
    xy, axes = plane(points)
    coordinates = np.asarray(points).reshape(len(xy), -1)[:, :_EXPORTED_DIMENSIONS]
    precision = "float32" if coordinates.dtype == np.float32 else "float64"
    notes, lengths = list(notices), steps.lengths()
    data: dict[str, Any] = {
        "dimensions": [packed(column, precision) for column in coordinates.T],
        "axes": axes,
        "ids": [str(name) for name in ids],
        "lengths": packed_counts(lengths),
        "palette": PALETTE,
        "grey": GREY,
        "markerSize": 1.4 * marker_width(len(xy)),
        "shares": pack_shares(shares or {}),
        **pack_steps(steps, notes),
    }
    sizes = lengths if steps.sizes is None else steps.sizes
    measured = [measured_column("length", sizes) | {"unit": steps.unit}]
    if outlier_scores is not None:
        whole = fit_scale(outlier_scores, keep_extremes=True)
        measured.append(measured_column("outlier score", outlier_scores, whole))
    if neighbors is not None:
        count = neighbors.judged
        near = stay_near(coordinates[:, :2].astype(np.float64), neighbors.indices, count)
        measured.append(measured_column("trust", near[:, :count].mean(axis=1), Scale(0, 1)))
        data["neighbors"] = pack_neighbors(neighbors, near)
        if notice := shares_notice(shares or {}, neighbors):
            notes.append(notice)
    taken = {"id", "dim1", "dim2", "dim3", *(column["name"] for column in measured)}
    data["columns"] = given_columns(renamed(columns or {}, taken), notes) + measured
    data["notices"] = notes

    return Template(_asset("page.html")).substitute(
        title=html.escape(title or "Map of sequences"),
        style=_asset("page.css"),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
        plotly=get_plotlyjs(),
        # Without a "<", no text can close the element that holds it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (files("mask_torch.plots.page") / "assets" / name).read_text(encoding="utf-8")
