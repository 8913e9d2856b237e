"""pandas and Polars data frames, and Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mask_torch.io.assemble import finish, with_cautions
from mask_torch.io.layout import read_table
from mask_torch.io.libraries import require, unreadable
from mask_torch.io.limits import check_bytes
from mask_torch.io.nested import is_nested, read_nested
from mask_torch.io.options import Columns, Markers, ReadOptions
from mask_torch.io.table import Table, as_text
from mask_torch.sequences.data import SequenceData, warn


def from_frame(
    frame: Any,
    *,
    id: Columns | None = None,
    time: Columns | None = None,
    label: str | None = None,
    channels: Columns | None = None,
    ignore: Columns | None = None,
    na: Markers | None = None,
    layout: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    repeats: str | None = None,
    channels_first: bool | None = None,
) -> SequenceData:
    """Turn a pandas or Polars table into sequences. The table is not changed.

    The named levels of a pandas index count as columns. The keywords, and the way in which
    columns are recognised without them, are those of `read_sequences`.
    """
    options = ReadOptions.among(locals())
    if type(frame).__module__.startswith("polars") and hasattr(frame, "lazy"):
        frame = pd.DataFrame({c.name: _from_polars(c) for c in frame.lazy().collect()})
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"expected a pandas or Polars DataFrame, not {type(frame).__name__}")
    data = _read_frame(frame, "data frame", options, first_row=0)
    return warn(with_cautions(finish(data, "the table", "table"), options))


def read_parquet(path: Path, options: ReadOptions) -> SequenceData:
    require("pyarrow", extra="parquet")
    from pyarrow.parquet import read_metadata

    with unreadable("Parquet"):
        metadata = read_metadata(path)
    check_bytes(8 * metadata.num_rows * metadata.num_columns)
    with unreadable("Parquet"):
        frame = pd.read_parquet(path)
    return _read_frame(frame, "Parquet", options, first_row=1)


def _from_polars(column: Any) -> Any:
    # Not `to_pandas`, which needs pyarrow and turns integers with nulls into floats.
    if column.dtype.is_nested() or (column.dtype.is_integer() and column.null_count()):
        return pd.Series(column.to_list(), dtype=object)
    return column.to_numpy()


def _read_frame(
    frame: pd.DataFrame, note: str, options: ReadOptions, first_row: int
) -> SequenceData:
    index = frame.index
    positional = index.names == [None] and index.dtype.kind in "iu"
    levels = [] if positional else [k for k, n in enumerate(index.names) if n not in frame.columns]
    names = [index.names[k] or "" for k in levels] + list(frame.columns)
    columns = [index.get_level_values(k) for k in levels] + [c for _, c in frame.items()]
    if not len(frame) or not columns:
        raise ValueError("holds no rows of data")
    cells = pd.DataFrame({j: column.array for j, column in enumerate(columns)}, copy=False)
    header = [as_text(name).strip() for name in names]
    table = Table(cells, header, lambda i: f"row {i + first_row}", note, options.decimal)
    return read_records(table, options)


def read_records(table: Table, options: ReadOptions) -> SequenceData:
    """Read a table whose cells may hold whole sequences."""
    nested = [j for j in table.frame if table.frame[j].dtype == object and _holds_lists(table, j)]
    for j in table.frame:
        column = table.frame[j]
        if column.dtype.kind == "c":
            raise ValueError(f"column {table.title(j)} holds complex numbers")
        if j not in nested and column.dtype == object and _is_mixed(column):
            table.frame[j] = column.map(lambda c: str(c) if isinstance(c, dict | set) else c)
    return read_nested(table, nested, options) if nested else read_table(table, options)


def _is_mixed(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column).startswith(("mixed", "unknown"))


def _holds_lists(table: Table, j: int) -> bool:
    return _is_mixed(table.frame[j]) and bool(np.any([is_nested(c) for c in table.frame[j]]))
