import numpy as np
import pytest
import torch

from mask_torch.views.fact_encoder import FactEncoder

FACTS = {"pay": np.exp(np.arange(12.0)), "site": [*"aaaabbbbccc", None], "same": [1] * 12}


def test_each_fact_that_varies_has_unit_variance_however_skewed():
    encoder = FactEncoder.of(FACTS, tuple(FACTS), 12)
    columns = encoder.read(FACTS, 12).numpy()
    np.testing.assert_allclose(np.bincount(encoder.owners, columns.var(axis=0)), [1, 1, 0])
    assert abs(columns[:, 0]).max() < 2 and (np.diff(columns[:, 0]) > 0).all()


def test_missing_and_unseen_values_work():
    encoder = FactEncoder.of(FACTS, ("pay", "site"), 12)
    columns = encoder.read({"pay": ["", "NA", 1e30], "site": ["z", "y", "a"]}, 3)
    assert columns.isfinite().all() and columns[0, 0] == 0
    assert torch.equal(columns[0], columns[1]) and not torch.equal(columns[0, 1:], columns[2, 1:])


def test_an_absent_column_and_a_word_for_a_number_are_refused():
    encoder = FactEncoder.of(FACTS, "pay", 12)
    with pytest.raises(ValueError, match="lacks 'pay': it has 'site'"):
        encoder.read({"site": ["a"]}, 1)
    with pytest.raises(ValueError, match=r"'pay' was a number .* 'high'"):
        encoder.read({"pay": ["high"]}, 1)
