"""Results as CSV."""

import csv
import io
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Any, TextIO

from mask_torch.storage.atomic import atomic_path

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_HARMLESS = re.compile(r" *([+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]) *")


def write_results(
    path: str | os.PathLike[str] | None, columns: Mapping[str, Collection[Any]]
) -> None:
    """Write equally long columns as UTF-8 CSV: atomically to `path`, or to stdout for None.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"result columns differ in length: {lengths}")
    rows = chain([columns], zip(*columns.values(), strict=True))
    if path is None:
        write_rows(rows, flush=False)
        return
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        _write(stream, rows, flush=False)


def write_rows(rows: Iterable[Iterable[Any]], flush: bool = True) -> None:
    """Write rows to stdout as `write_results` does. With `flush`, each goes out at once."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # so that `> FILE` equals `-o FILE`
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    _write(sys.stdout, rows, flush)


def _write(stream: TextIO, rows: Iterable[Iterable[Any]], flush: bool) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    # The csv module leaves a lone carriage return unquoted, and readers start a new row there.
    quoting_writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [_cell(value) for value in row]
        (quoting_writer if "\r" in "".join(cells) else writer).writerow(cells)
        if flush:
            stream.flush()
    stream.flush()


def _cell(value: Any) -> str:
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return "'" + value
    return "" if value is None else str(value)
