import datetime

import numpy as np
import pandas as pd
import pytest
import torch

from mask_torch import SequenceData
from mask_torch.sequences.times import Clock, as_numbers, times_of

HOURS = pd.to_datetime(["2024-03-01 00:00", "2024-03-01 01:00", "2024-03-01 03:00"])


def gaps_of(*rows):
    return times_of(None, np.array([len(row) for row in rows]), list(rows)).gaps


@pytest.mark.parametrize(
    "times",
    [
        HOURS,
        HOURS.tz_localize("Asia/Tokyo"),
        HOURS.to_period("h"),
        HOURS - HOURS[0],
        HOURS.to_pydatetime(),
        HOURS.astype(str).tolist(),
        [datetime.timedelta(hours=hours) for hours in (0, 1, 3)],
        np.array([0, 3600, 10800], np.uint16),
        np.array([0, 3600, 10800]) + 2**62,
        torch.tensor([0.0, 3600, 10800]),
    ],
)
def test_every_kind_of_time_gives_the_same_gaps(times):
    assert gaps_of(times).tolist() == [0, 3600, 7200]


def test_dates_are_seconds_since_1970():
    assert as_numbers(np.array(["1970-02"], "M8[M]")).tolist() == [31 * 86400]


def test_an_index_is_a_time_unless_it_only_counts_rows():
    frame, lengths = pd.DataFrame({"x": [1.0, 2, 3]}, index=[0, 1, 3]), np.array([3])
    assert times_of([frame], lengths) is None
    assert times_of([frame.rename_axis("day")], lengths).gaps.tolist() == [0, 1, 2]
    for X in ([frame.set_axis(HOURS)], SequenceData([frame.set_axis(HOURS)])):
        assert times_of(X, lengths).gaps.tolist() == [0, 3600, 7200]


@pytest.mark.parametrize(
    ("times", "note", "gaps"),
    [
        ([22, 23, 0, 1, 3], "unwrapped", [0, 1, 1, 1, 2]),
        ([0, 0, 1, 1, 2], "spread", [0, 0.5, 0.5, 0.5, 0.5]),
        ([5, 4, 3, 2], "ignored", [0, np.nan, np.nan, np.nan]),
        ([0, 1, np.nan], "ignored", [0, np.nan, np.nan]),
    ],
)
def test_times_that_do_not_increase_get_a_note(times, note, gaps):
    with pytest.warns(UserWarning, match=f"sequence 1 .*{note}"):
        np.testing.assert_array_equal(gaps_of([0, 2], times), [0, 2, *gaps])


def test_working_days_and_months_are_even():
    for days, tolerance in (
        (pd.bdate_range("2024", periods=30), 0),
        (
            pd.date_range("2024", periods=30, freq="MS"),
            0.08,
        ),
    ):
        clock = Clock.of(times_of(None, np.array([30]), days))
        np.testing.assert_allclose(clock.read(None, np.array([9]), days)[1:], 1, atol=tolerance)


def test_another_unit_is_refused_with_both_rates():
    lengths = np.array([4])
    clock = Clock.of(times_of(None, lengths, [0, 2, 4, 6]))
    assert clock.read(None, lengths, [0, 1, 2, 2e6]).tolist() == [0, 0.5, 0.5, 999999]
    with pytest.raises(ValueError, match=r"every 2, .* every 2000"):
        clock.read(None, lengths, [0, 2000, 4000, 6000])


@pytest.mark.parametrize("times", [[[0, 1]], [[0, 1, 2]] * 2, 3, [["a", "b", "c"]]])
def test_times_that_do_not_fit_are_refused(times):
    with pytest.raises(ValueError, match="times"):
        times_of(None, np.array([3]), times)
