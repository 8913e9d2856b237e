import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from matplotlib.image import imread

import validation
from mask_torch import RNTK, Symbols
from mask_torch.cli import main
from validation import studies

FILES = {"study.json", "steps.png", "convergence.png", "training.png"}


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    """Few networks, which can fail a kernel but need looser margins to pass one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(studies, "QUICK", studies.Plan(8, (16, 64), 4, (2, 4), 32, (16, 64), 2, 5))
    monkeypatch.setattr("validation.certificate.ROUNDS", (12,))
    monkeypatch.setattr("validation.certificate.RESOLUTION", {"diagonal": 1.0, "cosine": 1.0})


@pytest.fixture
def handed(monkeypatch):
    """The arguments that the command gives to the study, which then does not run."""

    def stop(kernel, sequences, **options):
        raise StopIteration({"kernel": kernel, "sequences": sequences, **options})

    def run(*arguments):
        with pytest.raises(StopIteration) as stopped:
            main(["validate", *arguments])
        return stopped.value.value

    monkeypatch.setattr(validation, "study", stop)
    monkeypatch.setattr("mask_torch.cli.validate._recomputations", lambda *_: {})
    return run


def write_table(folder, labels, unit=1.0):
    rows = [
        f"s{i},{t},{label},{(100 + i + t) * unit!r},7"
        for i, label in enumerate(labels)
        for t in range(i + 2)
    ]
    (folder / "a.csv").write_text("\n".join(["id,time,label,x,constant", *rows]))
    return "a.csv"


@pytest.mark.slow
def test_without_files_it_writes_the_whole_study(tmp_path, capsys):
    assert main(["validate"]) == 0
    folder = tmp_path / "validation-study"
    assert {path.name for path in folder.iterdir()} == FILES
    assert all(imread(path).std() > 0 for path in folder.glob("*.png"))
    result = json.loads((folder / "study.json").read_text())
    assert (result["verdict"], result["skipped"]) == ("pass", {})
    assert [curve["sigma_w"] for curve in result["width_needed"]] == [1.0, 1.3, 2.0]
    out = capsys.readouterr().out
    assert validation.Report.from_dict(result["certificate"]).summary() in out
    assert f"{result['training']['drift']['value'][0]:.3f}" in out
    for form in ("exact", "features"):
        assert f"({form}), pass: {result['fitted'][form]['reason']}" in out
    assert "Training with a target at each step, " in out
    assert out.endswith("Verdict: pass\n")


def test_a_wrong_kernel_exits_with_1_and_keeps_the_evidence(tmp_path, capsys, monkeypatch):
    right = RNTK.step_covariances
    monkeypatch.setattr(RNTK, "step_covariances", lambda *a: [2 * part for part in right(*a)])
    monkeypatch.setattr(validation, "plot_study", lambda result: {})
    assert main(["validate", write_table(tmp_path, "abcabc"), "-o", "new/folder"]) == 1
    assert "first mismatch is in Sigma, layer 1, at steps 1 and 1" in capsys.readouterr().out
    assert json.loads((tmp_path / "new/folder/study.json").read_text())["verdict"] == "fail"


def test_inconclusive_exits_with_0_and_points_out_older_plots(tmp_path, capsys):
    (tmp_path / "steps.png").write_text("older")
    table = write_table(tmp_path, "ab")
    assert main(["validate", table, "--activation", "erf", "--no-standardize", "-o", "."]) == 0
    out, err = capsys.readouterr()
    assert "Training: skipped, as erf saturates" in out and out.endswith("inconclusive\n")
    assert "steps.png is not from this study" in err
    assert (tmp_path / "steps.png").read_text() == "older"


def test_options_reach_the_study(handed):
    call = handed("--paper", "--n-layers=2", "--normalize", "--thorough", "--width=128", "--seed=5")
    settings = {"n_layers": 2, "normalize": True}
    assert repr(call["kernel"]) == repr(RNTK.paper(**settings))
    assert repr(call["with_sigma_w"](1.0)) == repr(RNTK.paper(**settings, sigma_w=1))
    assert (call["thorough"], call["width"], call["seed"]) == (True, 128, 5)
    assert max(steps.norm() for steps in call["sequences"]) == pytest.approx(1)


@pytest.mark.parametrize("unit", [1.0, 1e200, 1e-200])
def test_channels_are_standardised_unless_declined(handed, tmp_path, unit):
    table = write_table(tmp_path, "abc", unit)
    steps = torch.cat(handed(table)["sequences"])
    torch.testing.assert_close(steps.mean(0), torch.zeros(2))
    torch.testing.assert_close(steps.std(0, correction=0), torch.tensor([1.0, 0.0]))
    assert handed(table, "--no-standardize")["sequences"][0][0, 0].item() == 100 * unit


@pytest.mark.parametrize(
    ("labels", "targets"), [("abca", [0, 1, 0, 0]), (["1.5", "-2", "7"], [1.5, -2, 7])]
)
def test_labels_become_the_training_targets(handed, tmp_path, labels, targets):
    np.testing.assert_array_equal(handed(write_table(tmp_path, labels))["targets"], targets)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv"),
        (["--sigma-w", "-1"], "sigma_w"),
        (["--width", "8"], "at least 64"),
        (["--width", "10000000"], "memory"),
        (["--device", "abacus"], "device 'abacus'"),
        (["--device", "cuda:99"], "device 'cuda:99'"),
        (["-o", "taken"], "names a file"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(tmp_path, capsys, arguments, message):
    (tmp_path / "taken").write_text("mine")
    assert main(["validate", *arguments]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and message in err
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_missing_values_are_dropped_if_asked(handed, tmp_path):
    (table := tmp_path / "gaps.csv").write_text("id,t,x\na,1,1\na,2,\na,3,2\nb,1,4\n")
    assert [len(x) for x in handed(str(table), "--missing=drop")["sequences"]] == [2, 1]


def test_the_parser_loads_no_numerics():
    heavy = {"torch", "numpy", "validation"}
    code = f"import sys, mask_torch.cli.validate; print({heavy} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "set()"


def test_encoded_input_is_checked_as_the_estimators_see_it(handed, tmp_path):
    (fasta := tmp_path / "genes.fasta").write_text(">a\nGATTACA\n>b\nCAT\n")
    expected = Symbols().fit_transform(["GATTACA", "CAT"])
    for found, steps in zip(handed(str(fasta))["sequences"], expected, strict=True):
        np.testing.assert_allclose(found, steps)
