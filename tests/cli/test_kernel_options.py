"""The options that choose the estimators' kernel, on each command."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from tests.cli.test_commands import X, points, run, write_table  # noqa: F401

# ruff: noqa: F811


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "embed --no-certify --save m",
        "cluster --save m",
        "fit --save m",
        "neighbors",
        "gram -o K.npy",
    ],
)
def test_every_command_runs_on_features(run, command):
    rows, err = run(f"{command} data.csv --step-landmarks 32")
    assert "Using features" in err
    if command.startswith("gram"):
        expected = mt.SequenceKernel(step_landmarks=32).fit_transform(X)
        assert_allclose(np.load("K.npy"), expected, atol=1e-5)
    elif command == "neighbors":
        assert all(row["label"] == row["label1"] for row in rows)
    else:
        assert mt.load("m").kernel_.step_landmarks_ == 32
        assert len(run("apply m data.csv")[0]) == 24


def test_views_by_name(run):
    rows, _ = run(
        "embed data.csv --method pca --no-certify --views level,shape --step-landmarks none"
    )
    kernel = mt.SequenceKernel(views=("level", "shape"), step_landmarks=None)
    assert_allclose(points(rows), mt.RNTKPCA(kernel=kernel).fit_transform(X), atol=1e-4)
    assert "'level', 'shape'" in run("cluster data.csv --views colour", 2)[1]


def test_a_wild_value_is_named_with_its_way_out(run):
    spoiled = [x.copy() for x in X]
    spoiled[4][6, 1] = -9999
    write_table("wild.csv", spoiled)
    rows, err = run("cluster wild.csv -k 3")
    assert all(part in err for part in ("'s4'", "step 6", "'y'", "--na=-9999"))
    assert len({(row["label"], row["cluster"]) for row in rows}) == 3
    for way_out in ("--na=-9999 --missing interpolate", "--wild keep"):
        assert "wild value" not in run(f"cluster wild.csv -k 3 {way_out}")[1]


def test_a_channel_that_some_sequences_lack(run):
    write_table("lacking.csv", [x * [1, np.nan if i % 4 == 0 else 1] for i, x in enumerate(X)])
    assert "--missing mask" in run("fit lacking.csv --save m", 2)[1]
    run("fit lacking.csv --save m --missing mask")
    assert all(row["prediction"] == row["label"] for row in run("apply m lacking.csv")[0])
