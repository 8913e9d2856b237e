"""Sums over rows of features, and the Cholesky factors of their matrices."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

_BAND = 384  # rows of a triangle that one matrix product fills
_ROUNDING = {torch.float32: 1e-8, torch.float64: 1e-14}  # of products, relative to their trace


@dataclass(eq=False)
class Moments:
    """Weighted sums over rows of features less `origin`, which keeps the products small."""

    origin: Tensor  # (width,), in the features' dtype. The sums are float64
    total: float
    features: Tensor  # (width,)
    targets: Tensor  # (outputs,)
    products: Tensor  # (width, outputs)
    squares: Tensor  # (width, width), in the upper triangle

    def __post_init__(self) -> None:
        self.move(self.origin.device if isinstance(self.origin, Tensor) else torch.device("cpu"))

    @classmethod
    def empty(cls, origin: Tensor, outputs: int) -> "Moments":
        width = len(origin)
        shapes = (width,), (outputs,), (width, outputs), (width, width)
        return cls(origin, 0.0, *(origin.new_zeros(s, dtype=torch.float64) for s in shapes))

    def move(self, device: torch.device) -> None:
        """This also makes tensors of the arrays that a saved model gives."""
        for name in ("origin", "features", "targets", "products", "squares"):
            setattr(self, name, torch.as_tensor(getattr(self, name), device=device))

    def add(self, features: Tensor, targets: Tensor, weights: Tensor, total: float) -> None:
        """`total` is the sum of the `weights`."""
        shifted, weighted = features - self.origin, targets * weights[:, None]
        sums = shifted.T @ torch.column_stack([weighted, weights]).to(shifted.dtype)
        self.total += total
        self.targets += weighted.sum(0)
        self.products += sums[:, :-1]
        self.features += sums[:, -1]
        add_products(self.squares, shifted.mul_(weights.sqrt().to(shifted.dtype)[:, None]).T)


class Pooled:
    """Ridge regression at one penalty on the rows of several `Moments` with one origin."""

    def __init__(self, parts: list[Moments], alpha: float) -> None:
        origin, self.total = parts[0].origin, sum(part.total for part in parts)
        features, targets, products = (
            torch.stack([getattr(part, name) for part in parts]).sum(0)
            for name in ("features", "targets", "products")
        )
        shift, self.mean = features / self.total, targets / self.total

        def scatter(_: float) -> Tensor:
            upper = torch.addr(parts[0].squares, features, shift, alpha=-1).contiguous()
            for part in parts[1:]:
                upper += part.squares
            return upper

        trace = sum(part.squares.diagonal().sum() for part in parts) - features @ shift
        self.factor, self.alpha = cholesky(scatter, alpha, float(trace), origin.dtype)
        self.centre = origin + shift
        self.weights = solve_with(self.factor, products - features.outer(self.mean))
        self.offset = self.mean - self.centre @ self.weights

    def predict(self, features: Tensor) -> Tensor:
        return features.double() @ self.weights + self.offset

    def hat_factors(self, features: Tensor, roots: Tensor) -> Tensor:
        """Z, with Z @ Z.T the block of H for these rows. `roots` (n, 1) are of their weights."""
        solved = (features - self.centre).mul_(roots).T
        torch.linalg.solve_triangular(self.factor, solved, upper=False, out=solved)
        return torch.column_stack([solved.T, roots / math.sqrt(self.total)])


def add_products(upper: Tensor, rows: Tensor) -> Tensor:
    """Add rows @ rows.T to the upper triangle. Torch has no product that skips the other half."""
    for top in range(0, len(rows), _BAND):
        upper[top : top + _BAND, top:] += rows[top : top + _BAND] @ rows[top:].T
    return upper


def cholesky(
    make_upper: Callable[[float], Tensor], alpha: float, trace: float, dtype: torch.dtype
) -> tuple[Tensor, float]:
    """The lower factor of a matrix + alpha I; and alpha, raised to the rounding of `dtype`.

    `make_upper(alpha)` gives a new matrix, which is overwritten. Among copies of a few rows the
    roundings do not cancel, so alpha may have to rise further.
    """
    if not math.isfinite(trace):
        raise ValueError("the features' products overflow: set normalize=True")
    alpha = max(alpha, _ROUNDING[dtype] * trace)
    while True:
        lower = make_upper(alpha).T  # in LAPACK's order, so that it is factored in place
        lower.diagonal().add_(alpha)
        failed = lower.new_empty((), dtype=torch.int32)
        torch.linalg.cholesky_ex(lower, out=(lower, failed))
        if not failed:
            return lower, alpha
        alpha *= 10


def solve_with(lower: Tensor, right: Tensor) -> Tensor:
    """As `torch.cholesky_solve`, which copies the factor."""
    halfway = torch.linalg.solve_triangular(lower, right.to(lower.dtype), upper=False)
    return torch.linalg.solve_triangular(lower.T, halfway, upper=True)
