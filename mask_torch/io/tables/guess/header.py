"""Find the column names and the start of the data among the first rows of a sheet."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice, pairwise
from statistics import median_low
from typing import NamedTuple

from mask_torch.io.base.columns import parts_of
from mask_torch.io.base.numbers import is_list, is_missing, is_number
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import is_unit, role_of, stem_of
from mask_torch.io.tables.times import is_date
from mask_torch.sequences.data import quote

SAMPLE_ROWS = 200
_SAMPLE_CELLS = 40


class Row(NamedTuple):
    number: int  # from 1
    cells: list[str]


class Top(NamedTuple):
    names: list[str] | None
    start: int  # the number of the first row of data
    note: str
    warnings: list[str]
    layout: str | None  # if the header shows it


def find_header(sample: list[Row], options: ReadOptions, unit: str) -> Top:
    """Read the top of a table. `unit` is "line" or "row"."""
    rows = [Row(number, _trimmed(cells)) for number, cells in sample]
    rows = [row for row in rows if row.cells]
    if not rows:
        raise ValueError("is empty")
    body, header, layout = _Body(rows), options.header, None
    if header is None:
        at = _guess(rows, body, unit)
        at = _naming_keys(rows, options) if at is None else at
    else:
        at = next((i for i, row in enumerate(rows) if row.number == header), None)
        if header and at is None:
            raise ValueError(f"--header: {unit} {header} is empty")

    if at is None:
        first = next((i for i, row in enumerate(rows) if body.may_be_data(row)), None)
        if first is None:
            raise ValueError(f"holds no numbers; it starts with {quote(rows[0].cells[0])}")
        names, note, skipped = None, "no header", rows[:first]
    else:
        first = at + 1
        last = min(at + 4, len(rows) - 1)
        while first < last and _is_caption(rows[first], rows[first + 1], body):
            first += 1
        if first == len(rows):
            raise ValueError("holds no rows of data")
        names = [cell.strip() for cell in rows[at].cells]
        names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
        note, skipped = f"header on {unit} {rows[at].number}", rows[at + 1 : first]
        data = [row.cells for row in rows[first:]]
        if len(layers := _layers(rows, at, first, data)) > 1:
            names = _stacked([row.cells for row in layers], body)
            note = f"header on {unit}s {layers[0].number} to {layers[-1].number}"
            skipped = [row for row in skipped if row not in layers]
            # "x" below "sensor1" and "sensor2" is a channel, though its name is now numbered.
            lowest = layers[-1] if len(layers[-1].cells) > 1 else layers[-2]
            layout = "long" if all(stem_of(cell) is None for cell in lowest.cells) else None
        elif at and _names_a_level(rows[at - 1].cells, names, data):
            names[0] = ""
        if _has_row_names(names, data):
            names.insert(0, "")
    warnings = [
        f"{unit} {row.number} is taken as a caption: {quote(' '.join(row.cells))}"
        for row in skipped[:3]
    ]
    return Top(names, rows[first].number, note, warnings, layout)


def _naming_keys(rows: list[Row], options: ReadOptions) -> int | None:
    """The first row that holds a name which the user gave for the id, time or variable."""
    keys = (options.id, options.time, options.variable)
    wanted = {name for key in keys for name in parts_of(key, []) if not name[:1].isdigit()} - {""}
    return next((i for i, row in enumerate(rows) if wanted & {*map(str.strip, row.cells)}), None)


def _names_a_level(above: list[str], names: list[str], data: list[list[str]]) -> bool:
    """Whether the first name is that of the header's last level, and stands above row numbers."""
    level = len(above) == len(names) > 2 and len({*above[1:]}) < len(above) - 1 and all(above)
    counts = [cells[0].strip() for cells in data] == [str(i) for i in range(len(data))]
    return level and counts and not role_of(names[0])[0]


