"""Ridge regression on rows of features that come in blocks, in bounded memory.

Rows are kept until there are more of them than columns, and from then on only their moments. A
sample stays at hand, on which the penalty is chosen and the held-out errors are measured. It is
drawn in proportion to the weights (priority sampling), so it holds a rare class that has much.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.blas import get_blas_funcs
from scipy.linalg.lapack import dpotrf

from mask_torch.solvers import ridge, spectrum

SAMPLE = 1024
_FOLD = 2048  # rows are folded into the moments at least this many at a time
_ROUNDING = {"float32": 1e-8, "float64": 1e-14}  # of a matrix of products, relative to its trace


class Rows(NamedTuple):
    features: np.ndarray  # (n, width)
    targets: np.ndarray  # (n, outputs)
    weights: np.ndarray  # (n,), above 0
    keys: np.ndarray  # (n,), uniform over the whole numbers of 64 bits

    def take(self, which: np.ndarray) -> "Rows":
        return Rows(*(column[which] for column in self))

    def sampled(self) -> np.ndarray:
        """The positions of the sample, in the order of drawing."""
        return np.argsort(self._waits(), kind="stable")[:SAMPLE]

    def standing(self) -> np.ndarray:
        """For a sample of more rows: weights with which it counts as a uniform sample would."""
        chances = np.minimum(self.weights * self._waits().max(), 1)
        return self.weights / chances / np.mean(1 / chances)

    def _waits(self) -> np.ndarray:
        return (self.keys + 0.5) / 2.0**64 / self.weights


@dataclass(eq=False)
class Moments:
    """Weighted sums over rows of features less `origin`, which keeps the products small."""

    origin: np.ndarray  # (width,)
    total: float
    features: np.ndarray  # (width,)
    targets: np.ndarray  # (outputs,)
    products: np.ndarray  # (width, outputs)
    squares: np.ndarray  # (width, width), in the upper triangle

    def add(self, rows: Rows) -> None:
        shifted = rows.features - self.origin
        self.total += float(rows.weights.sum())
        self.targets += rows.weights @ rows.targets
        sides = np.column_stack([rows.targets, np.ones(len(shifted))]) * rows.weights[:, None]
        sums = shifted.T @ sides.astype(shifted.dtype)
        self.products += sums[:, :-1]
        self.features += sums[:, -1]
        shifted *= np.sqrt(rows.weights[:, None])
        self.squares += get_blas_funcs("syrk", [shifted])(1, shifted.T)


@dataclass(eq=False)
class History:
    """All that ridge regression needs of the rows so far."""

    waiting: list[Rows] = field(default_factory=list)
    moments: Moments | None = None
    sample: Rows | None = None  # of the rows in the moments

    def __bool__(self) -> bool:
        return bool(self.waiting) or self.moments is not None

    def copy(self) -> "History":
        return History(list(self.waiting), deepcopy(self.moments), self.sample)

    def add(self, rows: Rows) -> None:
        self.waiting.append(rows)
        count, width = sum(len(part.keys) for part in self.waiting), rows.features.shape[1]
        if count > (max(width, SAMPLE) if self.moments is None else _FOLD):
            self._fold()

    def solve(self, penalties: np.ndarray | None) -> "Solution":
        if self.moments is not None and self.waiting:
            self._fold()
        if self.sample is None:
            self.waiting = [rows] = [_joined(self.waiting)]
            chosen = rows.sampled()
        sample = rows.take(chosen) if self.sample is None else self.sample
        gram = sample.features @ sample.features.T
        is_all = self.moments is None and len(chosen) == len(rows.keys)
        standing = sample.weights if is_all else sample.standing()
        axes = spectrum.of_gram(gram, None, standing)
        small = ridge.solve(axes, sample.targets, standing, penalties)
        if self.moments is not None:
            alpha, weights, offset, freedom = _primal(self.moments, small.alpha, sample)
        elif not is_all:
            alpha, weights, offset, freedom = _dual(rows, small.alpha, chosen)
        else:
            whole = small._replace(weights=sample.features.T @ small.weights)
            return Solution(whole, sample, standing, gram, axes, small)
        freedom = np.maximum(freedom, 1e-12)
        residuals = (sample.targets - sample.features @ weights - offset) / freedom[:, None]
        whole = ridge.Ridge(alpha, weights, offset, sample.targets - residuals, freedom)
        return Solution(whole, sample, standing, gram, axes, small)

    def _fold(self) -> None:
        rows, self.waiting = _joined(self.waiting), []
        if self.moments is None:
            width, outputs = rows.features.shape[1], rows.targets.shape[1]
            sums = np.zeros(width), np.zeros(outputs), np.zeros((width, outputs))
            squares = np.zeros((width, width), order="F")
            self.moments = Moments(rows.features.mean(axis=0), 0.0, *sums, squares)
        self.moments.add(rows)
        rows = rows.take(rows.sampled())
        rows = rows if self.sample is None else _joined([self.sample, rows])
        self.sample = rows.take(rows.sampled())


class Solution(NamedTuple):
    whole: ridge.Ridge  # on features, from all rows; its held-out values are the sample's
    sample: Rows
    standing: np.ndarray  # the weights with which the sample stands for all rows
    gram: np.ndarray  # of the sample
    spectrum: spectrum.Spectrum  # of that
    small: ridge.Ridge  # from the sample alone


def footprint(count: int, width: int, outputs: int) -> int:
    """The bytes that a `History` needs at its peak, for `count` rows of float32."""
    held = min(count, width + _FOLD)
    return 8 * held * width + 16 * min(count, width) ** 2 + 32 * (held + width) * outputs


def _joined(parts: list[Rows]) -> Rows:
    return parts[0] if len(parts) == 1 else Rows(*map(np.concatenate, zip(*parts, strict=True)))


class _Fit(NamedTuple):
    alpha: float
    weights: np.ndarray
    offset: np.ndarray
    freedom: np.ndarray  # of the sample


def _primal(moments: Moments, alpha: float, sample: Rows) -> _Fit:
    shift, mean = moments.features / moments.total, moments.targets / moments.total
    centre = moments.origin + shift

    def scatter() -> np.ndarray:
        return get_blas_funcs("syr", [shift])(-moments.total, shift, a=moments.squares)

    factor, alpha = _cholesky(scatter, alpha, sample.features.dtype)
    products = moments.products - np.outer(moments.features, mean)
    weights = cho_solve((factor, False), products, check_finite=False)
    solved = solve_triangular(factor, (sample.features - centre).T, "T", check_finite=False)
    leverage = 1 / moments.total + (solved**2).sum(axis=0)
    return _Fit(alpha, weights, mean - centre @ weights, 1 - sample.weights * leverage)


def _dual(rows: Rows, alpha: float, chosen: np.ndarray) -> _Fit:
    shares, roots = rows.weights / rows.weights.sum(), np.sqrt(rows.weights[:, None])
    centre, mean = shares.astype(rows.features.dtype) @ rows.features, shares @ rows.targets
    centred = rows.features - centre
    centred *= roots
    # The intercept is a constant feature, of any size: the centred targets have no part along it.
    size = rows.weights.mean()

    def gram() -> np.ndarray:
        upper = get_blas_funcs("syrk", [centred])(1, centred.T, trans=1).astype(np.float64)
        return get_blas_funcs("syr", [upper])(size, np.sqrt(shares), a=upper, overwrite_a=True)

    factor, alpha = _cholesky(gram, alpha, centred.dtype)
    amounts = cho_solve((factor, False), (rows.targets - mean) * roots, check_finite=False)
    weights = (centred.T @ amounts.astype(centred.dtype)).astype(np.float64)
    units = np.zeros((len(shares), len(chosen)), order="F")
    units[chosen, np.arange(len(chosen))] = 1
    solved = solve_triangular(factor, units, "T", overwrite_b=True, check_finite=False)
    freedom = alpha * ((solved**2).sum(axis=0) - shares[chosen] / (size + alpha))
    return _Fit(alpha, weights, mean - centre @ weights, freedom)


def _cholesky(
    make_upper: Callable[[], np.ndarray], alpha: float, dtype: np.dtype
) -> tuple[np.ndarray, float]:
    """Of the matrix + alpha I; and alpha, raised to the rounding of products in `dtype`.

    Among copies of a few rows the roundings do not cancel, so alpha may have to rise further.
    """
    while True:
        diagonal = np.einsum("ii->i", upper := make_upper())
        if not np.isfinite(trace := diagonal.sum()):
            raise ValueError("the features' products overflow: set normalize=True")
        diagonal += (alpha := float(max(alpha, _ROUNDING[dtype.name] * trace)))
        factor, failed = dpotrf(upper, overwrite_a=True)
        if not failed:
            return factor, alpha
        alpha *= 10
