"""A batch of sequences of unequal length, without padding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Ragged:
    """N sequences, end to end. The lengths stay on the host, where the work is planned."""

    values: Tensor  # (S, ...), with S the sum of the lengths
    lengths: np.ndarray  # (N,) int64

    def __post_init__(self) -> None:
        # NumPy 1 on Windows makes int32 by default, in which products of lengths overflow.
        object.__setattr__(self, "lengths", np.asarray(self.lengths, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths, dtype=np.int64) - self.lengths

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
        return Ragged(values, self.lengths)

    def clone(self) -> "Ragged":
        return self.with_values(self.values.clone())

    def windows(self, starts: np.ndarray, lengths: np.ndarray) -> "Ragged":
        """Runs of rows, as sequences."""
        return Ragged(self.values[self.index(_runs(starts, lengths))], lengths)

    def rows_of(self, which: np.ndarray) -> np.ndarray:
        """The rows of some sequences, end to end."""
        return _runs(self.starts[which], self.lengths[which])

    def __getitem__(self, which: slice | np.ndarray) -> "Ragged":
        """Some of the sequences. Consecutive ones share their memory with the whole."""
        starts, lengths = self.starts[which], self.lengths[which]
        if isinstance(which, slice) and which.step is None and len(starts):
            return Ragged(self.values[starts[0] : starts[-1] + lengths[-1]], lengths)
        return self.windows(starts, lengths)

    def reversed(self) -> "Ragged":
        ends = np.repeat(self.starts + self.lengths - 1, self.lengths)
        return self.with_values(self.values[self.index(ends - self.positions())])

    def chunks(self, steps: int, most: int | None = None) -> list[slice]:
        """Consecutive groups of about `steps` steps, and of at most `most` sequences."""
        groups, first = [], 0
        while first < len(self):
            end = int(np.searchsorted(self.starts, self.starts[first] + max(steps, 1)))
            groups.append(slice(first, min(end, first + (most or len(self)))))
            first = groups[-1].stop
        return groups


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    shifts = np.repeat(starts - (np.cumsum(lengths, dtype=np.int64) - lengths), lengths)
    return np.arange(len(shifts), dtype=np.int64) + shifts


def concatenate(parts: list[Ragged]) -> Ragged:
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([part.lengths for part in parts])
    return Ragged(torch.cat([part.values for part in parts]), lengths)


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
