"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

import zipfile
from contextlib import suppress
from typing import IO

import numpy as np

from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.limits import check_archive, check_arrays
from mask_torch.io.base.source import Source
from mask_torch.io.formats.arrays import from_array, from_arrays
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData

_PICKLED = (
    "holds Python objects, which could run code when loaded; save sequences of unequal length "
    "with np.savez(path, *sequences), and labels as an array of str"
)


def read_npy(source: Source, options: ReadOptions) -> SequenceData | Table:
    if not source.local:  # a file on disk is mapped, which reads nothing
        with source.open() as stream:
            check_arrays([_declared(stream)])
    array = _load(source)
    if not isinstance(array, np.ndarray):
        raise ValueError("is an .npz file under another name")
    return from_array(array, "array", options)


def read_npz(source: Source, options: ReadOptions) -> SequenceData | Table:
    check_archive(source, ".npz")
    with unreadable(".npz"), source.open() as stream, zipfile.ZipFile(stream) as archive:
        shapes = [_declared(archive.open(member)) for member in archive.infolist()]
    check_arrays(shapes)
    arrays = _load(source)
    return from_arrays({} if isinstance(arrays, np.ndarray) else arrays, options)


def _declared(stream: IO[bytes]) -> tuple[int, ...]:
    """The shape in an array's header. Loading reports a header that cannot be read."""
    with suppress(Exception):
        first = np.lib.format.read_magic(stream) == (1, 0)
        return getattr(np.lib.format, f"read_array_header_{2 - first}_0")(stream)[0]
    return ()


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
