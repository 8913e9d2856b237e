"""Weka's ARFF, and the Monash archive's .tsf, which borrows its header.

SciPy's reader lacks string attributes and sparse rows, and liac-arff lacks relational ones.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mask_torch.io.base.libraries import located
from mask_torch.io.base.limits import check_bytes, check_columns
from mask_torch.io.base.source import Source
from mask_torch.io.formats.ts import parse_values
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import stem_of
from mask_torch.io.tables.table import Table
from mask_torch.sequences.data import count, quote

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)")
_CELL = re.compile(rf"""\s*+({_QUOTED}|[^,\t%]*+) *+([,\t]|%.*|$)""")
_SPARSE_ROW = re.compile(rf"""\{{(?:{_QUOTED}|[^}}'"])*+\}}""")
# The fields of Java's date patterns, by their letter or by the fewest letters, in `strptime`.
_DATE_FIELDS = {"yyy": "%Y", "yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d"}
_DATE_FIELDS |= {"D": "%j", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_DATE_FIELDS |= {"EEEE": "%A", "E": "%a", "Z": "%z", "X": "%z", "z": "%Z"}
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]+)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC = ("numeric", "real", "integer")


@dataclass
class _Attribute:
    name: str
    kind: str  # "{" for a nominal one
    default: str  # what a sparse row leaves unsaid
    form: str  # a date's, in the codes of `strptime`; "" if it declares none
    inner: list["_Attribute"] = field(default_factory=list)


def read_arff(source: Source, options: ReadOptions) -> Table:
    """A table, whose last attribute is the class if it is nominal. A relation holds a sequence."""
    lines = source.statements(options.encoding, "%")
    attributes = _header(lines)
    body = dict(lines)
    check_bytes(8 * len(body) * len(attributes))
    if not (rows := [_row(line, attributes, f"line {number}") for number, line in body.items()]):
        raise ValueError("holds no rows of data")
    columns: list[tuple[str, list | np.ndarray]] = []
    warnings: list[str] = []
    for attribute, cells in zip(attributes, zip(*rows, strict=True), strict=True):
        if attribute.inner:
            columns += _relation(attribute, zip(body, cells, strict=True), options, warnings)
        else:  # whole numbers stay as written, since they may be ids or classes
            real = attribute.kind in _NUMERIC and any("." in cell for cell in cells[:20])
            written = ["" if cell == "?" else cell for cell in cells]
            columns.append((attribute.name, _numbers(written, not real)))
    table = _table(columns, list(body), "ARFF")
    forms = {own.name: own.form for each in attributes for own in each.inner or [each]}
    table.time_formats = {j: forms[name] for j, name in enumerate(table.names) if forms.get(name)}
    table.warnings += warnings
    table.declared["label"] = [len(columns) - 1] if attributes[-1].kind == "{" else []
    return table


def read_tsf(source: Source, options: ReadOptions) -> Table:
    """A line has the attributes of one series, and then its values, between colons."""
    lines = source.statements(options.encoding, "#")
    attributes = _header(lines, needed=False)
    body, rows = dict(lines), []
    for number, line in body.items():
        *cells, values = line.split(":")
        with located(f"line {number}"):
            if len(cells) != len(attributes):
                raise ValueError(f"expected {count(len(attributes), 'attribute')} and the values")
            rows.append([*cells, parse_values(values.rstrip(",").split(","))])
    if not rows:
        raise ValueError("holds no sequences")
    names = [*(attribute.name for attribute in attributes), "values"]
    columns = zip(names, map(list, zip(*rows, strict=True)), strict=True)
    table = _table(list(columns), list(body), ".tsf")
    table.padded = False
    table.declared["id"] = [j for j, a in enumerate(attributes) if a.kind == "string"][:1]
    table.declared["metadata"] = list(range(len(attributes)))
    return table


def _header(lines: Iterator[tuple[int, str]], needed: bool = True) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    current = attributes
    for number, line in lines:
        tag = line.split()[0].lower()
        if tag == "@data" and (attributes or not needed):
            return attributes
        if tag == "@end":
            current = attributes
        elif found := _ATTRIBUTE.match(line):
            first = _CELL.match(line.rstrip("}"), found.end())
            default = _unquoted(first[1]) if found[2] == "{" and first else "0"
            kind, rest = found[2].lower(), re.match(rf"\s*({_QUOTED}|[^%]*)", line[found.end() :])
            form = _strptime_form(_unquoted(rest[1])) if kind == "date" and rest else ""
            current.append(_Attribute(_unquoted(found[1]), kind, default, form))
            check_columns(len(current))
            current = current[-1].inner if current[-1].kind == "relational" else current
        elif tag in ("@attribute", "@data") or not tag.startswith("@"):
            raise ValueError(f"line {number}: expected @attribute NAME TYPE, not {quote(line)}")
    raise ValueError("has no @data line; is it cut short?")


def _strptime_form(pattern: str) -> str:
    form = ""
    for quoted, letters, _, other in re.findall(r"'([^']*)'|(([A-Za-z])\3*)|(.)", pattern):
        codes = [code for key, code in _DATE_FIELDS.items() if letters.startswith(key)]
        form += codes[0] if codes else (quoted + letters + other).replace("%", "%%")
    return form


def _row(line: str, attributes: list[_Attribute], place: str) -> list[str]:
    if line.startswith("{"):
        cells = [attribute.default for attribute in attributes]
        if not (row := _SPARSE_ROW.match(line)):
            raise ValueError(f"{place}: the row does not end with a brace; is it cut short?")
        for index, cell in _SPARSE_CELL.findall(row[0]):
            if len(index) > 9 or int(index) >= len(cells):
                raise ValueError(f"{place}: there is no attribute {quote(index)}")
            cells[int(index)] = _unquoted(cell)
        return cells
    if re.search("['\"%\t]", line):
        cells, position, more = [], 0, True
        while more and (found := _CELL.match(line, position)):
            cells.append(_unquoted(found[1]))
            position, more = found.end(), found[2] in (",", "\t")
        if more:
            raise ValueError(f"{place}: text follows a closing quotation mark")
    else:
        cells = list(map(str.strip, line.split("," if "," in line else None)))
    if len(cells) == len(attributes) + 1 and cells[-1][:1] in ("", "{"):  # a row's weight
        cells.pop()
    if len(cells) != len(attributes):
        raise ValueError(f"{place}: expected {count(len(attributes), 'value')}, found {len(cells)}")
    return cells


def _unquoted(text: str) -> str:
    text = text.strip()
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        return text
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text[1:-1])


