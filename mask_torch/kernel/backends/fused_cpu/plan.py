"""The arguments that the compiled functions share."""

from typing import NamedTuple

import numpy as np

STRIP = 64  # rows of x in hand at once, which share each load of a wide y
RUN = 32  # columns in hand at once; their cells are summed in float32, and the runs in float64


class Plan(NamedTuple):
    n_layers: int
    upper: int  # the column of the second layer's z
    first: int  # the column of the first layer's z
    ntk: float  # 1, or 0 for the NNGP kernel
    last: bool
    wide: bool


class Side(NamedTuple):
    """Some sequences, sorted by length."""

    values: np.ndarray  # (S, directions, F)
    starts: np.ndarray
    lengths: np.ndarray


class Work(NamedTuple):
    above: np.ndarray  # (T', 2 n_layers, LANES): r and u above the tile; column j is at j + 1
    beside: np.ndarray  # (n_layers, 2) tiles: r and u of the column before the run
    cells: np.ndarray  # (2, RUN) tiles: what the input adds to d and psi, and then r and u
    gaps: np.ndarray  # (STRIP, T' + 1, LANES), for wide input
    owners: np.ndarray  # (STRIP,): the row of the sums that each row of the strip adds to
    totals: np.ndarray  # (rows of a tile, 1, LANES) in float64
    stop: np.ndarray
