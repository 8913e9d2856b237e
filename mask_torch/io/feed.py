"""Rows of delimited text, each read as soon as it arrives."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import pandas as pd

from mask_torch.io.base.numbers import is_missing, is_number, missing_codes, parse_number
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import proposed
from mask_torch.io.tables.roles import given_roles
from mask_torch.sequences.data import count, listing, quote

_LONGEST_LINE = 2**20  # characters


class Row(NamedTuple):
    """One step. `stamp` is its time as written, and "" if there is none."""

    id: str
    stamp: str
    time: Any
    values: list[float]
    facts: dict[str, str]


class Feed:
    """A table with a row for each step. Only the first line decides how it is read.

    Args:
        channels: their names, by which a header's columns are matched; or their number.
        facts: the names of further columns to read.
        timed: whether to parse the times.

    Attributes:
        note: the columns' roles, in words.
    """

    def __init__(
        self,
        source: BinaryIO,
        options: ReadOptions,
        channels: list[str] | int,
        facts: Sequence[str],
        timed: bool,
    ) -> None:
        self._options, self._timed, self._line = options, timed, 0
        self._codes = missing_codes(options.na_texts)
        # An undecodable byte is then refused in its own row, and not in an earlier one.
        self._text = io.TextIOWrapper(source, options.encoding, "replace", newline="")
        lines = self._lines()
        for _ in range((options.header or 1) - 1):
            next(lines, None)
        if not (first := next((line for line in lines if line.strip()), "")):
            raise ValueError("standard input is empty")
        sep = options.sep or next((mark for mark in "\t;," if mark in first), None)
        self._sep = sep or ("," if len(first.split()) == 1 or _size(channels) == 1 else " ")
        cells = self._cells(first)
        is_data = any(map(is_number, cells)) or all(map(is_missing, cells))
        is_header = not is_data if options.header is None else options.header > 0
        self._names = cells if is_header else [str(j + 1) for j in range(len(cells))]
        self._rows = lines if is_header else chain([first], lines)
        self._settle(channels if is_header else _size(channels), facts)

    @property
    def place(self) -> str:
        """The line that was read last."""
        return f"standard input, line {self._line:,}"

    def __iter__(self) -> Iterator[Row]:
        for line in filter(str.strip, self._rows):
            if len(cells := self._cells(line)) != len(self._names):
                raise ValueError(
                    f"{self.place} has {count(len(cells), 'cell')}, and the first line has "
                    f"{len(self._names)}"
                )
            if (keys := self._id + self._time) and not any(cells):
                continue  # a row of separators, as a spreadsheet leaves
            if blank := [self._names[j] for j in keys if not cells[j]]:
                raise ValueError(f"{self.place}: the cell in column {quote(blank[0])} is empty")
            try:
                values, stamp, time = [], " ".join(cells[j] for j in self._time), None
                for j in self._values:
                    values.append(self._number(cells[j]))
                for j in self._time[: self._timed]:  # noqa: B007 (the message names the column)
                    time = self._time_of(stamp)
            except ValueError as error:
                raise ValueError(f"{self.place}, column {quote(self._names[j])}: {error}") from None
            facts = {name: cells[j] for name, j in self._facts.items()}
            yield Row("/".join(cells[j] for j in self._id) or "-", stamp, time, values, facts)

    def _settle(self, channels: list[str] | int, facts: Sequence[str]) -> None:
        names, options = self._names, self._options
        roles = given_roles(names, options)
        wanted = [*facts, *([] if isinstance(channels, int) else channels)]
        if absent := [name for name in wanted if name not in names]:
            raise ValueError(
                f"the model reads {listing(absent)}, and the header has {listing(names)}"
            )
        columns = roles.take([names.index(name) for name in wanted])
        self._facts = dict(zip(facts, columns, strict=False))
        self._id, self._time = roles.id, roles.time
        for role, own in (("id", self._id), ("time", self._time)):
            rivals = next(filter(None, proposed(role, names, roles.free)), [])
            if getattr(options, role) is None and len(rivals) > 1:
                raise ValueError(
                    f"any of the columns {listing([names[j] for j in rivals])} may be the {role}; "
                    f"name one with --{role}"
                )
            own += roles.take(rivals) if getattr(options, role) is None else []
        self._values = columns[len(facts) :] or list(roles.values if roles.chosen else roles.free)
        if len(self._values) != _size(channels):
            raise ValueError(
                f"the model reads {count(_size(channels), 'channel')}, and {self.place} has "
                f"{len(self._values)}: give a header, or use --channels, --id or --time"
            )
        parts = {"id": self._id, "time": self._time, "channels": self._values}
        self.note = "; ".join(
            f"{role} {listing([names[j] for j in own])}" if own else f"no {role}"
            for role, own in parts.items()
        )

    def _lines(self) -> Iterator[str]:
        while line := self._text.readline(_LONGEST_LINE):
            self._line += 1
            if len(line) == _LONGEST_LINE:
                raise ValueError(f"{self.place} is longer than {_LONGEST_LINE:,} characters")
            yield line

    def _cells(self, line: str) -> list[str]:
        text = line.strip() if self._sep == " " else line
        try:
            cells = next(csv.reader([text], delimiter=self._sep, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"{self.place}: {error}") from None
        return [cell.strip() for cell in cells]

    def _number(self, cell: str) -> float:
        if cell in self._options.na_texts:
            return math.nan
        value = parse_number(cell, self._options.decimal)
        return math.nan if value in self._codes else value

    def _time_of(self, stamp: str) -> Any:
        form = self._options.time_format
        if form is None and is_number(stamp):
            return int(stamp) if stamp.isdecimal() and len(stamp) < 20 else self._number(stamp)
        try:
            if form is None and stamp.count(":") == 2 and stamp.partition(":")[0].isdecimal():
                return pd.Timedelta(stamp).to_timedelta64()
            return pd.to_datetime(stamp, utc=True, format=form or "ISO8601").to_datetime64()
        except ValueError:
            raise ValueError(
                f"{quote(stamp)} is not a time: write a number or an ISO 8601 date, or give "
                "--time-format"
            ) from None


def _size(channels: list[str] | int) -> int:
    return channels if isinstance(channels, int) else len(channels)
