"""The one or two sides of a call, checked against each other."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from mask_torch.kernel.steps import Steps
from mask_torch.sequences.convert import as_ragged, check_channels
from mask_torch.sequences.ragged import Ragged


class Encoded(NamedTuple):
    """What `RNTK.encode` gives: all that the kernel needs from each sequence alone."""

    steps: Steps
    norms: Tensor | None  # (N,): the sums of each sequence with itself, if the kernel normalises
    dtype: torch.dtype  # of results
    device: torch.device | None = None  # of results, if it is not that of the steps


def ragged_sides(
    X: Any, Y: Any, lengths: Any, y_lengths: Any, channels_first: bool, paired: bool
) -> list[Ragged]:
    x = as_ragged(X, lengths, channels_first=channels_first)
    if Y is None and y_lengths is not None:
        raise ValueError("y_lengths was given without Y")
    if Y is None or (Y is X and y_lengths is lengths):
        return [x]
    try:
        y = as_ragged(Y, y_lengths, channels_first=channels_first)
    except ValueError as error:
        raise ValueError(f"in Y, {error}") from None
    check_channels(x, y)
    if x.values.device != y.values.device:
        raise ValueError(f"X is on {x.values.device} and Y is on {y.values.device}")
    _check_counts(x, y, paired)
    return [x, y]


def encoded_sides(X: Any, Y: Any, paired: bool) -> list[Encoded]:
    sides = [X] if Y is None or Y is X else [X, Y]
    if not all(isinstance(side, Encoded) for side in sides):
        raise ValueError("X and Y must both come from encode(), or neither")
    x, y = sides[0].steps.features, sides[-1].steps.features
    if len({(side.values.shape[1:], side.values.dtype, side.values.device) for side in (x, y)}) > 1:
        raise ValueError("X and Y were encoded with other channels, settings, precision or device")
    _check_counts(x, y, paired)
    return sides


def _check_counts(x: Ragged, y: Ragged, paired: bool) -> None:
    if paired and len(x) != len(y):
        raise ValueError(f"paired needs as many sequences in X as in Y; got {len(x)} and {len(y)}")
