"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

from dataclasses import replace

import numpy as np

from mask_torch.io.base.assemble import assemble, select
from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.limits import check_archive, check_shape
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.table import as_text
from mask_torch.sequences.data import SequenceData, listing, quote

_KEYS = {
    "values": ("x", "sequences", "data", "values", "series"),
    "label": ("y", "labels", "label", "targets", "target"),
    "id": ("ids", "id", "names"),
    "lengths": ("lengths",),
    "channels": ("channels",),
}
_PICKLED = (
    "holds Python objects, which could run code when loaded; save sequences of unequal length "
    "with np.savez(path, *sequences), and labels as an array of str"
)


def read_npy(source: Source, options: ReadOptions) -> SequenceData:
    """(N, T) or (N, T, m), padded with NaN; or one sequence, (T,) or under "long" (T, m)."""
    array = _load(source)
    if not isinstance(array, np.ndarray):
        raise ValueError("is an .npz file under another name")
    return select(_stack(array, "array", options), options)


def read_npz(source: Source, options: ReadOptions) -> SequenceData:
    """An array "X" as in an .npy file, with "y", "ids" and so on beside it; or one a sequence."""
    check_archive(source, ".npz")
    arrays = _load(source)
    if isinstance(arrays, np.ndarray) or not arrays:
        raise ValueError("holds no named arrays")
    keys = _find_keys(list(arrays), options)
    main = keys.pop("values", next(iter(arrays)) if len(arrays) == 1 else None)
    if main is None:
        if stacks := [name for name, array in arrays.items() if array.ndim > 2] or (
            len({array.ndim for array in arrays.values()}) > 1 and list(arrays)
        ):
            raise ValueError(f"choose one of the arrays {listing(stacks)} with --sheet")
        sequences = [_one(array, f"array {quote(name)}", options) for name, array in arrays.items()]
        data = assemble(sequences, "one sequence an array", ids=arrays, padded=True)
        return select(data, options)

    lengths = arrays[keys["lengths"]] if "lengths" in keys else None
    data = _stack(arrays[main], f"array {quote(main)}", options, lengths)
    for role, key in keys.items():
        size = len(data.channels if role == "channels" else data.sequences)
        if arrays[key].shape not in ((size,), (size, 1)):
            raise ValueError(
                f"array {quote(key)} has shape {arrays[key].shape}, but {quote(main)} calls for "
                f"({size},); if it is something else, choose the values with --sheet and --label"
            )
        texts = [as_text(cell) for cell in arrays[key].ravel()]
        if role == "id":
            data.ids = texts
        elif role == "label":
            data.labels = np.array(texts, dtype=str)
        elif role == "channels":
            data.channels, data.named_channels = texts, True
        data.notes[0] += f"; {role} {quote(key)}"
    if rest := [name for name in arrays if name != main and name not in keys.values()]:
        data.warnings.append(f"arrays that are left out: {listing(rest)}")
    return select(data, replace(options, id=None, label=None))


def _load(source: Source) -> np.ndarray | dict[str, np.ndarray]:
    try:
        with unreadable(source.suffix), source.open() as stream:
            # Mapping checks the header's shape against the file's size before any allocation.
            loaded = np.load(
                source.local or stream, "r" if source.local else None, allow_pickle=False
            )
            if isinstance(loaded, np.ndarray):
                return loaded
            with loaded:
                return {name: np.asarray(loaded[name]) for name in loaded.files}
    except ValueError as error:
        if "Python objects" in str(error) or "Object arrays" in str(error):
            raise ValueError(_PICKLED) from None
        if "pickled" in str(error):  # NumPy's guess for any foreign file
            raise ValueError("is not a NumPy array file") from None
        raise


def _find_keys(names: list[str], options: ReadOptions) -> dict[str, str]:
    given = {"values": options.sheet, "label": options.label, "id": options.id}
    keys = {}
    for role, known in _KEYS.items():
        choice = given.get(role)
        if choice and choice not in names:
            raise ValueError(f"there is no array {quote(choice)} among {listing(names)}")
        found = [n for n in names if (n.lower() in known if choice is None else n == choice)]
        if found:
            keys[role] = found[0]
    return keys


def _one(array: np.ndarray, what: str, options: ReadOptions) -> np.ndarray:
    _check(array, what, "(T,) or (T, m)", 2)
    array = array[:, None] if array.ndim == 1 else array.T if options.channels_first else array
    check_shape(*array.shape)
    return np.array(array, dtype=np.float64)


def _stack(
    array: np.ndarray, what: str, options: ReadOptions, lengths: np.ndarray | None = None
) -> SequenceData:
    _check(array, what, "(N, T) or (N, T, m)", 3)
    shape = array.shape
    if array.ndim == 1 or (array.ndim == 2 and options.layout == "long"):
        sequence = _one(array, what, options)
        return assemble([sequence], f"{what} {shape} as one sequence", padded=True)
    if array.ndim == 2:
        flip = options.layout == "columns"
        axes, array = "steps, sequences" if flip else "sequences, steps", array.T if flip else array
        array = array[:, :, None]
    elif options.channels_first:
        axes, array = "sequences, channels, steps", array.transpose(0, 2, 1)
    else:
        axes = "sequences, steps, channels"
    check_shape(*array.shape[1:])
    sequences = list(np.array(array, dtype=np.float64))
    if lengths is not None:
        steps = np.arange(1, array.shape[1] + 1)
        numeric = lengths.dtype.kind in "iuf"
        if not numeric or lengths.shape != shape[:1] or not np.isin(lengths, steps).all():
            raise ValueError(f"'lengths' must be {len(array)} whole numbers from 1 to {steps[-1]}")
        sequences = [s[: int(length)] for s, length in zip(sequences, lengths, strict=True)]
    data = assemble(sequences, f"{what} {shape} as ({axes})", padded=lengths is None)
    if options.channels_first is None and array.shape[2] > array.shape[1]:
        data.warnings.append(
            f"{what} has more channels than steps; if it is (sequences, channels, steps), "
            "use --channels-first"
        )
    return data


def _check(array: np.ndarray, what: str, shapes: str, most: int) -> None:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the {what} holds {array.dtype}, not real numbers")
    if not 1 <= array.ndim <= most or not array.size:
        raise ValueError(f"the {what} has shape {array.shape}, not {shapes}")
