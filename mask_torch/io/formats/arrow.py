"""Parquet files."""

import pandas as pd

from mask_torch.io.base.libraries import require, unreadable
from mask_torch.io.base.limits import check_bytes
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.table import Table, frame_table


def read_parquet(source: Source, options: ReadOptions) -> Table:
    require("pyarrow", extra="parquet")
    from pyarrow.parquet import read_metadata

    with source.open() as stream:
        with unreadable("Parquet"):
            metadata = read_metadata(stream)
        check_bytes(8 * metadata.num_rows * metadata.num_columns)
        with unreadable("Parquet"):
            frame = pd.read_parquet(stream)
    return frame_table(frame, "Parquet", options.decimal, first_row=1)
