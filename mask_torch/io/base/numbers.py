"""Numbers as people write them."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from mask_torch.sequences.data import quote

MISSING = ("", "?", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")
_WORDS = {word.lower(): np.nan for word in MISSING} | {"true": 1.0, "false": 0.0}
_WORDS |= {"inf": np.inf, "-inf": -np.inf, "infinity": np.inf, "-infinity": -np.inf}
_CURRENCIES = "$€£¥₹"
_UNIT = re.compile(f"[%{_CURRENCIES}]")


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} '\u2019\u00a0\u202f]\d{{3}})+)"
    bare = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    return re.compile(rf"[-+\u2212]?({bare}(\s?[%{_CURRENCIES}])?|[{_CURRENCIES}]\s?{bare})")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class NoNumberError(ValueError):
    def __init__(self, cell: object) -> None:
        super().__init__(f"{quote(cell)} is not a number")
        self.cell = str(cell)


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    return any(pattern.fullmatch(text.strip()) for pattern in _NUMBER.values())


def is_missing(text: str) -> bool:
    return _WORDS.get(text.strip().lower()) is np.nan


def list_items(text: str) -> list[str]:
    """The items of "[1.5, 2]", "(1.5 2)" or "1.5;2", as Python, NumPy, R or SQL writes them."""
    text = re.sub(
        r"np\.\w+\(|(array|tensor|\bc)\(|,\s*dtype=[\w.]+|[\[\](){}'\"]", " ", text
    ).strip()
    mark = next((mark for mark in ";|" if mark in text), ",")
    decimal_commas = re.fullmatch(r"-?\d+,\d+ +-?\d+,\d+", " ".join(text.split(maxsplit=2)[:2]))
    return text.split() if decimal_commas or mark not in text else text.rstrip(mark).split(mark)


def is_list(text: str) -> bool:
    """Whether a cell starts like a list of several numbers."""
    if is_number(text):
        return False
    items = list_items(text[:200])[: -1 if len(text) > 200 else None]
    numbers = sum(map(is_number, items))
    fits = all(is_number(item) or is_missing(item) or item.strip() == "..." for item in items)
    return len(items) > 1 and numbers > 0 and fits


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark shown by the first text that is a number with one mark only, unlike "1,234"."""
    for text in texts:
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text.strip())]
        if len(marks) == 1:
            return marks[0]
    return None


def parse_number(text: str, decimal: str | None) -> float:
    """The value of `text`, NaN for a missing one. `decimal` is None where nothing shows it."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    mark = decimal or "."
    if not _NUMBER[mark].fullmatch(text):
        if is_number(text):
            raise ValueError(f"{quote(text)} does not have the decimal mark {mark!r} (--decimal)")
        raise NoNumberError(text)
    if decimal is None and "," in text:
        raise ValueError(
            f"the comma in {quote(text)} may mark decimals or thousands; "
            "say which with --decimal , or --decimal ."
        )
    bare = re.sub(rf"[^\deE+\-{mark}]", "", text.replace("\u2212", "-"))
    return float(bare.replace(",", ".")) / (100 if text.endswith("%") else 1)


def missing_codes(markers: Iterable[str]) -> list[float]:
    """The numbers among the user's markers of a missing value."""
    return [parse_number(t, decimal_mark([t]) or ".") for t in markers if is_number(t)]


def to_numbers(column: pd.Series, decimal: str | None, where: Callable[[int], str]) -> np.ndarray:
    """A column as float64. `where` names the place of a row position, for errors."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if column.dtype == object and pd.api.types.infer_dtype(column) == "floating":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    cells = distinct.tolist()
    decimal = decimal or decimal_mark(cell for cell in cells if isinstance(cell, str))
    values = np.full(len(cells) + 1, np.nan)  # the last one serves the code -1 of a null
    for i, cell in enumerate(cells):
        try:
            values[i] = parse_number(cell, decimal) if isinstance(cell, str) else _real(cell)
        except ValueError as error:
            error.args = (f"{where(int(np.argmax(codes == i)))}: {error}",)
            raise
    units: dict[str, int] = {}  # each unit, and the first cell that has it
    for i in np.flatnonzero(np.abs(values) > 0) if any(map(_unit, cells)) else ():
        units.setdefault(_unit(cells[i]), i)
    if len(units) > 1:
        i, j, *_ = units.values()
        raise ValueError(
            f"{where(int(np.argmax(codes == j)))}: {quote(cells[j])} does not have the unit of "
            f"{quote(cells[i])}; write the column in one unit"
        )
    return values[codes]


def label_values(labels: Iterable[object]) -> np.ndarray:
    """Labels as regression targets: float64, NaN for "". Either decimal mark will do."""
    column = pd.Series([str(label) for label in labels], dtype=object)
    return to_numbers(column, None, lambda i: f"the label of sequence {i + 1}")


def _unit(cell: object) -> str:
    return found[0] if isinstance(cell, str) and (found := _UNIT.search(cell)) else ""


def _real(cell: object) -> float:
    try:
        return float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise NoNumberError(cell) from None
