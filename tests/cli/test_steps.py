"""`fit`, `evaluate` and `apply` with an answer at every step, and `apply MODEL -`."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mask_torch.cli import main
from tests.estimators.test_steps import paces

QUICK = "--step-landmarks 64"


def table(seed, steps=160):
    x, pace = paces(seed, steps)
    times = pd.date_range("2024-03-01", periods=steps, freq="s")
    return pd.DataFrame({"id": f"r{seed}", "time": times, "a": x[:, 0], "b": x[:, 1], "pace": pace})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    pd.concat([table(0), table(1)]).to_csv(folder / "train.csv", index=False)
    options = f"--step-labels pace --causal {QUICK}".split()
    assert main(["fit", str(folder / "train.csv"), "--save", str(folder / "m"), *options]) == 0
    return (folder / "m").as_posix()


@pytest.fixture
def feed(monkeypatch):
    return lambda text: monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode()))
    )


def test_apply_writes_and_draws_every_step(shell, model):
    table(2).to_csv("new.csv", index=False)
    rows = shell(f"apply {model} new.csv --step-labels pace --uncertainty --plot p.png").table()
    assert list(rows) == ["id", "step", "time", "prediction", "probability", "label"]
    assert (rows.prediction == rows.label).mean() > 0.9 and Path("p.png").stat().st_size
    assert rows.time[1] == "2024-03-01 00:00:01" and "warning" not in shell.err


def test_a_feed_of_interleaved_recordings_gives_what_files_do(shell, model, feed):
    rows = pd.concat([table(2, 30), table(3, 30)]).drop(index=[7, 8, 9])
    rows.drop(columns="pace").to_csv("new.csv", index=False)
    expected = shell(f"apply {model} new.csv --uncertainty").table()
    mixed = rows.sort_index(kind="stable")[["b", "pace", "time", "a", "id"]]
    feed("\ufeff" + mixed.to_csv(index=False, sep=";", lineterminator="\r\n"))
    answered = shell(f"apply {model} - --uncertainty").table()
    pd.testing.assert_frame_equal(answered.sort_values(["id", "step"], ignore_index=True), expected)


def test_a_feed_without_a_header_takes_the_chosen_columns(shell, model, feed):
    feed("0.5,1\n0.25,-1\n")
    expected = shell(f"apply {model} - --uncertainty").table()
    feed("0.5,7,1\n0.25,8,-1\n")
    assert shell(f"apply {model} - --uncertainty --channels 1,3").table().equals(expected)


def test_each_row_is_answered_before_the_next_is_read(model, monkeypatch):
    written, seen = io.BytesIO(), []

    class Slow(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            seen.append(written.getvalue().count(b"\n"))
            buffer[:4] = b"0,1\n"
            return 4 * (len(seen) < 4)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Slow())))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written))
    assert main(["apply", model, "-"]) == 0
    assert seen == [0, 2, 3, 4]


def test_a_bad_row_is_named_and_the_stream_goes_on_from_its_file(shell, model, feed):
    header, *lines = table(2, 20).to_csv(index=False).splitlines(keepends=True)
    feed("".join([header, *lines]))
    expected = shell(f"apply {model} - --uncertainty").table()
    feed("".join([header, *lines[:12], "r2,2024-03-01 00:00:12,1,oops,slow\n"]))
    first = shell(f"apply {model} - --uncertainty --save s", status=2).table()
    assert "line 14, column 'b': 'oops' is not a number" in shell.error()
    feed("".join([header, *lines[12:]]))
    second = shell("apply s - --uncertainty --save s").table()
    pd.testing.assert_frame_equal(pd.concat([first, second], ignore_index=True), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,c\n", "the model reads 'b'"),
        ("1,2,3\n", "reads 2 channels"),
        ("a,b\n1,2\n1\n", "line 3 has 1 cell"),
        ("a,b\n1,\n", "line 2: step 0"),
        ("time,a,b\n5,1,2\n4,1,2\n", "line 3: step 1"),
        ("time,a,b\n,,\n,1,2\n", "line 3: the cell in column 'time' is empty"),
        ("time,a,b\nnoon,1,2\n", "'noon' is not a time"),
    ],
)
def test_bad_feeds(shell, model, feed, text, message):
    feed(text)
    assert message in shell(f"apply {model} -", status=2).error()


def test_options_that_do_not_fit_are_refused(shell, model):
    table(0).to_csv("one.csv", index=False)
    assert "also the model" in shell(f"apply {model} - --save {model}", status=2).error()
    line = "fit one.csv --save m --causal"
    assert "--views" in shell(f"{line} --step-labels pace --views level", status=2).error()
    assert "--step-labels" in shell(f"{line} --ignore pace", status=2).error()


def test_evaluate_holds_out_recordings_or_else_stretches(shell):
    rows = pd.concat([table(0, 80), table(1, 80)], ignore_index=True)
    rows.loc[:9, "pace"] = ""
    rows.to_csv("two.csv", index=False)
    shell(f"evaluate two.csv --step-labels pace -o out.csv {QUICK}")
    held = pd.read_csv("out.csv")
    assert "150 labelled steps in 2 folds: each of the 2 recordings" in shell.out
    assert held.fold[:10].isna().all() and (held.groupby("id").fold.nunique() == 1).all()
    assert f"{np.mean(held.prediction[10:] == held.label[10:]):.3f}" in shell.out

    table(0, 80).assign(pace=np.arange(80)).to_csv("one.csv", index=False)
    shell(f"evaluate one.csv --step-labels pace --folds 2 {QUICK}")
    assert "consecutive stretches" in shell.out and "RMSE" in shell.out
    assert "optimistic" in shell.err


@pytest.mark.slow
def test_amounts_with_facts_and_missing_values(shell, feed):
    parts = [table(i, 40).assign(site="xy"[i % 2]) for i in range(4)]
    rows = pd.concat(parts, ignore_index=True).drop(columns="pace")
    rows["load"] = rows.a + 5 * (rows.site == "y")
    rows.loc[45, "b"] = np.nan
    rows.to_csv("all.csv", index=False)
    options = f"--step-labels load --causal --facts site --missing interpolate {QUICK}"
    shell(f"fit all.csv --save m {options}")
    expected = shell("apply m all.csv --uncertainty --plot p.png").table()
    assert abs(expected.prediction - rows.load).mean() < 0.3
    feed(Path("all.csv").read_text())
    pd.testing.assert_frame_equal(shell("apply m - --uncertainty").table(), expected)


def test_arrays_are_applied_by_position(shell, model):
    np.save("new.npy", np.stack([paces(2)[0], paces(3)[0]]))
    predicted = shell(f"apply {model} new.npy").table().prediction
    assert np.mean(predicted == np.r_[paces(2)[1], paces(3)[1]]) > 0.9
