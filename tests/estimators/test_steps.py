"""The estimators that answer at every step, their modules and their streams."""

import io
import pickle
from copy import copy, deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, cross_val_score

import mask_torch as mt
from mask_torch.estimators.stepwise import training
from mask_torch.estimators.stepwise.method import StepModel
from mask_torch.kernel import backends
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.stepwise import module as stepwise
from mask_torch.views.stepwise.fitting import bare_kernel, with_candidates
from mask_torch.views.stepwise.module import Recordings, StepHead


def paces(seed, steps=160, channels=2):
    """A noisy wave whose pace changes every 40 steps, and the pace of each step."""
    rng = np.random.default_rng(seed)
    fast = (np.arange(steps) // 40 + seed) % 2 == 1
    phase = np.cumsum(np.where(fast, 1.5, 0.3))[:, None] + rng.uniform(0, 7, channels)
    return np.sin(phase) + rng.normal(0, 0.1, phase.shape), np.where(fast, "fast", "slow")


X, Y = map(list, zip(paces(0), paces(1, 140), strict=True))
NEW, TRUTH = paces(2, 200)
RNG = np.random.default_rng(0)
TIMES = [RNG.exponential(size=len(x)).cumsum() for x in X]
NEW_TIMES = RNG.exponential(size=len(NEW)).cumsum()


def classifier(**settings):
    return mt.RNTKStepClassifier(step_landmarks=64, **settings)


def regressor(**settings):
    return mt.RNTKStepRegressor(step_landmarks=64, **settings)


@cache
def fitted(causal):
    return classifier(causal=causal).fit(X, Y)


@cache
def full_head(causal):
    """Every kind of term with random weights, on uneven times."""
    x = Ragged(torch.from_numpy(np.concatenate(X)), np.array([160, 140]))
    times = stepwise.times_of(None, x.lengths, TIMES)
    bare = bare_kernel(x, causal, "clip", times, None)
    donors = np.random.default_rng(0).permutation(300)
    kernel = with_candidates(bare, bare.timed(None, x, TIMES, None), donors, 40, 16, True)
    *_, summary, patches = kernel.terms
    kernel = kernel.replace(terms=[summary.replace(), kernel.terms[1], patches])
    weights = torch.from_numpy(RNG.normal(size=(2, sum(term.width for term in kernel.terms))))
    return StepHead(kernel, weights, torch.zeros(2).double(), False).thawed("clip", "error", False)


@pytest.mark.parametrize("causal", [False, True])
def test_steps_are_labelled_with_honest_probabilities(causal):
    model = fitted(causal)
    (probabilities,), (predicted,) = model.predict_proba([NEW]), model.predict([NEW])
    assert model.score([NEW], [TRUTH]) == np.mean(predicted == TRUTH) > 0.9
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], predicted)
    assert abs(probabilities.max(axis=1).mean() - np.mean(predicted == TRUTH)) < 0.06


