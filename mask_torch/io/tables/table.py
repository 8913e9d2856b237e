"""A parsed table, whatever it was stored in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mask_torch.io.base.numbers import (
    decimal_mark,
    is_missing,
    is_number,
    missing_codes,
    to_numbers,
)
from mask_torch.sequences.data import listing, quote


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
    na: Sequence[str] = ()  # what the user says stands for a missing value
    typed: bool = False  # cells may be any Python objects, such as lists

    @property
    def names(self) -> list[str]:
        header = self.header or []
        return header + [""] * (self.frame.shape[1] - len(header))

    def title(self, j: int) -> str:
        name = self.header[j] if self.header and j < len(self.header) else ""
        return quote(name) if name else str(j + 1)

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
        filled = [cell for cell in cells if not is_missing(cell) and cell.strip() not in self.na][
            :20
        ]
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
            except ValueError as error:
                if not str(error).endswith("is not a number"):
                    raise
                raise ValueError(f"{error}; {self._advice(columns[k], columns)}") from None
        if codes := missing_codes(self.na):
            values[np.isin(values, codes)] = np.nan
        return values

    def _advice(self, j: int, columns: list[int]) -> str:
        """What to do about text in column j. All columns of text are named, to save a round."""
        if not self.is_text(j):
            return (
                "correct it or declare it missing with --na; if this column is no channel, use "
                f"--ignore {self.title(j)} or give it a role with --id, --time or --label"
            )
        names = self.names
        texts = [names[k] or str(k + 1) for k in columns[:50] if self.is_text(k)] or [str(j + 1)]
        which = "this column" if len(texts) == 1 else f"each of the columns {listing(texts)}"
        return (
            f"give {which} a role with --id, --time or --label, use --ignore {','.join(texts)!r}, "
            "or name the channels with --channels; to read words, use --encoder symbols or text"
        )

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
            codes = np.array([position[text] for text in written])[codes]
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
    header = [as_text(name).strip() for name in names]
    return Table(cells, header, lambda i: f"row {i + first_row}", note, decimal, typed=True)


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
