"""What the page holds, read back without a browser."""

import base64
import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import mask_torch as mt
from mask_torch.plots import explore as explore_module
from mask_torch.plots.page import columns, neighbors, steps
from mask_torch.plots.page.neighbors import Neighbors, choose_pairs, stay_near
from mask_torch.plots.page.render import render_page
from mask_torch.plots.scales import Scale, fit_scale
from mask_torch.sequences.recording import Recording
from tests.estimators.helpers import waves

X, Y = waves(24, shortest=20)


def contents(html):
    def unpack(item):
        return (
            np.frombuffer(base64.b64decode(item["base64"]), item["dtype"])
            if "base64" in item
            else item
        )

    data = json.loads(re.search(r'id="data">(.*?)</script>', html)[1], object_hook=unpack)
    return data | {"columns": {column["name"]: column for column in data["columns"]}}


def texts(column):
    return [column["texts"][code] for code in column["codes"]]


def nearest(points, count):
    distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    indices = distances.argsort(axis=1)[:, :count]
    return Neighbors(np.take_along_axis(distances, indices, 1), indices)


@pytest.fixture(scope="module")
def pca():
    return mt.RNTKPCA().fit(X)


def test_explore_holds_the_kernels_neighbours_and_figures(pca, tmp_path):
    page = mt.explore(X, pca, labels=Y, columns=pd.DataFrame({"length": np.arange(24) / 2}))
    page.save(tmp_path / "map.html")
    data = contents((tmp_path / "map.html").read_text(encoding="utf-8"))
    distances, indices = mt.RNTKNeighbors(10).fit(X).kneighbors()
    assert_array_equal(data["neighbors"]["indices"], indices.ravel())
    assert_allclose(data["neighbors"]["distances"], distances.ravel(), atol=1e-4)
    points = pca.transform(X)
    assert_allclose(np.transpose(data["dimensions"]), points, atol=1e-6)

    found = data["columns"]
    assert list(found) == ["label", "length_input", "length", "outlier score", "trust"]
    assert texts(found["length_input"])[:3] == ["0", "0.5", "1"]
    assert_array_equal(found["length"]["values"], [len(x) for x in X])
    assert_allclose(found["outlier score"]["values"], -mt.RNTKOutliers().fit(X).scores_, atol=1e-3)
    both = zip(indices[:, :7], nearest(points, 7).indices, strict=True)
    assert_allclose(found["trust"]["values"], [len({*a} & {*b}) / 7 for a, b in both], atol=1e-6)

    shares = data["shares"]  # so few sequences have all their pairs
    assert (len(shares["pairs"]), data["notices"]) == (24 * 23, [])
    assert_array_equal(np.diff(shares["starts"]), [len(X[i]) for i in shares["pairs"]])


def test_the_outlier_score_sees_a_glitch_that_the_map_repairs():
    spiked = [x.copy() for x in X]
    spiked[5][9] = 1e6
    with pytest.warns(UserWarning, match="wild value") as caught:
        column = contents(mt.explore(spiked, mt.RNTKPCA()).html)["columns"]["outlier score"]
    assert (len(caught), column["values"].argmax()) == (1, 5)
    assert column["scale"]["high"] == pytest.approx(column["values"][5])


def test_a_page_says_why_it_has_no_outlier_scores():
    data = contents(mt.explore(mt.cut(X[:1], length=len(X[0]) - 4, stride=1), mt.RNTKPCA()).html)
    assert "outlier score" not in data["columns"]
    assert "no outlier scores: a piece overlaps all the others" in data["notices"][0]


def test_explore_fits_a_copy_and_takes_any_layout(pca):
    model = mt.RNTKPCA(channels_first=True)
    data = contents(mt.explore([x.T for x in X], model).html)
    assert not hasattr(model, "kernel_")
    assert_allclose(np.transpose(data["dimensions"]), pca.transform(X), atol=1e-4)
    assert_allclose(data["curves"]["values"], np.concatenate(X).ravel())
    one = contents(mt.explore(X[:1], pca).html)
    assert (one["ids"], "neighbors" in one) == (["0"], False)


def test_a_map_from_elsewhere_under_a_classifiers_kernel():
    points = np.random.default_rng(0).normal(size=(24, 2))
    data = contents(mt.explore(X, mt.RNTKClassifier(), points=points, labels=Y).html)
    assert_array_equal(np.transpose(data["dimensions"]), points)
    assert data["columns"]["trust"]["values"].mean() < 0.45  # chance is 7 / 23


def test_too_many_points_are_sampled_around_the_pairs_asked_for(pca, monkeypatch):
    monkeypatch.setattr(explore_module, "MAX_POINTS", 8)
    monkeypatch.setattr(neighbors, "MAX_PAIRS", 2)
    ids = [f"s{i}" for i in range(24)]
    data = contents(mt.explore(X, pca, ids=ids, labels=Y, pairs=[("s23", "s1")]).html)
    rows = [ids.index(name) for name in data["ids"]]
    assert texts(data["columns"]["label"]) == [str(label) for label in Y[rows]]
    assert_allclose(np.transpose(data["dimensions"]), pca.transform(X)[rows], atol=1e-6)
    assert [1, 23] in np.take(rows, data["shares"]["pairs"]).reshape(-1, 2).tolist()
    assert "a random 8 of the 24 sequences" in data["notices"][0]
    assert "held for 3 pairs" in data["notices"][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": Y[:5]}, "'label' has 5 values for 24 sequences"),
        ({"columns": {"age": [1]}}, "'age' has 1 values"),
        ({"points": np.full((24, 2), np.nan)}, "finite"),
        ({"pairs": [(0, 99)]}, "'99', which is no sequence's id"),
        ({"pairs": ("10", "11")}, "a list of pairs"),
        ({"model": mt.RNTKKMeans()}, "makes no map: pass points="),
        ({"model": np.zeros((24, 2))}, "pass points="),
    ],
)
def test_bad_requests(pca, options, message):
    with pytest.raises(ValueError, match=message):
        mt.explore(X, **{"model": pca} | options)