@pytest.mark.slow
def test_held_out_scores_find_nothing_in_labels_that_only_last():
    rng = np.random.default_rng(1)
    walks = [rng.normal(size=(40, 2)).cumsum(axis=0) + rng.normal(0, 9, 2) for _ in range(12)]
    y = [np.full(40, rng.normal()) for _ in walks]
    model = regressor().fit(walks, y)
    assert model.loo_score_ < 0.1
    # Two halves of one recording would give each other away, unless they are one group.
    halves, labels = ([half for own in each for half in np.split(own, 2)] for each in (walks, y))
    assert regressor().fit(halves, labels, groups=np.arange(24) // 2).loo_score_ < 0.1
    assert regressor().fit(halves, labels).loo_score_ > 0.2


def test_deviations_follow_the_noise_and_grow_outside_the_range():
    def drawn(seed):
        rng = np.random.default_rng(seed)
        x = np.sin(np.arange(500) / 9 + seed)
        return x, x + rng.normal(size=500) * np.where(x > 0, 0.4, 0.1)

    (x, y), (new, truth) = drawn(0), drawn(1)
    model = regressor(causal=True).fit([x], [y])
    (mean, _), (std, far) = model.predict([new, new + 4], return_std=True)
    assert 0.8 < np.sqrt(np.mean(((mean - truth) / std) ** 2)) < 1.3
    assert std[new > 0.3].mean() > 2 * std[new < -0.3].mean()
    assert far.min() > 3 * std.max()


@pytest.mark.parametrize("blank", ["", None, np.nan])
def test_unlabelled_steps_are_read_and_not_learned(blank):
    y = [[label if t % 3 else blank for t, label in enumerate(own)] for own in Y]
    model = classifier().fit(X, y)
    assert model.classes_.tolist() == ["fast", "slow"]
    assert model.score(X, y) > 0.9


def test_a_sample_of_many_steps_keeps_a_rare_class(monkeypatch):
    monkeypatch.setattr(training, "MOST_STEPS", 200)
    x, codes = Ragged(torch.randn(5000, 1), np.array([5000])), (np.arange(5000) % 100 == 0) * 1
    steps, rows, _ = training.examples_of(
        x, codes >= 0, codes, None, lambda rows: (codes[rows, None], np.ones(len(rows)))
    )
    assert codes[steps].sum() == 50 and len(steps) < 260
    assert np.average(codes[steps], weights=rows.weights) == pytest.approx(0.01, rel=0.4)


def test_the_order_of_recordings_and_their_company_do_not_matter():
    expected = fitted(False).predict_proba([NEW])[0]
    assert_array_equal(fitted(False).predict_proba([X[0][:1], NEW, X[1]])[1], expected)
    assert_allclose(classifier().fit(X[::-1], Y[::-1]).predict_proba([NEW])[0], expected, atol=1e-3)


@pytest.mark.slow
def test_a_causal_model_keeps_the_bits_of_earlier_steps():
    head, changed = full_head(True), NEW.copy()
    changed[77:] *= -300
    times = np.r_[NEW_TIMES[:77], NEW_TIMES[76] + np.arange(123) // 2 * 3]
    expected = head([NEW], times=[NEW_TIMES])[0, :77]
    with pytest.warns(UserWarning, match="repeat"):
        assert torch.equal(head([changed], times=[times])[0, :77], expected)
    assert torch.equal(head([NEW[:77]], times=[NEW_TIMES[:77]])[0], expected)
    looking = full_head(False)
    assert not torch.equal(looking([changed])[0, :77], looking([NEW])[0, :77])


@pytest.mark.parametrize("causal", [False, True])
def test_the_fused_loops_agree_with_the_torch_ops(causal, monkeypatch):
    head, inputs = full_head(causal), ([NEW, NEW[:1], NEW[:9]], [NEW_TIMES] * 3)
    fused = head(inputs[0], times=inputs[1])
    monkeypatch.setattr(backends, "fused_cpu_works", lambda: False)
    assert_allclose(head(inputs[0], times=inputs[1]), fused, atol=1e-6)


@pytest.mark.parametrize("causal", [False, True])
def test_folded_weights_give_the_features_times_the_weights(causal):
    kernel = full_head(causal).kernel
    recordings, rows = (
        Recordings(Ragged(torch.from_numpy(NEW), np.array([200]))),
        np.arange(3, 200, 7),
    )
    batches = kernel.at(recordings, rows, lambda term, *rest: term.features(*rest), 8)
    blocks = [torch.cat(own) for own in zip(*(part for _, part in batches), strict=True)]
    weights = [torch.from_numpy(RNG.normal(size=(2, block.shape[1]))) for block in blocks]
    folded = torch.cat([t.folded(w) for t, w in zip(kernel.terms, weights, strict=True)], dim=1)
    outputs = StepHead(kernel, folded, torch.zeros(2), False).outputs(recordings)
    assert_allclose(
        outputs[rows], torch.cat(blocks, 1).double() @ torch.cat(weights, 1).T, atol=1e-3
    )


@pytest.mark.parametrize(("causal", "tolerance"), [(True, 0), (False, 1e-3)])
def test_a_long_recording_is_read_in_stretches(causal, tolerance, monkeypatch):
    head, x = full_head(causal), [NEW[:30], paces(3, 11_000)[0], NEW]
    cut = head(x)
    monkeypatch.setattr(stepwise, "_STEPS", 10**6)
    assert_allclose(cut, head(x), rtol=0, atol=tolerance)


@pytest.mark.slow
def test_the_module_gives_logits_and_gradients_and_is_exported():
    model, lengths = fitted(True), torch.tensor([30, 12])
    module, batch = model.to_module(), torch.tensor(NEW[:64].reshape(2, 32, 2))
    logits = module(batch, lengths=lengths)
    assert logits.shape == (2, 32, 2) and not logits[1, 12:].any()
    assert_allclose(logits[1, :12].softmax(1), model.predict_proba([NEW[32:44]])[0], atol=1e-4)
    assert torch.autograd.gradcheck(full_head(False), batch[:, :4].clone().requires_grad_())
    torch.export.save(
        torch.export.export(module, (batch,), {"lengths": lengths}), file := io.BytesIO()
    )
    exported = torch.export.load(io.BytesIO(file.getvalue())).module()
    assert torch.equal(exported(batch, lengths=lengths - 2), module(batch, lengths=lengths - 2))


@cache
def timed_model():
    """Of the gaps, a fact and the values."""
    data = mt.SequenceData(X, times=TIMES, metadata={"site": [1, 2]}, channels=["a", "b"])
    y = [
        np.log(np.diff(t, prepend=t[0] - 1)) + i + x[:, 0]
        for i, (t, x) in enumerate(zip(TIMES, X, strict=True))
    ]
    return regressor(causal=True, facts=("site",), missing="interpolate").fit(data, y)


def timed(x, times, site=2):
    return mt.SequenceData([x], times=[times], metadata={"site": [site]}, channels=["a", "b"])


def test_gaps_and_facts_are_used_and_another_unit_is_refused():
    model = timed_model()
    predicted = model.predict(timed(NEW, NEW_TIMES))[0]
    assert np.corrcoef(predicted[1:] - NEW[1:, 0], np.log(np.diff(NEW_TIMES)))[0, 1] > 0.9
    assert 0.5 < np.mean(predicted - model.predict(timed(NEW, NEW_TIMES, 1))[0]) < 1.5
    assert_allclose(model.predict(timed(NEW, NEW_TIMES + 1e6))[0], predicted, atol=1e-3)
    assert np.isfinite(model.predict(timed(NEW, NEW_TIMES + 1e6 * (NEW_TIMES > 50), ""))[0]).all()
    with pytest.raises(ValueError, match="different units"):
        model.predict(timed(NEW, NEW_TIMES * 1000))
    with pytest.raises(ValueError, match="different units"):
        model.stream({"site": 1}).update(NEW[:9], NEW_TIMES[:9] * 1000)


def test_even_times_change_nothing():
    dates = [np.datetime64("2020-01-01") + np.arange(len(x)) for x in (*X, NEW)]
    model = classifier().fit(mt.SequenceData(X, times=dates[:2], step_labels=Y))
    new = mt.SequenceData([NEW], times=dates[2:])
    assert_array_equal(model.predict_proba(new)[0], fitted(False).predict_proba([NEW])[0])


@pytest.mark.parametrize("size", [1, 7, 200])
def test_a_stream_gives_what_predict_does(size, tmp_path):
    model, x = timed_model(), NEW.copy()
    x[[0, 5, 6, 70], [0, 1, 1, 0]] = np.nan
    stream, parts = model.stream({"site": 2}), []
    for top in range(0, len(x), size):
        rows = slice(top, top + size)
        parts.append(stream.update(x[rows], NEW_TIMES[rows], uncertainty=True))
        if top == 0:
            stream = pickle.loads(pickle.dumps(stream))
        if top == 70:
            mt.save(stream, tmp_path / "stream")
            stream = mt.load(tmp_path / "stream")
    expected = model.predict(timed(x, NEW_TIMES), return_std=True)
    assert_array_equal(np.concatenate(parts, axis=1), np.concatenate(expected))


def test_a_stream_has_bounded_state_and_survives_bad_steps():
    model = copy(fitted(True))
    model.model_ = StepModel(deepcopy(full_head(True)), None, None)
    stream = model.stream()
    first = stream.update(NEW[:150])
    sizes = {name: value.shape for name, value in stream.state.items()}
    with pytest.raises(ValueError, match=r"step 151 .* channel 1"):
        stream.update([[0, 0], [0, np.nan]])
    with pytest.raises(ValueError, match=r"shape \(n, 2\)"):
        stream.update([1, 2, 3])
    assert stream.update([]).shape == (0,)
    rest = [stream.update(step, uncertainty=True)[1] for step in NEW[150:]]
    assert_array_equal(first, model.predict([NEW])[0][:150])
    assert_array_equal(np.concatenate(rest), model.predict_proba([NEW])[0][150:])
    assert {name: value.shape for name, value in stream.state.items()} == sizes
    with pytest.raises(ValueError, match="causal=True"):
        fitted(False).stream()


def test_channels_are_matched_by_name():
    frame, stream = (
        pd.DataFrame(NEW[:, ::-1], columns=["b", "a"]),
        timed_model().stream({"site": 2}),
    )
    swapped = mt.SequenceData([NEW[:, ::-1]], metadata={"site": [2]}, channels=["b", "a"])
    expected = timed_model().predict(timed(NEW, np.full(200, np.nan)))[0]
    assert_array_equal(timed_model().predict(swapped)[0], expected)
    assert_array_equal(stream.update(frame), expected)
    indexed = timed_model().stream({"site": 2}).update(frame.set_index(NEW_TIMES))
    assert_array_equal(indexed, timed_model().predict(timed(NEW, NEW_TIMES))[0])


def test_a_saved_model_gives_the_same(tmp_path):
    mt.save(fitted(False), tmp_path / "model")
    loaded = mt.load(tmp_path / "model")
    assert repr(loaded) == repr(fitted(False)) and loaded.spans_ == fitted(False).spans_
    assert_array_equal(loaded.predict_proba([NEW])[0], fitted(False).predict_proba([NEW])[0])


def test_scikit_learn_cross_validates_by_recording():
    assert cross_val_score(classifier(), X, Y, cv=KFold(2), error_score="raise").min() > 0.8


@pytest.mark.parametrize(
    "x", [np.zeros((9, 2)), np.arange(2.0), np.arange(9.0) * 1e-30, np.arange(9.0) * 1e200]
)
def test_degenerate_input_gives_finite_answers(x):
    y = np.arange(len(x)) % 2
    assert np.isfinite(classifier().fit([x], [y]).predict_proba([x, x[:1]])[0]).all()
    assert np.isfinite(regressor().fit([x], [y * 0]).predict([x], return_std=True)).all()


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (classifier(), Y[0], "for each of the 2 sequences"),
        (classifier(), [Y[0], Y[0]], "sequence 1 has 140 steps"),
        (classifier(), [x[:, 0] for x in X], "RNTKStepRegressor"),
        (classifier(), [Y[0], np.zeros(140)], "mixes text and numbers"),
        (classifier(class_weight={"quick": 2}), Y, "class_weight"),
        (classifier(missing="drop"), Y, "without an answer"),
        (regressor(), Y, "'slow', which is not a number"),
        (regressor(), [x[:, 0] * np.nan for x in X], "two labelled steps"),
    ],
)
def test_bad_input_is_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
