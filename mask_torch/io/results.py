"""Results as CSV."""

import csv
import io
import os
import re
import sys
from collections.abc import Collection, Mapping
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
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # so that `> FILE` equals `-o FILE`
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        _write(sys.stdout, columns)
        return
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        _write(stream, columns)


def _write(stream: TextIO, columns: Mapping[str, Collection[Any]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    # The csv module leaves a lone carriage return unquoted, and readers start a new row there.
    quoting_writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(map(_cell, columns))
    for row in zip(*columns.values(), strict=True):
        cells = [_cell(value) for value in row]
        (quoting_writer if "\r" in "".join(cells) else writer).writerow(cells)
    stream.flush()


def _cell(value: Any) -> str:
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return "'" + value
    return "" if value is None else str(value)
