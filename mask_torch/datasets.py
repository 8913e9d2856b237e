"""The synthetic data of the paper's Figure 1."""

import numpy as np

from mask_torch.checks import check_count, check_number

Seed = int | np.random.Generator | np.random.RandomState | None


def make_ode_sequences(
    n_per_class: int = 100, *, length: int = 30, drop: float = 0.2, random_state: Seed = None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Two classes of solutions of a Cauchy-Euler difference equation, with steps dropped.

    From three starting values, x_t = 2 x_(t-1) - x_(t-2) + (a1 / t) x_(t-2)
    + (a0 / t^2) (x_(t-1) - x_(t-2)). The classes differ in a0, a1 and the start. Each sequence is
    scaled to unit norm, and then each step is dropped with probability `drop`.

    Returns:
        A list of 2 * n_per_class arrays (T, 1), and their labels, 0 and then 1.

    Examples:
        >>> X, y = make_ode_sequences(2, drop=0, random_state=0)
        >>> X[0].shape, y.tolist()
        ((30, 1), [0, 0, 1, 1])
    """
    n, length = check_count("n_per_class", n_per_class), check_count("length", length, least=3)
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31 - 1))
    rng = np.random.default_rng(random_state)
    a0 = np.concatenate([rng.normal(0, 0.05, n), rng.normal(0, 0.1, n)])
    a1 = np.concatenate([rng.normal(-4, 2, n), rng.normal(-20, 1, n)])
    x = np.empty((2 * n, length))
    x[:n, :3], x[n:, :3] = rng.normal(size=(n, 3)), (2, -1, 1)
    for t in range(4, length + 1):
        last, before = x[:, t - 2], x[:, t - 3]
        x[:, t - 1] = 2 * last - before + a1 / t * before + a0 / t**2 * (last - before)
    return scale_and_drop(x, drop, rng), np.repeat([0, 1], n)


def scale_and_drop(x: np.ndarray, drop: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Scale the rows of `x` to unit norm and drop steps, keeping at least one of each row."""
    if check_number("drop", drop) >= 1:
        raise ValueError(f"drop must be below 1; got {drop!r}")
    x = x / np.linalg.norm(x, axis=1, keepdims=True)
    draws = rng.random(x.shape)
    kept = (draws >= drop) | (draws == draws.max(axis=1, keepdims=True))
    return [row[keep, None] for row, keep in zip(x, kept, strict=True)]
