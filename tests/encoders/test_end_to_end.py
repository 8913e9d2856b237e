"""Each kind of input under each estimator and command, from its files to a saved model."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.base import is_regressor

import mask_torch as mt
from tests.cli.conftest import shell  # noqa: F401

pytestmark = pytest.mark.slow

COUNT = 12
ODD = np.arange(COUNT) % 2
LABELS = np.array(["a", "b"])[ODD]


def write_audio(folder, rng):
    """A short tone of the label's pitch, in noise and in any format."""
    forms = [("wav", 8000, 1, "PCM_U8"), ("flac", 22050, 2, "PCM_24"), ("ogg", 16000, 1, None)]
    for i in range(COUNT):
        suffix, rate, channels, width = forms[i % 3]
        time = np.arange(round(rate * (0.4 + i / 100))) / rate
        tone = np.sin(2 * np.pi * (500, 1500)[ODD[i]] * time) * (abs(time - 0.25) < 0.05)
        samples = tone[:, None] / 2 + rng.normal(size=(len(time), channels)) / 20
        soundfile.write(folder / f"{i:02}_{LABELS[i]}.{suffix}", samples, rate, width)
    return {"name_pattern": "{take}_{label}"}


def write_fasta(folder, rng):
    for i in range(COUNT):
        before, after = ("".join(rng.choice(list("at"), size)) for size in (6, 4 + i))
        with open(folder / f"{LABELS[i]}.fasta", "a") as file:
            file.write(f">s{i}\n{before}{'cg'[ODD[i]] * 4}\n{after}\n")
    return {}


def write_events(folder, rng):
    rows = [
        (f"s{i}", LABELS[i], step, ("open", "jam")[ODD[i]] if step % 2 else "idle", rng.normal())
        for i in range(COUNT)
        for step in range(4 + i)
    ]
    table = pd.DataFrame(rows, columns=["id", "label", "time", "event", "load"])
    table.to_csv(folder / "log.csv", index=False)
    return {"encoder": "symbols"}


def write_texts(folder, rng):
    for i in range(COUNT):
        words = " ".join(rng.choice(["sat", "ran", "red", "blue"], 1 + i // 2))
        (folder / LABELS[i]).mkdir(exist_ok=True)
        (folder / LABELS[i] / f"{i}.txt").write_text(f"The {('cats', 'dogs')[ODD[i]]} {words}")
    return {"encoder": "text"}


WRITERS = {"audio": write_audio, "fasta": write_fasta, "events": write_events, "text": write_texts}


class Case:
    def __init__(self, kind, folder, text_model):
        options = WRITERS[kind](folder, np.random.default_rng(0))
        self.kind, self.data = kind, mt.read_sequences(folder, **options)
        self.encoder = mt.TextTokens(text_model) if text_model else "auto"
        flags = [f"--{name.replace('_', '-')} '{value}'" for name, value in options.items()]
        self.input = " ".join([str(folder), *flags])
        self.options = f"--text-model {text_model}" if text_model else ""

    def kernel(self, **settings):
        return mt.SequenceKernel(encoder=self.encoder, **settings)


@pytest.fixture(scope="module", params=WRITERS)
def case(request, tmp_path_factory):
    text_model = request.getfixturevalue("text_model") if request.param == "text" else None
    return Case(request.param, tmp_path_factory.mktemp(request.param), text_model)


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (mt.RNTKClassifier, "predict_proba"),
        (mt.RNTKRegressor, "predict"),
        (mt.RNTKPCA, "transform"),
        (mt.RNTKIsomap, "transform"),
        (mt.RNTKTSNE, "transform"),
        (mt.RNTKFeatures, "transform"),
        (mt.RNTKKMeans, "predict"),
        (mt.RNTKNeighbors, "kneighbors"),
        (mt.RNTKOutliers, "score_samples"),
    ],
)
def test_a_saved_estimator_encodes_as_it_did(case, kind, method, tmp_path):
    model, some = kind(kernel=case.kernel(step_landmarks=32)), case.data.take([0, 7])
    model.fit(
        case.data, 1.0 * (case.data.labels == "b") if is_regressor(model) else case.data.labels
    )
    mt.save(model, tmp_path / "model")
    expected = getattr(model, method)(some)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(getattr(mt.load(tmp_path / "model"), method)(some), expected)


