"""The page's columns: a value for each point, to show, colour by, search and export."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.ticker import LogLocator, MaxNLocator

from mask_torch.io.base.numbers import is_number, label_values
from mask_torch.plots.colors import PALETTE, as_groups, as_scale
from mask_torch.plots.page.packing import packed, packed_counts
from mask_torch.plots.page.times import milliseconds
from mask_torch.plots.scales import Scale, fit_scale
from mask_torch.sequences.data import listing
from mask_torch.sequences.facts import as_texts

MAX_BYTES = 20_000_000
_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|[+-]\d\d:?(\d\d)?)$")


def given_columns(
    columns: Mapping[str, Collection[Any]], notices: list[str]
) -> list[dict[str, Any]]:
    """The user's columns, as many as fit in MAX_BYTES."""
    kept, left_out, room = [], [], MAX_BYTES
    for name, values in columns.items():
        column = _given_column(name, values)
        if (size := len(json.dumps(column))) > room:
            left_out.append(name)
        else:
            kept.append(column)
            room -= size
    if left_out:
        notices.append(f"These columns did not fit in the page: {listing(left_out)}.")
    return kept


def measured_column(name: str, values: np.ndarray, scale: Scale | None = None) -> dict[str, Any]:
    """Amounts (N,) that were computed for the page, and so have no spelling to keep."""
    values = values.astype(np.float64)
    return {"name": name, "values": packed(values, "float32"), "measured": True} | _amounts(
        values, scale or fit_scale(values)
    )


def _given_column(name: str, values: Collection[Any]) -> dict[str, Any]:
    texts = as_texts(values)
    codes, distinct = pd.factorize(np.array(texts, dtype=object))
    column = {"name": name, "texts": distinct.tolist(), "codes": packed_counts(codes)}
    if (dates := _as_dates(distinct)) is not None:
        zoned = any(map(_ZONE.search, distinct))
        column |= {"values": packed(dates[codes], "float64"), "dates": True, "zoned": zoned}
        days = sum(len(text) > len("2024-02") for text in distinct)
        if name != "group" and days > len(PALETTE):
            return column | _dates(dates)
    elif (amounts := as_scale(texts, name)) is not None:
        colors = _amounts(amounts, fit_scale(amounts))
        return column | {"values": packed(amounts, "float64")} | colors
    elif (numbers := _as_numbers(distinct)) is not None:
        column["values"] = packed(numbers[codes], "float64")
    groups = as_groups(texts)
    group_of_text = np.zeros(len(distinct), np.int64)
    for number, group in enumerate(groups):
        group_of_text[codes[group.members]] = number
    styles = [{"name": g.name, "color": g.color, "symbol": g.marker[1]} for g in groups]
    return column | {"groups": styles, "groupOfText": packed_counts(group_of_text)}


def _as_numbers(texts: np.ndarray) -> np.ndarray | None:
    """The classes as numbers to search and rank by, NaN for a word; None if all are words."""
    numeric = np.array([is_number(text) for text in texts])
    numbers = np.full(len(texts), np.nan)
    try:
        numbers[numeric] = label_values(texts[numeric])
    except ValueError:  # they have no one unit or decimal mark
        return None
    return numbers if numeric.any() else None


def _as_dates(texts: np.ndarray) -> np.ndarray | None:
    """Milliseconds since 1970 (NaN for ""), if the texts are ISO dates or months."""
    column = pd.Series(texts)
    filled = column[column != ""]
    if filled.empty or not filled.str.match(r"\d{4}-\d\d($|-\d\d)").all():
        return None
    dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
    if dates.count() < len(filled):
        return None
    return milliseconds(dates.dt.tz_localize(None).to_numpy())


def _amounts(values: np.ndarray, scale: Scale) -> dict[str, Any]:
    whole = bool((values == values.round())[np.isfinite(values)].all())
    locator = LogLocator(numticks=8) if scale.log else MaxNLocator(6, integer=whole)
    slack = 0 if scale.log else 1e-9 * (scale.high - scale.low)
    ticks = np.asarray(locator.tick_values(scale.low, scale.high))
    ticks = ticks[(ticks >= scale.low - slack) & (ticks <= scale.high + slack)]
    marks = {float(tick): f"{tick:.12g}" for tick in ticks}
    # An end that hides values beyond it says so, in place of any tick that would crowd it.
    for end, sign, beyond in ((scale.low, "≤", np.less), (scale.high, "≥", np.greater)):
        if beyond(values, end).any():
            gap = 0.05 * (scale.high - scale.low)
            marks = {at: text for at, text in marks.items() if abs(at - end) > gap}
            marks[end] = f"{sign} {end:.4g}"
    return _colors(scale, marks)


def _dates(values: np.ndarray) -> dict[str, Any]:
    scale = Scale(float(np.nanmin(values)), float(np.nanmax(values)))
    ticks = np.linspace(scale.low, scale.high, 5)
    dates = ticks.astype("datetime64[ms]")
    unit: Any = "D" if dates[-1] - dates[0] > np.timedelta64(10, "D") else "s"
    texts = [text.replace("T", " ") for text in np.datetime_as_string(dates, unit)]
    return _colors(scale, dict(zip(ticks.tolist(), texts, strict=True)))


def _colors(scale: Scale, marks: dict[float, str]) -> dict[str, Any]:
    colormap = scale.colormap()
    return {
        "scale": {
            "low": scale.low,
            "high": scale.high,
            "log": scale.log,
            "colors": [[at, to_hex(colormap(at))] for at in np.linspace(0, 1, 17).tolist()],
            "ticks": list(marks),
            "tickTexts": list(marks.values()),
        }
    }
