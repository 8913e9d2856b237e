"""Sizes beyond which an input is refused, before it is parsed where the format allows."""

import math
from collections.abc import Collection, Sequence

from mask_torch.io.base.libraries import RefusalError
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


def _check(size: int, limit: int, message: str) -> None:
    if size > limit:
        raise RefusalError(message.format(size, limit, size / 2**30, limit / 2**30))


def check_bytes(size: int) -> None:
    _check(size, MAX_BYTES, "holds {2:,.1f} GiB, and the limit for one file is {3:g} GiB; split it")


def check_unpacked(size: int, members: int = 1) -> None:
    _check(members, MAX_MEMBERS, "holds {:,} files, and the limit is {:,}")
    _check(size, MAX_UNPACKED, "unpacks to more than the limit of {3:g} GiB; unpack it first")


def check_columns(columns: int) -> None:
    _check(columns, MAX_COLUMNS, "a row has {:,} cells, and the limit is {:,}; use a long table")


def check_rows(rows: int, what: str = "rows") -> None:
    _check(rows, MAX_ROWS, f"has more {what} than the limit of {MAX_STEPS:,} steps; split the file")


def check_shape(steps: int, channels: int) -> None:
    _check(steps, MAX_STEPS, "a sequence has {:,} steps, and the limit is {:,}; split the file")
    _check(channels, MAX_CHANNELS, "there are {:,} channels, and the limit is {:,}")


def check_arrays(shapes: Collection[Sequence[int]]) -> None:
    """Apply the limits to the shapes that a file declares, before any values are read."""
    check_shape(max((side for shape in shapes for side in shape), default=0), 0)
    check_bytes(8 * sum(map(math.prod, shapes)))


def check_text(source: Source, encoding: str) -> None:
    """Apply the limits block by block, and refuse NUL, at which pandas would cut a cell short."""
    lines = cells = length = marks = 0  # the last two are of the line that is still open
    with source.text(encoding) as stream:
        while block := stream.read(2**20):
            if "\0" in block:
                raise UnicodeError("NUL character")
            first, ended, rest = block.partition("\n")
            length += len(first)
            _check(length, MAX_LINE, "a line exceeds the limit of {1:,} characters")
            check_rows(marks := marks + max(map(first.count, ",;\t| ")), "values in a line")
            if source.size > MAX_ROWS:  # or it cannot have too many
                check_rows(lines := lines + block.count("\n"), "lines")
                check_bytes(8 * (cells := cells + block.count(",")))
            if ended:
                length, marks = len(rest.rpartition("\n")[2]), 0
