import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import mask_torch as mt
from mask_torch.estimators.core.method import opened
from mask_torch.solvers import outliers
from tests.estimators.helpers import waves

X, Y = waves(90, shortest=20, longest=30)
NORMAL, ODD = ([x for x, y in zip(X, Y, strict=True) if y == label] for label in (0, 1))
PATHS = {
    "features": lambda **more: mt.RNTKOutliers(
        kernel=mt.SequenceKernel(step_landmarks=256), **more
    ),
    "exact": lambda **more: mt.RNTKOutliers(kernel=mt.SequenceKernel(step_landmarks=None), **more),
    "sampled": lambda **more: PATHS["features"](n_landmarks=16, **more),
}


@pytest.fixture(params=PATHS)
def make(request):
    return PATHS[request.param]


@pytest.mark.slow
def test_new_sequences_against_a_reference(make, tmp_path):
    reference = waves(300, seed=1, shortest=20, longest=30)[0][::3]  # far more steps than landmarks
    model, new = make().fit(reference), NORMAL[20:] + ODD[:10]
    scores = model.score_samples(new)
    assert roc_auc_score(np.arange(20) < 10, scores) == 1
    assert (model.predict(new)[10:] == -1).all()
    assert (model.predict(new)[:10] == 1).sum() >= 7
    assert_allclose([model.score_samples([x])[0] for x in new[8:12]], scores[8:12], rtol=1e-4)
    mt.save(model, tmp_path / "model")
    both = new + reference[:3]
    assert_array_equal(
        mt.load(tmp_path / "model").decision_function(both), model.decision_function(both)
    )


def test_outliers_of_one_kind_do_not_hide_each_other(make):
    model, mixed = make(contamination=4 / 34), NORMAL + ODD[:4]
    assert model.fit_predict(mixed).tolist() == [1] * 30 + [-1] * 4
    assert np.median(model.scores_) == pytest.approx(-1)
    assert_array_equal(model.score_samples(mixed[::-1])[::-1], model.scores_)
    assert_allclose(make().fit(mixed[::-1]).scores_[::-1], model.scores_, rtol=1e-3)


def test_one_neighbour_gives_the_distance_under_the_rntk():
    kernel = mt.SequenceKernel.paper(dtype="float64")
    model = mt.RNTKOutliers(1, kernel=kernel).fit(NORMAL[:10])
    within = np.asarray(mt.RNTK.paper().distance(NORMAL[:10])) + np.diag([np.inf] * 10)
    usual = np.argsort(np.sort(within)[:, :9].mean(axis=1))[:8]
    own = within[:, usual].min(axis=1)
    new = np.asarray(mt.RNTK.paper().distance(ODD[:3], NORMAL[:10])).min(axis=1)
    assert_allclose(model.scores_, -own / np.median(own), rtol=1e-3)
    assert_allclose(model.score_samples(ODD[:3]), -new / np.median(own), rtol=1e-3)


def test_a_blend_is_measured_as_in_the_space_itself():
    points = np.array([[-1.0, 0], [1, 0], [3, 0], [50, 50]])
    queries = np.array([[0, 0], [0, 0.9], [0.4, 2]])
    distances = cdist(queries, points)
    distances[:, 3] = np.inf
    found = outliers.nearest(distances, 4)
    blends = outliers.blends(found, cdist(points, points))
    means = np.einsum("nk,nkf->nf", blends.weights, points[found.indices])
    assert_allclose(blends.distances, np.linalg.norm(queries - means, axis=1))
    assert_allclose(blends.distances, queries[:, 1], atol=0.05)  # to the line, not to a point


def test_overlapping_pieces_do_not_hide_a_strange_stretch(make):
    t = np.arange(500)
    x = np.sin(t / 2) + 0.1 * np.random.default_rng(0).normal(size=500)
    x[300:312] = np.sin(t[:12] * 2)
    pieces = mt.cut([x], 30, 2)
    scores, starts = -make().fit(pieces).scores_, pieces.places[:, 1]
    inside, outside = (starts >= 284) & (starts <= 298), (starts <= 270) | (starts >= 312)
    assert scores[inside].min() > 1.1 * scores[outside].max()


def test_a_piece_has_no_neighbour_that_overlaps_it():
    walk = np.random.default_rng(0).normal(size=100).cumsum()
    pieces = mt.cut([walk, walk[::-1]], 20, 2)
    model = PATHS["exact"]().fit(pieces)
    references = model.solution_.references.unbind()
    found = model._search(*opened(model, pieces, None))
    for piece, indices in zip(pieces.sequences, found.indices, strict=True):
        for other in (references[i].numpy() for i in indices):
            steps = [set(zip(x[:-1, 0], x[1:, 0], strict=True)) for x in (piece, other)]
            assert not steps[0] & steps[1]
    with pytest.raises(ValueError, match="overlaps all the others"):
        model.fit(mt.cut([walk], 60, 10))


def test_a_spike_is_found_and_barely_moves_the_others(make):
    spiked = [x.copy() for x in NORMAL]
    spiked[7][9, 1] = -9999
    with pytest.warns(UserWarning, match="sequence 7 has the wild value -9999.*clipped"):
        scores = make().fit(spiked).scores_
    assert scores.argmin() == 7
    clean = make().fit(NORMAL).scores_
    assert np.median(abs(scores - clean)) < 0.1


def test_shares_add_up_and_point_at_the_fault(make):
    rng = np.random.default_rng(0)
    normal = [np.sin(np.arange(60) / 3 + p) + 0.1 * rng.normal(size=60) for p in range(26)]
    faulty = [x.copy() for x in normal[20:]]
    for x, start in zip(faulty, range(5, 53, 8), strict=True):
        x[start : start + 6] += [1.5, -1.5] * 3
    model, asked = make().fit(normal[:20]), faulty + normal[:2]
    shares, baselines = model.explain(asked, return_baseline=True)
    assert_allclose([s.sum() for s in shares] + baselines, -model.score_samples(asked), rtol=1e-3)
    assert_allclose(model.explain(faulty[3:4])[0], shares[3], atol=1e-3)
    for own, start in zip(shares, range(5, 53, 8), strict=False):
        assert start <= own.argmax() <= start + 6


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("copies", [[0] * 8, [0, 1] * 4, [0, 1]], ids=str)
def test_too_few_distinct_sequences(make, copies):
    with pytest.warns(UserWarning, match="distinct"):
        model = make().fit([X[i] for i in copies])
    assert np.isfinite(model.score_samples(X[:4])).all()
    assert np.isfinite(np.concatenate(model.explain(X[:4]))).all()
    assert (model.predict(X[:1]) == 1).all()


@pytest.mark.parametrize(
    "setting", [{"contamination": 0.7}, {"contamination": 0}, {"n_neighbors": 0}]
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        mt.RNTKOutliers(**setting).fit(NORMAL)


@pytest.mark.parametrize("copies", [[0 * NORMAL[0]] * 80, NORMAL[:20]], ids=["idle", "twice"])
def test_copies_in_the_reference_leave_the_limit_alone(copies):
    model = PATHS["exact"]().fit(NORMAL[:20] + copies)
    assert np.mean(model.predict(NORMAL[20:]) == -1) <= 0.2
    assert np.mean(model.predict(copies) == -1) <= 0.2
    assert np.mean(model.predict(ODD[:8]) == -1) >= 0.75


def test_windows_that_the_user_cut_are_scored_as_pieces_are():
    pieces = mt.cut([np.random.default_rng(0).normal(size=140)], 20, 4)
    model = PATHS["features"]()
    assert_allclose(model.fit(pieces.sequences).scores_, model.fit(pieces).scores_)
