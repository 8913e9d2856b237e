"""Sizes beyond which an input is refused, before it is parsed where the format allows."""

import math
import zipfile
from collections.abc import Collection, Sequence

from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.source import Source

MAX_BYTES = 8 * 2**30
MAX_UNPACKED = 2 * 2**30
MAX_MEMBERS = 1_000_000
MAX_LINE = 2**28
MAX_STEPS = 100_000_000
MAX_ROWS = MAX_STEPS + 1_000  # with room for a header
MAX_SAMPLES = 2**29  # three hours of audio at 48 kHz
MAX_CHANNELS = 20_000
MAX_COLUMNS = 100_000


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"holds {size / 2**30:,.1f} GiB, and the limit for one file is "
            f"{MAX_BYTES / 2**30:g} GiB; split it"
        )


def check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED:
        raise ValueError(
            f"unpacks to more than the limit of {MAX_UNPACKED / 2**30:g} GiB; unpack it first"
        )


def check_members(members: int) -> None:
    if members > MAX_MEMBERS:
        raise ValueError(f"holds {members:,} files, and the limit is {MAX_MEMBERS:,}")


def check_archive(source: Source, kind: str) -> None:
    """Apply the size limit to what a zip file (.xlsx, .npz) unpacks to."""
    with unreadable(kind), source.open() as stream, zipfile.ZipFile(stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_bytes(size)


def check_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"a row has {columns:,} cells, and the limit is {MAX_COLUMNS:,}; use a long table"
        )


def check_rows(rows: int, what: str = "rows") -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"has more {what} than the limit of {MAX_STEPS:,} steps; split the file")


def check_arrays(shapes: Collection[Sequence[int]]) -> None:
    """Apply the limits to the shapes that a file declares, before any values are read."""
    check_shape(max((side for shape in shapes for side in shape), default=0), 0)
    check_bytes(8 * sum(map(math.prod, shapes)))


def check_shape(steps: int, channels: int) -> None:
    if steps > MAX_STEPS:
        raise ValueError(
            f"a sequence has {steps:,} steps, and the limit is {MAX_STEPS:,}; "
            "downsample it, or split the file"
        )
    if channels > MAX_CHANNELS:
        raise ValueError(f"there are {channels:,} channels, and the limit is {MAX_CHANNELS:,}")
