"""The files in a folder or an archive, and the bytes inside a compressed file.

Nothing is unpacked to disk, and a member's name is never used as a path there.
"""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import weakref
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.limits import check_unpacked
from mask_torch.io.base.source import Source
from mask_torch.sequences.data import natural, quote

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARCHIVES = (".zip", ".tar", ".tgz")
_HELD = 2**27  # bytes
_LITTER = (".", "~$", "__MACOSX")  # hidden files, and what archivers and editors leave


def file_source(path: Path, size: int | None = None) -> Source:
    size = path.stat().st_size if size is None else size
    return Source(str(path), path, size, lambda: path.open("rb"), path)


def uncompressed(path: PurePath) -> PurePath:
    """The path without a suffix such as .gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def is_archive(path: PurePath) -> bool:
    return uncompressed(path).suffix.lower() in _ARCHIVES


def decompressed(source: Source) -> Source:
    """What a compressed file holds: in memory if it is small, and otherwise unpacked as it is read.

    These formats state no size, so it is counted. Any other file is returned as it is.
    """
    if (suffix := ".gz" if source.suffix == ".tgz" else source.suffix) not in COMPRESSIONS:
        return source

    def unpacking() -> Any:
        return COMPRESSIONS[suffix](source.local or source.open())

    size, blocks = 0, list[bytes]()
    with unpacking() as stream, unreadable(suffix):
        while block := stream.read(2**22):
            check_unpacked(size := size + len(block))
            blocks = [*blocks, block] if size <= _HELD else []
    opener = partial(io.BytesIO, b"".join(blocks)) if size <= _HELD else unpacking
    return Source(source.name, source.path.with_suffix(""), size, opener)


def folder_sources(folder: Path, above: frozenset[Path] = frozenset()) -> list[Source]:
    """The files below `folder`, in natural order."""
    if (real := folder.resolve()) in above:
        raise ValueError(f"{folder}: is a link to a folder that holds it")
    entries = [path for path in folder.iterdir() if not path.name.startswith(_LITTER)]
    sources = []
    for path in sorted(entries, key=lambda entry: natural(entry.name)):
        if path.is_dir():
            sources += folder_sources(path, above | {real})
        else:  # a broken link is an error only if it is opened
            size = path.stat().st_size if path.exists() else 1
            sources.append(file_source(path, size))
    return sources


def archive_sources(source: Source) -> list[Source]:
    """The files in a zip or tar archive, in natural order, as if it were a folder."""
    members = _zip_members(source) if source.suffix == ".zip" else _tar_members(source)
    check_unpacked(sum(size for _, size, _ in members), len(members))
    sources, total = [], 0
    for name, size, opener in members:
        path = PurePosixPath(name.replace("\\", "/").lstrip("/"))
        if not path.parts or any(part.startswith(_LITTER) and part != ".." for part in path.parts):
            continue
        if opener is None:
            raise ValueError(f"{quote(name)} is a link to no file in the archive; pack its target")
        with unreadable(source.suffix), opener() as stream:  # damage shows here, not in a parser
            if size <= _HELD:
                opener = partial(io.BytesIO, stream.read())
            while stream.read(2**22):
                pass
        sources.append(Source(os.path.join(source.name, path), source.path / path, size, opener))
        check_unpacked(total := total + decompressed(sources[-1]).size)  # it may be packed again
    return sorted(sources, key=lambda member: [natural(part) for part in member.path.parts])


_Member = tuple[str, int, Callable[[], Any] | None]  # a link that leads nowhere cannot be opened


def _zip_members(source: Source) -> list[_Member]:
    with unreadable(".zip"):
        archive = zipfile.ZipFile(source.local or source.open())
    members: dict[str, _Member] = {}
    for info in (info for info in archive.infolist() if not info.is_dir()):
        name, link = info.filename, stat.S_ISLNK(info.external_attr >> 16)
        if info.flag_bits & 1:
            raise ValueError("is protected by a password; unpack it first")
        with suppress(UnicodeError):  # Info-ZIP and macOS write UTF-8 without its flag
            name = name if info.flag_bits & 0x800 else name.encode("cp437").decode()
        if name in members:
            raise ValueError(f"holds two files called {quote(name)}; rename one")
        members[name] = name, info.file_size, None if link else partial(archive.open, info)
    return list(members.values())


def _tar_members(source: Source) -> list[_Member]:
    """A link is resolved among the members, never on the disk."""
    stream = decompressed(source).open()
    members: list[_Member] = []
    with unreadable(".tar"):
        archive = tarfile.TarFile(fileobj=stream)
        weakref.finalize(archive, stream.close)
        for info in archive.getmembers():
            try:
                size = archive.extractfile(info).seek(0, os.SEEK_END)  # type: ignore[union-attr]
                members.append((info.name, size, partial(archive.extractfile, info)))
            except (KeyError, RecursionError, AttributeError):
                members += [(info.name, 0, None)] * (info.issym() or info.islnk())
        # tarfile takes a damaged header for the end of the archive.
        stream.seek(archive.offset)
        if not (end := stream.read(2**20)) or end.strip(b"\0"):
            raise ValueError(f"no valid header at byte {archive.offset:,}")
    return members
