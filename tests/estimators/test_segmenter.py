import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from mask_torch import RNTKSegmenter, SequenceData


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def wave(steps, period):
    return np.sin(np.arange(steps) * 2 * np.pi / period)


def points(x, *args, **settings):
    return RNTKSegmenter(*args, **settings).fit(x).change_points_.tolist()


LEVELS = noise(400) + np.repeat([0, 4, 0], [120, 150, 130])


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (LEVELS, [120, 270]),
        (np.r_[wave(250, 9), wave(350, 23)] + noise(600) / 10, [250]),
        (noise(600) * np.repeat([1, 4], [350, 250]), [350]),
        (np.c_[noise(400)[::-1], LEVELS * 1e6], [120, 270]),
        (np.repeat([0.0, 1.0], [70, 50]), [70]),
    ],
    ids=["level", "period", "variance", "one channel of two", "no noise"],
)
def test_changes_are_found(x, expected):
    assert points(x) == pytest.approx(expected, abs=12)


@pytest.mark.parametrize(
    "x",
    [noise(600), wave(600, 32), wave(600, 41.3), np.ones(300), *map(noise, (1, 3, 5, 23, 24))],
    ids=lambda x: str(len(x)),
)
def test_a_steady_or_short_recording_has_no_change(x):
    assert points(x) == []


def test_states_that_alternate_need_a_short_min_length():
    x = noise(1200) + np.tile([0, 5], 10).repeat(60)
    assert points(x, min_length=12) == pytest.approx(range(60, 1200, 60), abs=4)


def test_a_count_is_kept_as_far_as_there_is_room():
    assert points(LEVELS, 1) == []
    five = points(LEVELS, 5, min_length=30)
    assert len(five) == 4 and np.diff([0, *five, 400]).min() >= 30
    with pytest.warns(UserWarning, match="room for 1 segment"):
        assert points(noise(10), 3) == []


def test_steps_count_in_the_input():
    x = np.insert(LEVELS, 50, [np.nan] * 30)
    assert points(x, missing="drop") == [point + 30 for point in points(LEVELS)]
    assert points(LEVELS[None], channels_first=True) == points(LEVELS)


@pytest.mark.parametrize("missing", ["interpolate", "mask"])
def test_gaps_are_filled(missing):
    x = np.c_[LEVELS, noise(400)[::-1]]
    x[::7, 0] = x[16:33, 1] = np.nan
    assert points(x, missing=missing) == pytest.approx([120, 270], abs=12)


def test_uneven_times_change_nothing():
    times = pd.to_datetime(np.cumsum(np.exp(2 * noise(400))), unit="s")
    assert points(pd.Series(LEVELS, times)) == points(LEVELS)
    assert points(SequenceData([LEVELS], times=[times])) == points(LEVELS)


def test_letters():
    rng = np.random.default_rng(0)
    text = "".join([*rng.choice(list("AAAT"), 200), *rng.choice(list("GGCT"), 150)])
    assert points(text) == pytest.approx([200], abs=10)


def test_a_wild_value_is_named_by_its_step_and_hides_no_change():
    x = LEVELS.copy()
    x[33] = -9999
    with pytest.warns(UserWarning, match="'pump' has the wild value -9999 at step 33"):
        assert points(SequenceData([x], ids=["pump"])) == pytest.approx([120, 270], abs=5)


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (SequenceData([LEVELS, LEVELS]), {}, "one recording at a time"),
        (LEVELS, {"n_segments": 0}, "n_segments"),
        (LEVELS, {"min_length": 3}, "at least 12"),
        (np.r_[LEVELS, np.inf], {}, "step 400"),
        (noise(5, 30, 2), {}, "shape"),
    ],
)
def test_bad_input_is_refused(x, settings, message):
    with pytest.raises(ValueError, match=message):
        clone(RNTKSegmenter(**settings)).fit(x)
