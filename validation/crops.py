"""Short stand-ins for the user's sequences. Finite networks need them short."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Crop:
    """`length` steps of a sequence, from step `start`. Sequences and steps count from 0."""

    sequence: int
    start: int
    length: int


def choose_crops(
    sequences: Sequence[Tensor], lengths: Sequence[int], rng: np.random.Generator
) -> list[Crop]:
    """A crop of each length at a random place, as far as the sequences are long enough."""
    available = np.array([len(steps) for steps in sequences], dtype=np.int64)
    uses = np.zeros_like(available)
    crops = []
    for wanted in lengths:
        length = min(wanted, int(available.max()))
        fitting = np.flatnonzero(available >= length)
        index = int(rng.choice(fitting[uses[fitting] == uses[fitting].min()]))
        uses[index] += 1
        crops.append(Crop(index, int(rng.integers(available[index] - length + 1)), length))
    return list(dict.fromkeys(crops))


def cut(sequences: Sequence[Tensor], crops: Sequence[Crop]) -> list[Tensor]:
    return _copies([sequences[c.sequence][c.start : c.start + c.length] for c in crops])


def thin(sequences: Sequence[Tensor], longest: int) -> list[Tensor]:
    """Keep every k-th step. One k serves all sequences, so their lengths still differ."""
    stride = math.ceil(np.quantile([len(steps) for steps in sequences], 0.75) / longest)
    return _copies([steps[::stride][:longest] for steps in sequences])


def fewer_channels(sequences: Sequence[Tensor]) -> list[Tensor]:
    """Rotate K steps of m > K channels into K channels, keeping every x . y / m.

    The rows of U are isotropic, so networks on the result have exactly the same distribution.
    """
    steps = torch.cat(list(sequences))
    rows, channels = steps.shape
    if channels <= rows:
        return list(sequences)
    rotated = torch.linalg.qr(steps.T, mode="r").R.T * math.sqrt(rows / channels)
    return list(rotated.split([len(sequence) for sequence in sequences]))


def _copies(pieces: list[Tensor]) -> list[Tensor]:
    dtype = reduce(torch.promote_types, (piece.dtype for piece in pieces))
    return [piece.detach().to(dtype, copy=True) for piece in pieces]