class _Body:
    """What the rows of data look like, judged by the later half of the sample."""

    def __init__(self, rows: list[Row]) -> None:
        backwards = (row.cells for row in reversed(rows[len(rows) // 2 :]))
        later = list(islice(filter(_numbers, backwards), 20))
        self.width = median_low([len(cells) for cells in later] or [1])
        self.widest = max(len(row.cells) for row in rows)
        words = Counter(j for cells in later for j in _words(cells))
        self.text_columns = {j for j, uses in words.items() if 2 * uses > len(later)}
        self.comments = not rows[-1].cells[0].startswith("#")

    def wordiness(self, row: Row) -> float:
        """The share of words among the row's cells in columns of numbers."""
        filled = {j for j, cell in enumerate(row.cells[:_SAMPLE_CELLS]) if cell.strip()}
        filled -= self.text_columns
        return len(filled & set(_words(row.cells))) / max(len(filled), 1)

    def may_be_data(self, row: Row) -> bool:
        if self.comments and row.cells[0].startswith("# "):
            return False
        cells = row.cells[:_SAMPLE_CELLS]
        return any(_is_value(cell) or (cell.strip() and is_missing(cell)) for cell in cells)

    def is_data(self, row: Row) -> bool:
        """Whether the row is surely data, unlike "Sampling rate, 100"."""
        full = len(row.cells) >= self.width or len(_numbers(row.cells)) >= 3
        return full and self.may_be_data(row) and self.wordiness(row) < 0.5


def _guess(rows: list[Row], body: _Body, unit: str) -> int | None:
    candidates = []
    for i, row in enumerate(rows):
        several = sum(bool(cell.strip()) for cell in row.cells) > 1 or len(row.cells) >= body.width
        if several and (body.wordiness(row) > 0.5 or (i < len(rows) - 1 and _names_roles(rows, i))):
            candidates.append(i)
        elif body.is_data(row):
            above = any(len(rows[k].cells) >= body.width for k in candidates)
            if _numbers_steps(rows[i:], body, unit, above):
                return i
            break
    else:  # no row is surely data, so the later candidates are data that cannot be read
        candidates = [i for i in candidates if _names_roles(rows, i)][:1] or candidates[:3]

    for i in candidates[-4:]:  # units, and what follows them, are no names if some stand above
        if i - 1 in candidates and _is_units(rows[i]) and len(rows[i - 1].cells) >= body.width:
            candidates = [k for k in candidates if k < i]
            break

    def merit(i: int) -> tuple[bool, int, int, bool, int]:
        cells = {cell.strip() for cell in rows[i].cells[:_SAMPLE_CELLS]} - {""}
        names = [cell for cell in cells if cell[0] not in "(["]
        wide_enough = len(rows[i].cells) >= body.width
        varied = len(cells) > 2 or len(cells) == len(rows[i].cells)  # unlike "Ticker, A, A, A"
        roles = [rank for role, rank in map(role_of, names) if role]
        return varied, wide_enough + len(roles), len(names), 0 in roles, i

    full = [i for i in candidates[-3:] if len(rows[i].cells) >= body.width]
    return max(full or candidates[-3:], key=merit, default=None)


def _names_roles(rows: list[Row], i: int) -> bool:
    """Whether row i is like "id, label, 0, 1, 2", and not data whose label happens to be "run"."""
    cells = rows[i].cells
    named = [j for j in _words(cells) if role_of(cells[j])[0]]
    recurs = any(row.cells[j : j + 1] == [cells[j]] for j in named for row in rows[i + 1 : i + 21])
    steps = _numbers(cells)
    if not steps:
        return bool(named)
    ordered = all(a < b for a, b in pairwise(steps)) or all(a > b for a, b in pairwise(steps))
    return bool(named) and not recurs and ordered and len(steps) > 1


def _numbers_steps(rows: list[Row], body: _Body, unit: str, above: bool) -> bool:
    """Whether the first of `rows` is a header like "country, 2019, 2020, 2021"."""
    first, rest = rows[0], rows[1:21]
    if above or not rest or len(first.cells) < body.widest or not _counts(first.cells):
        return False
    years = _numbers(first.cells)[0] > 1900
    if any(_counts(row.cells) and (not years or _numbers(row.cells)[0] > 1900) for row in rest):
        return False
    fractions = any(value % 1 for row in rest for value in _numbers(row.cells))
    if fractions or not first.cells[0].strip() or years:
        return True
    raise ValueError(
        f"{unit} {first.number} may be data or may number the columns; "
        f"say which with --header 0 or --header {first.number}"
    )


def _counts(cells: list[str]) -> bool:
    steps = _numbers(cells)
    whole = all(cell.strip().isdecimal() for cell in cells[-3:])
    return whole and len(steps) >= 3 and all(b - a == 1 for a, b in pairwise(steps))


def _is_caption(row: Row, below: Row, body: _Body) -> bool:
    if len(row.cells) == 1 < body.width and role_of(row.cells[0])[0] == "time":
        return True  # pandas names the index on a line of its own, below several header lines
    if _is_units(row) and not _is_units(below) and {*_numbers(row.cells)} <= {1}:  # 1 is a ratio's
        return True
    if any(re.match(r"\s*[-+.]?\d", cell) for cell in row.cells) or body.wordiness(row) < 0.5:
        return False
    return not any(row.cells[j : j + 1] == below.cells[j : j + 1] for j in _words(below.cells))


def _is_units(row: Row) -> bool:
    cells = [cell for cell in row.cells[:_SAMPLE_CELLS] if not is_missing(cell)]
    others = [cell for cell in cells if not is_unit(cell)]
    return 2 * len(others) < len(cells) and not any(role_of(cell)[0] for cell in others)


def _layers(rows: list[Row], at: int, first: int, data: list[list[str]]) -> list[Row]:
    """The rows around row `at` that may complete its names, if it repeats or lacks some."""
    cells = [cell.strip() for cell in rows[at].cells]
    named = list(filter(None, cells))
    unnamed = [j for j, c in enumerate(data[0]) if j and c.strip() and not any(cells[j : j + 1])]
    if len(set(named)) == len(named) and not unnamed:
        return [rows[at]]
    top = at
    while top > max(at - 3, 0):
        above = rows[top - 1].cells
        apart = rows[top - 1].number < rows[top].number - 1 and len(above) != len(cells)
        if apart or len(above) < 2 or _numbers(above):
            break
        top -= 1
    end = next((i for i in range(at + 1, first) if _is_units(rows[i])), first)
    return rows[top:end]


def _stacked(layers: list[list[str]], body: _Body) -> list[str]:
    """Join the levels of a header: "nose" above "x", where merged cells leave blanks."""
    width = max(map(len, layers))
    index = layers.pop()[0] if len(layers[-1]) == 1 < body.width else None
    layers = [[cell.strip() for cell in cells] + [""] * (width - len(cells)) for cells in layers]
    lowest = [next(filter(None, reversed(cells)), "") for cells in zip(*layers, strict=True)]
    uses, names = Counter(lowest), list(lowest)
    for cells in reversed(layers[:-1]):
        spread: Iterator[str] = accumulate(cells, lambda left, cell: cell or left)
        joined = [
            f"{above} {name}".strip() if uses[own] > 1 else name
            for above, name, own in zip(spread, names, lowest, strict=True)
        ]
        names = joined if len(set(joined)) > len(set(names)) else names
    if index is not None:
        names[0] = index.strip()
    elif names != lowest and all(cells[0] for cells in layers) and uses[lowest[0]] == 1:
        names[0] = names[0] if role_of(names[0])[0] else ""  # pandas names the levels there
    return names


def _has_row_names(names: list[str], data: list[list[str]]) -> bool:
    """Whether the header has no cell for a first column of row names, as R writes it."""
    firsts = [cells[0].strip() for cells in data]
    if not names[0] or len(set(firsts)) < len(data) or {*map(len, data)} != {len(names) + 1}:
        return False
    role, seconds = role_of(names[0])[0], [cells[1] for cells in data]
    repeats = len(set(seconds)) < len(seconds)
    if all(cell.isdecimal() for cell in firsts):
        in_order = repeats or _numbers(seconds) == sorted(_numbers(seconds))
        return "0" not in firsts and (role != "time" or in_order)
    if role == "time":
        return not is_date(firsts[0]) and not is_number(firsts[0])
    # Otherwise these may be the ids, and the last name may stand for all the steps.
    ids_follow = repeats and not any(role_of(name)[0] == "label" for name in names[:2])
    return not any(map(is_number, firsts)) and (not role or ids_follow)


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_list(cell)


def _words(cells: list[str]) -> list[int]:
    head = enumerate(cells[:_SAMPLE_CELLS])
    return [j for j, cell in head if not _is_value(cell) and not is_missing(cell)]


def _numbers(cells: list[str]) -> list[float]:
    """Rough values, good enough to see whether they count upwards."""
    texts = [c.replace(",", ".").rstrip("%") for c in cells[:_SAMPLE_CELLS] if _is_value(c)]
    return [float(text) if re.fullmatch(r"\s*-?\d+\.?\d*\s*", text) else 0.5 for text in texts]
