"""Parquet and Arrow: each type that Arrow's conversion to pandas treats in its own way."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from mask_torch.io.base import limits
from tests.io.helpers import labels, read, values

COLUMNS = {"id": ["007", "b", "007"], "time": [2, 0, 1], "x": [2.0, None, 1.0]}
VALUES = [[1, 2], [None]]
DAYS = [dt.datetime(2024, 1, 1 + t) for t in COLUMNS["time"]]


def read_columns(folder, columns, **options):
    pq.write_table(pa.table(columns), folder / "a.parquet", row_group_size=2)
    return read(folder / "a.parquet", **options)


@pytest.mark.parametrize(
    "columns",
    [
        *({"id": pa.array(COLUMNS["id"], kind)} for kind in (pa.large_string(), pa.binary())),
        {"id": pa.array(COLUMNS["id"]).dictionary_encode()},
        *({"x": pa.array([2, None, 1], kind)} for kind in (pa.int8(), pa.uint64(), pa.float32())),
        {"x": pa.array(np.array([2, np.nan, 1], dtype=np.float16))},
        {"x": [Decimal("2.00"), None, Decimal("1.00")]},
        {"x": ["2", None, "1"]},
        {"x": pa.array([2.0, None, 1.0]).dictionary_encode()},
        {"x": [{"a": {"b": 2}}, None, {"a": {"b": 1}}]},
        {"x": pa.array([[("a", 2)], None, [("a", 1)]], pa.map_(pa.string(), pa.int8()))},
        {"unused": pa.nulls(3)},
        *({"time": pa.array(DAYS, pa.timestamp(unit))} for unit in ("s", "ms", "us", "ns")),
        {"time": pa.array(DAYS, pa.timestamp("us", "America/New_York"))},
        {"time": [dt.datetime(year, 1, 1) for year in (2500, 1, 1500)]},
        {"time": [dt.date(year, 1, 1) for year in (2500, 1, 1500)]},
        {"time": pa.array([day.date() for day in DAYS], pa.date64())},
        {"time": [dt.time(9, 0, 0, 500), dt.time(8), dt.time(9)]},
        {"time": pa.array([1002, 0, 1001], pa.time64("ns"))},
        {"time": pa.array([2, 0, 1], pa.duration("ms"))},
        {"time": [2**62 + 2, 0, 2**62 + 1]},
        {"time": pa.array([2**63 + 2, 0, 2**63 + 1], pa.uint64())},
        {"time": [Decimal("10.5"), Decimal(0), Decimal("9.5")]},
    ],
    ids=lambda columns: " ".join(f"{k} {pa.array(v).type}" for k, v in columns.items()),
)
def test_types(tmp_path, columns):
    data = read_columns(tmp_path, COLUMNS | columns)
    assert (data.ids, values(data)) == (["007", "b"], VALUES)


def test_a_null_does_not_turn_whole_numbers_into_floats(tmp_path):
    big = 2**60
    columns = {"id": [big, big + 1, big], "label": [1, None, 1], "x": [True, None, False]}
    data = read_columns(tmp_path, COLUMNS | columns)
    assert (data.ids, labels(data)) == ([str(big), str(big + 1)], ["1", ""])
    assert values(data) == [[0, 1], [None]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": ["a", None, "a"]}, "row 2, column 'id': the id is missing"),
        ({"time": [DAYS[0], None, DAYS[1]]}, "row 2, column 'time': the time is missing"),
        ({"time": [2, None, 1]}, "row 2, column 'time': the time is missing"),
        ({"x": [b"\xff", b"", b""]}, "row 1, column 'x'.* is not a number"),
        ({"x": DAYS}, "row 1, column 'x'.* is not a number"),
        ({name: pa.array(cells)[:0] for name, cells in COLUMNS.items()}, "no rows"),
    ],
)
def test_faults(tmp_path, columns, message):
    with pytest.raises(ValueError, match=message):
        read_columns(tmp_path, COLUMNS | columns)


STEPS = [[(1, 4), (2, 5)], [(3, 6), (7, 8)]]


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [[1, 2], [3, 7]], "y": pa.array([[4, 5], [6, 8]], pa.large_list(pa.int8()))},
        {"x": [[1, 2], [3, 7]], "y": pa.array([[4, 5], [6, 8]], pa.list_(pa.float32(), 2))},
        {"steps": STEPS},
        {"steps": [[{"x": x, "y": y} for x, y in steps] for steps in STEPS]},
        {"steps": pa.array(STEPS, pa.list_(pa.struct({"x": pa.int8(), "y": pa.int8()}), 2))},
        {"steps": [{"x": [1, 2], "y": [4, 5]}, {"x": [3, 7], "y": [6, 8]}]},
        {"trip": [{"steps": [{"x": x, "y": y} for x, y in steps]} for steps in STEPS]},
        {"steps": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(STEPS))},
    ],
)
def test_a_sequence_a_row(tmp_path, columns):
    data = read_columns(tmp_path, {"id": ["a", "b"]} | columns)
    assert values(data) == [[[1, 2], [4, 5]], [[3, 7], [6, 8]]]


def test_records_with_times_and_nulls(tmp_path):
    steps = [{"time": DAYS[0], "x": 2}, {"time": DAYS[1], "x": None}, {"time": DAYS[2], "x": 1}]
    assert values(read_columns(tmp_path, {"steps": [steps, steps[:1]]})) == [[None, 1, 2], [2]]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.set_index(["id", "time"]),
        lambda frame: frame.set_axis([9, 4, 7]),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.assign(time=pd.DatetimeIndex(DAYS).to_period("D")),
    ],
)
def test_what_pandas_records_in_the_metadata(tmp_path, convert):
    convert(pd.DataFrame(COLUMNS)).to_parquet(tmp_path / "a.parquet")
    data = read(tmp_path / "a.parquet")
    assert (data.ids, values(data)) == (["007", "b"], VALUES)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: feather.write_feather(pa.table(COLUMNS), path, "zstd", chunksize=1),
        lambda path: pl.DataFrame(COLUMNS).write_ipc(path),
        lambda path: pl.DataFrame(COLUMNS).cast({"id": pl.Categorical}).write_ipc(path),
        lambda path: pl.DataFrame(COLUMNS).write_ipc_stream(path),
    ],
)
def test_arrow_files_and_streams(tmp_path, write):
    write(tmp_path / "a.arrow")
    data = read(tmp_path / "a.arrow")
    assert (data.ids, values(data)) == (["007", "b"], VALUES)


def test_a_data_set_in_parts(tmp_path):
    pq.write_to_dataset(pa.table(COLUMNS), tmp_path / "hive.parquet", partition_cols=["id"])
    (tmp_path / "spark").mkdir()
    (tmp_path / "spark/_SUCCESS").touch()
    for k, rows in enumerate(([0], [], [1, 2])):
        part = pa.table(COLUMNS).take(pa.array(rows, pa.int64()))
        pq.write_table(part, tmp_path / f"spark/part-0000{k}.snappy.parquet")
    for name in ("hive.parquet", "spark"):
        data = read(tmp_path / name)
        assert (data.ids, values(data), data.labels) == (["007", "b"], VALUES, None)


def test_a_damaged_page_is_refused(tmp_path):
    path, table = tmp_path / "a.parquet", pa.table({"x": [1.5, 2.5, 3.5]})
    pq.write_table(table, path, compression=None, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(np.float64(2.5).tobytes(), bytes(8)))
    with pytest.raises(ValueError, match="is damaged"):
        read(path)


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_the_limit_applies_to_the_unpacked_values(tmp_path, monkeypatch, write):
    path = tmp_path / ("a.parquet" if write is pq.write_table else "a.feather")
    write(pa.table({"x": [[0.0] * 50_000]}), path)
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    assert path.stat().st_size < 100_000
    with pytest.raises(ValueError, match="the limit for one file"):
        read(path)


def test_narrow_integers_do_not_overflow(tmp_path):
    parts = {"year": [24, 23, 23], "month": [1, 12, 12], "day": [1, 30, 31]}
    columns = {name: pa.array(cells, pa.int8()) for name, cells in parts.items()}
    data = read_columns(tmp_path, columns | {"x": [3.5, 1.5, 2.5]})
    assert (values(data), data.times[0][-1]) == ([[1.5, 2.5, 3.5]], np.datetime64("2024-01-01"))


def test_sparks_time_stamps_do_not_wrap(tmp_path):
    table = pa.table(COLUMNS | {"time": [dt.datetime(year, 1, 1) for year in (2300, 1, 2200)]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, tmp_path / "a.parquet", **options)
    assert values(read(tmp_path / "a.parquet")) == VALUES
