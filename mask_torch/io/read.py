"""`read_sequences`: pick each file's reader, and join what they return."""

import os
from collections.abc import Iterable
from pathlib import Path

from mask_torch.io.base.assemble import finish, join, with_cautions
from mask_torch.io.base.limits import check_bytes
from mask_torch.io.base.source import Source
from mask_torch.io.formats import READERS
from mask_torch.io.options import Columns, Markers, ReadOptions
from mask_torch.io.parts.folder import read_folder
from mask_torch.io.tables.layout import read_table
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData, warn

PathLike = str | os.PathLike[str]


def read_sequences(
    paths: PathLike | Iterable[PathLike],
    *,
    id: Columns | None = None,
    time: Columns | None = None,
    label: str | None = None,
    channels: Columns | None = None,
    ignore: Columns | None = None,
    na: Markers | None = None,
    layout: str | None = None,
    header: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    repeats: str | None = None,
    sheet: str | None = None,
    channels_first: bool | None = None,
    encoding: str = ReadOptions.encoding,
) -> SequenceData:
    """Read sequences from a file, a folder, or several of them.

    The suffix gives the format: .csv, .tsv, .txt, .xlsx or .parquet (long or wide tables), .ts,
    .jsonl, .npy or .npz. A folder holds one file a sequence, and its subfolders give the labels.
    Missing values stay NaN. Whatever is left out or assumed is reported as a UserWarning.

    Columns go by name or by number from 1; "" means none, and None recognises common names.

    Args:
        id: the column or columns that tell sequences apart.
        time: the column or columns that order the steps.
        label: the column of classes or targets.
        channels: the columns of values. By default, all the others.
        ignore: columns to leave out.
        na: what else stands for a missing value in a table, such as -9999 or ["..", "offline"].
        layout: a row is a step ("long") or a sequence ("wide"), or a column is one ("columns").
        header: the line of the column names, from 1; 0 if there is none.
        sep: the character between cells; " " stands for any run of spaces and tabs.
        decimal: the decimal mark, "." or ",".
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03.
        repeats: "keep", "mean", "first" or "last", for rows with the same id and time.
        sheet: the sheet of an .xlsx file, or the array of an .npz file.
        channels_first: whether arrays are (channels, time).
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
    parts = [
        read_folder(path, options, _read_file, READERS)
        if path.is_dir()
        else _read_file(path, options)
        for path in (Path(name).expanduser() for name in names)
    ]
    return with_cautions(join(parts), options)


def _read_file(path: Path, options: ReadOptions) -> SequenceData:
    size = path.stat().st_size
    reader = READERS.get(path.suffix.lower() or ".txt")  # the 2015 UCR archive has no suffixes
    try:
        if not path.is_file():
            raise ValueError("is not a regular file; save it to one first")
        if reader is None:
            raise ValueError(f"unknown format; save or unpack it as one of {', '.join(READERS)}")
        if not size:
            raise ValueError("is empty")
        check_bytes(size)
        content = reader(Source(str(path), path, size, lambda: path.open("rb"), path), options)
        data = read_table(content, options) if isinstance(content, Table) else content
        return finish(data, str(path), path.stem)
    except UnicodeError as error:
        encoding = options.encoding.removesuffix("-sig").upper()
        raise ValueError(
            f"{path}: is not {encoding} text ({getattr(error, 'reason', error)}); save it as "
            "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError:
        raise ValueError(f"{path}: does not fit in memory; split it") from None
