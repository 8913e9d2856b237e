import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.estimators.helpers import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore")


def expected_failures(estimator):
    return {}


@parametrize_with_checks(
    [make() for make in ESTIMATORS.values()], expected_failed_checks=expected_failures
)
def test_conventions(estimator, check):
    check(estimator)
