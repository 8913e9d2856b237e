"""Each view of one sequence (T, m), as docs/views.md and docs/encoders.md describe it."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from validation.plain.extras import Sequence

_FLAT = 1e-6  # units, below which a sequence's amplitude is not magnified further


def step_view(view: SimpleNamespace, steps: np.ndarray) -> np.ndarray:
    """The level and shape families."""
    columns, channels = step_columns(view, steps, view.offset), steps.shape[1]
    if view.spread is not None:
        columns = columns / view.spread
    if view.time:
        clock = np.linspace(-1, 1, len(columns)) * (len(columns) > 1) * np.sqrt(3 * channels)
        columns = np.column_stack([columns, clock])
    return columns * np.sqrt(columns.shape[1] / channels)


def step_columns(view: SimpleNamespace, steps: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """The pooled values less the offset, and any changes of them."""
    varying, mean = centred(steps)
    if view.relative and view.unit is not None:
        varying = varying / view.unit
        varying = varying / np.sqrt(np.mean(varying**2) + _FLAT**2)
    values = pooled(varying, view.scale)
    level = (0 if view.relative else mean) - (0 if offset is None else offset[: len(mean)])
    changes = [np.diff(values, axis=0, prepend=values[:1])] if view.difference else []
    return np.hstack([values + level, *changes])


def patch_view(view: SimpleNamespace, steps: np.ndarray) -> np.ndarray:
    """The patch, dilated and match families."""
    values = pooled(centred(steps)[0], view.pooling) / view.unit
    centres = np.arange((len(values) - 1) % view.stride // 2, len(values), view.stride)
    taps = (np.arange(view.width) - view.width // 2) * view.dilation
    patches = values[(centres[:, None] + taps).clip(0, len(values) - 1)]
    patches = patches - patches.mean(axis=1, keepdims=True)
    result = patches.swapaxes(1, 2).reshape(len(centres), -1) @ view.whitening
    if view.floor is None:
        return result
    return result / np.sqrt(np.mean(result**2, axis=1, keepdims=True) + view.floor)


def place_view(view: SimpleNamespace, steps: np.ndarray) -> np.ndarray:
    """The position and opening families."""
    places = np.arange(view.start, view.start + view.width).clip(max=len(steps) - 1)
    return ((steps[places] - view.offset) / view.spread).reshape(1, -1)


def mean_view(view: SimpleNamespace, steps: np.ndarray) -> np.ndarray:
    """The mean and outline families."""
    varying, mean = centred(steps)
    return ((averaged(varying, len(view.offset)) + mean - view.offset) / view.spread).reshape(1, -1)


VIEWS: dict[str, Callable[[SimpleNamespace, np.ndarray], np.ndarray]] = {
    "StepView": step_view,
    "PatchView": patch_view,
    "PlaceView": place_view,
    "MeanView": mean_view,
}


def view_of(view: SimpleNamespace, x: Sequence) -> np.ndarray:
    """Any view. Those of gaps and facts may stand beside a level view of the steps."""
    if view.type in VIEWS:
        return VIEWS[view.type](view, x.steps)
    parts = [] if view.steps is None else [step_view(view.steps, x.steps)]
    if view.type == "GapView":
        parts.append(step_view(view.gaps, np.asarray(x.gaps, float)[:, None]))
    else:
        facts = np.asarray(x.facts, float)[view.first :][: view.count] * view.gain
        parts.append(np.tile(facts, (len(parts[0]) if parts else 1, 1)))
    width = sum(part.shape[1] for part in parts)
    return np.hstack([part * np.sqrt(width / part.shape[1]) for part in parts])


def centred(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps less their mean, and that mean. A constant becomes exactly 0."""
    changes = steps - steps[0]
    return changes - changes.mean(axis=0), steps[0] + changes.mean(axis=0)


def pooled(steps: np.ndarray, scale: int) -> np.ndarray:
    return steps if scale == 1 else averaged(steps, max(1, int(len(steps) / scale + 0.5)))


def averaged(steps: np.ndarray, spans: int) -> np.ndarray:
    """The means over equal spans of time. A step that lies on an edge counts on both sides."""
    length = len(steps)
    span_starts = np.arange(spans, dtype=np.int64) * length
    edges = np.union1d(np.arange(length + 1, dtype=np.int64) * spans, span_starts)
    parts = steps[edges[:-1] // spans] * (np.diff(edges) / length)[:, None]
    return np.add.reduceat(parts, np.searchsorted(edges, span_starts))
