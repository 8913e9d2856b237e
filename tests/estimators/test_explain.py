import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from tests.estimators.helpers import PATHS, make, padded, waves

X, Y = waves(noise=0.5)
NEW = waves(4, seed=1, shortest=3, longest=60)[0] + [X[0][:1]]
RESULTS = {
    "classifier": lambda model: model.decision_function(NEW),
    "regressor": lambda model: model.predict(NEW),
    "pca": lambda model: model.transform(NEW),
    "kmeans": lambda model: -(model.transform(NEW) ** 2),
}


def totals(model, target=None):
    shares, baselines = model.explain(NEW, target, return_baseline=True)
    assert [len(each) for each in shares] == [len(x) for x in NEW]
    return np.array([each.sum() for each in shares]) + baselines


@pytest.mark.slow
@pytest.mark.parametrize("path", [*PATHS, "landmarks"])
@pytest.mark.parametrize("name", RESULTS)
def test_shares_and_baseline_add_up_also_after_saving(name, path, tmp_path):
    model = make(name, path).fit(X, np.column_stack([Y, Y**2]) if name == "regressor" else Y)
    results = RESULTS[name](model)
    default = results.max(axis=1) if name in ("classifier", "kmeans") else results[:, 0]
    assert_allclose(totals(model), default, atol=2e-4)
    mt.save(model, tmp_path / "model")
    assert_allclose(totals(mt.load(tmp_path / "model"), 1), results[:, 1], atol=2e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"multiscale": False, "bidirectional": True},
        {"normalize": False, "readout": "sum", "step_landmarks": 32},
        {"readout": "last"},
        {"window": 8, "n_windows": 16},
        {"views": ("level",), "step_landmarks": 32, "bidirectional": True},
    ],
    ids=str,
)
def test_other_kernels(settings):
    model = mt.RNTKPCA(kernel=mt.SequenceKernel(**settings)).fit(X)
    expected = model.transform(NEW)[:, 0]
    assert_allclose(totals(model), expected, atol=2e-4 * abs(expected).max())


def planted(count, seed):
    """Noise. Every other sequence has a motif of 12 steps at a random place."""
    rng, sequences, places = np.random.default_rng(seed), [], []
    for number in range(count):
        sequences.append(rng.normal(0, 0.5, rng.integers(50, 80)))
        places.append(rng.integers(len(sequences[-1]) - 12))
        sequences[-1][places[-1] :][:12] += number % 2 * 2 * np.sin(np.arange(12) / 11 * 2 * np.pi)
    return sequences, np.arange(count) % 2, np.array(places)


@pytest.mark.slow
@pytest.mark.parametrize("step_landmarks", [None, 128])
def test_the_largest_share_lies_in_the_motif(step_landmarks):
    kernel = mt.SequenceKernel(step_landmarks=step_landmarks)
    model = mt.RNTKClassifier(kernel=kernel).fit(*planted(60, 0)[:2])
    sequences, _, places = planted(80, 1)
    peaks = np.array([each.argmax() for each in model.explain(sequences[1::2], target=1)])
    assert np.mean((places[1::2] <= peaks) & (peaks < places[1::2] + 12)) >= 0.9


@pytest.mark.parametrize("step_landmarks", [None, 64])
def test_the_shares_do_not_lag_behind_their_cause(step_landmarks, monkeypatch):
    """A recurrent network answers to a plateau for many steps after its end."""
    sequences = np.random.default_rng(0).normal(0, 0.3, (20, 50))
    sequences[::2, 20:26] += 2
    kernel = mt.SequenceKernel(multiscale=False, add_time=False, step_landmarks=step_landmarks)
    model = mt.RNTKClassifier(kernel=kernel).fit(sequences, np.arange(20) % 2)

    def peak():
        return np.mean(model.explain(sequences[::2], target=0), axis=0).argmax()

    assert 20 <= (spread := peak()) < 26
    monkeypatch.setattr("mask_torch.views.attribution._over_memory", lambda shares, *_: shares)
    assert peak() > spread


def test_shares_follow_the_input_steps():
    model = make("pca", "features", missing="drop").fit(X)
    expected = model.explain(NEW)
    found = model.explain(padded(NEW, 7.0), lengths=[len(x) for x in NEW])
    assert_allclose(np.concatenate(found), np.concatenate(expected))
    (gappy,) = model.explain([np.insert(NEW[0], 2, np.nan, axis=0)])
    assert_allclose(gappy, np.insert(expected[0], 2, 0), atol=1e-6)


@pytest.mark.parametrize("name", RESULTS)
def test_an_unknown_target_is_named(name):
    with pytest.raises(ValueError, match=r"target must be.*got 7"):
        make(name, "features").fit(X, Y).explain(NEW, target=7)
