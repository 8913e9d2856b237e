"""Arrays as sequences, whichever file held them.

An array of objects stands for a list: a MATLAB cell array, or one member of each HDF5 group.
"""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import assemble, select
from mask_torch.io.base.limits import check_bytes, check_shape
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import role_of
from mask_torch.io.tables.table import Table, as_text, frame_table
from mask_torch.sequences.data import SequenceData, listing, quote

Arrays = dict[str, np.ndarray]

_AXES = ("sequences", "steps", "channels")
_HALF = re.compile(r"_?(train|test|val(?!ue))(?:ing|id|idation)?_?")
KEYS = {
    "values": ("x", "sequences", "data", "values", "series", "signals", "signal"),
    "label": ("y", "labels", "label", "targets", "target", "class", "classes"),
    "id": ("ids", "id", "names", "name"),
    "lengths": ("lengths",),
    "channels": ("channels",),
    "group": (),
}


def from_array(array: np.ndarray, what: str, options: ReadOptions) -> SequenceData | Table:
    """(N, T) or (N, T, m), padded with NaN; or one sequence, (T,) or under "long" (T, m)."""
    if array.dtype.names and array.ndim == 1:
        check_bytes(array.nbytes)
        columns = {
            name: list(array[name]) if array[name].ndim > 1 else array[name].tolist()
            for name in array.dtype.names
        }
        return frame_table(pd.DataFrame(columns), what, options.decimal, first_row=0)
    if options.as_text and array.size and array.ndim in (1, 2):
        frame = pd.DataFrame(as_whole(array).reshape(len(array), -1).astype(object))
        return Table(frame, None, lambda i: f"row {i}", what)
    return select(_stack(array, what, options), options)


def from_arrays(arrays: Arrays, options: ReadOptions) -> SequenceData | Table:
    """An array "X", with "y", "ids" and so on beside it; or else one sequence an array."""
    if not arrays:
        raise ValueError("holds no named arrays")
    if not options.sheet and (columns := _as_columns(arrays)):
        return frame_table(pd.DataFrame(columns), "arrays as columns", options.decimal, first_row=0)
    if not options.sheet and options.files == "channels":
        arrays = _stacked(arrays)
    keys = _find_keys(arrays, options)
    large = [name for name, array in arrays.items() if array.ndim and array.dtype.kind not in "SU"]
    rivals = [name for name in large if name not in keys.values()] or large
    main = keys.pop("values", rivals[0] if len(rivals) == 1 else None)
    main = next(iter(arrays)) if len(arrays) == 1 else main
    keys = _find_keys(arrays, replace(options, sheet=main)) | keys if main else keys
    keys = {role: key for role, key in keys.items() if key != main}
    if main is None:
        data: SequenceData | Table = _each({name: arrays[name] for name in large}, arrays, options)
        rest = [name for name in arrays if name not in large]
    else:
        rest = [name for name in arrays if name != main and name not in keys.values()]
        if arrays[main].dtype.names or options.as_text:
            data = from_array(arrays[main], f"array {quote(main)}", options)
            rest = [name for name in arrays if name != main]
        else:
            data = _with_facts(arrays, main, keys, options)
    if rest:
        size = 0 if isinstance(data, Table) or data.labels is not None else len(data.sequences)
        fitting = [name for name in rest if size > 1 and arrays[name].shape in ((size,), (size, 1))]
        hint = "; name one that holds the labels with --label" if fitting else ""
        data.warnings.append(f"arrays that are left out: {listing(rest)}{hint}")
    return data


def as_whole(array: np.ndarray) -> np.ndarray:
    """Integers, if that loses nothing: MATLAB stores the class 2 as 2.0."""
    fits = array.dtype.kind == "f" and bool((np.abs(array) < 2**53).all())
    return array.astype(np.int64) if fits and not (array % 1).any() else array


def as_list(items: list) -> np.ndarray:
    """Scalars or texts as a plain array (N,), and anything else as one of objects."""
    arrays = [np.asarray(item) for item in items]
    if arrays and all(a.size == 1 and a.dtype.kind != "O" for a in arrays):
        return np.array([a.item() for a in arrays], dtype=None)
    return np.fromiter(arrays, dtype=object, count=len(arrays))


def _stacked(arrays: Arrays) -> Arrays:
    """Several arrays (N, T), or else (T,), as the channels of one."""
    numeric = {n: a for n, a in arrays.items() if a.dtype.kind in "biuf" and a.ndim in (1, 2)}
    shape = max((a.shape for a in numeric.values()), key=lambda own: (len(own), own), default=())
    alike = {name: a for name, a in numeric.items() if a.shape == shape}
    if len(alike) < 2 or any(a.ndim > 2 for a in arrays.values()):
        return arrays
    values = np.stack([np.atleast_2d(a) for a in alike.values()], axis=-1)
    rest = {name: a for name, a in arrays.items() if name not in alike}
    return {"values": values, "channels": np.array(list(alike))} | rest


