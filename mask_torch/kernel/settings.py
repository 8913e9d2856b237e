"""The kernel's settings, as the stages below the module see them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

SIGMAS = ("sigma_w", "sigma_u", "sigma_b", "sigma_v")
READOUTS = ("mean", "sum", "last")
ACTIVATIONS = ("relu", "erf")
KINDS = ("ntk", "nngp")
BACKENDS = ("auto", "torch", "numba", "triton")
PAPER: dict[str, Any] = {"sigma_w": 2.0, "sigma_u": 0.316, "sigma_b": 1e-5, "readout": "sum"}

# Every x against every y; the same with y equal to x; x[i] against y[i]; or every x against each
# step of every y.
Pairing = Literal["cross", "symmetric", "paired", "steps"]


def sums_shape(pairing: Pairing, n_x: int, n_y: int, y_values: Sequence[int]) -> tuple[int, ...]:
    """The shape of a back end's result. `y_values` is the shape (S, directions, F) of y."""
    if pairing == "steps":
        return n_x, y_values[1], y_values[0]
    return (n_x,) if pairing == "paired" else (n_x, n_y)


class Sigmas(NamedTuple):
    """0-d tensors."""

    w: Tensor
    u: Tensor
    b: Tensor
    v: Tensor


class Cell(NamedTuple):
    """All that the recursion over (t, t') needs to know, and where it finds a step's features.

    A step's columns are: omega; for erf, (kappa, h^2, gamma) of each layer; (a, b, c) of each
    upper layer; and last the first layer's (a, b, x...). `steps.py` defines them.
    """

    n_layers: int
    erf: bool
    ntk: bool
    last: bool

    def erf_columns(self, layer: int) -> slice:
        return slice(1 + 3 * layer, 4 + 3 * layer)

    def z_columns(self, layer: int) -> slice:
        start = 1 + 3 * self.n_layers * self.erf + 3 * ((layer or self.n_layers) - 1)
        return slice(start, start + 3 if layer else None)


class Network(NamedTuple):
    """A kernel's checked settings at one call."""

    sigmas: tuple[float | Tensor, ...]
    cell: Cell
    readout: str
    bidirectional: bool
    normalize: bool
    backend: str

    def sigma_values(self) -> tuple[float, ...]:
        return tuple(s.detach().item() if isinstance(s, Tensor) else s for s in self.sigmas)

    def sigmas_on(self, device: torch.device) -> Sigmas:
        """In float64. A parameter moves before it widens, as its own device may lack float64."""
        fill = partial(torch.full, (), dtype=torch.float64, device=device)  # which copies nothing
        return Sigmas(
            *[s.to(device).double() if isinstance(s, Tensor) else fill(s) for s in self.sigmas]
        )
