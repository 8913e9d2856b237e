"""The mean course of training sequences that resemble each other, which shapes their gaps."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.fingerprints import fingerprints
from mask_torch.sequences.ragged import Ragged

_POINTS = 512  # of a course, at most
_FEWEST, _MOST, _VALUES = 16, 256, 2**16  # the sequences that it is measured on, and their size
_ALIKE = 0.3  # of a channel's variance within sequences must follow the course, for it to count
_ROUNDS = 6


def fit_course(x: Ragged, read: Callable[[Ragged, Tensor | None], Ragged]) -> Tensor | None:
    """(K, m), or None if the sequences have no common course.

    `read` gives sequences at even times, given a course. Each round takes their mean as the next.
    """
    if len(x) < _FEWEST:
        return None
    count = int(np.clip(_VALUES * len(x) / x.values.numel(), _FEWEST, _MOST))
    x = x[np.argsort(fingerprints(x.with_extras(gaps=None, facts=None)))[:count]]
    even = read(x, None)
    size = int(np.clip(np.median(even.lengths), 2, _POINTS))
    curves = _centred_curves(even, size)
    course = curves.mean(dim=0)
    alike = course.square().sum(dim=0) > _ALIKE * curves.square().sum(dim=1).mean(dim=0)
    if not alike.any():
        return None
    for _ in range(_ROUNDS):
        course = _centred_curves(read(x, course * alike), size).mean(dim=0)
    return course * alike


def on_course(course: Tensor, parts: Tensor) -> Tensor:
    """The course at these parts (n,) of a sequence's span, from 0 to 1, as (n, m)."""
    course, places = course.to(parts), parts * (len(course) - 1)
    rows = places.detach().long().clamp_max(len(course) - 2)
    return torch.lerp(course[rows], course[rows + 1], (places - rows)[:, None])


def _centred_curves(x: Ragged, size: int) -> Tensor:
    """Each sequence at `size` even points, less its mean, (N, size, m)."""
    grid, values = x.grid(), x.values.double()
    places = torch.linspace(0, 1, size).to(values) * (grid.counts[:, None] - 1)
    rows = grid.starts[:, None] + places.long()
    later = (rows + 1).minimum((grid.starts + grid.counts - 1)[:, None])
    curves = torch.lerp(values[rows], values[later], places.frac()[..., None])
    return curves - curves.mean(dim=1, keepdim=True)