def _relation(
    attribute: _Attribute, cells: Iterator[tuple[int, str]], options: ReadOptions, warnings: list
) -> list[tuple[str, list]]:
    """A column of lists for each channel.

    Weka's inner attributes are the channels. The UEA archive's are the steps, numbered as such.
    """
    inner = attribute.inner
    blocks = [
        [_row(line, inner, f"line {number}") for line in cell.splitlines() if line.strip()]
        for number, cell in cells
    ]
    heights, stems = {*map(len, blocks)}, {stem_of(own.name) for own in inner}
    numbered = len(heights) == len(stems) == 1 and None not in stems
    steps = numbered and (len(inner) > max(heights) or stems <= {"att", "t", "attribute"})
    if steps if options.channels_first is None else options.channels_first:
        if len(heights) > 1:
            raise ValueError("--channels-first: the sequences differ in their number of channels")
        names = [f"channel{j + 1}" for j in range(max(heights))]
    else:
        names = [own.name for own in inner]
        if numbered and len(inner) > 1 and options.channels_first is None:
            warnings.append(
                f"the attributes of {quote(attribute.name)} are read as channels; if they are the "
                "steps, use --channels-first"
            )
        blocks = [[*map(list, zip(*block, strict=True))] or [[]] * len(inner) for block in blocks]
    dates = {own.name for own in inner if own.form}
    return [(n, [_numbers(own[j], n in dates) for own in blocks]) for j, n in enumerate(names)]


def _numbers(cells: list[str], as_written: bool) -> np.ndarray | list[str]:
    with suppress(ValueError):  # dates, or a fault that the table's reader names
        return cells if as_written else parse_values(cells)
    return cells


def _table(columns: list[tuple[str, list | np.ndarray]], numbers: list[int], note: str) -> Table:
    series = (pd.Series(cells, dtype=getattr(cells, "dtype", object)) for _, cells in columns)
    frame = pd.DataFrame(dict(enumerate(series)))
    names = [name for name, _ in columns]
    return Table(frame, names, lambda i: f"line {numbers[i]}", note, ".", typed=True)
