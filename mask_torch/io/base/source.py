"""The bytes of one input file, wherever they lie."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO


@dataclass(frozen=True)
class Source:
    """A file on disk, a compressed one, or a member of an archive.

    Attributes:
        name: what messages call it.
        path: its path without the suffix of any compression. It need not exist on disk.
        size: its length in bytes, unpacked.
        open: gives a new binary stream that can seek.
        local: the file on disk that holds exactly these bytes, if there is one.
    """

    name: str
    path: PurePath
    size: int
    open: Callable[[], IO[bytes]]
    local: Path | None = None

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def text(self, encoding: str, newline: str | None = None) -> IO[str]:
        return io.TextIOWrapper(self.open(), encoding=encoding, newline=newline)

    def lines(self, encoding: str) -> Iterator[str]:
        """Yield each line with its ending."""
        with self.text(encoding, newline="") as stream:
            yield from stream

    def statements(self, encoding: str, comments: str) -> Iterator[tuple[int, str]]:
        """The number and the text of each line that is neither blank nor a comment."""
        stripped = enumerate(map(str.strip, self.lines(encoding)), 1)
        return ((number, line) for number, line in stripped if line and line[0] not in comments)
