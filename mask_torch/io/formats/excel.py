"""Excel workbooks (.xlsx)."""

import re
import warnings
import zipfile
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import folded
from mask_torch.io.base.columns import find_if_there, parts_of
from mask_torch.io.base.libraries import located, require, unreadable
from mask_torch.io.base.limits import check_bytes
from mask_torch.io.base.numbers import is_number
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.header import SAMPLE_ROWS, Row, find_header
from mask_torch.io.tables.table import Table, as_text
from mask_torch.sequences.data import listing, quote

_LABELS = re.compile(r"(?i)label|class|target|outcome|meta")  # the sheet that --labels means
_NOTES = re.compile(r"(?i)info(rmation)?|read ?me|notes?|about|meta ?data|summary|legend|overview")


def read_excel(source: Source, options: ReadOptions) -> Table | dict[str, Table]:
    """The sheets of `options.sheet`, or else those that hold a table of numbers."""
    require("openpyxl", extra="xlsx")
    # openpyxl warns of styles and extensions that it drops, none of which are data.
    with warnings.catch_warnings(action="ignore"), source.open() as stream:
        with unreadable(".xlsx"), zipfile.ZipFile(stream) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()))
            pages = (archive.open(name) for name in archive.namelist() if "worksheets/" in name)
            blocks = (block for page in pages for block in iter(partial(page.read, 2**22), b""))
            formulas = any(b"</f>" in block or b":f>" in block for block in blocks)
            book = pd.ExcelFile(stream, engine="openpyxl")
        (sheets, others), tables = _choose_sheets(book, options), {}
        for sheet in sheets:
            with located(f"sheet {quote(sheet)}"):
                table = tables[sheet] = _table(_cells(book, sheet), sheet, options)
                if formulas:
                    _check_results(stream, book, sheet, find_if_there(options.ignore, table.names))
    first = tables[sheets[0]]
    if others:
        first.warnings.append(f"sheets that are left out, as notes or hidden: {listing(others)}")
    headers = {frozenset(map(folded, filter(None, t.header or ()))) for t in tables.values()}
    widest = max(headers, key=len)
    alike = len(headers) == 1 or all(own and own <= widest for own in headers)
    if not (options.sheet or options.files or alike):
        raise ValueError(
            f"the sheets {listing(sheets)} differ in their columns; choose among them with "
            "--sheet, or if each holds a channel of the same sequences, use --files channels"
        )
    return tables if len(tables) > 1 else first


def _check_results(stream: IO[bytes], book: pd.ExcelFile, sheet: str, ignored: list[int]) -> None:
    """A program that writes formulas saves no result with them, or 0 for all of them."""
    with unreadable(".xlsx"):
        written = pd.ExcelFile(stream, "openpyxl", engine_kwargs={"data_only": False}).book
        written[sheet].reset_dimensions()
        cells = (chain.from_iterable(own[sheet].rows) for own in (written, book.book))
        saved = [cell for formula, cell in zip(*cells, strict=True) if formula.data_type == "f"]
        zeros = written.calculation.fullCalcOnLoad and not any(cell.value for cell in saved)
    for cell in (cell for cell in saved if cell.column - 1 not in ignored):
        if cell.data_type == "n" and (zeros or cell.value is None):
            raise ValueError(
                f"the formula in {cell.coordinate} was saved without its result; open and save the "
                f"file in a spreadsheet program, or use --ignore {cell.column}"
            )


def _table(frame: pd.DataFrame, sheet: str, options: ReadOptions) -> Table:
    table = Table(frame, None, lambda i: f"row {i + 1}", f"sheet {quote(sheet)}", options.decimal)
    if options.as_text:
        return table
    top = find_header(_sample(frame, SAMPLE_ROWS + (options.header or 0)), options, "row")
    # pandas gives "" for an empty cell, and NaN for any error, without saying which.
    if len(errors := np.argwhere(frame.isna().to_numpy()) + 1):
        top.warnings.append(
            f"row {errors[0, 0]}, column {errors[0, 1]}: an error such as #DIV/0! or #N/A is read "
            f"as a missing value ({len(errors):,} in all)"
        )
    table.frame, table.note = frame.iloc[top.start - 1 :], f"{table.note}, {top.note}"
    return replace(table, header=top.names, warnings=top.warnings, layout=top.layout)


def _choose_sheets(book: pd.ExcelFile, options: ReadOptions) -> tuple[list[str], list[str]]:
    """The sheets to read, and the others that hold something."""
    pages = {str(page.title): page for page in book.book.worksheets}
    sheets, wanted = list(pages), parts_of(options.sheet, list(pages))
    if absent := [name for name in wanted if name not in pages]:
        raise ValueError(f"--sheet: there is no {quote(absent[0])} among {listing(sheets)}")
    if options.as_text:
        wanted = [name for name in sheets if _LABELS.search(name)][:1]
    sizes = ((pages[n].max_row or 0) * (pages[n].max_column or 0) for n in wanted or sheets)
    check_bytes(8 * sum(sizes))
    if wanted or len(sheets) == 1:
        return wanted or sheets, []
    samples = {name: _sample(_cells(book, name, SAMPLE_ROWS), SAMPLE_ROWS) for name in sheets}
    filled = [name for name in sheets if samples[name]]
    numbers = {n: sum(is_number(c) for row in samples[n] for c in row.cells) for n in filled}
    tables = [name for name in filled if options.as_text or numbers[name] > 2]
    # A sheet with the header of a table is one, however few its numbers.
    tops = [samples[name][0].cells for name in tables]
    tables = [name for name in filled if name in tables or samples[name][0].cells in tops]
    tables = [name for name in tables if pages[name].sheet_state == "visible"] or tables
    aside = [n for n in tables if _NOTES.fullmatch(n) or (options.labels and _LABELS.search(n))]
    tables = [name for name in tables if name not in aside] or tables
    if options.as_text and len(tables) != 1:
        raise ValueError(f"call one of the sheets {listing(sheets)} 'labels', or save it alone")
    if not tables:
        raise ValueError(f"choose one of the sheets {listing(sheets)} with --sheet")
    return tables, [name for name in filled if name not in tables]


def _cells(book: pd.ExcelFile, sheet: str, most: int | None = None) -> pd.DataFrame:
    with unreadable(".xlsx"):
        return book.parse(sheet, header=None, dtype=object, na_filter=False, nrows=most)


def _sample(frame: pd.DataFrame, most: int) -> list[Row]:
    rows = enumerate(frame.iloc[:most].to_numpy(), 1)
    return [Row(number, [as_text(cell) for cell in cells]) for number, cells in rows]