def _find_keys(arrays: Arrays, options: ReadOptions) -> dict[str, str]:
    given = {"values": options.sheet, "label": options.label, "id": options.id}
    given |= {"group": options.group}
    keys: dict[str, str] = {}
    for role, known in KEYS.items():
        choice = given.get(role)
        elsewhere = role != "values" and (options.labels or options.name_pattern)
        if choice and choice not in list(arrays) and not elsewhere:
            raise ValueError(f"there is no array {quote(choice)} among {listing(list(arrays))}")
        # What belongs to "train/X" lies beside it, and "y_train" goes with "X_train".
        beside = _place(keys.get("values", ""))
        near = {n: _bare(n) for n in arrays if _place(n) == beside}
        if role == "values" and not any(name in known for name in near.values()):
            alone = len({_place(n) for n in arrays if _bare(n) in known and _place(n)[1]}) == 1
            together = len({*map(_place, arrays)}) == 1
            near = {n: _bare(n) for n in arrays if together or (alone and _place(n)[1])}
        found = [n for n in arrays if (near.get(n) in known if choice is None else n == choice)]
        if found:
            keys[role] = found[0]
    return keys


def _parent(name: str) -> PurePosixPath:
    return PurePosixPath(name).parent


def _place(name: str) -> tuple[PurePosixPath, str]:
    """The group of an array, and the half of a data set that its name speaks of."""
    half = _HALF.search(PurePosixPath(name).name.lower())
    return _parent(name), half[1] if half else ""


def _bare(name: str) -> str:
    return _HALF.sub("", PurePosixPath(name).name.lower())


def _as_columns(arrays: Arrays) -> dict[str, list] | None:
    """Vectors that are the columns of a table: a row is a step, or holds a list a channel."""
    if len({a.shape for a in arrays.values()}) > 1 or any(
        a.ndim != 1 or a.dtype.names or _place(name) != _place("") for name, a in arrays.items()
    ):
        return None
    lists = {name: a for name, a in arrays.items() if a.dtype == object}
    if lists:
        shapes = {tuple(map(np.shape, a)) for a in lists.values()}
        axes = {len(shape) for each in shapes for shape in each}
        steps = {tuple(shape[:1] for shape in each) for each in shapes}
        # Beside a matrix, a list such as "y" may label the steps.
        keyed = any(_bare(name) in KEYS["label"] for name in lists)
        fits = len(lists) > 1 and len(steps) == 1 and axes <= ({1} if keyed else {1, 2})
        fits = fits and not any(role_of(name) == ("label", 0) for name in lists)
    else:
        fits = len(arrays) > 1 and any(role_of(name)[0] in ("id", "time") for name in arrays)
        fits = fits and not all(role_of(name)[0] for name in arrays)
        reals = {name.lower(): a for name, a in arrays.items() if a.dtype.kind == "f"}
        fits = fits or ({"x", "y"} <= {*reals} and as_whole(reals["y"]).dtype.kind == "f")
    return {"id" if n == "ids" else n: list(a) for n, a in arrays.items()} if fits else None


def _each(large: Arrays, arrays: Arrays, options: ReadOptions) -> SequenceData:
    halves = [name for name in large if _place(name)[1] and _bare(name) in KEYS["values"]]
    stacks = [n for n, a in large.items() if a.ndim > 2 or a.dtype.kind in "OV" or n in halves]
    if stacks or len({array.ndim for array in large.values()}) != 1:
        raise ValueError(
            f"choose one of the arrays {listing(stacks or list(arrays))} with --sheet, and any "
            "that holds its labels with --label"
        )
    sequences = [_one(array, f"array {quote(name)}", options) for name, array in large.items()]
    parents = [_parent(name).name for name in large]
    labelled = len(set(parents)) > 1 and all(parents)
    note = "one sequence an array" + ", labels from their groups" * labelled
    data = assemble(sequences, note, ids=large, labels=parents if labelled else None, padded=True)
    return select(data, options)


