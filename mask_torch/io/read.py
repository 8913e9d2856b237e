"""`read_sequences`: pick each file's reader, and join what they return."""

import os
from collections.abc import Iterable
from pathlib import Path

from mask_torch.io.base.assemble import with_cautions
from mask_torch.io.base.source import Source
from mask_torch.io.options import Columns, Markers, ReadOptions
from mask_torch.io.parts.files import blamed_on, read_file
from mask_torch.io.parts.folder import (
    data_files,
    has_channel_files,
    read_channel_files,
    read_folder,
)
from mask_torch.io.parts.join import join
from mask_torch.io.parts.labels import join_labels
from mask_torch.io.parts.patterns import apply_pattern
from mask_torch.io.parts.people import group_by_name
from mask_torch.io.parts.sources import archive_sources, file_source, folder_sources, is_archive
from mask_torch.sequences.data import SequenceData, listing, quote, warn

PathLike = str | os.PathLike[str]


def read_sequences(
    paths: PathLike | Iterable[PathLike],
    *,
    id: Columns | None = None,
    time: Columns | None = None,
    label: str | None = None,
    channels: Columns | None = None,
    ignore: Columns | None = None,
    group: Columns | None = None,
    metadata: Columns | None = None,
    step_labels: str | None = None,
    labels: PathLike | None = None,
    name_pattern: str | None = None,
    files: str | None = None,
    variable: Columns | None = None,
    value: Columns | None = None,
    na: Markers | None = None,
    layout: str | None = None,
    header: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    time_format: str | None = None,
    falls: str | None = None,
    repeats: str | None = None,
    sheet: str | None = None,
    channels_first: bool | None = None,
    encoder: str | None = None,
    encoding: str = ReadOptions.encoding,
) -> SequenceData:
    """Read sequences from a file, a folder, or several of them.

    The suffix gives the format: .csv, .tsv, .txt, .xlsx, .parquet, .feather or .arff (tables), .ts,
    .tsf, .jsonl, .npy, .npz, .mat, .h5, .fasta, or audio such as .wav; any of them may be
    compressed. A folder or an archive holds one file a sequence, and its subfolders give the
    labels. Missing values stay NaN. Whatever is left out or assumed is reported as a UserWarning.

    Columns go by name or by number from 1; "" means none, and None recognises common names.

    Args:
        id: the column or columns that tell sequences apart.
        time: the column or columns that order the steps.
        label: the column of classes or targets.
        channels: the columns of values. By default, all the others.
        ignore: columns to leave out.
        group: the column that says whose sequence it is, such as a person or a machine.
        metadata: further columns with one value a sequence, to keep beside the data.
        step_labels: the column with a label for each step.
        labels: a table of labels and other facts, joined by id; or a file with a label a line.
        name_pattern: what the end of each file's path says, as in "{label}/{group}_{take}".
        files: "channels" if each file of a folder, or each sheet, holds one channel.
        variable: the column that says which channel a row holds, where a table has a row for
            each id, time and variable. `channels` and `ignore` may then name variables.
        value: the column of values in such a table. By default, all the others.
        na: what else stands for a missing value in a table, such as -9999 or ["..", "offline"].
        layout: a row is a step ("long") or a sequence ("wide"), or a column is one ("columns").
        header: the line of the column names, from 1; 0 if there is none.
        sep: the character between cells; " " stands for any run of spaces and tabs.
        decimal: the decimal mark, "." or ",".
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03.
        time_format: the spelling of the times, in the codes of `strptime`, such as "%d%b%y %Hh%M".
        falls: "keep" the order of the rows where the time falls, or "sort" them by it.
        repeats: "keep", "mean", "first" or "last", for rows with the same id and time.
        sheet: the sheets of a workbook, with commas between them, or one of several named arrays.
        channels_first: whether arrays are (channels, time).
        encoder: "text" or "symbols", to read words as text, or as letters or events.
        encoding: of text files.

    Raises:
        ValueError: the input is unreadable or ambiguous. The message names the place, and the
            option that settles it in its command-line spelling (--date-order for `date_order`).
        OSError: a file is absent or cannot be opened.
    """
    return warn(read_paths(paths, ReadOptions.among(locals())))


def read_paths(paths: PathLike | Iterable[PathLike], options: ReadOptions) -> SequenceData:
    names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not names or not all(isinstance(name, str | os.PathLike) and name for name in names):
        raise ValueError("expected the path of a file or folder, or several; see also from_frame")
    inputs = [Path(name).expanduser() for name in names]
    contents = {path: _contents(path, options) for path in inputs}
    labels = _labels_source(contents, options)
    if has_channel_files(options) and not any(contents.values()) and len(inputs) > 1:
        parts = list(read_channel_files(list(map(file_source, inputs)), options).values())
    else:
        parts = [_read_input(path, contents[path], labels, options) for path in inputs]
    data = join(parts, options)
    if options.name_pattern:
        apply_pattern(data, options.name_pattern)
    if isinstance(options.group, str) and options.group in data.metadata:  # a field, or "sheet"
        data.groups = data.metadata.pop(options.group)
    if labels is not None and not options.join_labels:
        return with_cautions(group_by_name(data, options), options)
    if labels is not None:
        join_labels(data, labels, options)
    if options.group and data.groups is None:
        known = f"; there are {listing(list(data.metadata))}" if data.metadata else ""
        raise ValueError(f"--group: no column or field is called {quote(options.group)}{known}")
    return with_cautions(group_by_name(data, options), options)


def _contents(path: Path, options: ReadOptions) -> list[Source] | None:
    """The files in a folder or an archive; None for any other file."""
    if path.is_dir():
        return folder_sources(path)
    if not is_archive(path):
        return None
    with blamed_on(str(path), options):
        return archive_sources(file_source(path))


def _labels_source(
    contents: dict[Path, list[Source] | None], options: ReadOptions
) -> Source | None:
    """The table of labels, whose path may also lie within a folder or archive of the input."""
    if options.labels is None:
        return None
    if not isinstance(options.labels, str | os.PathLike):
        raise ValueError("labels takes the path of a table; a column is named with label")
    path = Path(options.labels).expanduser()
    if not path.exists():
        for root, sources in contents.items():
            below = [s for s in sources or [] if s.path.parts[-len(path.parts) :] == path.parts]
            if len(found := [s for s in below if s.path == root / path] or below) == 1:
                return found[0]
            if sources is None and (root.parent / path).is_file():
                return file_source(root.parent / path)
    return file_source(path)


def _read_input(
    path: Path, sources: list[Source] | None, labels: Source | None, options: ReadOptions
) -> SequenceData:
    if sources is None:
        return read_file(file_source(path), options)
    if labels is not None:
        real = os.path.realpath(labels.path)
        name = labels.path.name
        sources = [s for s in sources if s.path.name != name or os.path.realpath(s.path) != real]
    files = data_files(sources) or (sources if len(sources) == 1 and not path.is_dir() else [])
    if len(files) != 1 or (path.is_dir() and labels is None):
        return read_folder(path, sources, options)
    data = read_file(files[0], options)
    if others := [source.path.name for source in sources if source is not files[0]]:
        data.warnings.append(f"{path}: files that are left out: {listing(others)}")
    return data
