"""Lines of a text file."""

from collections.abc import Iterator

from mask_torch.io.base import limits
from mask_torch.io.base.source import Source


def read_lines(source: Source, encoding: str) -> Iterator[str]:
    """Yield each line with its ending, refusing an endless one before it fills the memory."""
    with source.text(encoding, newline="") as stream:
        while line := stream.readline(limits.MAX_LINE + 1):
            if len(line) > limits.MAX_LINE:
                raise ValueError(f"a line exceeds the limit of {limits.MAX_LINE:,} characters")
            if "\0" in line:
                raise UnicodeError("NUL character")
            yield line


def check_text(source: Source, encoding: str) -> None:
    """Refuse NUL characters, at which pandas would cut a cell short without a word."""
    with source.text(encoding, newline="") as stream:
        while block := stream.read(2**20):
            if "\0" in block:
                raise UnicodeError("NUL character")
