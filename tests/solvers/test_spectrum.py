import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA

from mask_torch.solvers import spectrum

FEATURES = np.random.default_rng(0).normal(size=(50, 6)) * np.arange(1, 7) + 3


def test_both_forms_give_the_axes_of_repeated_rows():
    counts = 1 + np.arange(50) % 3
    peer = PCA(3).fit(FEATURES.repeat(counts, axis=0))
    gram = FEATURES @ FEATURES.T
    for rows, solve in [(gram, spectrum.of_gram), (FEATURES, spectrum.of_features)]:
        found = solve(rows, 3, counts.astype(float))
        assert_allclose(found.values, peer.singular_values_**2)
        assert_allclose(abs(found.scores), abs(peer.transform(FEATURES)), atol=1e-9)
        assert_allclose(rows @ found.axes + found.offset, found.scores, atol=1e-9)


def test_without_weights_it_rounds_as_the_first_release_did():
    """t-SNE starts from these scores, and a change in their last digit gives another map."""
    gram = (FEATURES @ FEATURES.T).astype(np.float32)
    means = gram.astype(np.float64).mean(axis=0)
    values, vectors = spectrum.leading(gram - means - (means - means.mean())[:, None], 2, 0)
    assert_array_equal(abs(spectrum.of_gram(gram, 2).scores), abs(vectors * np.sqrt(values)))
