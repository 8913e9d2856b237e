import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from tests.cli.shell import write_long
from tests.estimators.test_outliers import NORMAL, ODD, PATHS

SMALL = "--step-landmarks 256"


def test_without_a_reference(shell):
    mixed = NORMAL + ODD[:2]
    write_long("data.csv", mixed, label=["ok"] * 30 + ["=odd"] * 2, site=np.arange(32) % 2)
    table = shell(f"outliers data.csv --metadata site --save model {SMALL}").table()
    assert list(table) == ["id", "label", "score", "site"]
    assert set(table.nlargest(2, "score").label) == {"'=odd"}
    assert_allclose(table.score, -PATHS["features"]().fit(mixed).scores_, rtol=1e-3)
    assert "'s30'" in shell.err
    pd.testing.assert_frame_equal(shell("apply model data.csv --metadata site").table(), table)


def test_with_a_reference(shell):
    write_long("normal.csv", NORMAL[:20], site=np.arange(20) % 3)
    write_long("new.csv", NORMAL[18:22] + ODD[:8], site=np.arange(12) % 3)
    pd.DataFrame({"id": [f"s{i}" for i in range(12)], "label": "new"}).to_csv("l.csv", index=False)
    facts = "--labels l.csv --label label --group site"
    table = shell(f"outliers new.csv --reference normal.csv {facts} --contamination 0.05").table()
    assert list(table)[:5] == ["id", "label", "score", "outlier", "group"]
    assert table.outlier.tolist()[4:] == [1] * 8
    assert table.score[:4].between(0.5, 2).all()  # two are in the reference, and not at 0
    assert "has no row" not in shell.err
    assert "also an input" in shell("outliers new.csv --reference l.csv -o l.csv", 2).error()


@pytest.mark.slow
@pytest.mark.parametrize("path", [SMALL, "--step-landmarks none"])
def test_the_strange_stretch_of_one_recording(shell, path):
    x = np.sin(np.arange(400) / 2) + 0.1 * np.random.default_rng(0).normal(size=400)
    x[250:262] = 0
    times = pd.date_range("2024-03-01", periods=400, freq="min")
    pd.DataFrame({"time": times, "x": x}).to_csv("one.csv", index=False)
    assert "--cut" in shell("outliers one.csv", 2).error()
    table = shell(f"outliers one.csv --cut 30 --stride 5 --save model {path}").table()
    assert list(table) == ["id", "score", "group", "start", "end"]
    worst = table.loc[table.score.idxmax()]
    assert pd.Timestamp(worst.start) < times[256] < pd.Timestamp(worst.end)
    assert f"from {worst.start}" in shell.err
    steps = shell(f"explain model one.csv --cut 30 --stride 5 --only {worst.id}").table()
    assert steps.contribution.sum() == pytest.approx(worst.score)
    assert times[248] <= pd.Timestamp(steps.time[steps.contribution.idxmax()]) <= times[263]


def test_the_last_steps_are_scored(shell):
    x = np.sin(np.arange(238) / 2) + 0.1 * np.random.default_rng(0).normal(size=238)
    x[225:235] = 0
    write_long("one.csv", [x])
    table = shell(f"outliers one.csv --cut 40 --save model {SMALL}").table()
    assert table.end[table.score.idxmax()] == 237
    assert shell("apply model one.csv --cut 40").table().id.tolist() == table.id.tolist()


def test_symbols(shell, tmp_path):
    rng = np.random.default_rng(0)
    rows = ["".join(rng.choice(list(pool), 40)) for pool in ["AATTGC"] * 15 + ["GGGCCCA"]]
    (tmp_path / "in.fasta").write_text("".join(f">r{i}\n{row}\n" for i, row in enumerate(rows)))
    assert shell(f"outliers in.fasta --save model {SMALL}").table().score.idxmax() == 15
    assert isinstance(mt.load("model").kernel_.encoder_, mt.Symbols)
