"""Where a map's points go and how large they are, on paper and on the page."""

import numpy as np
from numpy.typing import ArrayLike


def plane(points: ArrayLike) -> tuple[np.ndarray, tuple[str, str]]:
    """(N, 2) coordinates and their axis titles: the first two of many, or one against its row."""
    array = np.asarray(points, dtype=np.float64)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or not array.size:
        raise ValueError(f"points must have shape (N, dimensions), not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError("points must be finite")
    if array.shape[1] == 1:
        return np.c_[array, np.arange(1, len(array) + 1)], ("dim1", "position in the input")
    return array[:, :2], ("dim1", "dim2" if array.shape[1] == 2 else f"dim2 (of {array.shape[1]})")


def marker_width(n_points: int) -> float:
    """In points: smaller as the map fills up."""
    return float(np.clip(22 / n_points**0.22, 2.5, 8))
