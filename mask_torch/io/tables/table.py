"""A parsed table, whatever it was stored in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mask_torch.io.base.assemble import unify
from mask_torch.io.base.numbers import (
    NoNumberError,
    decimal_mark,
    is_missing,
    is_number,
    missing_codes,
    to_numbers,
)
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import quote

_EVIDENCE_ROWS = 100_000


class MisfitError(ValueError):
    """The cells contradict the roles of their columns. The reader adds what would settle it."""

    def __init__(self, message: str, kind: str, column: int = -1, cell: str = "") -> None:
        super().__init__(message)
        self.kind, self.column, self.cell = kind, column, cell


@dataclass
class Table:
    """Cells, and what it takes to point at one in a message."""

    frame: pd.DataFrame  # columns are numbered from 0
    header: list[str] | None  # may be shorter than the rows
    place: Callable[[int], str]  # from a row's index in `frame` to "line 12"
    note: str
    decimal: str | None = None
    warnings: list[str] = field(default_factory=list)
    label_first: bool = False  # without a header, the format puts a label before the values
    layout: str | None = None  # what the header shows of it
    na: Sequence[str] = ()  # what the user says stands for a missing value
    typed: bool = False  # cells may be any Python objects, such as lists
    padded: bool = True  # missing values at the end of a list only fill it up
    declared: dict[str, list[int]] = field(default_factory=dict)  # columns by role, if marked
    time_formats: dict[int, str] = field(default_factory=dict)  # by column, if the file states them

    @property
    def names(self) -> list[str]:
        header = self.header or []
        return header + [""] * (self.frame.shape[1] - len(header))

    def title(self, j: int) -> str:
        name = self.header[j] if self.header and j < len(self.header) else ""
        return quote(name) if name else str(j + 1)

    def choice(self, columns: Sequence[int]) -> str:
        """Columns as an option takes them: by name where that is unambiguous."""
        names = self.names
        usable = {j for j in columns if names[j] and "," not in names[j]}
        usable = {j for j in usable if names.count(names[j]) == 1}
        return repr(",".join(names[j] if j in usable else str(j + 1) for j in columns))

    def options_for(self, j: int, options: ReadOptions) -> ReadOptions:
        """The options under which column j is read as a time."""
        return replace(options, time_format=options.time_format or self.time_formats.get(j))

    def head(self) -> "Table":
        """The rows that guesses are checked against."""
        return replace(self, frame=self.frame.iloc[:_EVIDENCE_ROWS], warnings=[])

    def row(self, i: int) -> str:
        return self.place(int(self.frame.index[i]))

    def where(self, j: int) -> Callable[[int], str]:
        return lambda i: f"{self.row(i)}, column {self.title(j)}"

    def is_text(self, j: int) -> bool:
        """Whether column j starts with words or dates rather than numbers."""
        column = self.frame[j]
        if column.dtype.kind in "biuf":
            return False
        cells = [str(cell) for cell in column.iloc[:1000].dropna()]
        filled = [c for c in cells if not is_missing(c) and c.strip() not in self.na][:20]
        numbers = sum(is_number(c) or c.strip().lower() in ("true", "false") for c in filled)
        return 2 * numbers < len(filled)

    def is_empty(self, j: int) -> bool:
        column = self.frame[j]
        if column.dtype.kind != "O":
            return bool(column.array.isna().all())
        return bool(_blank(column.iloc[:8]).all() and _blank(column).all())

    def blank_rows(self) -> np.ndarray:
        """The positions of the rows that hold nothing."""
        # Numbers are quicker to test than text, and usually leave no row to test further.
        first, *rest = np.argsort([kind.kind == "O" for kind in self.frame.dtypes], kind="stable")
        rows = np.flatnonzero(_blank(self.frame[first]))
        for j in rest:
            if not len(rows):
                break
            rows = rows[_blank(self.frame[j].iloc[rows])]
        return rows

    def drop_rows(self, rows: np.ndarray) -> None:
        if len(rows):
            self.frame = self.frame.drop(index=self.frame.index[rows])
        if self.frame.empty:
            raise ValueError("holds no rows of data")

    def first_filled(self, j: int) -> int:
        return int(_blank(self.frame[j]).argmin())

    def numbers(self, columns: list[int]) -> np.ndarray:
        """The given columns as float64 (rows, columns)."""
        kinds = {j: dtype.kind for j, dtype in self.frame.dtypes.items()}
        parsed = [k for k, j in enumerate(columns) if kinds[j] in "biuf"]
        rest = [k for k, j in enumerate(columns) if kinds[j] not in "biuf"]
        values = np.empty((len(self.frame), len(columns)))
        block = self.frame[[columns[k] for k in parsed]]
        values[:, parsed] = block.to_numpy(dtype=np.float64, na_value=np.nan)
        head = self.frame[columns[:50]].iloc[:200].to_numpy(dtype=object).flat
        decimal = self.decimal or decimal_mark(cell for cell in head if isinstance(cell, str))
        for k in rest:
            column = self.frame[columns[k]]
            if self.na:
                column = column.mask(column.astype(str).str.strip().isin(self.na))
            try:
                values[:, k] = to_numbers(column, decimal, self.where(columns[k]))
            except NoNumberError as error:
                raise MisfitError(str(error), "number", columns[k], error.cell) from None
        if codes := missing_codes(self.na):
            values[np.isin(values, codes)] = np.nan
        return values

    def floats(self, j: int) -> np.ndarray | None:
        """Column j as float64, or None unless it holds numbers."""
        if self.frame[j].dtype.kind in "iuf" and not self.na:
            return self.frame[j].to_numpy(dtype=np.float64, na_value=np.nan)
        try:
            return None if self.is_text(j) else self.numbers([j])[:, 0]
        except ValueError:
            return None

    def is_whole(self, j: int) -> bool:
        values = self.floats(j)
        return values is not None and bool((values == values.round()).all())

    def codes(self, columns: Sequence[int]) -> np.ndarray:
        """A number from 0 for each row, the same for rows that agree in `columns`."""
        codes = np.zeros(len(self.frame), dtype=np.int64)
        for k, j in enumerate(columns):
            own, cells = pd.factorize(self.frame[j], use_na_sentinel=False)
            codes = pd.factorize(codes * len(cells) + own)[0] if k else codes + own
        return codes

    def distinct(self, columns: Sequence[int]) -> int:
        """How many different rows `columns` hold."""
        return int(self.codes(columns).max()) + 1

    def follows(self, j: int, columns: Sequence[int]) -> bool:
        """Whether rows that agree in `columns` agree in column j too."""
        return self.distinct([*columns, j]) == self.distinct(columns)

    def spellings(self, j: int) -> tuple[np.ndarray, list[str]]:
        """As `texts`, with one spelling for texts that look the same."""
        codes, texts = self.texts(j)
        unified = unify(texts, self.warnings)
        if unified != texts:
            merged, distinct = pd.factorize(np.array(unified, dtype=object))
            return merged[codes], list(distinct)
        return codes, texts

    def keys(self, columns: Sequence[int], what: str) -> tuple[np.ndarray, list[str]]:
        """Each row's id or variable, numbered by first appearance, and their names."""
        keys, names = np.zeros(len(self.frame), dtype=np.int64), [""]
        for k, j in enumerate(columns):
            codes, texts = self.spellings(j)
            if blanks := [code for code, text in enumerate(texts) if not text.strip()]:
                place = self.where(j)(int(np.argmax(codes == blanks[0])))
                raise ValueError(f"{place}: the {what} is missing; every row needs one")
            if k == 0:
                keys, names = codes.astype(np.int64, copy=False), texts
                continue
            keys, pairs = pd.factorize(keys * len(texts) + codes)
            names = [f"{names[pair // len(texts)]}/{texts[pair % len(texts)]}" for pair in pairs]
        return keys, names

    def texts(self, j: int) -> tuple[np.ndarray, list[str]]:
        """Column j as a code a row, and the texts behind the codes in order of appearance."""
        codes, cells = pd.factorize(self.frame[j])
        written = [as_text(cell) for cell in cells.to_numpy(dtype=object)]
        if (null := codes < 0).any():
            codes[null] = len(written)
            written.append("")
        # Cells of different types, such as 1 and "1", may read the same.
        position = {text: i for i, text in enumerate(dict.fromkeys(written))}
        if len(position) < len(written):
            codes = np.array([position[text] for text in written], dtype=np.int64)[codes]
        return codes, list(position)

    def cells(self, j: int) -> list[str]:
        codes, texts = self.texts(j)
        return [texts[code] for code in codes]