def test_neighbours_that_stay_near():
    rng = np.random.default_rng(0)
    space = rng.normal(size=(200, 4))
    true, drawn = nearest(space, 10).indices, nearest(space[:, :2], 10).indices
    expected = [np.isin(a, b) for a, b in zip(true, drawn, strict=True)]
    assert_array_equal(stay_near(space[:, :2], true, 10), expected)
    piles = np.repeat([[0.0, 0], [1, 0]], 50_000, axis=0)
    assert_array_equal(stay_near(piles, np.tile([0, 99_999], (100_000, 1)), 2)[0], [True, False])


def test_pairs_of_unlike_labels_come_first_and_long_ones_do_not_take_the_budget(monkeypatch):
    monkeypatch.setattr(neighbors, "MAX_PAIRS", 2)
    found = nearest(np.c_[[0, 1, 10, 12, 20, 23]], 2)
    choose = partial(choose_pairs, found, work=lambda steps: steps.prod(axis=1))
    assert choose(np.full(6, 9), None) == [(4, 5), (2, 3)]
    assert choose(np.full(6, 9), list("abcccc")) == [(0, 1), (4, 5)]
    assert choose(np.r_[9, 9, 9, 9, 70_000, 70_000], None) == [(2, 3), (0, 1)]


@pytest.mark.parametrize("uneven", [False, True])
def test_the_limits_on_size_hold_and_are_announced(monkeypatch, uneven):
    monkeypatch.setattr(steps, "MAX_BYTES", 200_000)
    monkeypatch.setattr(columns, "MAX_BYTES", 5000)
    rng = np.random.default_rng(0)
    values = [rng.normal(size=(length, 20)) for length in rng.integers(1, 300, 100)]
    times = [np.arange(len(x)) ** (1 + uneven) for x in values]
    given = steps.Steps(
        values, list("abcdefghij" * 2), times, tokens=["A" * len(x) for x in values]
    )
    wordy = {"essay": [f"{i}" * 100 for i in range(100)], "kind": ["a"] * 100}
    data = contents(
        render_page(rng.normal(size=(100, 2)), ids=range(100), steps=given, columns=wordy)
    )
    curves = data["curves"]
    assert ("all" in curves["times"]) == uneven
    assert 90_000 < curves["values"].nbytes + 8 * len(curves["times"].get("all", [])) <= 100_000
    first = curves["values"].reshape(-1, len(curves["channels"]))[: curves["starts"][1], 0]
    assert first.max() * curves["scale"][0] + curves["centre"][0] == pytest.approx(
        values[0][:, 0].max()
    )
    assert list(data["columns"]) == ["kind", "length"]
    assert re.search(
        "of 20 channels.*extremes.*did not fit in the page: 'essay'", " ".join(data["notices"])
    )


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (np.arange(50.0), Scale(0, 49)),
        (np.arange(1.0, 1001), Scale(1, 1000)),
        (np.geomspace(1, 1e4, 50), Scale(1, 1e4, log=True)),
        (np.linspace(-2, 3, 50), Scale(-3, 3, diverging=True)),
        (np.r_[-9999, np.arange(50.0), np.nan], Scale(0, 49)),
        (np.r_[np.zeros(500), 1, 2], Scale(0, 2)),
        (np.full(3, 5.0), Scale(5, 10)),
    ],
)
def test_a_scale_fits_its_amounts(values, scale):
    assert fit_scale(values) == scale


def encoded_input(kind, text_model):
    """Six inputs whose length is counted in this unit, and their encoder."""
    rng = np.random.default_rng(0)
    if kind == "letter":
        return ["".join(rng.choice(list("ACGT"), 20 + i)) for i in range(6)], "auto"
    if kind == "word":
        words = ["the", "cats", "dog", "sat", "ran"]
        return [" ".join(rng.choice(words, 3 + i)) for i in range(6)], mt.TextTokens(text_model)
    tones = [np.sin(np.arange(1600 + 200 * i) * (0.3 + 0.1 * i)) for i in range(6)]
    return [Recording(tone, 8000) for tone in tones], "auto"


@pytest.mark.slow
@pytest.mark.parametrize("step_landmarks", [None, 32])
@pytest.mark.parametrize("unit", ["letter", "word", "second"])
def test_encoded_input_has_a_share_for_each_step_shown(unit, step_landmarks, text_model):
    inputs, encoder = encoded_input(unit, text_model)
    kernel = mt.SequenceKernel(encoder=encoder, step_landmarks=step_landmarks)
    data = contents(mt.explore(inputs, mt.RNTKPCA(kernel=kernel)).html)
    assert data["columns"]["length"]["unit"] == unit
    shares, shown = data["shares"], np.diff((data["tokens"] or data["curves"])["starts"])
    assert len(shares["pairs"]) == 6 * 5
    assert_array_equal(np.diff(shares["starts"]), shown[shares["pairs"]])
    distances = mt.RNTKNeighbors(5, kernel=kernel).fit(inputs).kneighbors()[0]
    assert_allclose(data["neighbors"]["distances"], distances.ravel(), atol=1e-3)
