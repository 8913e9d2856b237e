"""HDF5 files, through h5py. No link is followed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from mask_torch.io.base.libraries import RefusalError, require, unreadable
from mask_torch.io.base.limits import MAX_STEPS, check_arrays, check_bytes, check_unpacked
from mask_torch.io.base.source import Source
from mask_torch.io.formats.arrays import KEYS, Arrays, as_list, from_arrays
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import role_of
from mask_torch.io.tables.table import Table, as_text
from mask_torch.sequences.data import SequenceData, natural, quote

_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")


def read_hdf5(source: Source, options: ReadOptions) -> SequenceData | Table:
    """Datasets are named by their paths. Groups that are alike hold one sequence each."""
    with opened(source) as file:
        if "PYTABLES_FORMAT_VERSION" in file.attrs and any(
            "pandas_type" in file[name].attrs for name in stored(file)
        ):
            raise ValueError(
                "was written by pandas, whose HDF5 form may hold pickles; load it with "
                "pandas.read_hdf and use from_frame, or save it with to_parquet"
            )
        datasets, nodes, links = members(file), list[str](), list[str]()
        with unreadable("HDF5"):
            file.visit(nodes.append)
            file.visit_links(links.append)
        # A link matters where it may stand for a sequence or for the labels.
        named = options.sheet or {"x", "data"} & {name.lower() for name in datasets}
        for link in sorted({*links} - {*nodes}):
            if not named or PurePosixPath(link).name.lower() in KEYS["label"] + KEYS["lengths"]:
                raise ValueError(
                    f"{quote(link)} is a link, and links are not followed; store its values "
                    "there, or choose one array with --sheet"
                )
        with unreadable("HDF5"):
            arrays = {name: _array(dataset) for name, dataset in datasets.items()}
            owners = _owners(arrays)
            marks = {owner: _attributes(file[owner], options) for owner in owners or arrays}
    if owners and options.sheet not in arrays:
        leaves = [PurePosixPath(name).name for name in arrays if name.startswith(f"{owners[0]}/")]
        arrays = {leaf: as_list([arrays[f"{own}/{leaf}"] for own in owners]) for leaf in leaves}
    elif not all(marks.values()) or len(arrays) == 1 or options.sheet:
        return from_arrays(arrays, options)
    else:
        arrays = {"data": as_list(list(arrays.values()))}
    for key in set.intersection(*map(set, marks.values())):
        arrays.setdefault(key, np.array([own[key] for own in marks.values()]))
    return from_arrays(arrays | {"ids": arrays.get("ids", np.array(list(marks), str))}, options)


@contextmanager
def opened(source: Source) -> Iterator[Any]:
    require("h5py", extra="hdf5")
    import h5py

    with source.open() as stream:
        with unreadable("HDF5"):
            file = h5py.File(stream, "r")
        with file:
            yield file


def members(file: Any) -> dict[str, Any]:
    """The datasets in natural order, after checking their size and that they are in this file."""
    nodes: dict[str, Any] = {}
    with unreadable("HDF5"):
        file.visititems(nodes.__setitem__)
        names = [name for name in nodes if getattr(nodes[name], "shape", None) is not None]
        datasets = {name: nodes[name] for name in sorted(names, key=natural)}
        if outside := [name for name, own in datasets.items() if own.external or own.is_virtual]:
            raise RefusalError(f"the values of {quote(outside[0])} lie in another file")
        check_unpacked(0, len(datasets))
        check_arrays([own.shape for own in datasets.values()])
        check_bytes(size := sum(max(d.dtype.itemsize, 8) * int(d.size) for d in datasets.values()))
    if size > 8 * MAX_STEPS and size > 10**4 * file.id.get_filesize():  # beyond any compression
        raise ValueError(f"declares {size // 8:,} values, past the limit for a file of its size")
    return datasets


def stored(group: Any) -> list[str]:
    """The members of a group that are no links."""
    return [name for name in group if type(group.get(name, getlink=True)).__name__ == "HardLink"]


def _array(dataset: Any) -> np.ndarray:
    array = np.asarray(dataset[()])
    if array.dtype == object and all(isinstance(item, bytes) for item in array.flat):
        return np.array(list(map(as_text, array.flat)), dtype=str).reshape(array.shape)
    # The CF conventions, which netCDF follows, pack numbers so.
    marks = {key: np.ravel(dataset.attrs[key]) for key in _PACKING if key in dataset.attrs}
    if array.dtype.kind not in "iuf" or not marks:
        return array
    fills = np.r_[marks.get("_FillValue", []), marks.get("missing_value", [])].astype(array.dtype)
    array = np.where(absent, np.nan, array) if (absent := np.isin(array, fills)).any() else array
    scale, offset = marks.get("scale_factor", [1])[0], marks.get("add_offset", [0])[0]
    return array if (scale, offset) == (1, 0) else array.astype(np.float64) * scale + offset


def _owners(arrays: Arrays) -> list[str]:
    """The groups, if each holds the same members of one sequence, as "s1/data" and "s1/label"."""
    leaves: dict[str, list[str]] = {}
    for path in map(PurePosixPath, arrays):
        leaves.setdefault(str(path.parent), []).append(path.name)
    first = next(iter(leaves.values()), [])
    numbered = all(leaf[-1].isdigit() for leaf in first)  # "walk/1" and "run/1" are sequences
    split = any(owner.lower().startswith(("train", "test")) for owner in leaves)
    alike = len(leaves) > 1 and "." not in leaves and all(own == first for own in leaves.values())
    single = all(array.ndim <= 2 for array in arrays.values())
    return list(leaves) if alike and single and not numbered and not split else []


def _attributes(node: Any, options: ReadOptions) -> dict[str, Any]:
    """The attributes that give a sequence's label or group."""
    chosen = (options.label, options.group)
    keys = [key for key in node.attrs if key in chosen or role_of(key) == ("label", 0)]
    cells = {key: np.ravel(node.attrs[key]) for key in keys}  # several numbers may be one-hot
    return {key: as_text(own[0]) if len(own) == 1 else own for key, own in cells.items()}