def frame_table(frame: pd.DataFrame, note: str, decimal: str | None, first_row: int) -> Table:
    """A data frame as a table. The levels of its index count as columns, unless it numbers rows."""
    index = frame.index
    positional = index.names == [None] and index.dtype.kind in "iu"
    levels = [] if positional else [k for k, n in enumerate(index.names) if n not in frame.columns]
    names = [index.names[k] or "" for k in levels] + list(frame.columns)
    columns = [index.get_level_values(k) for k in levels] + [c for _, c in frame.items()]
    if not len(frame) or not columns:
        raise ValueError("holds no rows of data")
    cells = pd.DataFrame({j: column.array for j, column in enumerate(columns)}, copy=False)
    header = [_flat(name) for name in names]
    return Table(cells, header, lambda i: f"row {i + first_row}", note, decimal, typed=True)


def _flat(name: object) -> str:
    """One name for the levels of a stacked header."""
    levels = [as_text(level).strip() for level in (name if isinstance(name, tuple) else (name,))]
    return " ".join(level for level in levels if level and "_level_" not in level) or levels[0]


def as_text(cell: object) -> str:
    """A typed cell as a spreadsheet shows it."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell).removesuffix(" 00:00:00") if hasattr(cell, "date") else str(cell)


def _blank(column: pd.Series) -> np.ndarray:
    blank = column.isna()
    if column.dtype.kind == "O":
        blank |= column.isin(["", " ", "-"])
    return blank.to_numpy(dtype=bool)
