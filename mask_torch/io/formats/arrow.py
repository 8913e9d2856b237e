"""Parquet, and Arrow's own files and streams (Feather), through pyarrow."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from mask_torch.io.base.libraries import located, require, unreadable
from mask_torch.io.base.limits import check_bytes, check_columns, check_rows
from mask_torch.io.base.source import Source
from mask_torch.io.options import ReadOptions
from mask_torch.io.tables.guess.names import plain
from mask_torch.io.tables.table import Table, frame_table

_CHANNELS = re.compile(r"c$|ch|dim(ension)?s?$|feat|var|sensor|ax[ie]s|lead")
_STEPS = re.compile(r"[tl]$|time|step|sample|frame|length|seq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(source: Source, options: ReadOptions) -> Table:
    return _as_table(_parquet(source), "Parquet", options)


def read_parquet_parts(root: PurePath, sources: Sequence[Source], options: ReadOptions) -> Table:
    """One table that was written as many files. A folder such as "id=007" gives a column."""
    require("pyarrow", extra="parquet")
    import pyarrow as pa

    tables, size = [], 0
    for source in sources:
        with located(source.path.relative_to(root)):
            table = _parquet(source)
        check_bytes(size := size + table.nbytes)
        for folder in source.path.relative_to(root).parent.parts:
            name, equals, text = map(unquote, folder.partition("="))
            if equals and name not in table.column_names:  # as text: pyarrow would make it 7
                cell = pa.scalar(None if text == _NULL_PARTITION else text, pa.string())
                table = table.append_column(name, pa.repeat(cell, len(table)))
        tables.append(table)
    try:
        whole = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"its parts differ in their columns ({error})") from None
    return _as_table(whole, f"Parquet in {len(tables):,} parts", options)


def read_arrow(source: Source, options: ReadOptions) -> Table:
    require("pyarrow", extra="parquet")
    import pyarrow as pa
    from pyarrow.dataset import IpcFileFormat

    batches, size, length = [], 0, 0
    with source.open() as stream, unreadable("Arrow (Feather 2)"):
        if stream.read(6) == b"ARROW1":
            check_rows(IpcFileFormat().make_fragment(pa.PythonFile(stream, "r")).count_rows())
            reader = pa.ipc.open_file(stream)
            parts = map(reader.get_batch, range(reader.num_record_batches))
        else:
            stream.seek(0)
            parts = reader = pa.ipc.open_stream(stream)
        for batch in parts:  # the format states no unpacked size
            batch.validate(full=True)
            check_bytes(size := size + batch.get_total_buffer_size())
            check_rows(length := length + len(batch))
            batches.append(batch)
    return _as_table(pa.Table.from_batches(batches, reader.schema), "Arrow", options)


def _parquet(source: Source) -> Any:
    require("pyarrow", extra="parquet")
    from pyarrow.parquet import ParquetFile

    with source.open() as stream, unreadable("Parquet"):
        # Spark's INT96 times would be nanoseconds, which wrap silently outside 1677 to 2262.
        file = ParquetFile(
            stream, page_checksum_verification=True, coerce_int96_timestamp_unit="us"
        )
        check_rows(file.metadata.num_rows)
        size = 0
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                values = chunk.num_values  # many of them in few bytes may all lie in one list
                lists = group.num_rows if values < 8 * chunk.total_compressed_size else 1
                check_rows(values // max(lists, 1), "values in a list")
                check_bytes(size := size + max(8 * values, chunk.total_uncompressed_size))
        return file.read()


def _as_table(table: Any, note: str, options: ReadOptions) -> Table:
    import pyarrow as pa
    import pyarrow.compute as pc

    for lists in (own for own in table.columns if re.match(r"\w*list<", str(own.type))):
        check_rows(pc.max(pc.list_value_length(lists)).as_py() or 0, "values in a list")
    with unreadable(note.split()[0]):
        pairs = zip(table.column_names, table.columns, strict=True)
        flat = [each for name, column in pairs for each in _flattened(name, column, options)]
        names, metadata = [name for name, _ in flat], table.schema.metadata
        table = pa.Table.from_arrays([column for _, column in flat], names, metadata=metadata)
        # By default one null makes floats of a column: the label 1 of "1.0", and long ids collide.
        frame: pd.DataFrame = table.to_pandas(integer_object_nulls=True)
    return frame_table(frame, note, options.decimal, first_row=1)


def _flattened(name: str, column: Any, options: ReadOptions) -> Iterator[tuple[str, Any]]:
    """Columns that pandas holds without loss: of single values, or of lists of them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind, types = column.type, pa.types
    if types.is_struct(kind):
        for field, inner in zip(kind, column.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", inner, options)
    elif types.is_map(kind):
        keys = pc.unique(_whole(column).keys)
        check_columns(len(keys))
        check_bytes(8 * len(keys) * len(column))
        for key in keys:
            yield from _flattened(f"{name}.{key}", pc.map_lookup(column, key, "last"), options)
    elif types.is_fixed_size_list(kind) and types.is_struct(kind.value_type):
        yield from _flattened(name, column.cast(pa.list_(kind.value_type)), options)
    elif (types.is_list(kind) or types.is_large_list(kind)) and types.is_struct(kind.value_type):
        lists = _whole(column)
        for field, inner in zip(kind.value_type, lists.values.flatten(), strict=True):
            own = type(lists).from_arrays(lists.offsets, inner, mask=lists.is_null())
            yield from _flattened(field.name, own, options)
    elif isinstance(kind, pa.FixedShapeTensorType):
        shape, flat = kind.shape, _whole(column).storage
        if len(shape) == 2 and kind.permutation in (None, [0, 1]):
            values, (first, second) = flat.flatten(), map(plain, kind.dim_names or ("", ""))
            turned = _CHANNELS.match(first) or (_STEPS.match(second) and not _STEPS.match(first))
            if turned and options.channels_first is None:
                order = np.arange(len(values), dtype=np.int64).reshape(-1, *shape).swapaxes(1, 2)
                values, shape = values.take(order.ravel()), shape[::-1]
            rows = pa.FixedSizeListArray.from_arrays(values, shape[1])
            flat = pa.FixedSizeListArray.from_arrays(rows, shape[0])
        elif len(shape) > 1:
            raise ValueError(f"a tensor in {name!r} is not (T,) or (T, m) by rows")
        yield name, flat
    elif types.is_dictionary(kind) and types.is_unsigned_integer(kind.index_type):
        # Polars writes categories so, and older versions of pyarrow convert only signed ones.
        chunks = [
            pa.DictionaryArray.from_arrays(chunk.indices.cast(pa.int64()), chunk.dictionary)
            for chunk in getattr(column, "chunks", [column])
        ]
        yield name, pa.chunked_array(chunks, pa.dictionary(pa.int64(), kind.value_type))
    elif kind == pa.time64("ns"):  # Python's times of day end at microseconds
        yield name, column.cast(pa.string())
    else:
        yield name, column


def _whole(column: Any) -> Any:
    return column.combine_chunks() if hasattr(column, "chunks") else column
