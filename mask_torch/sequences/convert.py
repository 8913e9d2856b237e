"""The one converter from any accepted input to a checked ragged batch."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from mask_torch.checks import check_choice, check_flag
from mask_torch.sequences.data import SequenceData, quote
from mask_torch.sequences.interpolation import interpolated
from mask_torch.sequences.ragged import Ragged, is_vmapped, to_host

MISSING = ("error", "drop", "interpolate", "mask")
_FORMS = "a list of arrays (T,) or (T, m), or one array (N, T) or (N, T, m)"
_TIME_FIRST = "Time comes first; for (channels, time) pass channels_first=True"


class Names(NamedTuple):
    """What messages call the sequences and channels: their ids and names, or else positions."""

    ids: Sequence[str] | None = None
    channels: Sequence[str] | None = None

    @classmethod
    def of(cls, X: Any) -> "Names":
        if not isinstance(X, SequenceData):
            return cls()
        return cls(X.ids, X.channels if X.named_channels else None)

    def sequence(self, number: Any) -> str:
        return f"sequence {number if self.ids is None else quote(self.ids[number])}"

    def channel(self, number: Any) -> str:
        return f"channel {number if self.channels is None else quote(self.channels[number])}"


def as_ragged(
    X: Any,
    lengths: Any = None,
    *,
    channels_first: bool = False,
    missing: str = "error",
    names: Names | None = None,
) -> Ragged:
    """Convert sequences to finite floating-point values (S, m). The input is never changed.

    Only under `missing="mask"` does NaN remain: in the channels that a sequence lacks altogether.
    Errors use `names`, which a `SequenceData` brings along.
    """
    check_choice("missing", missing, MISSING)
    check_flag("channels_first", channels_first)
    if isinstance(X, Ragged):
        return X
    names = names or Names.of(X)
    batch = with_gaps(X, lengths, channels_first, names)
    checked = checked_missing(batch, missing_for(X, missing), names)
    return batch if checked is batch else interpolated(checked)


def missing_for(X: Any, missing: str) -> str:
    """The setting `missing` for this input. In sparse records, NaN is no error."""
    return "mask" if missing == "error" and isinstance(X, SequenceData) and X.sparse else missing


def complete_steps(X: Any, lengths: Any = None, *, channels_first: bool = False) -> Ragged:
    """For each step of the input, whether `missing="drop"` keeps it."""
    batch = with_gaps(X, lengths, channels_first, Names.of(X))
    return batch.with_values(batch.values.isfinite().all(dim=1).cpu())


def with_gaps(X: Any, lengths: Any, channels_first: bool, names: Names) -> Ragged:
    """As `as_ragged`, with any missing values left in."""
    if isinstance(X, SequenceData):
        X, channels_first = X.sequences, False
    elif isinstance(X, PackedSequence):
        if lengths is not None:
            raise ValueError("a PackedSequence holds its own lengths: leave out lengths=")
        X, lengths = pad_packed_sequence(X, batch_first=True)
        channels_first = False
    elif isinstance(X, Tensor) and X.is_nested:
        X = X.unbind()
    elif issparse(X):
        raise ValueError(f"sparse input is not supported: pass {_FORMS}")
    elif hasattr(X, "__array__") and not isinstance(X, Tensor):
        X = np.asanyarray(X)
        if X.dtype == object and X.ndim == 1:
            X = list(X)

    if isinstance(X, Tensor | np.ndarray):
        batch = _from_padded(_as_tensor(_as_floats(X, "the input")), lengths, channels_first)
    elif isinstance(X, Iterable) and not isinstance(X, str | bytes | Mapping | Set):
        batch = _from_list(list(X), lengths, channels_first, names)
    else:
        raise ValueError(f"sequences must be {_FORMS}; got {type(X).__name__}")
    if not batch.lengths.all():
        raise ValueError(f"{names.sequence(batch.lengths.argmin())} is empty, or all NaN")
    return batch


def check_channels(x: Ragged, y: Ragged, names: tuple[str, str] = ("X", "Y")) -> None:
    shapes = [(int(side.lengths[0]), side.values.shape[1]) for side in (x, y)]
    if shapes[0][1] != shapes[1][1]:
        raise ValueError(
            f"the channels differ: the first sequence of {names[0]} has shape {shapes[0]} and "
            f"that of {names[1]} has {shapes[1]}. {_TIME_FIRST}"
        )


def require_channels(x: Ragged, expected: int) -> None:
    if (channels := x.values.shape[1]) != expected:
        raise ValueError(
            f"the channels differ: expected {expected} channels and got {channels}, in a first "
            f"sequence of shape {(int(x.lengths[0]), channels)}. {_TIME_FIRST}"
        )


def _as_floats(item: Any, name: str) -> Tensor | np.ndarray:
    if isinstance(item, Tensor):
        if item.is_complex():
            raise ValueError(f"Complex data not supported: {name} has dtype {item.dtype}")
        return item.to(float_type(item))
    try:
        array = np.asanyarray(item)
        if array.dtype.kind in "biuO" or (array.dtype.kind == "f" and array.itemsize > 8):
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}")
    if array.dtype.kind != "f":
        raise ValueError(f"{name} is not an array of numbers: it has dtype {array.dtype}")
    return array.filled(np.nan) if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def _as_tensor(array: Tensor | np.ndarray) -> Tensor:
    if isinstance(array, Tensor):
        return array
    plain = np.require(array, array.dtype.newbyteorder("="), ["C", "W", "A"])
    return torch.from_numpy(plain.ravel()).view(plain.shape)


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def float_type(tensor: Tensor) -> torch.dtype:
    """The dtype that `as_ragged` gives to a tensor's values."""
    return tensor.dtype if tensor.is_floating_point() else widest_float(tensor.device)


