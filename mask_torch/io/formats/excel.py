"""Excel workbooks (.xlsx)."""

import warnings

import numpy as np
import pandas as pd

from mask_torch.io.base.libraries import require, unreadable
from mask_torch.io.base.limits import check_archive, check_bytes
from mask_torch.io.base.numbers import is_number
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.header import SAMPLE_ROWS, Row, find_header
from mask_torch.io.tables.table import Table, as_text
from mask_torch.sequences.data import listing, quote


def read_excel(source: Source, options: ReadOptions) -> Table:
    """The sheet of `options.sheet`, or else the only one that holds a table of numbers."""
    require("openpyxl", extra="xlsx")
    check_archive(source, ".xlsx")
    # openpyxl warns of styles and extensions that it drops, none of which are data.
    with warnings.catch_warnings(action="ignore"), source.open() as stream:
        with unreadable(".xlsx"):
            book = pd.ExcelFile(stream, engine="openpyxl")
        with book:
            sheet, others = _choose_sheet(book, options.sheet)
            frame = _cells(book, sheet)
    if options.as_text:
        return Table(frame, None, lambda index: f"row {index + 1}", f"sheet {quote(sheet)}")
    top = find_header(_sample(frame, SAMPLE_ROWS + (options.header or 0)), options.header, "row")
    # pandas gives "" for an empty cell, and NaN for any error, without saying which.
    if len(errors := np.argwhere(frame.isna().to_numpy()) + 1):
        top.warnings.append(
            f"row {errors[0, 0]}, column {errors[0, 1]}: an error such as #DIV/0! or #N/A is read "
            f"as a missing value ({len(errors):,} in all)"
        )
    if others:
        top.warnings.append(f"sheets without a table are left out: {listing(others)}")
    return Table(
        frame.iloc[top.start - 1 :],
        top.names,
        lambda index: f"row {index + 1}",
        f"sheet {quote(sheet)}, {top.note}",
        options.decimal,
        top.warnings,
    )


def _choose_sheet(book: pd.ExcelFile, wanted: str | None) -> tuple[str, list[str]]:
    sheets = [str(name) for name in book.sheet_names]
    for sheet in book.book.worksheets:
        if wanted in (None, sheet.title):
            check_bytes(8 * (sheet.max_row or 0) * (sheet.max_column or 0))
    if wanted is not None:
        if wanted not in sheets:
            raise ValueError(f"--sheet: there is no {quote(wanted)} among {listing(sheets)}")
        return wanted, []
    if len(sheets) == 1:
        return sheets[0], []
    samples = {name: _sample(_cells(book, name, SAMPLE_ROWS), SAMPLE_ROWS) for name in sheets}
    tables = [
        name
        for name, rows in samples.items()
        if sum(is_number(cell) for row in rows for cell in row.cells) > 2
    ]
    if len(tables) != 1:
        raise ValueError(f"choose one of the sheets {listing(tables or sheets)} with --sheet")
    return tables[0], [name for name in sheets if name != tables[0] and samples[name]]


def _cells(book: pd.ExcelFile, sheet: str, most: int | None = None) -> pd.DataFrame:
    with unreadable(".xlsx"):
        return book.parse(sheet, header=None, dtype=object, na_filter=False, nrows=most)


def _sample(frame: pd.DataFrame, most: int) -> list[Row]:
    rows = enumerate(frame.iloc[:most].to_numpy(), 1)
    return [Row(number, [as_text(cell) for cell in cells]) for number, cells in rows]
