"""A folder with one file a sequence. Subfolders give the labels."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from mask_torch.io.base.assemble import join
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import SequenceData, count, listing, natural

_NOT_DATA = ("readme", "license", "licence")


def read_folder(
    folder: Path,
    options: ReadOptions,
    read_file: Callable[[Path, ReadOptions], SequenceData],
    suffixes: Collection[str],
) -> SequenceData:
    """Read every file below `folder`. Its id is its path there, and its label its own folder."""
    files: list[Path] = []
    others: list[Path] = []
    for path in _walk(folder, frozenset()):
        known = path.suffix.lower() in suffixes and path.stem.lower() not in _NOT_DATA
        (files if known else others).append(path)
    if not files:
        raise ValueError(f"{folder}: holds no file that ends in {', '.join(suffixes)}")
    options = replace(options, layout=options.layout or "long")
    parts = [read_file(path, options) for path in files]
    from_folders = options.label is None and any(path.parent != folder for path in files)
    for path, part in zip(files, parts, strict=True):
        relative = path.relative_to(folder)
        name = _printable(relative.as_posix())
        if len(part.ids) == 1:
            part.ids = [name]
        else:
            part.ids = [f"{name}:{own.removeprefix(path.stem + ':')}" for own in part.ids]
        if from_folders and part.labels is None:
            label = "" if path.parent == folder else _printable(path.parent.name)
            part.labels = np.full(len(part.ids), label)

    data = join(parts)
    labels = ", labels from the subfolders where a file has none" if from_folders else ""
    data.notes = [f"{folder}: {count(len(files), 'file')}{labels}", *_distinct(data.notes, files)]
    data.warnings = _distinct(data.warnings, files)
    if several := [part.sources[0] for part in parts if len(part.ids) > 1]:
        data.warnings.append(f"{folder}: files with several sequences: {listing(several, 3)}")
    if others:
        names = [str(path.relative_to(folder)) for path in others]
        data.warnings.append(f"{folder}: files that are left out: {listing(names)}")
    return data


def _walk(folder: Path, above: frozenset[Path]) -> list[Path]:
    """Files in natural order, without hidden ones and the litter of archivers and editors."""
    if (real := folder.resolve()) in above:
        raise ValueError(f"{folder}: is a link to a folder that holds it")
    entries = [p for p in folder.iterdir() if not p.name.startswith((".", "~$", "__MACOSX"))]
    files = []
    for path in sorted(entries, key=lambda entry: natural(entry.name)):
        files += _walk(path, above | {real}) if path.is_dir() else [path]
    return files


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _distinct(messages: list[str], files: list[Path]) -> list[str]:
    """Say once what holds for many files."""
    known = {str(path) for path in files}
    grouped: dict[str, list[str]] = {}
    for message in messages:
        cuts = (i for i in range(len(message)) if message.startswith(": ", i))
        cut = next(i for i in cuts if message[:i] in known)
        grouped.setdefault(message[cut + 2 :], []).append(message[:cut])
    return [
        f"{paths[0]}{f' and {len(paths) - 1:,} more' if paths[1:] else ''}: {text}"
        for text, paths in grouped.items()
    ]