def _with_facts(
    arrays: Arrays, main: str, keys: dict[str, str], options: ReadOptions
) -> SequenceData:
    lengths = arrays[keys["lengths"]] if "lengths" in keys else None
    data = _stack(arrays[main], f"array {quote(main)}", options, lengths)
    for role, key in keys.items():
        size = len(data.channels if role == "channels" else data.sequences)
        column, shape = arrays[key], arrays[key].shape
        if role == "label" and size == 1 and column.shape == (len(data.sequences[0]),) != (1,):
            data.step_labels = [np.array(_texts(column), dtype=str)]
        elif role == "label" and _is_one_hot(column, size):
            data.labels = column.argmax(axis=1).astype(str)
        elif column.size != size or max(shape, default=1) != size or column.dtype == object:
            turned = arrays[main].ndim > 1 and column.size == arrays[main].shape[-1]
            raise ValueError(
                f"array {quote(key)} has shape {shape}, but {quote(main)} calls for ({size},); "
                + ("if the sequences lie along its last axis, use --layout columns; " * turned)
                + "if it is something else, choose the values with --sheet and --label"
            )
        elif role == "id":
            data.ids = _texts(column)
        elif role == "label":
            data.labels = np.array(_texts(column), dtype=str)
        elif role == "group":
            data.groups = np.array(_texts(column), dtype=str)
        elif role == "channels":
            data.channels, data.named_channels = _texts(column), True
        data.notes[0] += f"; {role} {quote(key)}"
    return select(data, replace(options, id=None, label=None))


def _texts(column: np.ndarray) -> list[str]:
    return ["" if cell != cell else as_text(cell) for cell in column.ravel()]


def _is_one_hot(column: np.ndarray, size: int) -> bool:
    fits = column.ndim == 2 and len(column) == size < column.size and column.dtype.kind in "biuf"
    return fits and bool(np.isin(column, (0, 1)).all() and (column.sum(axis=1) == 1).all())


def _one(array: np.ndarray, what: str, options: ReadOptions) -> np.ndarray:
    _check(array, what, "(T,) or (T, m)", 2)
    array = array[:, None] if array.ndim == 1 else array.T if options.channels_first else array
    check_shape(*array.shape)
    return np.array(array, dtype=np.float64)


def _ragged(items: np.ndarray, what: str, options: ReadOptions) -> SequenceData:
    """Of an item's two axes, the one whose size varies is the time."""
    shapes = [np.shape(item) for item in items.ravel() if np.ndim(item) == 2]
    varies = [len(set(sizes)) > 1 for sizes in zip(*shapes, strict=True)]
    own = options
    if options.channels_first is None and varies == [False, True]:
        own = replace(options, channels_first=True)
    sequences = [
        _one(np.asarray(item), f"item {i} of {what}", own) for i, item in enumerate(items.flat, 1)
    ]
    axes = "channels, steps" if own.channels_first else "steps, channels"
    data = assemble(sequences, f"{what}, each item as ({axes})", padded=True)
    if own.channels_first is None and not any(varies) and shapes and shapes[0][0] < shapes[0][1]:
        data.warnings.append(
            f"{what} has more channels than steps; if an item is (channels, steps), "
            "use --channels-first"
        )
    return data


def _stack(
    array: np.ndarray, what: str, options: ReadOptions, lengths: np.ndarray | None = None
) -> SequenceData:
    if array.dtype == object:
        return _ragged(array, what, options)
    _check(array, what, "(N, T) or (N, T, m)", 3)
    shape, axes = array.shape, list(_AXES[: array.ndim])
    if array.ndim == 1 or (array.ndim == 2 and options.layout == "long"):
        sequence = _one(array, what, options)
        return assemble([sequence], f"{what} {shape} as one sequence", padded=True)
    if options.channels_first:
        axes[1:] = reversed(axes[1:])
    if options.layout == "columns":
        axes = [*axes[1:], axes[0]]
    array = array.transpose([axes.index(axis) for axis in _AXES[: len(axes)]])
    array = array.reshape(*array.shape[:2], -1)
    check_shape(*array.shape[1:])
    check_bytes(8 * array.size)
    sequences = list(np.array(array, dtype=np.float64))
    if lengths is not None:
        steps = np.arange(1, array.shape[1] + 1, dtype=np.int64)
        numeric = lengths.dtype.kind in "iuf"
        if not numeric or lengths.shape != (len(array),) or not np.isin(lengths, steps).all():
            raise ValueError(f"'lengths' must be {len(array)} whole numbers from 1 to {steps[-1]}")
        sequences = [s[: int(length)] for s, length in zip(sequences, lengths, strict=True)]
    data = assemble(sequences, f"{what} {shape} as ({', '.join(axes)})", padded=lengths is None)
    if options.channels_first is None and array.shape[2] > array.shape[1]:
        data.warnings.append(
            f"{what} has more channels than steps; if the channels come before the steps, "
            "use --channels-first"
        )
    if options.layout is None and len(shape) == 2 and shape[1] <= min(shape[0] / 100, 16):
        data.warnings.append(
            f"each row of {what} is read as a sequence of {shape[1]} steps; if the rows are the "
            "steps of one recording, use --layout long"
        )
    return data


def _check(array: np.ndarray, what: str, shapes: str, most: int) -> None:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the {what} holds {array.dtype}, not real numbers")
    if not 1 <= array.ndim <= most or not array.size:
        raise ValueError(f"the {what} has shape {array.shape}, not {shapes}")