@pytest.mark.parametrize("step_landmarks", [None, 32])
def test_shares_add_up_with_one_for_each_frame_letter_event_or_word(case, step_landmarks):
    model = mt.RNTKClassifier(kernel=case.kernel(step_landmarks=step_landmarks))
    model.fit(case.data, case.data.labels)
    shares, baseline = model.explain(case.data, "b", return_baseline=True)
    totals = baseline + [part.sum() for part in shares]
    np.testing.assert_allclose(totals, model.decision_function(case.data), atol=2e-3)
    spans = model.kernel_.encoder_.spans(case.data)
    assert [len(part) for part in shares] == [len(own.merged().start) for own in spans]


@pytest.mark.parametrize("case", ["fasta", "text"], indirect=True)
def test_the_certificate_runs_on_the_encoded_sequences(case):
    assert case.kernel(certify=True).fit(case.data).certificate_.verdict == "pass"


def test_partial_fit_keeps_the_first_vocabulary():
    model = mt.RNTKClassifier().partial_fit(["AAT", "CCTC"], [0, 1], classes=[0, 1])
    with pytest.warns(UserWarning, match="1 of 5 symbols were not seen"):
        model.partial_fit(["AG", "CCC"], [0, 1])
    assert model.predict(["AAAA", "CC"]).tolist() == [0, 1]


def test_the_commands(case, shell):  # noqa: F811
    given = f"{case.input} {case.options} --step-landmarks 32"
    shell(f"evaluate {given} --folds 2 -o held-out.csv")
    held_out = pd.read_csv("held-out.csv")
    assert (held_out.prediction == held_out.label).mean() > 0.9
    for command in ("cluster -k 2", "outliers", "embed --method pca --plot map.html"):
        assert shell(f"{command} {given}").table().id.tolist() == case.data.ids
    assert set(shell(f"neighbors {given}").table().id) == set(case.data.ids)
    shell(f"gram {given} -o K.npy")
    np.testing.assert_allclose(np.load("K.npy").diagonal(), np.ones(COUNT), atol=1e-5)

    shell(f"fit {given} --save model")
    applied = shell(f"apply model {case.input.split(' --encoder')[0]}").table()
    assert applied.prediction.tolist() == case.data.labels.tolist()
    steps = shell(f"explain model {case.input} --only {case.data.ids[0]} --plot why.png").table()
    if case.kind == "audio":
        np.testing.assert_allclose(steps.time, np.arange(40) / 100)
    elif case.kind == "text":
        assert " ".join(steps.word) == case.data.sequences[0]
    elif case.kind == "events":
        assert steps.event.tolist() == ["idle", "open"] * 2
    else:
        assert "".join(steps.letter) == case.data.sequences[0]
        assert steps.letter[steps.contribution.idxmax()] == "C"


def test_a_saved_model_names_its_text_model_and_refuses_another(
    shell,  # noqa: F811
    text_model,
    make_text_model,
    tmp_path,
):
    pd.DataFrame({"label": LABELS[:4], "text": ["a cat", "a dog", "the cat", "the dog"]}).to_csv(
        "texts.csv", index=False
    )
    first = shutil.copytree(text_model, tmp_path / "first")
    shell("fit texts.csv --text-model first --save model")
    with zipfile.ZipFile("model") as archive:
        manifest = archive.read("model.json").decode()
    assert '"first"' in manifest and mt.TextTokens(first).fit(["a"]).hash_ in manifest
    first.rename("moved")
    assert shell("apply model texts.csv --text-model moved").table().prediction.tolist() == [
        *"abab"
    ]
    error = shell(f"apply model texts.csv --text-model {make_text_model(1)}", status=2).error()
    assert "is not the one that was fitted" in error
