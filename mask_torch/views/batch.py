"""Some sequences, with the work that their views share."""

from collections.abc import Callable, Hashable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel import backends
from mask_torch.kernel.cache import Cache
from mask_torch.sequences.ragged import Grid, Ragged
from mask_torch.threads import in_threads
from mask_torch.views.part import Part

Result = TypeVar("Result")

FLAT = 1e-6  # a sequence that varies by less than this many units is not magnified further
_BATCH_STEPS = 2**15  # of one channel: the views' arrays then stay in a cache
_BATCH_SEQUENCES = 512
_DEVICE_BATCHES = 64  # of the CPU make one of an accelerator, whose views then take about 1 GB


class Batch:
    """The views compute in float64, whatever the precision of the cells is.

    Attributes:
        values: (S, m).
        means: (N, m), of each sequence.
        centred: the values less their sequence's mean.
        loops: `views/loops.py` if its loops may stand in for the views' torch ops, or else None.
    """

    def __init__(
        self, x: Ragged, precision: torch.dtype = torch.float64, backend: str = "auto"
    ) -> None:
        self.grid, self.precision, self._shared = x.grid(), precision, Cache()
        self.gaps, self.facts = x.gaps, x.facts
        self.values = values = x.values.double().contiguous()
        self.loops: Any = None
        if values.is_cpu and backend in ("auto", "numba"):
            plain = not backends.is_differentiated(*x.tensors()) and backends.fused_cpu_works()
            self.loops = import_module("mask_torch.views.loops") if plain else None
        if self.loops:
            self.centred, self.means = self.loops.centred(values.detach(), x.lengths)
        else:
            first = values[self.grid.starts]
            changes = values - self.grid.each(first)  # so that a constant becomes exactly 0
            shift = self.grid.means(changes)
            self.centred, self.means = changes - self.grid.each(shift), first + shift

    def __len__(self) -> int:
        return len(self.grid)

    def shared(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """`compute()`, for the first view that asks with this key."""
        return self._shared.built(key, compute)

    def pooled(self, scale: int) -> tuple[Tensor, Grid]:
        """The centred values, averaged over equal spans of about `scale` steps."""
        if scale == 1:
            return self.centred, self.grid
        rule = partial(pooled_lengths, scale=scale)
        return self.shared(("pooled", scale), lambda: self.resampled(self.grid.derived(rule)))

    def amplitudes(self, unit: Tensor) -> Tensor:
        """Each sequence's root mean square around its own mean, in the channels' units, (N, 1)."""
        squares = self.grid.means((self.centred / unit).square().mean(dim=1, keepdim=True))
        return (squares + FLAT**2).sqrt()

    def resampled(self, new: Grid) -> tuple[Tensor, Grid]:
        """The centred values, averaged over equal spans. A step on an edge is shared."""
        old, values = self.grid, self.centred
        if self.loops:
            return self.loops.resampled(values, old.lengths, new.lengths), new
        steps, spans, first = (new.each(n) for n in (old.counts, new.counts, old.starts))
        sums = []
        for edges in (new.positions * steps, (new.positions + 1) * steps):
            whole, fraction = edges // spans, (edges % spans).double() / spans
            sums.append((whole, fraction[:, None] * values[first + whole.minimum(steps - 1)]))
        (start, before), (end, after) = sums
        owners = torch.repeat_interleave(end - start, output_size=old.size)
        totals = (after - before).scatter_add(0, owners[:, None].expand_as(values), values)
        return totals * (spans.double() / steps)[:, None], new


class View(Part):
    """One way of preparing sequences for a network: from a `Batch` to a `Ragged` in float64."""

    if TYPE_CHECKING:

        @property
        def scale(self) -> int:
            """The input steps between two values that the network sees together."""

        @property
        def pooling(self) -> int:
            """The input steps that are averaged."""

    def lengths(self, lengths: Any) -> Any:
        """The lengths of the prepared sequences, from an array or a tensor of the input's."""
        raise NotImplementedError

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each prepared step starts and ends within its sequence, in input steps."""
        raise NotImplementedError


def pooled_lengths(lengths: Any, scale: int) -> Any:
    return (lengths + scale // 2) // scale + (lengths < scale - scale // 2)  # one at least


def places(lengths: np.ndarray) -> np.ndarray:
    """The step of each row within its sequence, on the host."""
    starts = lengths.cumsum(dtype=np.int64) - lengths
    return np.arange(lengths.sum(), dtype=np.int64) - starts.repeat(lengths)


def over_slices(
    function: Callable[[slice], Result], x: Ragged, device: torch.device, hands: int = 8
) -> list[Result]:
    """`function` of consecutive parts of x, in batches that suit the device.

    On a CPU they run on threads, and can be dealt evenly to so many `hands`. There must be no
    gradients to record.
    """
    most, size = _BATCH_STEPS * 8 // (7 + x.values.shape[1]), x.values.shape[0]
    if device.type != "cpu":
        return [function(rows) for rows in x.chunks(most * _DEVICE_BATCHES)]
    steps = max(most // 8, -(-size // (hands * -(-size // (hands * most)))))
    return in_threads(function, [slice(0, 1)] if len(x) == 1 else x.chunks(steps, _BATCH_SEQUENCES))
