import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

NOISE = np.random.default_rng(0).normal(size=200)
STEP = NOISE + np.repeat([0, 6], [120, 80])


def test_segments_have_their_times_and_a_picture(shell):
    days = pd.date_range("2024-01-01", periods=200)
    frames = [{"id": "a", "time": days, "x": STEP}, {"id": "b", "time": days[:3], "x": NOISE[:3]}]
    pd.concat(map(pd.DataFrame, frames)).to_csv("in.csv", index=False)
    table = shell("segment in.csv --plot out.png").table()
    assert (table["id"].tolist(), table["segment"].tolist()) == (["a", "a", "b"], [0, 1, 0])
    cut = table["first_step"][1]
    assert cut == pytest.approx(120, abs=3) and table["steps"].tolist() == [cut, 200 - cut, 3]
    assert pd.to_datetime(table["start"]).tolist() == days[[0, cut, 0]].tolist()
    assert pd.to_datetime(table["end"]).tolist() == days[[cut - 1, -1, 2]].tolist()
    assert imread("out.png").std() > 0


def test_a_count_without_times(shell):
    pd.DataFrame({"x": STEP}).to_csv("in.csv", index=False)
    table = shell("segment in.csv -k 3").table()
    assert table["start"].tolist() == [0, *(table["end"][:2] + 1)] and table["end"][2] == 199
    assert ".png, .svg or .pdf" in shell("segment in.csv --plot out.html", 2).error()


def test_audio_is_split_in_seconds(shell):
    soundfile = pytest.importorskip("soundfile")
    sound = np.sin(np.repeat([0.2, 0.9], [12000, 8000]) * np.arange(20000)) / 2
    soundfile.write("in.wav", sound + np.random.default_rng(0).normal(0, 0.02, 20000), 8000)
    table = shell("segment in.wav --plot out.svg").table()
    assert table["start"].tolist() == pytest.approx([0, 1.5], abs=0.05)
    assert table["first_step"][1] == round(8000 * table["start"][1])
