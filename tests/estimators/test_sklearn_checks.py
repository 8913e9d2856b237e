"""scikit-learn's checks. They take rows for tables, so they run on subclasses of one length."""

from functools import wraps

import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

from mask_torch import RNTKOutliers
from tests.estimators.helpers import ESTIMATORS, make

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

FITS = "fit", "fit_transform", "fit_predict", "partial_fit"
USES = "transform", "predict", "predict_proba", "decision_function", "score", "score_samples"
SMALL = [make(name, "features", step_landmarks=8, dtype="float64") for name in ESTIMATORS]
SMALL.append(RNTKOutliers(kernel=make("kernel", "features", step_landmarks=8, dtype="float64")))


def with_one_length(method):
    @wraps(method)
    def checked(self, X, *args, **kwargs):
        name = method.__name__
        first = name in FITS and not (name == "partial_fit" and hasattr(self, "n_features_in_"))
        if not first:
            validate_data(self, X, reset=False, skip_check_array=getattr(X, "ndim", 2) == 2)
        result = method(self, X, *args, **kwargs)
        validate_data(self, X, reset=first, skip_check_array=True)
        return result

    return checked


def of_one_length(estimator):
    """In float64, since the checks of invariance allow only 1e-7."""
    kind = type(estimator)

    def tags(self):
        own = kind.__sklearn_tags__(self)
        if own.transformer_tags:
            own.transformer_tags.preserves_dtype = ["float64"]
        return own

    methods = {n: with_one_length(getattr(kind, n)) for n in FITS + USES if hasattr(kind, n)}
    methods |= {"__sklearn_tags__": tags, "__module__": __name__}
    globals()[kind.__name__] = subclass = type(kind.__name__, (kind,), methods)  # for pickle
    return subclass(**estimator.get_params(deep=False))


def expected_failures(estimator):
    return {
        "check_dtype_object": "it wants a TypeError, but all bad input raises ValueError",
        "check_estimators_empty_data_messages": "the message speaks of sequences, not of features",
        "check_sample_weight_equivalence_on_dense_data": (
            "weights count in the loss, but repeated sequences also change the fitted kernel"
        ),
    }


@parametrize_with_checks(
    [of_one_length(estimator) for estimator in SMALL],
    expected_failed_checks=expected_failures,
)
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_default_is_invariant_to_order_and_subsets(name):
    estimator_checks.check_methods_sample_order_invariance(name, ESTIMATORS[name]())
    estimator_checks.check_methods_subset_invariance(name, ESTIMATORS[name]())
