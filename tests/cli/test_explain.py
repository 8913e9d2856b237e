from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.plots.shares import Panel, draw_shares
from tests.cli.shell import QUICK, write_long
from tests.estimators.helpers import waves

X, Y = waves(15)
KERNEL = mt.SequenceKernel(multiscale=False)


def totals(table):
    groups = table.groupby("id", sort=False)
    return groups.contribution.sum() + groups.baseline.first()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "y", "target", "result"),
    [
        (mt.RNTKClassifier, Y, "", lambda m: m.decision_function(X).max(axis=1)),
        (mt.RNTKClassifier, Y, "--target 0", lambda m: m.decision_function(X)[:, 0]),
        (mt.RNTKRegressor, Y, "", lambda m: m.predict(X)),
        (mt.RNTKRegressor, np.c_[Y, Y**2], "--target prediction2", lambda m: m.predict(X)[:, 1]),
        (mt.RNTKPCA, None, "", lambda m: m.transform(X)[:, 0]),
        (mt.RNTKPCA, None, "--target dim2", lambda m: m.transform(X)[:, 1]),
        (mt.RNTKPCA, None, "--target 1", lambda m: m.transform(X)[:, 1]),
        (mt.RNTKKMeans, None, "--target 1", lambda m: -(m.transform(X)[:, 1] ** 2)),
        (mt.RNTKOutliers, None, "", lambda m: -m.scores_),
    ],
)
def test_the_rows_add_up_to_the_result(shell, model, y, target, result):
    write_long("data.csv", X)
    mt.save(fitted := model(kernel=KERNEL).fit(X, y), "model")
    table = shell(f"explain model data.csv --baseline {target}").table()
    assert list(table) == ["id", "step", "time", "contribution", "target", "baseline"]
    assert table.step.tolist() == [step for x in X for step in range(len(x))]
    assert_allclose(totals(table), result(fitted), atol=1e-3)


def test_dropped_steps_keep_their_rows_and_names_stay_text(shell):
    gappy = [np.insert(x, 2, np.nan, axis=0) for x in X]
    write_long("data.csv", gappy, label=np.array([r"$\bad$", "<b>", "=1"])[Y])
    shell(f"fit data.csv --missing drop --save model {QUICK}")
    table = shell("explain model data.csv --only s1 --only s0 --plot why.svg").table()
    assert list(table) == ["id", "step", "time", "contribution"]
    assert table.id.tolist() == ["s1"] * len(gappy[1]) + ["s0"] * len(gappy[0])
    assert (table.contribution[table.step == 2] == 0).all()
    assert "Drew 2 sequences" in shell.err
    assert ElementTree.parse("why.svg").getroot().tag.endswith("svg")


def test_letters(shell, tmp_path):
    rng = np.random.default_rng(0)
    rows = ["".join(rng.choice(list("ACGT"), 12)) + "WW" * (i % 2) + "AC" for i in range(20)]
    lines = [f"r{i},{'ab'[i % 2]},{row}\n" for i, row in enumerate(rows)]
    (tmp_path / "in.csv").write_text("id,label,sequence\n" + "".join(lines))
    shell(f"fit in.csv --encoder symbols --save model {QUICK}")
    table = shell("explain model in.csv --target b --only r1 --plot why.png").table()
    assert "".join(table.letter) == rows[1]
    assert table.letter[table.contribution.idxmax()] == "W"


def test_words(shell, tmp_path, text_model):
    texts = ["the cats sat", "a cat sat .", "the dogs ran", "a  red dog ran"]
    lines = [f"{'ab'[i // 2]},{text}\n" for i, text in enumerate(texts)]
    (tmp_path / "in.csv").write_text("label,text\n" + "".join(lines))
    shell(f"fit in.csv --text-model {text_model} --save model {QUICK}")
    table = shell("explain model in.csv --plot why.png").table()
    assert table.word.tolist() == " ".join(texts).split()
    assert table.time.tolist()[:3] == [0, 4, 9]


def test_seconds(shell, tmp_path):
    (tmp_path / "in").mkdir()
    for take, pitch in enumerate([300, 320, 900, 950]):
        tone = np.sin(2 * np.pi * pitch * np.arange(3200) / 8000)
        soundfile.write(f"in/{'ab'[take // 2]}_{take}.wav", tone, 8000)
    shell(f"fit in --name-pattern {{label}}_{{take}} --save model {QUICK}")
    table = shell("explain model in/a_0.wav --cut 1600 --plot why.png").table()
    assert table.groupby("id", sort=False).time.min().tolist() == [0, 0.2]
    assert np.diff(table.time[:5]) == pytest.approx(0.01)


def test_a_long_sequence_keeps_its_peak_in_the_picture():
    shares = np.zeros(50_000)
    shares[31_234] = -2
    panel = Panel("long", shares, np.arange(50_000), "step", np.zeros((50_000, 2)), None, "xy")
    (bands,) = draw_shares([panel], "share").axes[0].collections
    colours, edges = bands.get_array().ravel(), bands.get_coordinates()[0, :, 0]
    assert len(colours) <= 600
    assert colours.min() == -2 * 50_000
    assert edges[colours.argmin()] < 31_234 < edges[colours.argmin() + 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model data.csv --target 7", "one of '0', '1', '2'"),
        ("model data.csv --only nobody", "no sequence is called 'nobody'"),
        ("model data.csv --plot why.html", ".png"),
        ("model data.csv -o model", "also an input"),
        ("search data.csv", "no sum over steps"),
    ],
)
def test_mistakes(shell, line, message):
    write_long("data.csv", X)
    mt.save(mt.RNTKClassifier(kernel=KERNEL).fit(X, Y), "model")
    mt.save(mt.RNTKNeighbors(kernel=KERNEL).fit(X), "search")
    assert message in shell(f"explain {line}", 2).error()
    assert not shell.out


def test_times_and_facts_from_a_tall_table_to_the_shares(shell):
    """All the values are 1, so only the gaps tell the classes apart."""
    rng, rows = np.random.default_rng(0), ["id,time,name,value,site,label"]
    for i in range(30):
        times = rng.uniform(1, 2, 8).cumsum() * (1 + 2 * (i % 2))
        cells = [(0, "age", 20 + i // 2), *((time, "ab"[k % 2], 1) for k, time in enumerate(times))]
        rows += [f"{i},{time},{name},{value},{'xyz'[i % 3]},{i % 2}" for time, name, value in cells]
    Path("tall.csv").write_text("\n".join(rows))
    options = "tall.csv --variable name --value value"
    assert "AUC                1.000" in shell(f"evaluate {options} --folds 2").out
    shell(f"fit {options} --facts age,site --save model")
    assert mt.load("model").kernel_.channel_names_ == ["a", "b"]
    table = shell(f"explain model {options} --target 1 --baseline").table()
    facts = table.groupby("id", sort=False)[["share_of_age", "share_of_site"]].first().sum(axis=1)
    assert len(table) == 30 * 8 and ((totals(table) + facts > 0) == np.arange(30) % 2).all()
    shell(f"apply model {options} --facts age", status=2)
    assert "keeps its facts" in shell.error()
    shell(f"embed {options} --facts site --method pca --plot map.html --no-certify")
    assert Path("map.html").exists()
