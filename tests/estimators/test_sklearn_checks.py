import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.estimators.helpers import ESTIMATORS, make

pytestmark = pytest.mark.filterwarnings("ignore")


def expected_failures(estimator):
    any_length = "a row is a sequence, and new ones may have any length"
    rounding = "it allows 1e-7, which float32 features miss; the default is checked below"
    return {
        "check_methods_sample_order_invariance": rounding,
        "check_methods_subset_invariance": rounding,
        "check_estimators_partial_fit_n_features": f"it wants one length, but {any_length}",
        "check_n_features_in": f"there is no n_features_in_: {any_length}",
        "check_n_features_in_after_fitting": f"there is no n_features_in_: {any_length}",
        "check_transformer_general": f"it wants another length refused, but {any_length}",
        "check_classifiers_train": f"it wants transposed input refused, but {any_length}",
        "check_outliers_train": f"it wants transposed input refused, but {any_length}",
        "check_dtype_object": "it wants a TypeError, but all bad input raises ValueError",
        "check_estimators_empty_data_messages": "the message speaks of sequences, not of features",
        "check_sample_weight_equivalence_on_dense_data": (
            "weights count in the loss, but repeated sequences also change the fitted kernel"
        ),
    }


@parametrize_with_checks(
    [make(name, "features", step_landmarks=8) for name in ESTIMATORS],
    expected_failed_checks=expected_failures,
)
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_default_is_invariant_to_order_and_subsets(name):
    estimator_checks.check_methods_sample_order_invariance(name, ESTIMATORS[name]())
    estimator_checks.check_methods_subset_invariance(name, ESTIMATORS[name]())
