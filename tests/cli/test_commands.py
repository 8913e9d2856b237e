import csv
import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.cli import main
from tests.estimators.helpers import waves

pytestmark = pytest.mark.slow

X, Y = waves(24, shortest=20)
NAMES = np.array(["007", "=1+1", "<b>"])


def write_table(path, sequences=X, labels=NAMES[Y], channels=("x", "y")):
    with open(path, "w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "time", *channels] + ["label"] * (labels is not None))
        for i, sequence in enumerate(sequences):
            label = [] if labels is None else [labels[i]]
            writer.writerows([f"s{i}", t, *step, *label] for t, step in enumerate(sequence))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command beside data.csv, and return its rows and its standard error."""
    monkeypatch.chdir(tmp_path)
    write_table("data.csv")

    def run(line, status=0):
        assert main(line.split()) == status
        out, err = capsys.readouterr()
        return list(csv.DictReader(io.StringIO(out))), err

    return run


def points(rows):
    return np.array([[row["dim1"], row["dim2"]] for row in rows], dtype=float)


@pytest.mark.parametrize("method", ["tsne", "pca", "isomap"])
def test_embed_and_apply(run, method, tmp_path):
    rows, err = run(f"embed data.csv --method {method} --no-certify --save model --plot map.png")
    assert list(rows[0]) == ["id", "label", "dim1", "dim2"]
    assert [row["id"] for row in rows] == [f"s{i}" for i in range(24)]
    assert [row["label"] for row in rows[:3]] == ["007", "'=1+1", "<b>"]
    assert "Read 24 sequences" in err
    assert "Certification" not in err
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    write_table("new.csv", [x[:, ::-1] for x in X[:5]], None, ("y", "x"))
    placed, _ = run("apply model new.csv")
    assert list(placed[0]) == ["id", "dim1", "dim2"]
    assert_allclose(points(placed), points(rows)[:5], atol=1e-3)


def test_embed_certifies_and_passes_its_options_on(run):
    options = "--sigma-w 1.1 --bidirectional --no-multiscale --no-add-time --dtype float64"
    rows, err = run(f"embed data.csv --method pca {options} --landmarks 9 --seed 3 --jobs 1")
    assert "Certification passed" in err
    kernel = mt.SequenceKernel(1.1, bidirectional=True, multiscale=False, add_time=False)
    model = mt.RNTKPCA(kernel=kernel, n_landmarks=9, random_state=3)
    assert_allclose(points(rows), model.fit_transform(X), atol=1e-4)


@pytest.mark.parametrize("landmarks", ["none", "12"])
def test_cluster_and_apply(run, tmp_path, landmarks):
    rows, err = run(f"cluster data.csv --save model --plot map.html --landmarks {landmarks}")
    assert "3 clusters" in err
    assert len({(row["label"], row["cluster"]) for row in rows}) == 3
    assert run("apply model data.csv")[0] == rows
    assert "s23" in (tmp_path / "map.html").read_text()


def test_fit_a_classifier(run):
    assert "classifier of 3 classes" in run("fit data.csv --save model")[1]
    rows, _ = run("apply model data.csv --uncertainty")
    assert all(row["prediction"] == row["label"] for row in rows)
    assert all(0.5 < float(row["probability"]) < 1 for row in rows)


def test_fit_a_regressor(run):
    write_table("amounts.csv", labels=Y + np.arange(24) / 240)
    assert "--task classify" in run("fit amounts.csv --save model")[1]
    rows, _ = run("apply model amounts.csv --uncertainty")
    assert all(abs(float(r["prediction"]) - float(r["label"])) < 3 * float(r["std"]) for r in rows)
    write_table("codes.csv", labels=Y)
    assert "Fitted a classifier" in run("fit codes.csv --save model")[1]
    assert "Fitted a regressor" in run("fit codes.csv --save model --task regress")[1]


def test_neighbors(run):
    rows, _ = run("neighbors data.csv -k 2")
    assert list(rows[0])[2:5] == ["neighbor1", "label1", "distance1"]
    assert all(r["label"] == r["label2"] and r["id"] != r["neighbor1"] for r in rows)
    write_table("query.csv", X[3:4], None)
    (row,), _ = run("neighbors data.csv --query query.csv -k 1")
    assert (row["neighbor1"], float(row["distance1"])) == ("s3", 0)


def test_gram(run):
    run("gram data.csv -o D.npy --distance --paper")
    assert_allclose(np.load("D.npy"), mt.RNTK.paper().distance(X), atol=1e-5)


def test_missing_values(run):
    write_table("gaps.csv", [np.insert(x, 3, np.nan, axis=0) for x in X])
    assert "--missing" in run("cluster gaps.csv", 2)[1]
    rows, _ = run("cluster gaps.csv --missing drop --ignore-time -k 3 --save model")
    assert rows == run("cluster data.csv -k 3")[0] == run("apply model gaps.csv")[0]


def test_demo(run, tmp_path):
    rows, err = run("demo -o out")
    assert "Certification passed" in err
    scores = [float(line.split()[-2]) for row in rows for line in row.values()]
    assert max(scores[:2]) < 0.8 < 0.95 < min(scores[2:])
    assert (tmp_path / "out" / "figure1.png").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed absent.csv", "absent.csv"),
        ("embed data.csv -o absent/out.csv", "no folder"),
        ("embed data.csv -o data.csv", "also an input"),
        ("embed data.csv -o same --save same", "also --output"),
        ("embed data.csv --plot map.gif", ".html"),
        ("embed data.csv --method pca --perplexity 3", "needs --method tsne"),
        ("embed data.csv --sigma-w -1", "sigma_w"),
        ("embed data.csv --device nowhere", "nowhere"),
        ("fit bare.csv --save out", "no labels"),
        ("fit data.csv --save out --task regress", "'=1+1', which is not a number"),
        ("apply data.csv data.csv", "not a mask-torch model"),
        ("apply model bare.csv", "the channels differ"),
        ("apply model data.csv --uncertainty", "from `fit`"),
    ],
)
def test_bad_input_gets_one_message(run, line, message):
    write_table("bare.csv", labels=None, channels=("x", "z"))
    mt.save(mt.RNTKPCA().fit(mt.read_sequences("data.csv")), "model")
    rows, err = run(line, 2)
    assert not rows
    assert "Kernel" not in err
    assert message in err.split("mask-torch: error: ")[1]


def test_help_imports_neither_torch_nor_numba():
    command = [sys.executable, "-X", "importtime", "-m", "mask_torch", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"torch", "numba", "numpy"}
