import numpy as np
import torch
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from mask_torch.solvers import spectrum

FEATURES = np.random.default_rng(0).normal(size=(50, 6)) * np.arange(1, 7) + 3


def test_both_forms_give_the_principal_axes():
    peer = PCA(3).fit(FEATURES)
    for rows, solve in [
        (FEATURES @ FEATURES.T, spectrum.of_gram),
        (FEATURES, spectrum.of_features),
    ]:
        with torch.device("meta"):  # so that no tensor may be made off the input's device
            actual = solve(torch.from_numpy(rows), 3)
        assert_allclose(actual.values, peer.singular_values_**2)
        assert_allclose(actual.values / actual.total, peer.explained_variance_ratio_)
        assert_allclose(abs(actual.scores), abs(peer.transform(FEATURES)), atol=1e-9)
        assert_allclose(rows @ actual.axes + actual.offset, actual.scores, atol=1e-9)
