"""CSV, TSV and the text forms of the UCR archive. The first lines tell pandas how to parse."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import pandas as pd

from mask_torch.io.base.limits import MAX_COLUMNS, check_bytes, check_columns
from mask_torch.io.base.numbers import MISSING, decimal_mark, is_missing, is_number
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.header import SAMPLE_ROWS, Row, Top, find_header
from mask_torch.io.tables.guess.names import role_of
from mask_torch.io.tables.roles import given_roles
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import quote

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SAMPLE_CHARACTERS = 2**21
_LONG_CELL = 100_000
# pandas' correctly rounded parser is the slower one; its other may miss the 16th digit.
_EXACT_BELOW = 2**25


@dataclass
class _Dialect:
    source: Source
    encoding: str
    sep: str
    spaced: bool  # a space follows every separator

    def rows(self, start: int = 1) -> Iterator[Row]:
        """The rows from line `start` on, without the blank lines that pandas skips too."""
        reader = _split(islice(self.source.lines(self.encoding), start - 1, None), self)
        number = start
        try:
            for cells in reader:
                if len(cells) > 1 or (cells and not cells[0].isspace()):
                    yield Row(number, cells)
                number = start + reader.line_num  # type: ignore[attr-defined]
        except csv.Error:
            raise ValueError(
                f"line {number}: a cell never ends; close its quotation mark, or give --sep"
            ) from None


def read_delimited(source: Source, options: ReadOptions) -> Table:
    dialect = _inspect(source, options)
    if options.as_text:
        return _as_text(dialect)
    dialect = _without_terminators(dialect)
    sample = _head(dialect.rows(), SAMPLE_ROWS + (options.header or 0))
    if dialect.sep == " ":  # a comment sign is no column
        sample = [Row(n, ["# " + c[1], *c[2:]] if c[0] == "#" and c[1:] else c) for n, c in sample]
    top = find_header(sample, options, "line")
    body = [row.cells for row in sample if row.number >= top.start]
    _check_one_column(dialect, sample, top, options)

    @cache
    def place(index: int) -> str:
        row = next(islice(dialect.rows(top.start), index, None), None)
        return f"line {row.number}" if row else "the last line"

    def parse(width: int, decimal: str | None) -> Table:
        check_columns(width)
        names = (top.names or []) + [""] * (width - len(top.names or []))
        text, numeric = _column_kinds(names, body, options)
        decimal = decimal or decimal_mark(c[j] for c in body for j in numeric[:50] if j < len(c))
        frame = _parse(dialect, top.start, width, text, decimal)
        kinds = frame.dtypes.tolist()
        unparsed = [j for j in numeric if kinds[j].kind == "O"]
        if decimal is None and unparsed:  # the sample showed no mark, but later rows may
            cells = (cell for j in unparsed for cell in frame[j].unique() if isinstance(cell, str))
            commas = [cell for cell in cells if "," in cell and is_number(cell)]
            decimal = decimal_mark(commas) or ("," if commas and dialect.sep == ";" else None)
            if decimal == ",":
                return parse(width, decimal)
        if decimal is None and dialect.sep == ";":
            _check_points([row for row in sample if row.number >= top.start], numeric[:50])
        note = f"separated by {_SEPARATORS.get(dialect.sep, quote(dialect.sep))}"
        note = ("one column" if width == 1 else note) + (", decimal comma" * (decimal == ","))
        table = Table(frame, top.names, place, f"{note}, {top.note}", decimal, top.warnings)
        return replace(table, label_first=source.suffix != ".csv", layout=top.layout)

    try:
        return parse(max(len(top.names or []), *map(len, body)), options.decimal)
    except pd.errors.ParserError as error:
        if "EOF inside string" in str(error):
            *_, last = dialect.rows(top.start)
            raise ValueError(f"line {last.number}: a quotation mark is never closed") from None
    # A later row is longer than those of the sample.
    widths = [len(row.cells) for row in dialect.rows(top.start)]
    check_bytes(8 * len(widths) * max(widths))
    return parse(max(len(top.names or []), *widths), options.decimal)


def _without_terminators(dialect: _Dialect) -> _Dialect:
    """Some loggers end each line with a semicolon, whatever separates the cells."""
    lines = islice(dialect.source.lines(dialect.encoding), SAMPLE_ROWS)
    ends = [line.rstrip()[-1] == ";" for line in lines if line.strip()]
    if dialect.sep == ";" or 2 * sum(ends[1:] or ends) <= len(ends[1:] or ends):
        return dialect
    with dialect.source.text(dialect.encoding) as stream:
        content = re.sub(r"(?m);+[ \t]*$", "", stream.read()).encode()
    source = replace(dialect.source, open=partial(io.BytesIO, content), local=None)
    return replace(dialect, source=source, encoding="utf-8")


def _as_text(dialect: _Dialect) -> Table:
    rows = list(dialect.rows())
    check_bytes(8 * len(rows) * max((len(row.cells) for row in rows), default=0))
    frame = pd.DataFrame([row.cells for row in rows], dtype=object)
    return Table(frame, None, lambda i: f"line {rows[i].number}", "text")


def _parse(
    dialect: _Dialect, start: int, width: int, text: set[int], decimal: str | None
) -> pd.DataFrame:
    exact = dialect.source.size < _EXACT_BELOW
    with (
        dialect.source.text(dialect.encoding) as stream,
        warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
    ):
        for _ in range(start - 1):
            stream.readline()
        frame = pd.read_csv(
            stream,
            sep=r"\s+" if dialect.sep == " " else dialect.sep,
            skipinitialspace=dialect.spaced,
            header=None,
            names=range(width),
            dtype=dict.fromkeys(text, object),
            keep_default_na=False,
            na_values={j: MISSING for j in range(width) if j not in text},
            decimal=decimal or ".",
            float_precision="round_trip" if exact else None,
        )
    if not isinstance(frame.index, pd.RangeIndex):
        raise ValueError(f"line {start}: its cells cannot be told apart; check its quotation marks")
    return frame


def _column_kinds(
    names: list[str], body: list[list[str]], options: ReadOptions
) -> tuple[set[int], list[int]]:
    """The columns to keep as written, since they may be ids or labels, and those of numbers."""
    roles = given_roles(names, options)
    named = {j: role for j in roles.free if (role := role_of(names[j])[0])}
    text = {*roles.id, *([] if roles.label is None else [roles.label]), *roles.variable}
    text |= {*roles.group, *roles.metadata, *roles.step_labels}
    text |= {j for j, role in named.items() if role != "time" and getattr(options, role) is None}
    times = roles.time + [j for j, role in named.items() if role == "time"]
    numeric = roles.values + [j for j in times if j not in roles.values]
    if options.time_format:
        text |= {*times}
        numeric = [j for j in numeric if j not in text]
    if not roles.time and "time" not in named.values():
        # The leading columns of a wide table may have no recognised name.
        others = [j for j in roles.values if j not in text][:3]
        cells = [(j, row[j]) for j in others for row in body[:20] if j < len(row)]
        leading = [j for j, cell in cells if not is_number(cell) and not is_missing(cell)]
        keyed = roles.id or "id" in named.values() or options.layout == "long"
        text |= {*leading, *([] if keyed else [0])}
    # Ids such as 1.1 show no decimal mark, but a measurement called "target" does.
    keys = {j for j in named if named[j] == "id" or role_of(names[j]) == ("label", 0)}
    return text, [j for j in numeric if j not in keys]


def _inspect(source: Source, options: ReadOptions) -> _Dialect:
    """Choose the separator that leaves the most digits in cells that are numbers."""
    lines = [line[:400] for line in islice(source.lines(options.encoding), SAMPLE_ROWS)]
    numeric = [line for line in lines if any(map(str.isdigit, line)) and not options.as_text]
    lines = (numeric or [line for line in lines if line.strip()])[-20:]

    def rows(sep: str) -> list[list[str]]:
        dialect = _Dialect(source, options.encoding, sep, spaced=True)
        return [cells for line in lines for cells in _split([line], dialect) if len(cells) > 1]

    def digits(sep: str) -> float:
        numbers = [
            [c for c in row if is_number(c.rstrip(";\r\n")) and c.strip()[-1] != ","]
            for row in rows(sep)
        ]
        total = sum(len(cell.strip()) for row in numbers for cell in row)
        # Spaces also occur within cells, so among words they are the last resort.
        weak = sep == " " and sum(map(len, numbers)) < sum(map(len, rows(sep)))
        return min(total, 0.5) if weak else total

    if options.as_text:  # words, so the separator is the one that most lines have
        shares = {sep: len(rows(sep)) / max(len(lines), 1) for sep in _SEPARATORS}
        spaces = shares.pop(" ") == 1 and source.suffix not in (".csv", ".tsv")
        sep = max(shares, key=shares.__getitem__)
        sep = sep if shares[sep] > 0.5 else " " if spaces else "\t"
        return _Dialect(source, options.encoding, sep, spaced=True)
    sep = options.sep or max(_SEPARATORS, key=lambda s: (digits(s), s != " " and rows(s) != []))
    if options.sep is None:
        sep = _regular(_Dialect(source, options.encoding, sep, True), digits(sep) < 1) or sep
    bare = [re.sub(rf'{re.escape(sep)}?"[^"]*"', "_", line).rstrip() for line in lines[-5:]]
    spaced = any(sep in line for line in bare) and all(
        line.rstrip(sep).count(sep) == line.count(sep + " ") for line in bare
    )
    return _Dialect(source, options.encoding, sep, spaced)


def _regular(found: _Dialect, doubtful: bool) -> str | None:
    """Another separator that gives all rows one width, where cells hold lists or words."""

    def widths(sep: str) -> list[int]:
        try:
            return [len(row.cells) for row in islice(replace(found, sep=sep).rows(), 20)]
        except ValueError:
            return []

    if not doubtful and widths(found.sep)[:1] != [1]:
        return None
    for sep in [*_SEPARATORS][:-1]:
        own = widths(sep)
        own = own[len(own) // 2 - 1 :] if doubtful and len(own) > 3 else own
        if len(set(own)) == 1 and own[0] > 1:
            return sep
    return None


def _shortened(line: str, sep: str) -> str:
    """The csv module refuses long cells, of which a sample needs only the start."""
    if len(line) < _LONG_CELL:
        return line
    if '"' not in line:
        check_columns(len(line.split(None, MAX_COLUMNS)) if sep == " " else line.count(sep) + 1)

    def short(cell: re.Match[str]) -> str:
        return cell[0] if len(cell[0]) < _LONG_CELL else cell[0][:1000] + cell[0][-1]

    return re.sub(rf'"[^"]*"|[^"\r\n{re.escape(sep)}]+', short, line)


def _split(lines: Iterable[str], dialect: _Dialect) -> Iterator[list[str]]:
    if dialect.sep == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") for line in lines)
    lines = (_shortened(line, dialect.sep) for line in lines)
    spaced = dialect.spaced or dialect.sep == " "
    return csv.reader(lines, delimiter=dialect.sep, skipinitialspace=spaced)


def _head(rows: Iterator[Row], most: int) -> list[Row]:
    sample, size = [], 0
    for row in islice(rows, most):
        check_columns(len(row.cells))
        sample.append(row)
        size += sum(map(len, row.cells)) + len(row.cells)
        if size > _SAMPLE_CHARACTERS and len(sample) > 3:
            break
    return sample


def _check_points(rows: list[Row], columns: list[int]) -> None:
    """Refuse "1.234" where no other number shows the mark: semicolons suggest a decimal comma."""
    for number, cells in rows:
        for cell in (cells[j].strip() for j in columns if j < len(cells)):
            if re.fullmatch(r"[-+]?\d+\.\d{3}", cell):
                raise ValueError(
                    f"line {number}: the point in {quote(cell)} may mark decimals or thousands; "
                    "say which with --decimal . or --decimal ,"
                )


def _check_one_column(dialect: _Dialect, sample: list[Row], top: Top, options: ReadOptions) -> None:
    """Refuse "value" above "1,5": one column with decimal commas, or two below a title."""
    if dialect.sep != "," or options.sep or top.names is not None or top.start == sample[0].number:
        return
    body = [row.cells for row in sample if row.number >= top.start]
    several = [cells for cells in body if len(cells) != 1]
    if all(len(c) == 2 and c[1].isdigit() and is_number(",".join(c)) for c in several):
        raise ValueError(
            f"line {top.start}: {quote(','.join(body[0]))} may be two cells or one number; "
            "say which with --sep , or with --sep ';' --decimal ,"
        )
