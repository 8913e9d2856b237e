"""Arrays as text that the page turns back into typed arrays."""

import base64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def packed(values: ArrayLike, dtype: str) -> dict[str, Any]:
    """A flat array of the NumPy type `dtype`, such as "float32". assets/data.js reads it."""
    array = np.asarray(values).astype(np.dtype(dtype).newbyteorder("<"))
    return {"dtype": dtype, "base64": base64.b64encode(array.tobytes()).decode()}


def packed_counts(values: ArrayLike) -> dict[str, Any]:
    """Whole numbers from 0, in the narrowest type that holds them."""
    return packed(values, np.min_scalar_type(int(np.max(values, initial=0))).name)


def packed_starts(sizes: ArrayLike) -> dict[str, Any]:
    """Where each part of a concatenation starts, and where the last one ends."""
    return packed_counts(np.r_[0, np.cumsum(sizes)])
