"""The files in a folder or an archive, and the bytes inside a compressed file.

Nothing is unpacked to disk, and a member's name is never used as a path there.
"""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from mask_torch.io.base.libraries import unreadable
from mask_torch.io.base.limits import check_members, check_unpacked
from mask_torch.io.base.source import Source
from mask_torch.sequences.data import natural

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARCHIVES = (".zip", ".tar", ".tgz")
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
    """What a compressed file holds, in memory. Any other file is returned as it is."""
    if (suffix := _compression(source)) is None:
        return source
    size = _unpacked_size(source)
    with source.open() as packed, COMPRESSIONS[suffix](packed) as stream:
        content = stream.read()
    return Source(source.name, source.path.with_suffix(""), size, partial(io.BytesIO, content))


def _compression(source: Source) -> str | None:
    suffix = ".gz" if source.suffix == ".tgz" else source.suffix
    return suffix if suffix in COMPRESSIONS else None


def _unpacked_size(source: Source) -> int:
    """These formats state no size, so it is counted before any memory is taken."""
    if (suffix := _compression(source)) is None:
        return source.size
    size = 0
    with source.open() as packed, COMPRESSIONS[suffix](packed) as stream:
        while True:
            with unreadable(suffix):
                block = len(stream.read(2**22))
            if not block:
                return size
            check_unpacked(size := size + block)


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
    check_members(len(members))
    check_unpacked(sum(size for _, size, _ in members))
    sources = []
    for name, size, read in members:
        path = PurePosixPath(name.replace("\\", "/").lstrip("/"))
        if path.parts and not any(part.startswith(_LITTER) and part != ".." for part in path.parts):
            member = Source(os.path.join(source.name, path), source.path / path, size, io.BytesIO)
            sources.append(replace(member, open=partial(_open_member, read, source.suffix)))
    for total in accumulate(map(_unpacked_size, sources)):  # members may be compressed again
        check_unpacked(total)
    return sorted(sources, key=lambda member: [natural(part) for part in member.path.parts])


_Member = tuple[str, int, Callable[[], bytes]]


def _open_member(read: Callable[[], bytes], kind: str) -> io.BytesIO:
    with unreadable(kind):
        return io.BytesIO(read())


def _zip_members(source: Source) -> list[_Member]:
    with unreadable(".zip"):
        archive = zipfile.ZipFile(source.local or source.open())
    files = [info for info in archive.infolist() if not info.is_dir()]
    if any(info.flag_bits & 1 for info in files):
        raise ValueError("is protected by a password; unpack it first")
    return [(info.filename, info.file_size, cache(partial(archive.read, info))) for info in files]


def _tar_members(source: Source) -> list[_Member]:
    members: list[_Member] = []
    total = 0
    with decompressed(source).open() as stream:
        with unreadable(".tar"):
            archive = tarfile.TarFile(fileobj=stream)
            files = [info for info in archive if info.isreg() or info.islnk()]
        for info in files:
            total += info.size
            check_unpacked(total)
            with unreadable(".tar"):
                content = archive.extractfile(info).read()  # type: ignore[union-attr]
            total += len(content) - info.size  # a hard link states no size
            members.append((info.name, len(content), partial(bytes, content)))
    return members
