"""Models and unfinished work of release 0.3. They are a promise to users: never write them again.

python -m tests.releases.record_0_3
"""

import json
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch
from zipfile import ZipFile

import numpy as np

import mask_torch as mt
from mask_torch.compute import matrices
from mask_torch.solvers.rows import SAMPLE
from mask_torch.storage import schema
from mask_torch.storage.gram_draft import Draft
from tests.estimators.helpers import CASES, PATHS, answer, make, padded, waves

FOLDER = Path(__file__).parent / "0.3"
RATE = 8000


def new_input(name, arrays):
    """A model's name starts with the kind of input that it reads, unless that is numbers."""
    found = arrays.get(name.split("-")[0], arrays["numbers"])
    if name.startswith(("timed", "steps")):
        return _with_times(arrays["numbers"], name.endswith("sparse"))
    if name.startswith("audio"):
        return [(samples, RATE) for samples in found]
    return found.tolist() if found.dtype.kind == "U" else found


def results(name, arrays, folder=FOLDER):
    """What the saved model gives for new input, and its fitted attributes."""
    model, new = mt.load(folder / f"{name}.mask"), new_input(name, arrays)
    if name.startswith("steps"):
        return _step_results(model, new)
    found = {key: v for key, v in vars(model).items() if key[-1] == "_" and _is_numeric(v)}
    scorer = isinstance(model, mt.RNTKOutliers)
    found["answer"] = model.score_samples(new) if scorer else answer(model, new)
    with suppress(AttributeError, ValueError):  # a model need not keep its training sequences
        found["kernel"] = model.kernel_.transform(new)
    if hasattr(model, "explain"):
        shares, baselines = model.explain(new, return_baseline=True)
        found["explained"] = baselines + [each.sum() for each in shares]
    if name.startswith("partial"):
        found["continued"] = answer(model.partial_fit(new, np.arange(len(new)) % 3), new)
    return found


def _with_times(rows, sparse=False):
    """Padded rows at uneven times, with two facts, and a channel that is measured once."""
    rng = np.random.default_rng(0)
    sequences = [row[~np.isnan(row[:, 0])].astype(np.float64) for row in rows]
    times = [np.cumsum(rng.integers(1, 4, len(steps))) for steps in sequences]
    if sparse:
        sequences = [np.column_stack([x, np.full(len(x), np.nan)]) for x in sequences]
        for steps in sequences:
            steps[0, 2], steps[1::2, 1] = steps[0, 0], np.nan
    numbers = np.arange(len(rows))
    facts = {"age": (20 + 3 * numbers).astype(str), "site": np.array(["a", "b"])[numbers % 2]}
    return mt.SequenceData(sequences, times=times, metadata=facts, sparse=sparse)


def _step_results(model, new):
    if hasattr(model, "update"):
        return {"answer": model.update(new.sequences[0], times=1000 + new.times[0])}
    if isinstance(model, mt.RNTKStepClassifier):
        return {"answer": np.concatenate(model.predict_proba(new))}
    return {"answer": np.array([np.concatenate(each) for each in model.predict(new, True)])}


def _step_models(X):
    data, few = _with_times(X), {"step_landmarks": 32}
    targets = [np.roll(steps[:, 0], 3) for steps in data.sequences]
    classifier = mt.RNTKStepClassifier(**few, facts=("age", "site"))
    yield "steps-classifier", classifier.fit(data, [(each > 0).astype(int) for each in targets])
    yield "steps-regressor", (model := mt.RNTKStepRegressor(causal=True, **few).fit(data, targets))
    stream = model.stream()
    stream.update(data.sequences[0], times=data.times[0])
    yield "steps-stream", stream


def _is_numeric(value):
    return (
        np.asarray(value).dtype.kind in "iuf" if np.isscalar(value) else type(value) is np.ndarray
    )


def _strings(letters, count, shortest, longest, rng):
    lengths = rng.integers(shortest, longest + 1, count)
    return ["".join(rng.choice(list(letters), length)) for length in lengths]


