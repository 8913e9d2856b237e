"""One file, through the reader of its format."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from mask_torch.io.base.assemble import finish
from mask_torch.io.base.limits import check_bytes, check_text
from mask_torch.io.base.source import Source
from mask_torch.io.formats import READERS, TEXT_READERS, Content
from mask_torch.io.options import ReadOptions
from mask_torch.io.parts.channels import side_by_side
from mask_torch.io.parts.join import join, said_once
from mask_torch.io.parts.sources import decompressed, uncompressed
from mask_torch.io.tables.read import read_table
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData, listing, quote


def read_file(source: Source, options: ReadOptions) -> SequenceData:
    stem = uncompressed(source.path).stem
    with blamed_on(source.name, options):
        content = read_content(source, options)
        if isinstance(content, dict):
            return _read_sheets(content, source.name, options)
        data = read_table(content, options) if isinstance(content, Table) else content
        return finish(data, source.name, stem)


def read_content(source: Source, options: ReadOptions) -> Content:
    # The 2015 UCR archive has no suffixes.
    reader = READERS.get(suffix := uncompressed(source.path).suffix.lower() or ".txt")
    if source.local and source.local.exists() and not source.local.is_file():
        raise ValueError("is not a regular file; save it to one first")
    if reader is None:
        raise ValueError(f"unknown format; save or unpack it as one of {', '.join(READERS)}")
    check_bytes(source.size)
    source = decompressed(source)
    if not source.size:
        raise ValueError("is empty")
    if suffix in TEXT_READERS:
        check_text(source, options.encoding)
    elif suffix != ".npy" and not source.local:  # these readers seek, which is slow while unpacking
        with source.open() as stream:
            source = replace(source, open=partial(io.BytesIO, stream.read()))
    return reader(source, options)


@contextmanager
def blamed_on(name: str, options: ReadOptions) -> Iterator[None]:
    """Put a file's name before whatever goes wrong in reading it."""
    try:
        yield
    except UnicodeError as error:
        encoding = options.encoding.removesuffix("-sig").upper()
        raise ValueError(
            f"{name}: is not {encoding} text ({getattr(error, 'reason', error)}); save it as "
            "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    except MemoryError:
        raise ValueError(f"{name}: does not fit in memory; split it") from None


def _read_sheets(tables: dict[str, Table], name: str, options: ReadOptions) -> SequenceData:
    """Read a workbook's sheets as the files of a folder are read."""
    if options.files != "channels":
        bare = all(table.header is None for table in tables.values())  # so each is one recording
        options = replace(options, layout=options.layout or ("long" if bare else None))
    parts = {}
    for sheet, table in tables.items():
        try:
            parts[sheet] = finish(read_table(table, options), name, sheet)
        except ValueError as error:
            raise ValueError(
                f"sheet {quote(sheet)}: {error}. To read only some of the sheets "
                f"{listing(list(tables))}, name them with --sheet"
            ) from None
    if options.files == "channels":
        return side_by_side(parts)
    ids = [own for part in parts.values() for own in part.ids]
    if len(set(ids)) < len(ids):
        if options.files is None:
            raise ValueError(
                f"the sheets {listing(list(tables))} share ids; say whether a sheet holds a "
                "channel (--files channels) or sequences of its own (--files sequences), or "
                "choose one with --sheet"
            )
        for sheet, part in parts.items():
            part.ids = [sheet if len(part.ids) == 1 else f"{sheet}:{own}" for own in part.ids]
    for sheet, part in parts.items():
        if part.ids != [sheet]:
            part.metadata["sheet"] = np.full(len(part.ids), sheet)
    data = join(list(parts.values()), options)
    data.notes = [f"{name}: the sheets {listing(list(tables))}", data.notes[0]]
    data.warnings = list(dict.fromkeys(said_once(data.warnings, [name])))
    return data
