"""Some sequences, with the work that their views share."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from mask_torch.sequences.ragged import Ragged
from mask_torch.threads import in_threads

Result = TypeVar("Result")

_FLAT = 1e-6  # a sequence that varies by less than this many units is not magnified further
_BATCH_STEPS = 2**15  # of one channel: the views' arrays then stay in a cache
_BATCH_SEQUENCES = 512


class Grid(NamedTuple):
    """Where the steps of sequences of some lengths (N,) stand, end to end."""

    lengths: np.ndarray
    starts: np.ndarray  # (N,)
    positions: np.ndarray  # (S,), within each sequence

    @classmethod
    def of(cls, lengths: np.ndarray) -> "Grid":
        ends = lengths.cumsum(dtype=np.int64)
        starts = ends - lengths
        return cls(lengths, starts, np.arange(ends[-1], dtype=np.int64) - starts.repeat(lengths))

    def each(self, values: np.ndarray) -> np.ndarray:
        """From one value a sequence (..., N) to one a step (..., S)."""
        return values.repeat(self.lengths, axis=-1)

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=-1) / self.lengths

    def ragged(self, steps: np.ndarray) -> Ragged:
        return Ragged(torch.from_numpy(steps), self.lengths)


class Batch:
    """Arrays here are float64 and (channels, steps), so that NumPy's loops run along time."""

    def __init__(self, x: Ragged) -> None:
        self.grid = grid = Grid.of(x.lengths)
        self.values = np.ascontiguousarray(x.values.numpy().T, np.float64)
        first = self.values[:, grid.starts]
        self.centred = self.values - grid.each(first)  # so a constant becomes exactly 0
        shift = grid.means(self.centred)
        self.centred -= grid.each(shift)
        self.means = first + shift
        self._shared: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.grid.lengths)

    def shared(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """`compute()`, for the first view that asks with this key."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def pooled(self, scale: int) -> tuple[np.ndarray, Grid]:
        """The centred values, averaged over equal spans of about `scale` steps."""
        if scale == 1:
            return self.centred, self.grid
        lengths = self.grid.lengths
        return self.shared(
            ("pooled", scale), lambda: self.resampled(pooled_lengths(lengths, scale))
        )

    def running_sums(self) -> np.ndarray:
        """Of the centred values before each step, (m, S + 1). Each sequence adds up to 0."""
        start = np.zeros((len(self.centred), 1))
        return self.shared("sums", lambda: np.hstack([start, self.centred.cumsum(axis=1)]))

    def amplitudes(self, unit: np.ndarray) -> np.ndarray:
        """Each sequence's root mean square around its own mean, in the channels' units, (N,)."""

        def measure() -> np.ndarray:
            squares = np.square(self.centred / unit[:, None]).mean(axis=0)
            return np.sqrt(self.grid.means(squares) + _FLAT**2)

        return self.shared(("amplitudes", unit.tobytes()), measure)

    def resampled(self, lengths: np.ndarray) -> tuple[np.ndarray, Grid]:
        """The centred values, averaged over `lengths` (N,) equal spans."""
        old, new = self.grid, Grid.of(lengths)
        spans = new.each(old.lengths / new.lengths)
        edges = new.positions * spans  # a step on an edge is shared
        whole = edges.astype(np.int64)
        rows, sums = whole + new.each(old.starts), self.running_sums()
        before = sums.take(rows, axis=1) + (edges - whole) * self.centred.take(rows, axis=1)
        return (np.hstack([before[:, 1:], sums[:, -1:]]) - before) / spans, new


class View(Protocol):
    """One way of preparing sequences for a network."""

    @property
    def scale(self) -> int:
        """The input steps between two values that the network sees together."""

    @property
    def pooling(self) -> int:
        """The input steps that are averaged."""

    def __call__(self, batch: Batch) -> Ragged:
        """The prepared sequences, in float64."""

    def lengths(self, lengths: np.ndarray) -> np.ndarray:
        """Those of the prepared sequences."""

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each prepared step starts and ends within its sequence, in input steps."""


def pooled_lengths(lengths: np.ndarray, scale: int) -> np.ndarray:
    return np.maximum(1, (lengths + scale // 2) // scale)


def over_batches(function: Callable[[Batch], Result], x: Ragged) -> list[Result]:
    return over_slices(lambda rows: function(Batch(x[rows])), x)


def over_slices(function: Callable[[slice], Result], x: Ragged) -> list[Result]:
    """`function` of consecutive parts of x, on threads. The parts depend on x alone."""
    steps = _BATCH_STEPS * 8 // (7 + x.values.shape[1])
    steps = min(steps, max(steps // 8, x.values.shape[0] // 8))
    return in_threads(function, x.chunks(steps, _BATCH_SEQUENCES))