def _from_padded(padded: Tensor, lengths: Any, channels_first: bool) -> Ragged:
    shape = tuple(padded.shape)
    if padded.ndim not in (2, 3):
        raise ValueError(
            f"sequences must be {_FORMS}; got shape {shape}. Reshape your data, or put a single "
            "sequence in a list"
        )
    if 0 in shape:
        raise ValueError(f"the input is empty: it has shape {shape}")
    padded = padded[..., None] if padded.ndim == 2 else padded.mT if channels_first else padded
    count, width = padded.shape[:2]
    if lengths is not None:
        lengths = _checked_lengths(lengths, np.full(count, width, dtype=np.int64))
    elif is_vmapped(padded) or not padded[:, -1].isnan().any():
        lengths = np.full(count, width, dtype=np.int64)
    else:
        present = to_host(~padded.isnan().all(-1))
        lengths = np.where(present.any(1), width - present[:, ::-1].argmax(1), 0).astype(np.int64)
    whole = Ragged(padded.flatten(0, 1), np.full(count, width, dtype=np.int64))
    return whole if (lengths == width).all() else whole.windows(whole.starts, lengths)


def _from_list(items: list[Any], lengths: Any, channels_first: bool, names: Names) -> Ragged:
    if not items:
        raise ValueError("the list of sequences is empty")
    parts: list[Any] = []
    for number, item in enumerate(items):
        name = names.sequence(number)
        part = _as_floats(item, name)
        shape = tuple(part.shape)
        if part.ndim not in (1, 2):
            hint = ". Put a single sequence in a list" if part.ndim == 0 else ""
            raise ValueError(f"{name} has shape {shape}, not (T,) or (T, m){hint}")
        if 0 in shape:
            raise ValueError(f"{name} is empty: it has shape {shape}")
        parts.append(part[:, None] if part.ndim == 1 else part.T if channels_first else part)
        if parts[-1].shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"the channels differ: {names.sequence(0)} has shape {tuple(np.shape(items[0]))} "
                f"and {name} has {shape}. {_TIME_FIRST}"
            )
    devices = {part.device for part in parts if isinstance(part, Tensor)}
    if len(devices) > 1:
        raise ValueError(f"the sequences are on different devices: {sorted(map(str, devices))}")
    if devices:
        device = devices.pop()
        values = torch.cat([_as_tensor(part).to(device) for part in parts])
    else:
        values = _as_tensor(np.concatenate(parts))
    whole = Ragged(values, np.array([len(part) for part in parts], dtype=np.int64))
    if lengths is None:
        return whole
    return whole.windows(whole.starts, _checked_lengths(lengths, whole.lengths))


