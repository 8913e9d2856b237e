"""A batch of sequences of unequal length, without padding."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor


class Grid:
    """Where the steps of N sequences stand when they lie end to end, as tensors on a device.

    Attributes:
        lengths: (N,) on the host, where the work is planned.
        size: S, their sum.
    """

    def __init__(
        self, lengths: np.ndarray, device: torch.device, counts: Tensor | None = None
    ) -> None:
        self.lengths, self.device, self.size = lengths, device, int(lengths.sum())
        self._counts = counts

    def __len__(self) -> int:
        return len(self.lengths)

    def derived(self, rule: Callable[[Any], Any]) -> "Grid":
        """The grid of the lengths `rule(lengths)`. A device applies the rule to its own copy."""
        counts = None if self.device.type == "cpu" else rule(self.counts)
        return Grid(rule(self.lengths), self.device, counts)

    @property
    def counts(self) -> Tensor:
        """The lengths on the device, (N,)."""
        if self._counts is None:
            self._counts = torch.tensor(self.lengths, device=self.device)
        return self._counts

    @cached_property
    def starts(self) -> Tensor:
        """The first row of each sequence, (N,)."""
        return self.counts.cumsum(0) - self.counts

    @cached_property
    def owners(self) -> Tensor:
        """The sequence that each row belongs to, (S,)."""
        return torch.repeat_interleave(self.counts, output_size=self.size)

    @cached_property
    def positions(self) -> Tensor:
        """The step of each row within its sequence, (S,)."""
        return torch.arange(self.size, device=self.device) - self.each(self.starts)

    def each(self, values: Tensor) -> Tensor:
        """From one value a sequence (N, ...) to one a step (S, ...)."""
        return values.index_select(0, self.owners)

    def sums(self, values: Tensor) -> Tensor:
        """From (S, m) to (N, m). No sequence's size affects the rounding of another's sum."""
        owners = self.owners[:, None].expand_as(values)
        return values.new_zeros(len(self), values.shape[1]).scatter_add(0, owners, values)

    def means(self, values: Tensor) -> Tensor:
        return self.sums(values) / self.counts[:, None]

    def ragged(self, values: Tensor) -> "Ragged":
        return Ragged(values, self.lengths, self)


@dataclass(frozen=True, eq=False)
class Ragged:
    """N sequences, end to end. The lengths stay on the host, where the work is planned.

    Any `gaps` and `facts` travel with their steps and sequences. `views/cleaning.py` reads them.
    """

    values: Tensor  # (S, ...), with S the sum of the lengths
    lengths: np.ndarray  # (N,) int64
    known_grid: Grid | None = field(default=None, repr=False)
    gaps: Tensor | None = None  # (S,): a measure of the time before each step
    facts: Tensor | None = None  # (N, F): numbers that describe whole sequences

    def __post_init__(self) -> None:
        lengths = np.asarray(self.lengths, dtype=np.int64)  # their products overflow int32
        if lengths.strides[0] < 0:  # which torch refuses
            lengths = lengths.copy()
        object.__setattr__(self, "lengths", lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths, dtype=np.int64) - self.lengths

    def grid(self) -> Grid:
        """The layout on the values' device. Sequences that a grid made reuse its tensors."""
        known = self.known_grid
        if known is not None and known.device == self.values.device:
            return known
        return Grid(self.lengths, self.values.device)

    def owners(self) -> np.ndarray:
        """The sequence that each row belongs to, (S,)."""
        return np.repeat(np.arange(len(self), dtype=np.int64), self.lengths)

    def positions(self) -> np.ndarray:
        """The step of each row within its sequence, (S,)."""
        return np.arange(len(self.values), dtype=np.int64) - np.repeat(self.starts, self.lengths)

    def index(self, array: np.ndarray) -> Tensor:
        """A host array, on the values' device."""
        return torch.as_tensor(array, device=self.values.device)

    def unbind(self) -> list[Tensor]:
        return list(self.values.split(self.lengths.tolist()))

    def with_values(self, values: Tensor) -> "Ragged":
        return Ragged(values, self.lengths, self.known_grid, self.gaps, self.facts)

    def with_extras(self, **extras: Any) -> "Ragged":
        """With other `gaps` or `facts`."""
        return replace(self, **extras)

    def gaps_or_even(self) -> Tensor:
        """The gaps; without any, 1 before each step but the first."""
        return (self.grid().positions > 0).double() if self.gaps is None else self.gaps

    def tensors(self) -> list[Tensor]:
        """The values, and any gaps and facts."""
        return [tensor for tensor in (self.values, self.gaps, self.facts) if tensor is not None]

    def to(self, device: torch.device | str) -> "Ragged":
        return self._mapped(lambda tensor: tensor.to(device))

    def clone(self) -> "Ragged":
        return self._mapped(Tensor.clone)

    def detach(self) -> "Ragged":
        return self._mapped(Tensor.detach)

    def windows(self, starts: np.ndarray, lengths: np.ndarray) -> "Ragged":
        """Runs of rows, as sequences."""
        rows, owners = self.index(_runs(starts, lengths)), None
        if self.facts is not None:
            owners = self.index(np.searchsorted(self.starts, starts, side="right") - 1)
        return self._part(rows, owners, lengths)

    def rows_of(self, which: np.ndarray) -> np.ndarray:
        """The rows of some sequences, end to end."""
        return _runs(self.starts[which], self.lengths[which])

    def __getitem__(self, which: slice | np.ndarray) -> "Ragged":
        """Some of the sequences. Consecutive ones share their memory with the whole."""
        if isinstance(which, slice) and which == slice(0, len(self)):
            return self
        starts, lengths = self.starts[which], self.lengths[which]
        if isinstance(which, slice) and which.step is None and len(starts):
            return self._part(slice(starts[0], starts[-1] + lengths[-1]), which, lengths)
        return self.windows(starts, lengths)

    def reversed(self) -> "Ragged":
        grid = self.grid()
        return grid.ragged(self.values[grid.each(grid.starts + grid.counts - 1) - grid.positions])

    def chunks(self, steps: int, most: int | None = None) -> list[slice]:
        """Consecutive groups of about `steps` steps, and of at most `most` sequences."""
        groups, first = [], 0
        while first < len(self):
            end = int(np.searchsorted(self.starts, self.starts[first] + max(steps, 1)))
            groups.append(slice(first, min(end, first + (most or len(self)))))
            first = groups[-1].stop
        return groups

    def _part(self, rows: Any, owners: Any, lengths: np.ndarray) -> "Ragged":
        gaps = None if self.gaps is None else self.gaps[rows]
        facts = None if self.facts is None else self.facts[owners]
        return Ragged(self.values[rows], lengths, None, gaps, facts)

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> "Ragged":
        gaps, facts = (None if own is None else function(own) for own in (self.gaps, self.facts))
        return Ragged(function(self.values), self.lengths, self.known_grid, gaps, facts)


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    shifts = np.repeat(starts - (np.cumsum(lengths, dtype=np.int64) - lengths), lengths)
    return np.arange(len(shifts), dtype=np.int64) + shifts


def concatenate(parts: list[Ragged]) -> Ragged:
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([part.lengths for part in parts])
    gaps = facts = None
    if any(part.gaps is not None for part in parts):
        gaps = torch.cat([part.gaps_or_even() for part in parts])
    if parts[0].facts is not None:
        facts = torch.cat([cast(Tensor, part.facts) for part in parts])
    return Ragged(torch.cat([part.values for part in parts]), lengths, None, gaps, facts)


def is_vmapped(tensor: Tensor) -> bool:
    """Whether `torch.vmap` maps over this tensor, so that no branch may depend on its values."""
    functorch = torch._C._functorch
    while functorch.is_functorch_wrapped_tensor(tensor):
        if functorch.is_batchedtensor(tensor):
            return True
        tensor = functorch.get_unwrapped(tensor)
    return False


def to_host(tensor: Tensor) -> np.ndarray:
    """A small tensor as an array. Under `torch.func`, `.numpy()` finds no storage to share."""
    if torch._C._are_functorch_transforms_active():
        return np.array(tensor.tolist())
    return tensor.detach().cpu().numpy()
