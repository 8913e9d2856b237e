"""Rows that were recorded in order stay in it, and rows with a certain time are sorted."""

import numpy as np
import pandas as pd
import pytest

from tests.io.helpers import read, read_text, values
from tests.io.test_cases import FOLDER


def table(header, times, order):
    return "\n".join([f"id,{header},x", *(f"a,{times[i]},{i + 0.5}" for i in order)])


def in_order(data):
    return values(data) == [[i + 0.5 for i in range(len(data.sequences[0]))]]


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("time", "23:30|23:45|00:00|00:15"),
        ("time", "11:58 PM|11:59 PM|12:00 AM|12:01 AM"),
        ("time", "14:00|22:00|06:00|13:00"),
        ("time", "11:30|12:30|1:30|2:30"),
        ("time", "45:00.0|55:00.0|05:00.0|15:00.0"),
        ("time", "23.58.00|23.59.00|00.00.00"),
        ("time", "23:59:59:500|23:59:59:900|00:00:00:300"),
        ("time", "'23:59:59.5'|'23:59:59.9'|'00:00:00.3'"),
        ("time", "2330|2345|0000|0015"),
        ("time", "86398|86399|0|1"),
        ("hour", "22|23|0|1"),
        ("month", "Nov|Dec|Jan|Feb"),
        ("week", "51|52|1|2"),
        ("minute", "30|45|0|15"),
        ("quarter", "Q3|Q4|Q1|Q2"),
        ("month", "112023|122023|012024"),
        ("date", "11.2023|12.2023|01.2024"),
        ("date", "30.01|31.01|01.02"),
        ("time", "2023-10-29 02:10|2023-10-29 02:50|2023-10-29 02:05|2023-10-29 02:45"),
        ("time", "2024-03-05 09:00|2024-03-05 03:00|2024-03-06 09:00|2024-03-06 03:00"),
        ("time", "65000|65200|65400|64|264"),
        ("time", "2024-04-07 02:20|2024-04-07 02:50|2024-04-07 02:10|2024-04-07 02:40"),
    ],
)
def test_a_time_that_only_seems_to_fall(tmp_path, header, times):
    times = times.split("|")
    data = read_text(tmp_path, table(header, times, range(len(times))))
    assert in_order(data)
    assert "keep their order of recording" in data.warnings[0]


@pytest.mark.parametrize(
    ("header", "times", "options"),
    [
        ("time", "2023-10-29 02:15 CEST|2023-10-29 02:45 CEST|2023-10-29 02:15 CET", {}),
        ("time", "11/04/2023 11:15 PM CDT|11/05/2023 1:45 AM CDT|11/05/2023 1:15 AM CST", {}),
        ("time", "2024-03-13_22-00-00|2024-03-13_23-00-00|2024-03-14_00-00-00", {}),
        ("time", "2024-03-13-22.00.00.25|2024-03-13-22.00.00.5|2024-03-14-00.00.00.0", {}),
        ("date", "12302023|12312023|01012024", {}),
        ("date", "300124|310124|010224", {"date_order": "dmy"}),
        ("date", "1012024|2012024|1022024", {"date_order": "dmy"}),
        ("Date,Hour", "2024-01-01,23|2024-01-01,24|2024-01-02,1", {}),
        ("dteday,hr", "2024-01-01,22|2024-01-01,23|2024-01-02,0", {}),
        ("date,time", "20240101,2300|20240101,2330|20240102,0000", {}),
        ("Date,Time", "13.03.2024,22.00|13.03.2024,23.30|14.03.2024,00.15", {}),
        ("Day,Month,Year", "30,12,2023|31,12,2023|1,1,2024", {}),
        ("YEAR,DOY,HR", "2023,365,23|2024,1,0|2024,1,1", {}),
        ("year,week", "2023,51|2023,52|2024,1", {}),
    ],
)
def test_a_certain_time_sorts_the_rows(tmp_path, header, times, options):
    for order in ((0, 1, 2), (2, 1, 0)):
        assert in_order(read_text(tmp_path, table(header, times.split("|"), order), **options))


@pytest.mark.parametrize(
    ("form", "start", "repeats"),
    [("%H:%M:%S", "2024-01-01 20:00", "keep"), ("%d.%m.%Y %H:%M", "2023-10-28 20:00", "keep")],
)
def test_days_of_a_local_clock(tmp_path, form, start, repeats):
    times = pd.date_range(start, periods=400, freq="10min", tz="Europe/Berlin").strftime(form)
    for order in (range(400), range(399, -1, -1)):
        assert in_order(read_text(tmp_path, table("time", times, order), repeats=repeats))