def _checked_lengths(lengths: Any, widths: np.ndarray) -> np.ndarray:
    given = to_host(lengths) if isinstance(lengths, Tensor) else np.asarray(lengths)
    if given.shape != widths.shape or given.dtype.kind not in "iuf":
        raise ValueError(
            f"lengths must hold one whole number for each of the {len(widths)} sequences; "
            f"got shape {given.shape} and dtype {given.dtype}"
        )
    bad = ~((given >= 1) & (given <= widths) & (given == given.round()))
    if bad.any():
        number = bad.argmax()
        raise ValueError(
            f"lengths gives {given[number]} for sequence {number}; it must be a whole number from "
            f"1 to {widths[number]}, as a sequence cannot be empty or outrun its array"
        )
    return given.astype(np.int64)


def checked_missing(batch: Ragged, missing: str, names: Names) -> Ragged:
    """Refuse or drop the steps with missing values, or leave those as NaN to be interpolated."""
    check_choice("missing", missing, MISSING)
    # A sum is finite only if every term is, and needs no mask as large as the input.
    if is_vmapped(batch.values) or batch.values.sum().isfinite():
        return batch
    finite = batch.values.isfinite()
    present = to_host(finite)
    complete = np.asarray(present.all(axis=1))
    if complete.all():
        return batch
    if missing == "error":
        row = int(complete.argmin())
        owner, channel = batch.owners()[row], int(present[row].argmin())
        kind = "NaN" if batch.values[row, channel].isnan() else "an infinity"
        raise ValueError(
            f"{names.sequence(owner)} has {kind} at step {row - batch.starts[owner]}, "
            f"{names.channel(channel)} (counting from 0). The estimators take missing='drop' or "
            "missing='interpolate', and missing='mask' for channels that a sequence lacks"
        )
    if missing == "drop":
        return _complete_steps(batch, complete, names)
    measured = np.logical_or.reduceat(present, batch.starts)
    if missing == "mask" and not measured.any(axis=1).all():
        raise ValueError(f"{names.sequence(measured.any(axis=1).argmin())} is empty, or all NaN")
    if missing != "mask" and not measured.all():
        number, channel = np.argwhere(~measured)[0]
        raise ValueError(
            f"{names.sequence(number)} has no value in {names.channel(channel)}; "
            "missing='mask' allows for that"
        )
    return batch.with_values(batch.values.where(finite, torch.nan))


def _complete_steps(batch: Ragged, complete: np.ndarray, names: Names) -> Ragged:
    lengths = np.add.reduceat(complete, batch.starts, dtype=np.int64)
    if not lengths.all():
        raise ValueError(
            f"{names.sequence(lengths.argmin())} is empty without its missing values; "
            "missing='mask' keeps the channels that it has"
        )
    kept = Ragged(batch.values[batch.index(complete)], lengths, facts=batch.facts)
    if batch.gaps is None:
        return kept
    following = batch.index(np.cumsum(complete, dtype=np.int64) - complete)  # takes on each gap
    gaps = batch.gaps.new_zeros(len(kept.values) + 1).index_add(0, following, batch.gaps)
    return kept.with_extras(gaps=gaps[:-1] * (kept.grid().positions > 0))
