"""Many small tables with one header, read as one table: most of a file's cost is fixed."""

import io
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import PurePath

import numpy as np

from mask_torch.io.base.assemble import finish
from mask_torch.io.base.source import Source
from mask_torch.io.formats import DELIMITED
from mask_torch.io.options import ReadOptions
from mask_torch.io.parts.files import read_content, read_file
from mask_torch.io.tables.read import read_table
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData

_SMALL, _FEWEST, _BATCH_BYTES = 2**20, 16, 2**24


def read_each(files: list[Source], options: ReadOptions) -> dict[PurePath, SequenceData]:
    """Read each file. Where a batch fails, its files are read singly, which locates the fault."""
    small = [s for s in files if s.suffix in DELIMITED and s.size < _SMALL]
    parts: dict[PurePath, SequenceData] = {}
    for batch in np.array_split(np.array(small), sum(s.size for s in small) // _BATCH_BYTES + 1):
        bodies: dict[tuple[str, str], dict[Source, str]] = {}
        for source in batch if options.layout == "long" else ():
            with suppress(ValueError), source.text(options.encoding) as stream:
                header, _, body = stream.read().partition("\n")
                bodies.setdefault((source.suffix, header), {})[source] = body.rstrip("\n")
        for (_, header), alike in bodies.items():
            with suppress(ValueError):
                parts |= _together(header, alike, options) if len(alike) >= _FEWEST else {}
    return {s.path: parts.get(s.path) or read_file(s, options) for s in files}


def _together(
    header: str, bodies: dict[Source, str], options: ReadOptions
) -> dict[PurePath, SequenceData]:
    """The files' sequences, or nothing unless each of their lines is a row of one long table."""
    files, content = list(bodies), "\n".join([header, *bodies.values()]).encode()
    whole = Source("", files[0].path, len(content), lambda: io.BytesIO(content))
    table = read_content(whole, replace(options, encoding="utf-8"))
    owners = np.repeat(np.arange(len(files)), [body.count("\n") + 1 for body in bodies.values()])
    if not isinstance(table, Table) or not table.header or len(table.frame) != len(owners):
        return {}
    width = len(table.header)
    if len(table.blank_rows()) or not all(map(table.is_empty, table.frame.columns[width:])):
        return {}
    table.frame = table.frame.iloc[:, :width].copy()
    table.frame[width], table.declared["file"] = owners, [width]
    table.header = [*table.header, "(file)"]
    table.place = lambda i: (
        f"{files[owners[i]].name}, line {i - owners.searchsorted(owners[i]) + 2}"
    )
    data = read_table(table, options)
    if not data.notes[0].startswith("long table"):
        return {}
    parts, ids = {}, [name.partition("/") for name in data.ids]
    for owner, rows in groupby(range(len(ids)), lambda i: int(ids[i][0])):
        part, source = data.take(list(rows)), files[owner]
        part.ids = [name.partition("/")[2] for name in part.ids if "/" in name]
        parts[source.path] = finish(part, source.name, source.path.stem)
    return parts
