"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

import math
import zipfile
from typing import IO

from numpy.lib.format import read_array, read_array_header_1_0, read_array_header_2_0, read_magic

from mask_torch.io.base.libraries import RefusalError, unreadable
from mask_torch.io.base.limits import check_arrays, check_bytes
from mask_torch.io.base.source import Source
from mask_torch.io.formats.arrays import from_array, from_arrays
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData


def read_npy(source: Source, options: ReadOptions) -> SequenceData | Table:
    with unreadable(".npy"), source.open() as stream:
        check_arrays([_shape(stream, source.size)])
        array = read_array(stream)
    return from_array(array, "array", options)


def read_npz(source: Source, options: ReadOptions) -> SequenceData | Table:
    with unreadable(".npz"), source.open() as stream, zipfile.ZipFile(stream) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        check_arrays([_shape(archive.open(member), member.file_size) for member in members])
        arrays = {member.filename[:-4]: read_array(archive.open(member)) for member in members}
    return from_arrays(arrays, options)


def _shape(stream: IO[bytes], size: int) -> tuple[int, ...]:
    """The shape in an array's header, after checking it. The stream is rewound."""
    first = read_magic(stream) == (1, 0)
    shape, _, dtype = (read_array_header_1_0 if first else read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise RefusalError(
            "holds Python objects, which could run code when loaded; save sequences of unequal "
            "length with np.savez(path, *sequences), and labels as an array of str"
        )
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError("its header declares more values than it holds")
    stream.seek(0)
    return shape
