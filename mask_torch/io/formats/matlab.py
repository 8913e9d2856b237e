"""MATLAB's .mat files: through SciPy, or from version 7.3 on, as the HDF5 files that they are."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.limits import check_arrays
from mask_torch.io.base.source import Source
from mask_torch.io.formats.arrays import as_list, as_whole, from_arrays
from mask_torch.io.formats.hdf5 import members, opened, stored
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData, listing


def read_mat(source: Source, options: ReadOptions) -> SequenceData | Table:
    """Matrices, cell arrays and structs. A struct's field is called "struct/field"."""
    with source.open() as stream:
        newer = stream.read(10) == b"MATLAB 7.3"
    variables = (_load_hdf5 if newer else _load)(source)
    if list(map(type, variables.values())) == [dict]:
        variables = next(iter(variables.values()))
    found = dict(_flattened(variables, ""))
    arrays = {name: as_whole(a) if a.ndim < 2 else a for name, a in found.items() if a is not None}
    opaque = [name for name in found if name not in arrays]
    hint = (
        f"only MATLAB reads {listing(opaque)}; save a table, string or categorical array "
        "through table2array or cellstr"
    )
    if opaque and not arrays:
        raise ValueError(hint)
    data = from_arrays(arrays, options)
    data.warnings += [hint] * bool(opaque)
    return data


def _flattened(fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray | None]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def _load(source: Source) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    with source.open() as stream, warnings.catch_warnings(action="ignore"), unreadable("MATLAB"):
        with suppress(TypeError):  # it cannot list an object of a MATLAB class
            check_arrays([shape for _, shape, _ in whosmat(stream)])
        stream.seek(0)
        return {name: _plain(v) for name, v in loadmat(stream).items() if not name.startswith("__")}


def _plain(value: Any) -> Any:
    """An array, a dict for a struct, or None for an object of a MATLAB class."""
    if hasattr(value, "toarray"):
        check_arrays([value.shape])
        value = value.toarray()
    if type(value) is not np.ndarray:
        return None
    if value.dtype.names:
        fields = {name: [_plain(v) for v in value[name].T.flat] for name in value.dtype.names}
        return {name: own[0] if len(own) == 1 else _cell(own) for name, own in fields.items()}
    if value.dtype == object:
        return _cell([_plain(item) for item in value.T.flat])  # MATLAB counts by columns
    return _vector(np.char.rstrip(value) if value.dtype.kind == "U" else value)


def _cell(items: list[Any]) -> Any:
    if items and all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
        return {name: _cell([item[name] for item in items]) for name in items[0]}
    return as_list(items) if all(isinstance(item, np.ndarray) for item in items) else None


def _vector(array: np.ndarray) -> np.ndarray:
    """MATLAB has no scalars or vectors, only matrices with sides of 1."""
    return array.squeeze() if array.ndim <= 2 else array


def _load_hdf5(source: Source) -> dict[str, Any]:
    with opened(source) as file:
        members(file)
        with unreadable("MATLAB"):
            return _from_hdf5(file)


def _from_hdf5(node: Any) -> Any:
    kind = bytes(node.attrs.get("MATLAB_class", b""))
    if "MATLAB_object_decode" in node.attrs or "MATLAB_sparse" in node.attrs:
        return None
    if not hasattr(node, "shape"):
        names = [name for name in stored(node) if not name.startswith("#")]
        return {name: _from_hdf5(node[name]) for name in names}
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    array = node[()].T  # MATLAB writes by columns
    if array.dtype == object:
        return _cell([_from_hdf5(node.file[reference]) for reference in array.T.flat])
    if kind == b"char":
        array = np.array(["".join(map(chr, row)).rstrip() for row in array], dtype=str)
    return _vector(array)
