"""From the kernel between landmarks to the matrix that turns a kernel with them into features."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpstrf, dtrtri

_JITTER = 1e-3


def whitening(gram: np.ndarray) -> np.ndarray:
    """The inverse of L', where L L' is `gram` (M, M) with a jitter on its unit diagonal."""
    gram, jitter = np.asarray_chkfinite(gram), _JITTER
    while True:
        factor, failed = dpotrf(gram + jitter * np.eye(len(gram)), clean=True, overwrite_a=True)
        if not failed:
            return dtrtri(factor, overwrite_c=True)[0]
        jitter *= 10


def spanned_by(gram: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pivoted Cholesky: independent sequences, the projection of their kernel, and all features.

    A sequence that the others explain to within the kernel's rounding is left out, as a
    duplicate is.
    """
    rounding = (1e-5 if dtype == "float32" else 1e-9) * gram.diagonal().mean(dtype=np.float64)
    factor, pivots, rank, _ = dpstrf(gram.astype(np.float64).T, rounding, True, overwrite_a=True)
    if not rank:
        raise ValueError("the kernel is zero for every sequence: give sigma_b a value above 0")
    factor = np.tril(factor[:, :rank])
    projection = dtrtri(factor[:rank].T)[0]
    return pivots[:rank] - 1, projection, factor[np.argsort(pivots)]