def test_shuffled_times_of_one_day_are_sorted(tmp_path):
    times = pd.date_range("2024-01-01", periods=90, freq="15min").strftime("%H:%M")
    order = np.random.default_rng(0).permutation(90)
    data = read_text(tmp_path, table("time", times, order))
    assert in_order(data)
    assert "the rows are sorted" in data.warnings[0]


@pytest.mark.parametrize(
    "name", ["restart_interleaved", "mmdd", "h12_date", "h12_sparse", "spelled"]
)
def test_rows_in_their_order_of_recording_are_not_scrambled(name):
    assert all(own == sorted(own) for own in values(read(FOLDER / "times" / f"{name}.csv")))


def test_where_either_order_may_be_right_the_user_chooses():
    path = FOLDER / "times" / "restart_rtc.csv"
    with pytest.raises(ValueError, match=r"line \d: the time falls.*--falls keep.*--falls sort"):
        read(path)
    assert all(own == sorted(own) for own in values(read(path, falls="keep")))
    assert all((own[1:] > own[:-1]).all() for own in read(path, falls="sort").times)


@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize(
    "order",
    [
        np.random.default_rng(0).permutation(40),
        np.arange(40)[::-1],
        np.r_[0:12, 13:40, 12],
        np.r_[20:40, 0:20],
        np.argsort(np.arange(40) + np.random.default_rng(0).normal(0, 0.8, 40)),
    ],
    ids=["shuffled", "newest first", "a late row", "two exports", "jitter"],
)
def test_rows_that_are_out_of_place_are_sorted(tmp_path, order, even):
    gaps = np.full(40, 60) if even else np.random.default_rng(1).integers(1, 200, 40)
    for times in (gaps.cumsum(), np.datetime64("2024-03-05T14:00:00") + gaps.cumsum()):
        assert in_order(read_text(tmp_path, table("time", times, order)))


@pytest.mark.parametrize(
    ("times", "instants"),
    [
        ("2024-03-31 01:00 UTC+01:00|2024-03-31 03:00 UTC+02:00", "2024-03-31T00|2024-03-31T01"),
        ("31 Mar 2024 05:30 GMT+5:30|31 Mar 2024 01:00 UTC-3", "2024-03-31T00|2024-03-31T04"),
        ("2024-01-01 12:00 EST|2024-01-01 13:00 EST", "2024-01-01T17|2024-01-01T18"),
        ("2024-01-01 12:00 IST|2024-01-01 13:00 IST", "2024-01-01T12|2024-01-01T13"),
        ("2024-01-01 12:00 CST|2024-01-01 13:00 CST", "2024-01-01T12|2024-01-01T13"),
        ("01-Jan-68|01-Jan-76", "1968-01-01|1976-01-01"),
        ("13/01/99|13/01/00", "1999-01-13|2000-01-13"),
    ],
)
def test_zones_and_centuries(tmp_path, times, instants):
    data = read_text(tmp_path, table("time", times.split("|"), (1, 0)))
    np.testing.assert_array_equal(data.times[0], np.array(instants.split("|"), dtype="M8[s]"))


def test_an_uncertain_zone_beside_another_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"line 2.*'IST' does not name one time zone"):
        read_text(tmp_path, table("time", ["2024-01-01 12:00 IST", "2024-01-01 13:00 CET"], (0, 1)))


@pytest.mark.parametrize(
    ("header", "times", "form"),
    [
        ("time", "2023/365 23h|2024/001 01h|2024/060 00h", "%Y/%j %Hh"),
        ("date", "0131|0229|0301", "%m%d"),
        ("date", "311268|010169|020169", "%d%m%y"),
        ("date,time", "31x12x2023,2300|01x01x2024,0100|01x01x2024,0900", "%dx%mx%Y %H%M"),
    ],
)
def test_a_time_format(tmp_path, header, times, form):
    text = table(header, times.split("|"), (2, 0, 1))
    assert in_order(read_text(tmp_path, text, time_format=form))
    with pytest.raises(ValueError, match=r"line 2.*does not fit --time-format '%H:%M'"):
        read_text(tmp_path, text, time_format="%H:%M")
