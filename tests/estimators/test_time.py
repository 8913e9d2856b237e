"""Times, sparse channels and facts, as the estimators use them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from mask_torch import (
    RNTKPCA,
    RNTKClassifier,
    RNTKOutliers,
    RNTKRegressor,
    SequenceData,
    SequenceKernel,
    load,
    save,
    write_gram,
)
from mask_torch.views.families import ADDED

pytestmark = pytest.mark.slow

FORMS = pytest.mark.parametrize("landmarks", [None, 32])


def waves(times, seed=0):
    """A slow sine for each array of times. Every second one is faster."""
    rng = np.random.default_rng(seed)
    return [np.sin(t * (0.2 + 0.1 * (i % 2)) + rng.uniform(0, 7)) for i, t in enumerate(times)]


def uneven(count=12, seed=0):
    rng = np.random.default_rng(seed)
    times = [np.sort(rng.choice(40, 20, replace=False)) * 1.0 for _ in range(count)]
    return SequenceData(waves(times, seed), times=times)


def records(count=24, seed=0):
    """Uneven times, sparse channels, one that is measured once, and two facts."""
    rng, data = np.random.default_rng(seed), uneven(count, seed)
    sequences = [np.column_stack([x, np.exp(rng.normal(size=(20, 2)))]) for x in data]
    for x in sequences:
        x[rng.random(20) < 0.8, 1] = x[1:, 2] = np.nan
    facts = {"age": rng.uniform(20, 80, count), "site": rng.choice(["a", "b", None], count)}
    names = ["pulse", "lab", "height"]
    return SequenceData(sequences, channels=names, times=data.times, metadata=facts, sparse=True)


def with_facts(**settings):
    return SequenceKernel(facts=("age", "site"), **settings)


def held_out(data, y, model=None):
    half = len(data) // 2
    return (model or RNTKClassifier()).fit(data[:half], y[:half]).score(data[half:], y[half:])


@pytest.mark.parametrize(
    "times",
    [
        np.arange(30) * 0.1 + 1.7e9,
        np.arange(30) + np.random.default_rng(0).normal(0, 0.01, 30),
        pd.date_range("2020", periods=30, freq="MS"),
        pd.bdate_range("2020", periods=30),
    ],
)
def test_even_times_change_nothing(times):
    X = waves([np.arange(length) for length in (30, 30, 25, 9, 1)])
    frames = [pd.Series(x, index=times[: len(x)]) for x in X]
    expected, kernel = SequenceKernel().fit_transform(X), SequenceKernel()
    np.testing.assert_array_equal(kernel.fit_transform(frames), expected)
    np.testing.assert_array_equal(kernel.transform(X), kernel.transform(frames))


def test_the_origin_and_the_unit_of_time_do_not_matter_and_a_change_of_unit_is_refused():
    data = uneven()
    other = replace(data, times=[own * 1000 + 5e6 * i for i, own in enumerate(data.times)])
    kernel = SequenceKernel()
    gram = kernel.fit_transform(data)
    assert "gaps" in kernel.views_
    np.testing.assert_allclose(SequenceKernel().fit_transform(other), gram, atol=1e-6)
    assert abs(SequenceKernel(time="ignore").fit_transform(data) - gram).max() > 0.05
    with pytest.raises(ValueError, match=r"every (\d), .* every \1(000)"):
        kernel.transform(other)


@pytest.mark.parametrize(("gap", "tolerance"), [(0.5, 1e-6), (2, 0.05)])
def test_the_same_signal_at_another_rate_gives_the_same_answer(gap, tolerance):
    first, second = ([np.arange(0, 40.1, own)] * 8 for own in (1, gap))
    kernel = SequenceKernel()
    gram = kernel.fit_transform(SequenceData(waves(first), times=first))
    again = kernel.transform(SequenceData(waves(second), times=second))
    assert abs(again - gram).mean() < tolerance < abs(kernel.transform(waves(second)) - gram).mean()


@pytest.mark.parametrize("steps", [np.ones(24), ["a", "b"] * 12])
def test_classes_that_differ_only_in_their_gaps_are_separated(steps):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    gaps = rng.uniform(0.5, 1.5, (40, 24)) * np.where(np.arange(24) // 12 == y[:, None], 3, 1)
    assert held_out(SequenceData([steps] * 40, times=gaps.cumsum(axis=1)), y) == 1


def test_classes_that_differ_only_in_what_was_measured_are_separated():
    y, X = np.arange(40) % 2, np.random.default_rng(0).normal(size=(40, 12, 3))
    X[y == 1, 1::2, 1] = X[y == 0, 1::2, 2] = np.nan
    assert held_out(SequenceData(X, sparse=True), y) == 1
    with pytest.raises(ValueError, match="has NaN"):
        held_out(SequenceData(X), y)


def test_a_gap_takes_the_shape_that_the_other_sequences_have_there(tmp_path):
    rng, curve = np.random.default_rng(0), np.sin(np.arange(61) / 3)
    holes = [np.arange(start, start + 15) for start in rng.integers(1, 45, 40)]
    times = [np.delete(np.arange(61), hole) for hole in holes]
    data = SequenceData([curve[own] + rng.normal() for own in times], times=times)
    save(SequenceKernel(views="level", step_landmarks=16, certify=True).fit(data), tmp_path / "k")
    read = load(tmp_path / "k").to_module().read(data[:1], None, None, None, False)
    straight = np.interp(np.arange(61), times[0], data[0][:, 0])
    assert np.ptp(read.values[:, 0].numpy() - curve) < 0.2 < 1 < np.ptp(straight - curve)


def test_a_vast_gap_is_a_break():
    times = [np.arange(30.0)] * 8
    data = SequenceData(waves(times), times=times)
    broken = replace(data, times=[own + 1e6 * (own > 14) for own in times])
    for training in (data, broken):
        intake = (kernel := SequenceKernel().fit(training)).state_.intake
        assert kernel.to_module().read(broken, None, None, None, False).lengths.max() < 45
        assert intake.cleaning.timing.step == 1


@pytest.mark.parametrize("as_channel", [False, True])
def test_a_fact_interacts_with_the_steps(as_channel):
    rng = np.random.default_rng(0)
    fact, X = rng.integers(2, size=120), waves([np.arange(30)] * 120)
    y = fact ^ np.arange(120) % 2
    if as_channel:
        once = [np.r_[own, np.full(29, np.nan)] for own in fact]
        assert held_out(np.stack([X, once], axis=2), y, RNTKClassifier(missing="mask")) > 0.85
    else:
        data = SequenceData(X, metadata={"site": np.array(["a", "b"])[fact]})
        assert held_out(data, y, RNTKClassifier(kernel=SequenceKernel(facts="site"))) > 0.85
        assert held_out(data, y) < 0.7


@FORMS
def test_each_sequence_has_its_own_result_which_saving_keeps(landmarks, tmp_path):
    data, new = records(), records(5, seed=1)
    new.metadata["site"][0], new.metadata["age"][1] = "z", ""
    model = RNTKPCA(kernel=with_facts(step_landmarks=landmarks, dtype="float64")).fit(data)
    assert model.kernel_.views_[-4:] == ADDED
    points = model.transform(new)
    np.testing.assert_allclose(model.transform(new[[3, 1]]), points[[3, 1]], atol=1e-9)
    np.testing.assert_allclose(model.to_module()(new), points, atol=1e-9)
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").transform(new), points)
    np.testing.assert_allclose(model.fit(data[::-1]).transform(new), points, atol=1e-7)


@pytest.mark.parametrize("family", ADDED)
def test_landmarks_approximate_each_added_view(family):
    facts = ("age", "site") * (family == "facts")
    kernel = SequenceKernel(views=family, facts=facts, step_landmarks=128).fit(records(12))
    assert family in kernel.views_ and kernel.approximation_error_ < 0.05
    with pytest.raises(ValueError, match="nothing for views"):
        SequenceKernel(views=family).fit([[0, 1, 2], [2, 0]])


def test_new_sparse_records_may_lack_a_variable():
    model, new = RNTKPCA().fit(records()), records(3, seed=1)
    lacking = replace(new, sequences=[x[:, [2, 0]] for x in new], channels=["height", "pulse"])
    for x in new:
        x[:, 1] = np.nan
    np.testing.assert_array_equal(model.transform(lacking), model.transform(new))


@FORMS
def test_the_shares_of_steps_and_facts_add_up(landmarks):
    data = records(40)
    y = data.metadata["age"].astype(float)
    model = RNTKRegressor(kernel=with_facts(step_landmarks=landmarks)).fit(data, y)
    steps, baseline, facts = model.explain(data, return_baseline=True, return_facts=True)
    assert [len(own) for own in steps] == [20] * 40
    totals = np.array([own.sum() for own in steps])
    np.testing.assert_allclose(totals + baseline + sum(facts.values()), model.predict(data), 1e-3)
    baseline = model.explain(data, return_baseline=True)[1]
    np.testing.assert_allclose(totals + baseline, model.predict(data), 1e-3)
    assert np.corrcoef(facts["age"], y)[0, 1] > 0.9 and facts["age"].std() > 3 * facts["site"].std()


def test_an_outlier_is_explained_where_it_happens_or_by_its_fact():
    data, new = (
        replace(own, sequences=[x[:, :1] for x in own], channels=["pulse"])
        for own in (records(40), records(2, seed=1))
    )
    new.sequences[0][12, 0], new.metadata["age"][1] = 9, "900"
    steps, facts = RNTKOutliers(kernel=with_facts()).fit(data).explain(new, return_facts=True)
    density = steps[0] / np.gradient(new.times[0])  # a step stands for the time around it
    assert abs(density.argmax() - 12) <= 2 and facts["age"][1] > 3 * abs(facts["age"][0])


def test_partial_fit_goes_on_from_an_exact_fit():
    data, y = records(30), np.arange(30) % 2
    model = (
        RNTKClassifier(kernel=with_facts()).fit(data[:20], y[:20]).partial_fit(data[20:], y[20:])
    )
    assert model.score(data, y) > 0.8 and "facts" in model.kernel_.views_


def test_dropped_steps_leave_their_gaps():
    data = uneven()
    holed = replace(data, sequences=[x.copy() for x in data])
    for x in holed:
        x[[0, 7]] = np.nan
    kept = np.delete(np.arange(20), [0, 7])
    cut = SequenceData([x[kept] for x in data], times=[own[kept] for own in data.times])
    model = RNTKPCA(missing="drop").fit(data)
    np.testing.assert_allclose(model.transform(holed), model.transform(cut), atol=1e-6)
    assert all(len(own) == 20 and own[7] == 0 for own in model.explain(holed))


def test_missing_values_are_filled_by_time():
    times = [np.array([0, 1, 2, 3, 9, 10, 11.0])] * 4
    data = SequenceData([own * slope for slope, own in enumerate(times)], times=times)
    holed = replace(data, sequences=[x.copy() for x in data])
    holed.sequences[2][3] = np.nan
    kernel = SequenceKernel(missing="interpolate").fit(data)
    np.testing.assert_allclose(kernel.transform(holed), kernel.transform(data), atol=1e-6)


@pytest.mark.parametrize("wild", ["clip", "repair"])
def test_a_wild_value_in_a_masked_channel_is_named_once(wild):
    X = np.random.default_rng(0).normal(size=(12, 50, 2))
    X[:, 1::2, 1] = X[3, :, 1] = np.nan
    X[3, 20, 1] = -9999
    with pytest.warns(UserWarning, match="sequence 3 .* at step 20, channel 1 .*sequences: "):
        SequenceKernel(missing="mask", wild=wild).fit(X)


def test_the_gram_file_and_the_certificate_cover_them(tmp_path):
    data, kernel = records(10), with_facts(step_landmarks=None, certify=True)
    gram = kernel.fit_transform(data)
    assert kernel.certificate_.verdict != "fail"
    written = write_gram(data, tmp_path / "K.npy", kernel=kernel.set_params(certify=False))
    np.testing.assert_allclose(written, gram, atol=1e-5)


@FORMS
def test_the_module_has_gradients_in_values_times_and_facts(landmarks):
    from mask_torch import MultiViewKernel, mmd

    X = torch.randn(6, 7, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    rng = np.random.default_rng(0)
    times = torch.tensor(rng.uniform(0.3, 2, (6, 7)).cumsum(axis=1))
    facts, gone = torch.tensor(rng.normal(size=(6, 1))), torch.tensor(rng.random((6, 7, 2)) < 0.3)
    gone[:, 0] = False
    data = SequenceData(X.masked_fill(gone, torch.nan), times=times, sparse=True)
    kernel = MultiViewKernel.from_sequences(data, step_landmarks=landmarks, facts=facts)
    kernel.missing = "mask"
    assert kernel.families[-4:] == ADDED

    def discrepancy(x, t, f):
        ours = {"times": t, "facts": f, "y_facts": facts[2:]}
        return mmd(x.masked_fill(gone[:2], torch.nan), data[2:], kernel, **ours)

    inputs = [(own[:2] * 0.9).requires_grad_() for own in (X, times, facts)]
    assert torch.autograd.gradcheck(discrepancy, inputs, eps=1e-5, atol=1e-4, fast_mode=True)


def test_a_compiled_module_takes_times_and_facts():
    from mask_torch import MultiViewKernel

    X, facts = torch.randn(6, 9, 1), torch.arange(6.0)[:, None]
    times = torch.rand(6, 9).add(0.2).cumsum(dim=1)
    kernel = MultiViewKernel.from_sequences(X, step_landmarks=16, times=times, facts=facts)
    compiled = torch.compile(kernel, backend="aot_eager", fullgraph=True)
    expected = kernel(X, times=times, facts=facts)
    torch.testing.assert_close(compiled(X, times=times, facts=facts), expected)
    assert (kernel(X, facts=facts) - expected).abs().max() > 0.01
