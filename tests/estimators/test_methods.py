"""Each method against scikit-learn's own on the same Gram matrix, or against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import KernelPCA
from sklearn.manifold import Isomap
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import NearestNeighbors

import mask_torch as mt
from experiments.figure1 import authors_data
from mask_torch.plots.figure1 import four_maps
from tests.estimators.helpers import waves

pytestmark = pytest.mark.slow

X, Y = waves(45, noise=0.8)
NEW, NEW_Y = waves(12, seed=1, noise=0.8)
KERNEL = mt.SequenceKernel(dtype="float64")
# With every sequence as a landmark, the training sequences' features are exact.
PATHS = pytest.mark.parametrize("n_landmarks", [None, len(X)])


def matrices(output):
    kernel = mt.SequenceKernel(dtype="float64", output=output)
    return kernel.fit_transform(X), kernel.transform(NEW)


def neighbour_accuracy(points, labels):
    nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors()[1][:, 0]
    return np.mean(labels[nearest] == labels)


@PATHS
def test_pca(n_landmarks):
    gram, rows = matrices("kernel")
    peer = KernelPCA(3, kernel="precomputed").fit(gram)
    model = mt.RNTKPCA(3, kernel=KERNEL, n_landmarks=n_landmarks)
    assert_allclose(model.fit_transform(X), peer.transform(gram), atol=1e-7)
    assert_allclose(model.transform(NEW), peer.transform(rows), atol=1e-7)
    assert_allclose(model.eigenvalues_, peer.eigenvalues_, atol=1e-7)
    total = np.trace(gram) - len(X) * gram.mean()
    assert_allclose(model.explained_variance_ratio_, peer.eigenvalues_ / total, atol=1e-7)


def test_isomap():
    within, rows = matrices("distance")
    peer = Isomap(n_neighbors=18, metric="precomputed").fit(within)
    model = mt.RNTKIsomap(kernel=KERNEL, n_neighbors=18)
    assert_allclose(model.fit_transform(X), peer.embedding_, atol=1e-6)
    assert_allclose(model.transform(NEW), peer.transform(rows), atol=1e-6)


@pytest.mark.parametrize("n_landmarks", [None, 12])
def test_isomap_joins_groups_that_are_far_apart(n_landmarks):
    sequences, labels = waves(45, shortest=20, noise=0.01)
    with pytest.warns(UserWarning, match="joined"):
        points = mt.RNTKIsomap(n_neighbors=3, n_landmarks=n_landmarks).fit_transform(sequences)
    assert neighbour_accuracy(points, labels) == 1


@PATHS
def test_neighbors(n_landmarks):
    within, rows = matrices("distance")
    peer = NearestNeighbors(n_neighbors=4, metric="precomputed").fit(within)
    model = mt.RNTKNeighbors(4, kernel=KERNEL, n_landmarks=n_landmarks).fit(X)
    assert_allclose(model.kneighbors(), peer.kneighbors(), atol=1e-6)
    assert_array_equal(model.kneighbors(NEW, return_distance=False), peer.kneighbors(rows)[1])
    graphs = (found.kneighbors_graph(mode="distance").toarray() for found in (model, peer))
    assert_allclose(*graphs, atol=1e-6)


@PATHS
def test_kmeans(n_landmarks):
    gram, rows = matrices("kernel")
    model = mt.RNTKKMeans(4, kernel=KERNEL, n_landmarks=n_landmarks, random_state=0).fit(X)
    members = (model.labels_[:, None] == np.arange(4)) / np.bincount(model.labels_)
    squares = (1 + np.diag(members.T @ gram @ members)) / 2 - rows @ members
    assert_allclose(model.transform(NEW), np.sqrt(squares), atol=1e-7)
    assert_array_equal(model.predict(NEW), squares.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_)
    total_squares = np.where(members > 0, (1 - gram) @ members, np.inf)
    assert_array_equal(model.medoid_indices_, total_squares.argmin(axis=0))


def test_the_silhouette_finds_the_number_of_groups():
    sequences, labels = waves(45, shortest=20)
    model = mt.RNTKKMeans(random_state=0)
    assert adjusted_rand_score(labels, model.fit_predict(sequences)) == 1
    assert list(model.silhouette_scores_) == list(range(2, 11))


@pytest.mark.parametrize("n_landmarks", [None, 20])
def test_tsne_keeps_groups_together_and_places_new_members_among_them(n_landmarks):
    model = mt.RNTKTSNE(n_landmarks=n_landmarks, random_state=0)
    (sequences, labels), (new, new_labels) = waves(60, shortest=20), waves(12, seed=1, shortest=20)
    points = model.fit_transform(sequences)
    assert neighbour_accuracy(points, labels) == 1
    nearest = pairwise_distances(model.transform(new), points).argmin(axis=1)
    assert_array_equal(labels[nearest], new_labels)


@pytest.mark.parametrize("n_components", [1, 2, 3])
def test_tsne_on_eight_sequences(n_components):
    model = mt.RNTKTSNE(n_components).fit(X[:8])
    assert np.ptp(model.embedding_) > 1
    assert np.isfinite(model.transform(NEW[:3])).sum() == 3 * n_components
    with pytest.warns(UserWarning, match="perplexity=30 is too high"):
        assert model.set_params(perplexity=30).fit(X[:8]).perplexity_ == 2


def test_japanese_vowels_map(aeon_data):
    parts = [mt.read_sequences(path) for path in sorted(aeon_data.glob("JapaneseVowels/*ls_T*.ts"))]
    labels = np.concatenate([part.labels for part in parts])
    points = mt.RNTKTSNE(random_state=0).fit_transform([x for p in parts for x in p.sequences])
    assert len(labels) == 640
    assert neighbour_accuracy(points, labels) >= 0.96


def test_figure_1_on_the_authors_data(published_data):
    maps = four_maps(*authors_data(published_data / "Caeuler.mat", 0), mt.SequenceKernel.paper(), 0)
    assert [found.linear >= 0.98 for found in maps] == [False, False, True, True]
