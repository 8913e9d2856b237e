import numpy as np
import torch

from mask_torch.solvers import search


def test_no_copy_is_its_own_neighbour_in_the_approximate_search(monkeypatch):
    monkeypatch.setattr(search, "_BRUTE_FORCE", 10)
    points = np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32).repeat(2, axis=0)
    neighbors, rows = search.in_features(torch.from_numpy(points), 3, 0), np.arange(200)
    assert (neighbors.indices != rows[:, None]).all()
    assert (neighbors.indices[:, 0] == rows ^ 1).all()
