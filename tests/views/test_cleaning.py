"""Wild values, and channels that a sequence lacks."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from tests.estimators.helpers import METHODS, waves

X, Y = waves(45, noise=0.4)
NEW, NEW_Y = waves(12, seed=1, noise=0.4)
pytestmark = pytest.mark.parametrize("path", [None, 160], ids=["exact", "features"])


def make(name, path, **settings):
    kernel = mt.SequenceKernel(step_landmarks=path, **settings)
    return kernel if name == "kernel" else METHODS[name](kernel=kernel)


def named(sequences):
    ids = [f"s{number}" for number in range(len(sequences))]
    return mt.SequenceData(sequences, ids, None, ["pulse", "pressure"], named_channels=True)


def spoiled(sequences, steps, value):
    copies = [x.copy() for x in sequences]
    copies[7][steps, 1] = value
    return named(copies)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "value"),
    [(5, -9999), (5, 1e30), (slice(5, None), -9999)],
    ids=["cell", "vast", "run"],
)
def test_a_wild_value_is_named_and_barely_moves_the_others(path, steps, value):
    def scores(data, **settings):
        model = make("classifier", path, **settings).set_params(alpha=0.1)
        return model.fit(data, Y).decision_function(NEW)

    expected = scores(X)
    place = r"sequence 's7'.* wild value .* step 5, channel 'pressure'.*--na"
    with pytest.warns(UserWarning, match=place):
        moved = abs(scores(spoiled(X, steps, value)) - expected).mean()
    with warnings.catch_warnings(action="ignore"):
        kept = abs(scores(spoiled(X, steps, value), wild="keep") - expected).mean()
    assert moved < min(0.08, kept)


def test_new_sequences_are_repaired_too_and_the_input_is_untouched(path):
    with warnings.catch_warnings(action="error"):
        model = make("regressor", path, wild="repair").fit(X, Y)
        expected = model.predict(NEW)
    data = spoiled(NEW, 5, -9999)
    with pytest.warns(UserWarning, match="'s7'.*unlike the training data: interpolated"):
        assert_allclose(model.predict(data), expected, atol=0.15)
    assert data.sequences[7][5, 1] == -9999
    with pytest.warns(UserWarning, match="unlike the training data.*clipped"):
        assert np.isfinite(model.predict([1e6 + NEW[0]], return_std=True)).all()


def test_a_channel_that_some_sequences_lack(path):
    def lacking(sequences):
        return [x * [1, np.nan if i % 2 else 1] for i, x in enumerate(sequences)]

    with pytest.raises(ValueError, match=r"'s1'.*'pressure'.*mask"):
        make("classifier", path).fit(named(lacking(X)), Y)
    model = make("classifier", path).set_params(missing="mask").fit(lacking(X), Y)
    assert model.score(lacking(NEW), NEW_Y) > 0.8
    complete = make("kernel", path, missing="mask").fit_transform(X)
    assert_allclose(complete, make("kernel", path).fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("change", [lambda x: x + 6, lambda x: 5 * x], ids=["shifted", "scaled"])
def test_the_regressor_names_a_sequence_far_outside_its_data(path, change):
    model = make("regressor", path).fit(X, Y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.predict(NEW)
    new = [change(x) if number in (7, 9) else x for number, x in enumerate(NEW)]
    with pytest.warns(UserWarning, match="'s7' is unlike the training data, as are 1 more"):
        model.predict(named(new))


def test_by_default_a_spike_far_beyond_the_training_faults_is_a_fault(path):
    rng, labels = np.random.default_rng(0), np.array(["ok", "fault"] * 20)
    data = rng.normal(size=(42, 60))
    data[np.arange(1, 40, 2), rng.integers(5, 55, 20)] = 8
    data[41, 30] = 200
    with pytest.warns(UserWarning, match="wild value 200.*clipped"):
        predicted = make("classifier", path).fit(data[:40], labels).predict(data[40:])
    assert predicted.tolist() == ["ok", "fault"]


@pytest.mark.parametrize("level", [0, 5])
def test_a_constant_channel_that_starts_to_move_is_strange_in_any_unit(path, level):
    def with_channel(sequences, move):
        return [np.column_stack([x, level + move * np.sin(np.arange(len(x)))]) for x in sequences]

    model = mt.RNTKOutliers(kernel=make("kernel", path)).fit(with_channel(X, 0))
    small, large = (model.decision_function(with_channel(NEW, move)) for move in (1e-3, 1e3))
    assert_allclose(small, large, atol=0.05)
    assert small.max() < 0 < np.median(model.decision_function(with_channel(NEW, 0)))
