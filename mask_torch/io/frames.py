"""pandas and Polars data frames."""

from typing import Any

import pandas as pd

from mask_torch.io.base.assemble import finish, with_cautions
from mask_torch.io.options import Columns, Markers, ReadOptions
from mask_torch.io.parts.people import group_by_name
from mask_torch.io.tables.read import read_table
from mask_torch.io.tables.table import frame_table
from mask_torch.sequences.data import SequenceData, warn


def from_frame(
    frame: Any,
    *,
    id: Columns | None = None,
    time: Columns | None = None,
    label: str | None = None,
    channels: Columns | None = None,
    ignore: Columns | None = None,
    group: Columns | None = None,
    metadata: Columns | None = None,
    step_labels: str | None = None,
    variable: Columns | None = None,
    value: Columns | None = None,
    na: Markers | None = None,
    layout: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    time_format: str | None = None,
    falls: str | None = None,
    repeats: str | None = None,
    channels_first: bool | None = None,
    encoder: str | None = None,
) -> SequenceData:
    """Turn a pandas or Polars table into sequences. The table is not changed.

    The named levels of a pandas index count as columns. The keywords, and the way in which
    columns are recognised without them, are those of `read_sequences`.

    Examples:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"id": list("aabbb"), "speed": [1.5, 2.5, 0.5, 0.25, 1.0]})
        >>> [x.shape for x in from_frame(table).sequences]
        [(2, 1), (3, 1)]
    """
    options = ReadOptions.among(locals())
    if type(frame).__module__.startswith("polars") and hasattr(frame, "lazy"):
        frame = pd.DataFrame({c.name: _from_polars(c) for c in frame.lazy().collect()})
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"expected a pandas or Polars DataFrame, not {type(frame).__name__}")
    data = read_table(frame_table(frame, "data frame", decimal, first_row=0), options)
    return warn(with_cautions(group_by_name(finish(data, "the table", "table"), options), options))


def _from_polars(column: Any) -> Any:
    # Not `to_pandas`, which needs pyarrow and turns integers with nulls into floats.
    if column.dtype.is_nested() or (column.dtype.is_integer() and column.null_count()):
        return pd.Series(column.to_list(), dtype=object)
    return column.to_numpy()
