"""Files of words: plain text, and delimited tables whose cells are text, letters or events.

A table of numbers shows its separator and its header by where the numbers are. One of words
cannot, so here the header is the first row that names a column, and it gives the separator.
"""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pandas as pd

from mask_torch.io.base import limits
from mask_torch.io.base.assemble import select
from mask_torch.io.base.columns import find_if_there
from mask_torch.io.base.source import Source
from mask_torch.io.formats.delimited import read_delimited
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import plain, role_of
from mask_torch.io.tables.strings import EVENT_NAME, STRING_NAME, string_column
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import SequenceData, count, quote

_TOP_LINES = 20
_HEADER_CHARACTERS = 4096


def read_words_or_numbers(source: Source, options: ReadOptions) -> SequenceData | Table:
    """With --encoder text, a .txt file is prose unless an option speaks of columns."""
    if options.as_text:
        return read_delimited(source, options)
    columns = options.sep or options.header is not None or options.channels or options.label
    if options.encoder == "text" and source.suffix in (".txt", "") and not columns:
        return _read_prose(source, options)
    top = list(islice(source.lines(options.encoding), _TOP_LINES + (options.header or 0)))
    found = _find_header(top, source, options)
    if found is not None and (options.encoder or _starts_with_words(top, *found, options)):
        try:
            return _table(source, *found, options, csv.QUOTE_MINIMAL)
        except _QuotesError:
            if found[0] != "\t":
                raise
        # Most tools write tab-separated text without quoting it.
        return _table(source, *found, options, csv.QUOTE_NONE)
    if options.encoder == "text":
        raise ValueError(
            "no line names its columns; give the line with --header (0 for none), and the column "
            "of text with --channels"
        )
    return read_delimited(source, options)


def _read_prose(source: Source, options: ReadOptions) -> SequenceData:
    lines = [line.rstrip("\r\n") for line in source.lines(options.encoding)]
    if options.layout == "long":  # as in a folder
        texts, note = ["\n".join(lines).strip()], "one text"
    else:
        texts, note = [line.strip() for line in lines if line.strip()], "a text a line"
    if not texts:
        raise ValueError("holds no text")
    return select(SequenceData(texts, [], None, ["text"], notes=[note]), options)


def _find_header(top: list[str], source: Source, options: ReadOptions) -> tuple[str, int] | None:
    """The separator and the header's line (0 for none), if this may be a table of words."""
    separators = options.sep or ("\t,;|" if source.suffix == ".tsv" else ",\t;|")
    if separators == " " or (options.header == 0 and not options.encoder):
        return None
    if options.header == 0:
        return max(separators, key=lambda sep: (sum(sep in s for s in top), sep == "\t")), 0
    best, most = None, 0
    for number, line in enumerate(top, 1):
        if options.header not in (None, number) or not any(map(str.isalpha, line[:200])):
            continue
        if line.startswith("#") and not (options.encoder or options.header):
            continue
        for sep in separators:
            names = [cell.strip(' "\r\n') for cell in line[:_HEADER_CHARACTERS].split(sep)]
            keys = list(map(plain, names))
            known = sum(bool(STRING_NAME.fullmatch(k) or EVENT_NAME.fullmatch(k)) for k in keys)
            known += any(not names[j].isdigit() for j in _named_channels(names, options))
            if known or options.encoder:
                known += sum(bool(role_of(name)[0]) for name in names) + bool(options.header)
            # The widest reading wins, so that a title "Reviews" is no header.
            if known and known + (len(names) > 1) > most:
                best, most = (sep, number), known + (len(names) > 1)
        if most > 1 or (best and not any(sep in top[-1] for sep in separators)):
            break
    return best


def _named_channels(names: list[str], options: ReadOptions) -> list[int]:
    choice = options.channels or ()
    parts = choice.split(",") if isinstance(choice, str) else choice
    return find_if_there([part for part in parts if not str(part).isdigit()] or None, names)


def _starts_with_words(top: list[str], sep: str, header: int, options: ReadOptions) -> bool:
    """Without --encoder, only a table that has no channel of numbers is read here."""
    lines = (line[:_HEADER_CHARACTERS] for line in top[header - 1 :])
    rows = list(csv.reader(lines, delimiter=sep, skipinitialspace=True))
    names = [name.strip() for name in rows[0]]
    frame = pd.DataFrame(rows[1:], dtype=object).reindex(columns=range(len(names)))
    if frame.empty:
        return False
    sample = Table(frame, names, str, "")
    values = [j for j, name in enumerate(names) if not role_of(name)[0]]
    if len(values) == 1 and EVENT_NAME.fullmatch(plain(names[values[0]])):
        return sample.is_text(values[0])
    return string_column(sample, options) is not None


class _QuotesError(ValueError):
    pass


def _rows(lines: Iterable[str], sep: str, skip: int, quoting: Any) -> Iterator[tuple[int, list]]:
    """Each row that holds something, with the number of its first line."""
    lines = islice(lines, skip, None)
    reader = csv.reader(lines, delimiter=sep, quoting=quoting, skipinitialspace=True, strict=True)
    number, limit = skip + 1, csv.field_size_limit(limits.MAX_LINE)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = skip + 1 + reader.line_num
    except csv.Error:
        raise _QuotesError(
            f"line {number}: a cell opens with a quotation mark but does not end with one; put "
            "the whole cell in quotation marks, and double those inside it"
        ) from None
    finally:
        csv.field_size_limit(limit)


def _table(source: Source, sep: str, header: int, options: ReadOptions, quoting: int) -> Table:
    rows = list(_rows(source.lines(options.encoding), sep, max(header - 1, 0), quoting))
    if len(rows) <= bool(header):
        raise ValueError("holds no rows of data")
    width = len(rows[0][1])
    limits.check_columns(width)
    limits.check_bytes(8 * width * len(rows))
    names = [name.strip() for name in rows.pop(0)[1]] if header else None
    # Spreadsheets fill rows up with empty cells, which must not hide a stray separator.
    named = max(j + 1 for j, name in enumerate(names) if name or not j) if names else width
    for number, cells in rows:
        if any(map(str.strip, cells[named:])):
            raise ValueError(
                f"line {number}: the row has more than {count(named, 'cell')}; put quotation marks "
                f"around cells that hold {quote(sep)}, or choose another --sep"
            )
    frame = pd.DataFrame([(cells + [""] * named)[:named] for _, cells in rows], dtype=object)
    numbers = [number for number, _ in rows]
    note = f"separated by {quote(sep)}" if named > 1 else "one column"
    note += f", header on line {header}" if header else ", no header"
    names = names and names[:named]
    return Table(frame, names, lambda i: f"line {numbers[i]}", note, options.decimal)
