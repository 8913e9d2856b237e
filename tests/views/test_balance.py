import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.views.balance import balance_of
from mask_torch.views.families import DEFAULT, FAMILIES


def steps_share(lengths, encoded=False):
    return balance_of(DEFAULT, np.array(lengths), encoded=encoded)["steps"].variance


@pytest.mark.slow
@given(
    st.lists(st.sampled_from(list(FAMILIES)), min_size=1),
    st.lists(st.integers(1, 10**6), min_size=1, max_size=20),
    st.booleans(),
)
def test_the_shares_are_positive_and_add_up_to_one(names, lengths, encoded):
    shares = [s.variance for s in balance_of(names, np.array(lengths), encoded=encoded).values()]
    assert min(shares) > 0
    assert_allclose(sum(shares), 1)


def test_level_and_shape_gain_gradually_as_the_lengths_differ():
    shares = [steps_share(np.linspace(1000, 1000 + extra, 50)) for extra in range(0, 1000, 10)]
    assert shares[0] < 0.5 < shares[-1]
    assert 0 <= np.diff(shares).min() <= np.diff(shares).max() < 0.02


def test_a_few_odd_lengths_change_nothing():
    assert steps_share([100] * 20 + [3, 99, 200_000]) == steps_share([100])


def test_encoded_input_is_shared_whatever_its_lengths():
    assert steps_share(range(10, 100), encoded=True) == steps_share([100], encoded=True)


@pytest.mark.parametrize("families", [("match",), ("level", "match")])
def test_a_family_with_more_of_the_variance_has_more_landmarks(families):
    X = np.random.default_rng(0).normal(size=(60, 20))
    widths = []
    for views in (families, DEFAULT):
        widths.append(mt.SequenceKernel(views=views).fit(X).state_.module.terms[-1].width)
    assert widths[0] > widths[1]


def test_a_classifier_allows_for_the_sequences_that_it_will_score():
    X, y = np.random.default_rng(0).normal(size=(8, 300)), [0, 1] * 4
    assert mt.RNTKPCA().fit(X).kernel_.step_landmarks_ is None
    assert mt.RNTKClassifier().fit(X, y).kernel_.step_landmarks_ is not None
