"""From the kernel between landmarks to the matrix that turns a kernel with them into features."""

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends import is_differentiated, load
from mask_torch.sequences.ragged import is_vmapped

_BLOCK = 128  # columns of a triangular matrix that are inverted together


class Whitening:
    """c -> L^-1 (c / norms), where L L' is the landmarks' normalised kernel with a jitter."""

    def __init__(self, gram: Tensor, jitter: float, fused: bool) -> None:
        # Less jitter would be lost in the diagonal, and leave a factor made of rounding errors.
        jitter, wide = max(jitter, 16 * torch.finfo(gram.dtype).eps), gram.double()
        scale = wide.diagonal().masked_fill(wide.diagonal() == 0, 1).rsqrt()
        factor = _cholesky(wide * scale * scale[:, None], jitter) / scale[:, None]
        # A matrix without gradients is kept, and a product with the inverse is then the faster.
        self._is_inverse = not is_differentiated(gram)
        self._upper = (_inverse(factor.mT) if self._is_inverse else factor.mT).to(gram.dtype)
        self._product = None
        if fused and self._is_inverse:
            self._product = load("numba").TriangularProduct(self._upper)

    def __call__(self, sums: Tensor) -> Tensor:
        """The features (N, M) of sums (N, M)."""
        if not self._is_inverse:
            return torch.linalg.solve_triangular(self._upper, sums, upper=True, left=False)
        if self._product is None or is_differentiated(sums):
            return sums @ self._upper
        return self._product(sums)

    def pulled_back(self, weights: Tensor) -> Tensor:
        """From weights (N, M) on the features to those on the sums."""
        assert self._is_inverse
        return weights.to(self._upper.dtype) @ self._upper.T


def _inverse(upper: Tensor) -> Tensor:
    """The inverse of a triangular matrix, in blocks that skip most of its zeros."""
    inverse = torch.eye(len(upper), dtype=upper.dtype, device=upper.device)
    for end in range(_BLOCK, len(upper) + _BLOCK, _BLOCK):
        block = inverse[:end, end - _BLOCK : end]
        block.copy_(torch.linalg.solve_triangular(upper[:end, :end], block, upper=True))
    return inverse


def _cholesky(gram: Tensor, jitter: float) -> Tensor:
    """The jitter grows tenfold for as long as the factorisation fails."""
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    while jitter < 1 and not is_vmapped(gram):
        factor, failed = torch.linalg.cholesky_ex(gram + jitter * identity)
        if not failed:
            return factor
        jitter *= 10
    return torch.linalg.cholesky(gram + jitter * identity)


def spanned_by(gram: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pivoted Cholesky: independent sequences, the projection of their kernel, and all features.

    A sequence that the others explain to within the kernel's rounding is left out, as a
    duplicate is.
    """
    from scipy.linalg.lapack import dpstrf, dtrtri  # torch has no pivoted factorisation

    rounding = (1e-5 if dtype == "float32" else 1e-9) * gram.diagonal().mean(dtype=np.float64)
    factor, pivots, rank, _ = dpstrf(gram.astype(np.float64).T, rounding, True, overwrite_a=True)
    if not rank:
        raise ValueError("the kernel is zero for every sequence: give sigma_b a value above 0")
    factor = np.tril(factor[:, :rank])
    projection = dtrtri(factor[:rank].T)[0]
    return pivots[:rank] - 1, projection, factor[np.argsort(pivots)]
