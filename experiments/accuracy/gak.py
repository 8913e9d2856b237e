"""The global alignment kernel, compiled.

tslearn needs hours for the larger sets. The benchmark scores this one, checks it against
tslearn's on a sample of every set, and times this one too.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch


@numba.njit(fastmath=True, nogil=True)
def _log_gak(x: np.ndarray, y: np.ndarray, sigma: float) -> float:
    row = np.zeros(len(y) + 1)
    row[0] = 1.0
    log_scale = 0.0
    for t in range(len(x)):
        diagonal, row[0], largest = row[0], 0.0, 1e-300
        for s in range(len(y)):
            gap = 0.0
            for channel in range(x.shape[1]):
                gap += (x[t, channel] - y[s, channel]) ** 2
            gauss = math.exp(-gap / (2 * sigma**2))
            cell = gauss / (2 - gauss) * (diagonal + row[s + 1] + row[s])
            diagonal, row[s + 1], largest = row[s + 1], cell, max(largest, cell)
        # A row spans hundreds of orders of magnitude, so centre it in the range of float64.
        row /= largest
        row *= 1e60
        log_scale += math.log(largest) - math.log(1e60)
    return log_scale + math.log(max(row[-1], 1e-300))


def gak(X: list[np.ndarray], Y: list[np.ndarray] | None, sigma: float) -> np.ndarray:
    """The normalised kernel between X and Y, or within X."""
    others = X if Y is None else Y
    logs = np.zeros((len(X), len(others)))

    def fill(i: int) -> None:
        for j in range(i + 1 if Y is None else len(Y)):
            logs[i, j] = _log_gak(X[i], others[j], sigma)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(fill, range(len(X))))
    if Y is None:
        logs += np.tril(logs, -1).T
    own_x, own_y = (np.array([_log_gak(s, s, sigma) for s in side]) for side in (X, others))
    return np.exp(logs - own_x[:, None] / 2 - own_y / 2)


def check_against_tslearn(X: list[np.ndarray], sigma: float) -> None:
    from tslearn.metrics import cdist_gak

    np.testing.assert_allclose(gak(X, None, sigma), cdist_gak(X, sigma=sigma), atol=1e-6)
