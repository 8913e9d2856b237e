import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier, BrokenBarrierError

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.cli import main
from mask_torch.storage import models
from tests.cli.shell import QUICK, write_long
from tests.estimators.helpers import waves

X, Y = waves(30, noise=1)
NAMES = np.array(["a", "b", "c"])[Y]
FEATURES = "--views level,patch --step-landmarks 32"


def test_the_score_holds_groups_out(shell):
    people = np.arange(30) // 5
    write_long("data.csv", X, label=NAMES, subject=people)
    shell(f"fit data.csv --save model {QUICK}")
    model = mt.RNTKClassifier(kernel=mt.SequenceKernel(multiscale=False))
    score = model.fit(X, NAMES, groups=people).loo_score_
    assert f"leave-group-out accuracy is {score:.3f}" in shell.err
    assert mt.load("model").solution_.sharpness == pytest.approx(model.solution_.sharpness, 1e-3)


def test_two_commands_that_resume_one_model_both_count(shell, monkeypatch):
    for name, rows in (("a", slice(12)), ("b", slice(12, 21)), ("c", slice(21, 30))):
        write_long(f"{name}.csv", X[rows], label=NAMES[rows])
    shell(f"fit a.csv --partial --save model {FEATURES}")
    loaded, load = Barrier(2), models.load

    def load_together(path):
        model = load(path)
        with suppress(BrokenBarrierError):
            loaded.wait(timeout=0.5)
        return model

    monkeypatch.setattr(models, "load", load_together)
    lines = [["fit", f"{name}.csv", "--resume", "model", "--save", "model"] for name in "bc"]
    with ThreadPoolExecutor(2) as pool, warnings.catch_warnings():
        assert list(pool.map(main, lines)) == [0, 0]
    assert sum(map(len, load("model").solution_.memory.history.waiting)) == 30


@pytest.mark.parametrize(
    ("flag", "class_weight"), [("balanced", "balanced"), ("a=5", {"a": 5, "z": 1})]
)
def test_weights_reach_the_model(shell, flag, class_weight):
    labels, weights = np.where(np.arange(30) < 4, "a", "z"), np.arange(30) % 4 / 2
    write_long("data.csv", X, label=labels, Trust=weights)
    shell(f"fit data.csv --class-weight {flag} --sample-weight trust --save model {QUICK}")
    model = mt.RNTKClassifier(kernel=mt.SequenceKernel(multiscale=False), class_weight=class_weight)
    expected = model.fit(X, labels, weights).predict_proba(X)
    assert_allclose(mt.load("model").predict_proba(X), expected, atol=1e-4)
    assert f"balanced accuracy, the mean recall, is {model.loo_balanced_score_:.3f}" in shell.err
    assert "'a' has only 4 of 30" in shell(f"fit data.csv --ignore Trust --save m {QUICK}").err


@pytest.mark.parametrize("labels", [NAMES, Y + np.arange(30) / 300], ids=["classes", "amounts"])
def test_training_goes_on_from_a_saved_model(shell, labels):
    first = np.flatnonzero(Y != 2)[:14]
    rest = np.setdiff1d(np.arange(30), first)
    for name, rows in (("first", first), ("rest", rest)):
        write_long(f"{name}.csv", [X[i] for i in rows], label=labels[rows])
    classify = labels is NAMES
    shell(f"fit first.csv --partial {'--classes c' * classify} --save model {FEATURES}")
    shell("fit rest.csv --resume model --save model")

    kernel = mt.SequenceKernel(views=("level", "patch"), step_landmarks=32)
    model = (mt.RNTKClassifier if classify else mt.RNTKRegressor)(kernel=kernel)
    for rows in (first, rest):
        model.partial_fit([X[i] for i in rows], labels[rows], *[NAMES] * classify)
    method = "predict_proba" if classify else "predict"
    assert_allclose(getattr(mt.load("model"), method)(X), getattr(model, method)(X), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--class-weight d=2", "names 'd', and the classes are 'a', 'b', 'c'"),
        ("--label amount --class-weight balanced", "needs classes"),
        ("--sample-weight amount", "sequence 's0' has the weight '-0.5'"),
        ("--sample-weight absent", "absent"),
        ("--partial --class-weight balanced", "give numbers"),
        ("--classes d", "goes with --partial"),
        ("--resume whole", "with --partial"),
        ("--resume map", "holds a RNTKPCA"),
        ("--resume partial --sigma-w 1", "leave out --sigma-w"),
        ("--resume partial --task regress", "--task classify"),
        ("--resume partial -o partial", "also an input"),
        ("--resume partial", "'s2' has the label 'c'"),
    ],
)
def test_mistakes(shell, tmp_path, options, message):
    write_long("data.csv", X, label=NAMES, amount=np.arange(30) - 0.5)
    if "--resume" in options:
        kernel, labels = mt.SequenceKernel(multiscale=False, step_landmarks=8), NAMES[:2]
        mt.save(mt.RNTKPCA(1, kernel=kernel).fit(X[:2]), "map")
        mt.save(mt.RNTKClassifier(kernel=kernel).fit(X[:2], labels), "whole")
        mt.save(mt.RNTKClassifier(kernel=kernel).partial_fit(X[:2], labels, labels), "partial")
    assert message in shell(f"fit data.csv --channels x0,x1 --save out {options}", 2).error()
    assert not (tmp_path / "out").exists()
