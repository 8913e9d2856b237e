"""Ragged batches without padding: one row for each step of each sequence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, unpack_sequence

WITHOUT_FLOAT64 = frozenset({"mps"})


def as_sequences(sequences: Any) -> list[Tensor]:
    """Return floating-point tensors (T, m), none empty and all with the same m.

    Takes a list of arrays or tensors (T,) or (T, m), a `PackedSequence`, a nested tensor, or an
    array (N, T) or (N, T, m) whose sequences may end in all-NaN padding.
    """
    if isinstance(sequences, PackedSequence):
        sequences = unpack_sequence(sequences)
    elif isinstance(sequences, Tensor) and sequences.is_nested:
        sequences = sequences.unbind()
    elif isinstance(sequences, Tensor | np.ndarray):
        sequences = [_unpadded(_as_steps(row, i)) for i, row in enumerate(sequences)]
    result = [_as_steps(sequence, i) for i, sequence in enumerate(sequences)]
    if not result:
        raise ValueError("there are no sequences")
    for index, steps in enumerate(result):
        if steps.numel() == 0:
            raise ValueError(f"sequence {index} is empty")
        if steps.shape[1] != result[0].shape[1]:
            raise ValueError(
                f"sequence {index} has shape {tuple(steps.shape)} but sequence 0 has "
                f"{tuple(result[0].shape)}: each must be (steps, channels), with equal channels"
            )
    return result


def network_device(device: torch.device) -> torch.device:
    """Where networks run for sequences on `device`. They may need float64, which MPS lacks."""
    return torch.device("cpu") if device.type in WITHOUT_FLOAT64 else device


def require_finite(sequences: Sequence[Tensor]) -> None:
    chunk = 1024  # One test for many sequences, without copying them all at once.
    for first in range(0, len(sequences), chunk):
        some = list(sequences[first : first + chunk])
        if torch.cat(some).isfinite().all():
            continue
        index = next(i for i, steps in enumerate(some) if not steps.isfinite().all())
        step, channel = (~some[index].isfinite()).nonzero()[0].tolist()
        raise ValueError(
            f"sequence {first + index} is not finite at step {step}, channel {channel}"
        )


def _as_steps(sequence: Any, index: int) -> Tensor:
    if isinstance(sequence, Tensor):
        steps = sequence
    else:
        array = np.asarray(sequence)
        if array.dtype.kind not in "biuf":
            raise ValueError(f"sequence {index} holds {array.dtype}, not real numbers")
        dtype = {"e": np.float16, "f": np.float32}.get(array.dtype.char, np.float64)
        steps = torch.from_numpy(np.array(array, dtype=dtype, order="C"))
    if steps.is_complex():
        raise ValueError(f"sequence {index} holds {steps.dtype}, not real numbers")
    if steps.ndim not in (1, 2):
        raise ValueError(f"sequence {index} has shape {tuple(steps.shape)}, not (T,) or (T, m)")
    if not steps.is_floating_point():
        steps = steps.double() if network_device(steps.device) == steps.device else steps.float()
    return steps if steps.ndim == 2 else steps[:, None]


def _unpadded(steps: Tensor) -> Tensor:
    present = (~steps.isnan().all(1)).nonzero()
    return steps[: int(present[-1]) + 1 if len(present) else 0]


@dataclass(frozen=True)
class Batch:
    """N sequences as K rows: all first steps, then all second steps, and so on.

    Within a step the longest sequence comes first, so those still running are a prefix.
    """

    forward: Tensor  # (K, m)
    backward: Tensor  # (K, m), the same layout with each sequence reversed
    owner: Tensor  # (K,), the sequence that a row belongs to
    step: Tensor  # (K,), counted from 0
    lengths: Tensor  # (N,)
    running: list[int]  # the number of rows at each step

    @classmethod
    def of(cls, sequences: Sequence[Tensor], like: Tensor) -> "Batch":
        """Lay out (T, m) tensors, in the dtype and on the device of `like`."""
        lengths = np.array([len(steps) for steps in sequences], dtype=np.int64)
        starts = np.cumsum(lengths) - lengths
        owner = np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)
        step = np.arange(len(owner), dtype=np.int64) - starts[owner]
        order = np.lexsort((-lengths[owner], step))
        owner, step = owner[order], step[order]
        mirrored = starts[owner] + lengths[owner] - 1 - step

        def index(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=like.device)

        values = torch.cat(list(sequences)).to(like.device).to(like.dtype)
        return cls(
            values[index(order)],
            values[index(mirrored)],
            index(owner),
            index(step),
            index(lengths),
            np.bincount(step).tolist(),
        )

    def readout_weights(self, readout: str) -> Tensor:
        """The weight w_t of each row, (K,)."""
        length = self.lengths[self.owner]
        if readout == "last":
            return (self.step == length - 1).to(self.forward)
        ones = torch.ones_like(length, dtype=self.forward.dtype)
        return ones / length if readout == "mean" else ones

    def total(self, rows: Tensor, dim: int = 0, part: slice = slice(None)) -> Tensor:
        """Sum along `dim`, which runs over the rows `part`, to one entry a sequence."""
        shape = list(rows.shape)
        shape[dim] = len(self.lengths)
        return rows.new_zeros(shape).index_add(dim, self.owner[part], rows)
