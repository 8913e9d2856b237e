import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import mask_torch as mt
from mask_torch.cli.folds import make_folds
from mask_torch.cli.scores import report
from tests.cli.shell import QUICK, read_table, write_long
from tests.estimators.helpers import waves

X, Y = waves(30)


def scores(text):
    """The model's and the baseline's."""
    rows = re.findall(r"^([A-Za-z^2 ]+?)  +(-?[\d.]+) +(-?[\d.]+) ", text, re.MULTILINE)
    return {name: (float(own), float(baseline)) for name, own, baseline in rows}


def test_two_classes_get_scikit_learns_scores(shell):
    write_long("data.csv", waves(30, noise=2)[0], label=np.where(Y == 0, "b", "a"))
    found = scores(shell(f"evaluate data.csv -o held.csv {QUICK}").out)
    held = read_table("held.csv")
    assert list(held) == ["id", "label", "prediction", "probability", "fold"]
    assert held.groupby(["fold", "label"]).size().tolist() == [4, 2] * 5
    second = np.where(held.prediction == "b", held.probability, 1 - held.probability)
    expected = {
        "accuracy": (metrics.accuracy_score(held.label, held.prediction), 2 / 3),
        "balanced accuracy": (metrics.balanced_accuracy_score(held.label, held.prediction), 0.5),
        "AUC": (metrics.roc_auc_score(held.label == "b", second), 0.5),
    }
    for name, pair in expected.items():
        assert found[name] == pytest.approx(pair, abs=1e-3)
    matrix = [line.split()[1:3] for line in shell.out.splitlines()[-2:]]
    assert (np.array(matrix, int) == metrics.confusion_matrix(held.label, held.prediction)).all()

    train, test = np.flatnonzero(held.fold != 1), np.flatnonzero(held.fold == 1)
    data = mt.read_sequences("data.csv")
    model = mt.RNTKClassifier(kernel=mt.SequenceKernel(multiscale=False))
    own = model.fit(data.take(train), data.labels[train]).predict_proba(data.take(test))
    assert second[test] == pytest.approx(own[:, 1], abs=1e-4)


def test_amounts(shell):
    amounts = Y + np.arange(30) / 300
    write_long("data.csv", X, label=amounts)
    found = scores(shell(f"evaluate data.csv --folds 3 -o held.csv {QUICK}").out)
    errors = read_table("held.csv").prediction - amounts
    assert found["RMSE"] == pytest.approx((np.sqrt(np.mean(errors**2)), amounts.std()), rel=1e-3)
    assert found["MAE"][0] == pytest.approx(abs(errors).mean(), rel=1e-3)
    assert found["R^2"] == pytest.approx((1 - np.mean(errors**2) / amounts.var(), 0), abs=1e-3)
    assert found["R^2"][0] > 0.8


@pytest.mark.slow
def test_groups_expose_a_model_that_only_knows_the_person(shell):
    rng = np.random.default_rng(0)
    people, habits = np.repeat(np.arange(20), 3), rng.normal(size=(20, 12, 2))
    sequences = habits[people] + 0.05 * rng.normal(size=(60, 12, 2))
    write_long("data.csv", sequences, label=np.array(["a", "b"])[people % 2], person=people)
    assert scores(shell(f"evaluate data.csv --ignore person {QUICK}").out)["accuracy"][0] > 0.95
    assert "groups" not in shell(f"evaluate data.csv --channels x0,x1 --group '' {QUICK}").out
    shell(f"evaluate data.csv --channels x0,x1 -o held.csv {QUICK}")
    assert "column 'person' gives 20 groups" in shell.err
    assert scores(shell.out)["accuracy"][0] < 0.75
    assert (read_table("held.csv").groupby("group").fold.nunique() == 1).all()


