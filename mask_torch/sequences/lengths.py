"""Whether sequences line up step by step."""

import numpy as np

_NEARLY_ALL = 0.9


def common_length(lengths: np.ndarray) -> int | None:
    """The length that nearly all of `lengths` (N,) have, if there is one."""
    median = int(np.median(lengths))
    return median if np.mean(lengths == median) >= _NEARLY_ALL else None