def _models(X, y, arrays):
    rng = np.random.default_rng(0)
    for name, path in CASES:
        more = {"step_landmarks": 8} if path == "features" else {}
        model = make(name, path, **more)
        yield f"{name}-{path}", model.set_params(n_landmarks=6) if path == "landmarks" else model, X
    for path in PATHS:
        yield f"outliers-{path}", mt.RNTKOutliers(kernel=make("kernel", path)), X
    few = {"step_landmarks": 8}
    kernel, rng_state = mt.SequenceKernel(**few), np.random.RandomState(0)
    yield "tsne-axes", mt.RNTKTSNE(kernel=kernel, n_landmarks=6, random_state=rng_state), X
    yield "kernel-certified", mt.SequenceKernel(**few, certify=True), X
    yield "kernel-windows", mt.SequenceKernel(window=6, n_windows=8), X
    yield "kernel-raw", mt.SequenceKernel(**few, normalize=False, n_layers=2, bidirectional=True), X
    yield "weighted", mt.RNTKClassifier(kernel=kernel, class_weight={0: 3}), X

    knowing = mt.SequenceKernel(**few, facts=("age", "site"))
    yield "timed", mt.RNTKClassifier(kernel=knowing), _with_times(X)
    yield "timed-sparse", mt.RNTKRegressor(kernel=knowing), _with_times(X, sparse=True)
    yield "timed-exact", mt.RNTKPCA(kernel=make("kernel", "exact", facts=("age",))), _with_times(X)

    arrays["spoiled"] = spoiled = arrays["numbers"].copy()
    spoiled[0, 2, 0], spoiled[1, 3:9, 1], spoiled[2, :, 1] = -9999, 9999, np.nan
    yield "spoiled", mt.RNTKRegressor(kernel=kernel, missing="mask"), X

    time = np.arange(1200)
    sounds = np.sin(time / (1 + np.arange(16)[:, None] % 3)) + rng.normal(0, 0.2, (16, len(time)))
    arrays["audio"] = sounds[12:].astype(np.float32)
    on_audio = mt.SequenceKernel(**few, encoder=mt.AudioFrames(n_cepstra=4))
    yield "audio", mt.RNTKClassifier(kernel=on_audio), [(s, RATE) for s in sounds[:12]]
    for name, letters, lengths in [
        ("dna", "ACGT", (8, 8)),
        ("protein", "ACDEFGHIKLMNPQRSTVWY", (9, 16)),
    ]:
        strings = _strings(letters, 16, *lengths, rng)
        arrays[name] = np.array(strings[12:])
        yield name, mt.RNTKClassifier(kernel=kernel), strings[:12]


def _partial_models(X, y):
    """One that still holds its rows, and one that has folded them into moments."""
    settings = {"views": ("level",), "step_landmarks": 4}
    yield "partial-rows", make("classifier", "features", **settings).partial_fit(X, y, [0, 1, 2])
    many = waves(SAMPLE + 9, shortest=4, longest=8)
    yield "partial-moments", make("regressor", "features", **settings).partial_fit(*many)


def _unfinished_gram(X):
    """Three of six tiles."""
    write = Draft.write

    def write_some(draft, number, *tile):
        if number == 3:
            raise KeyboardInterrupt
        write(draft, number, *tile)

    with patch.multiple(matrices, _PIECE_CELLS=1, _LEAST_ROWS=4):
        whole = np.array(mt.write_gram(X, FOLDER / "K.npy"))
        (FOLDER / "K.npy").unlink()
        with patch.object(Draft, "write", write_some), suppress(KeyboardInterrupt):
            mt.write_gram(X, FOLDER / "K.npy")
    (FOLDER / "K.npy.partial" / "lock").unlink(missing_ok=True)
    return whole


def _types_in(path):
    with ZipFile(path) as archive:
        return {part["type"] for part in json.loads(archive.read("model.json"))["parts"]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FOLDER.mkdir()
    sequences, y = waves(12, shortest=14, longest=19, noise=0.5)
    X = padded(sequences).astype(np.float32)
    arrays = {"X": X, "numbers": padded(waves(4, seed=1, shortest=10, longest=40, noise=0.5)[0])}
    for name, model, data in _models(X, y, arrays):
        mt.save(model.fit(data, y), FOLDER / f"{name}.mask")
    zeros = np.nan_to_num(X), y
    by_lengths = make("pca", "features").fit(*zeros, lengths=[len(each) for each in sequences])
    for name, model in [*_partial_models(X, y), *_step_models(X), ("padded", by_lengths)]:
        mt.save(model, FOLDER / f"{name}.mask")
    paths = sorted(FOLDER.glob("*.mask"))
    absent = (schema.ESTIMATORS | schema.PARTS).keys() - set().union(*map(_types_in, paths))
    assert not absent, f"no file holds {absent}"
    for name in (path.stem for path in paths):
        arrays |= {f"{name}/{key}": value for key, value in results(name, arrays).items()}
    np.savez_compressed(FOLDER / "results.npz", **arrays, gram=_unfinished_gram(X))