@pytest.mark.slow
def test_copies_and_windows_that_the_user_cut_share_a_fold(shell, tmp_path):
    rng = np.random.default_rng(0)
    for label in "ab":
        rows = ["".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), 12)) for _ in range(15)] * 3
        text = "".join(f">{label}{i}\n{row}\n" for i, row in enumerate(rows))
        (tmp_path / f"{label}.fasta").write_text(text)
    shell(f"evaluate a.fasta b.fasta --name-pattern {{label}} {QUICK}")
    assert "each of the 30 distinct ones" in shell.out
    assert scores(shell.out)["accuracy"][0] < 0.5 + 3 * 0.5 / np.sqrt(30)

    windows = [x[t : t + 30] for x in rng.normal(size=(20, 42)).cumsum(1) for t in range(0, 12, 3)]
    write_long("data.csv", windows, label=np.array(["a", "b"])[np.arange(80) // 4 % 2])
    shell(f"evaluate data.csv -o held.csv {QUICK}")
    assert (np.ptp(read_table("held.csv").fold.to_numpy().reshape(20, 4), axis=1) == 0).all()


def test_only_the_class_that_lies_in_one_group_is_split():
    groups = np.arange(30) // 5
    labels = np.where(groups == 5, "rare", np.array(["a", "b"])[np.arange(30) % 2])
    with pytest.warns(UserWarning, match="'rare' is found in only one group.*single sequences"):
        splits = make_folds(mt.SequenceData(X, groups=groups), labels, None, 0, None).splits
    for train, test in splits:
        assert "rare" in labels[train]
        assert set(groups[train]) & set(groups[test]) <= {5}


def test_symbols_with_groups_from_file_names(shell, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "in").mkdir()
    for label, letters in (("at", "AATTG"), ("gc", "GGCCA")):
        for lab, take in np.ndindex(3, 2):
            text = "".join(rng.choice(list(letters), 30))
            (tmp_path / "in" / f"{label}_{lab}_{take}.fasta").write_text(
                f">{label}{lab}{take}\n{text}"
            )
    shell("evaluate in --name-pattern {label}_{group}_{take} --no-multiscale")
    assert "3 folds: each of the 3 groups" in shell.out
    assert scores(shell.out)["accuracy"] == (1, 0.5)


def test_one_recording_is_tested_on_stretches(shell):
    t = np.arange(600)
    slow = t >= 300
    values = np.sin(t / np.where(slow, 4, 1))
    pd.DataFrame({"time": t, "x": values, "pace": np.where(slow, "slow", "fast")}).to_csv("one.csv")
    shell(f"evaluate one.csv --step-labels pace --cut 20 --stride 10 --folds 3 {QUICK}")
    assert "only one group or recording, so stretches" in shell.err
    assert scores(shell.out)["accuracy"][0] > 0.9


def test_no_training_piece_shares_a_step_with_a_tested_one():
    pieces = mt.cut([np.arange(200.0), np.arange(1000.0, 1150)], 20, 5)
    labels = np.where(pieces.groups == "1", "walk", "run")
    with pytest.warns(UserWarning, match="each class is found in only one"):
        splits = make_folds(pieces, labels, None, 0, None).splits
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(labels)))
    for train, test in splits:
        tested = np.concatenate(pieces.take(test).sequences)
        free = [i for i, x in enumerate(pieces.sequences) if not np.isin(x, tested).any()]
        assert train.tolist() == free


def test_pieces_of_a_recording_stay_together():
    pieces = mt.cut(list(np.arange(240.0).reshape(6, 40)), 20, 5)
    labels = (pieces.groups.astype(int) % 2).astype(str)
    for train, test in make_folds(pieces, labels, 3, 0, None).splits:
        assert not set(pieces.groups[train]) & set(pieces.groups[test])


def test_the_folds_follow_the_seed_and_not_the_order():
    data, labels = mt.SequenceData(X, [f"s{i}" for i in range(30)], None, ["x", "y"]), Y.astype(str)

    def tested(rows, seed):
        splits = make_folds(data.take(rows), labels[rows], None, seed, None).splits
        return [set(rows[test]) for _, test in splits]

    assert tested(np.arange(30), 0) == tested(np.arange(30)[::-1], 0) != tested(np.arange(30), 1)


def test_a_class_of_one_and_a_wild_value_are_named_once(shell):
    wild = np.insert(X[0], 3, -9999, axis=0)
    write_long("data.csv", [*X, wild], label=[*Y.astype(str), "lone"])
    shell(f"evaluate data.csv {QUICK}")
    assert "cannot learn them: 'lone'" in shell.err
    assert "--class-weight balanced" in shell.err
    assert 1 <= shell.err.count("'s30' has the wild value") <= 2  # in training, and in the test


def test_many_classes_list_their_commonest_mistakes():
    truth = np.repeat([f"c{i}" for i in range(40)], 2)
    predicted = np.where(truth == "c7", "c9", truth)
    assert list(report(truth, predicted, None, np.arange(80) % 2))[-1].split() == ["c7", "c9", "2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label ''", "no labels"),
        ("--label same", "two classes are needed"),
        ("--group person --folds 7", "there are 6 groups"),
        ("--group same --hold-out groups", "only one group"),
        ("--group twin --hold-out groups", "each class is found in only one group"),
        ("--folds 31 --group ''", "30 sequences"),
        ("--hold-out stretches", "needs --cut"),
        ("--hold-out groups --group ''", "needs --group"),
        ("--label name --group ''", "no label occurs twice"),
        ("-o data.csv", "also an input"),
    ],
)
def test_what_cannot_be_evaluated(shell, options, message):
    facts = {"person": np.arange(30) // 5, "same": ["x"] * 30, "twin": Y}
    write_long("data.csv", X, label=Y, name=[f"n{i}" for i in range(30)], **facts)
    assert message in shell(f"evaluate data.csv --channels x0,x1 {options}", 2).error()
    assert not shell.out
