"""Lines of a text file."""

from collections.abc import Iterator

from mask_torch.io.base import limits
from mask_torch.io.base.source import Source


def read_lines(source: Source, encoding: str) -> Iterator[str]:
    """Yield each line with its ending."""
    with source.text(encoding, newline="") as stream:
        yield from stream


def check_text(source: Source, encoding: str) -> None:
    """Apply the limits block by block, and refuse NUL, at which pandas would cut a cell short."""
    lines = cells = length = marks = 0  # the last two are of the line that is still open
    with source.text(encoding) as stream:
        while block := stream.read(2**20):
            if "\0" in block:
                raise UnicodeError("NUL character")
            first, ended, rest = block.partition("\n")
            length, marks = length + len(first), marks + max(map(first.count, ",;\t| "))
            if length > limits.MAX_LINE:
                raise ValueError(f"a line exceeds the limit of {limits.MAX_LINE:,} characters")
            limits.check_rows(marks, "values in a line")
            if source.size > limits.MAX_ROWS:  # or it cannot have too many
                limits.check_rows(lines := lines + block.count("\n"), "lines")
                limits.check_bytes(8 * (cells := cells + block.count(",")))
            if ended:
                length, marks = len(rest.rpartition("\n")[2]), 0
