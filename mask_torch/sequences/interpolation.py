"""Read sequences between their steps, and across their missing values."""

import torch
from torch import Tensor

from mask_torch.sequences.ragged import Grid, Ragged, concatenate, is_vmapped

_CHUNK_VALUES = 2**18


def has_missing(x: Ragged) -> bool:
    """Whether x holds NaN. A sum shows that without a mask as large as x."""
    return not is_vmapped(x.values) and bool(x.values.sum().isnan())


def parts_of(x: Ragged) -> list[Ragged]:
    """x in consecutive parts whose temporary arrays stay in a CPU's cache."""
    if not x.values.is_cpu:
        return [x]
    return [x[rows] for rows in x.chunks(_CHUNK_VALUES // max(4, x.values.shape[1]))]


def interpolated(x: Ragged) -> Ragged:
    """x with its missing values interpolated, as if its steps were even."""
    if not has_missing(x):
        return x

    def fill(part: Ragged) -> Ragged:
        rows = torch.arange(len(part.values), device=part.values.device)
        return part.with_values(read_at(part, rows.double(), rows, rows * 0.0, part.grid()))

    return concatenate([fill(part) for part in parts_of(x)])


def read_at(x: Ragged, places: Tensor, rows: Tensor, past: Tensor, new: Grid) -> Tensor:
    """Each channel at the points of the grid `new`, linear between its own measured values.

    The first and the last of those are held. A channel that a sequence lacks stays NaN.

    Args:
        places: (S,) the times of the steps of x, which rise within each sequence.
        rows, past: (G,) the last step at or before each point, and the time since that step.
    """
    values, grid = x.values, x.grid()
    first, last = (new.each(end)[:, None] for end in (grid.starts, grid.starts + grid.counts - 1))
    here = rows[:, None]
    left, right, measured = here, (here + 1).minimum(last), None
    if has_missing(x):
        absent, steps = values.isnan().T.contiguous(), torch.arange(len(values), device=here.device)
        left = steps.masked_fill(absent, -1).cummax(dim=1).values.T[rows]
        later = steps.masked_fill(absent, len(values)).flip(1).cummin(dim=1).values.flip(1)
        right = later.T[right[:, 0]]
        left, right = left.where(left >= first, right), right.where(right <= last, left)
        measured = (left <= last) & (right >= first)
        left, right = left.where(measured, here), right.where(measured, here)
        values = values.nan_to_num()
    start, end = places.take(left), places.take(right)
    share = (places.take(here) - start + past[:, None]) / (end - start).where(
        end > start, torch.inf
    )
    before, after = (values.gather(0, at.expand(-1, values.shape[1])) for at in (left, right))
    result = torch.lerp(before.double(), after.double(), share).to(values.dtype)
    return result if measured is None else result.where(measured, torch.nan)
