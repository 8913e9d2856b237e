import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mask_torch as mt
from mask_torch.compute import budget
from mask_torch.kernel import backends
from tests.estimators.helpers import TWO_FAMILIES, waves

X, Y = waves(24, channels=1, shortest=100, longest=160)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [TWO_FAMILIES, {"normalize": False, "readout": "sum", "bidirectional": True}],
    ids=str,
)
def test_windows_that_hold_every_sequence_whole_are_exact(settings):
    exact = mt.SequenceKernel(**settings, dtype="float64").fit_transform(X)
    found = mt.SequenceKernel(**settings, window=160, n_windows=24, dtype="float64").fit_transform(
        X
    )
    assert_allclose(found, exact, atol=1e-7 * exact.max())


def test_more_windows_come_closer_to_the_exact_kernel():
    exact = mt.SequenceKernel(**TWO_FAMILIES).fit_transform(X)
    errors = []
    for count in (4, 128):
        gram = mt.SequenceKernel(window=32, n_windows=count).fit_transform(X)
        assert_array_equal(gram, gram.T)
        assert np.linalg.eigvalsh(gram.astype(float)).min() > -1e-5
        errors.append(abs(gram - exact).mean())
    assert errors[1] < errors[0] / 3


def test_duplicates_batches_and_saving(tmp_path):
    kernel = mt.SequenceKernel(window=16, n_windows=64, output="distance")
    distances = kernel.fit_transform(X)
    mt.save(kernel, tmp_path / "model")
    alone = mt.load(tmp_path / "model").transform(X[3:4])[0]
    assert alone[3] == 0
    assert_allclose(alone, distances[3], atol=1e-4)


def test_the_work_is_linear_in_the_length(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "mask_torch")
    monkeypatch.setattr(budget, "_LONG_JOB", 0)
    kernel = mt.SequenceKernel(window=16, n_windows=64, progress=True)
    model = mt.RNTKClassifier(kernel=kernel).fit(X, Y)
    assert "Estimate" in caplog.text
    cells, sums = [], backends.cell_sums

    def counted(x, y, *rest):
        cells[-1] += len(x.values) * len(y.values)
        return sums(x, y, *rest)

    assert model.score(X, Y) == 1
    monkeypatch.setattr(backends, "cell_sums", counted)
    for length in (2700, 27_000):
        cells.append(0)
        model.predict([np.sin(np.arange(length))])
    assert cells[1] == 10 * cells[0] > 0


@pytest.mark.parametrize(
    "settings", [{"sigma_w": 1.5}, {"readout": "last"}, {"window": 0}], ids=str
)
def test_windows_are_refused_where_they_cannot_work(settings):
    with pytest.raises(ValueError, match="window"):
        mt.SequenceKernel(**{"window": 8} | settings).fit(X)


def test_sequences_that_give_the_network_no_input_are_like_each_other():
    data = [*X[:6], np.zeros((9, 1)), np.zeros((5, 1))]
    kernel = mt.SequenceKernel(sigma_b=0, views="shape", standardize=False, window=8, n_windows=16)
    gram = kernel.set_params(certify=True).fit_transform(data)
    assert_allclose(kernel.transform(data), gram, atol=1e-5)
    assert gram[-1, -2] == 1
