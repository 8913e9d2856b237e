import subprocess
import sys
from dataclasses import replace

import pytest

import validation
from mask_torch import RNTKPCA, SequenceKernel, load, save
from mask_torch.kernel import backends
from tests.estimators.helpers import waves


def test_the_default_passes_and_keeps_its_certificate(tmp_path):
    X, _ = waves(12)
    model = RNTKPCA(kernel=SequenceKernel(certify=True)).fit(X)
    assert model.kernel_.certificate_.verdict == "pass"
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").kernel_.certificate_ == model.kernel_.certificate_


def test_a_wrong_back_end_stops_the_fit(monkeypatch):
    sums = backends.cell_sums
    monkeypatch.setattr(backends, "cell_sums", lambda *args: sums(*args) ** 1.5)
    kernel = SequenceKernel(certify=True)
    with pytest.raises(ValueError, match="failed certification"):
        kernel.fit(waves(12)[0])
    assert not hasattr(kernel, "certificate_")


def test_no_verdict_is_a_warning(monkeypatch):
    certify = validation.certify

    def undecided(kernel, sequences, seed):
        assert kernel.backend == "torch"
        return replace(certify(kernel, sequences, seed, width=64), verdict="inconclusive")

    monkeypatch.setattr(validation, "certify", undecided)
    with pytest.warns(UserWarning, match="inconclusive"):
        kernel = SequenceKernel(certify=True, backend="torch").fit(waves(12)[0])
    assert kernel.certificate_.verdict == "inconclusive"


def test_validation_is_imported_only_to_certify():
    code = (
        "import sys, mask_torch as mt; X, y = mt.make_ode_sequences(3); "
        "mt.RNTKPCA().fit(X); mt.save; assert 'validation' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
