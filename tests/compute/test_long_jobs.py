"""An estimate, a progress bar and Ctrl-C, on features."""

import signal

import pytest

from mask_torch.compute import budget, matrices
from mask_torch.views.features import FeatureKernel
from tests.estimators.helpers import ESTIMATORS, make, waves

X, Y = waves(100, shortest=6, longest=12)


@pytest.mark.filterwarnings("ignore:the neighbour graph falls")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimate_comes_before_the_bar(name, monkeypatch, capsys, caplog):
    caplog.set_level("WARNING", "mask_torch")  # or the estimate goes to the log
    monkeypatch.setattr(budget, "_LONG_JOB", 0)
    model = make(name, "features", progress=True)
    (model.fit_transform if name == "features" else model.fit)(X, Y)
    out, err = capsys.readouterr()
    assert not out
    assert err.index("Estimate for") < err.index("100%")


@pytest.mark.parametrize("name", ["classifier", "pca"])
def test_ctrl_c_stops_within_one_piece_and_keeps_the_old_model(name, ctrl_c, monkeypatch):
    model = make(name, "features").fit(X[:9], Y[:9])
    before, project, pieces = model.solution_, FeatureKernel.project, []

    def interrupted(kernel, x, *rest):
        pieces.append(len(x))
        signal.raise_signal(signal.SIGINT)
        return project(kernel, x, *rest)

    monkeypatch.setattr(matrices, "_PIECE_CELLS", 1)
    monkeypatch.setattr(FeatureKernel, "project", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert sum(pieces) < len(X) / 2
    assert model.solution_ is before
