"""The installed scikit-learn's own NMF tests, run on fastnmf's names, ignoring message texts."""

from types import SimpleNamespace

import pytest
import sklearn.decomposition
from sklearn.decomposition.tests import test_nmf as sklearn_tests

import fastnmf

REPLACEMENTS = {
    getattr(sklearn.decomposition, name): getattr(fastnmf, name) for name in ("NMF", "MiniBatchNMF")
}
EXCLUDED_TESTS = {
    # These test its private functions only.
    "test_initialize_nn_output",
    "test_initialize_close",
    "test_initialize_variants",
    "test_beta_divergence",
    "test_special_sparse_dot",
    "test_nmf_underflow",
    # fastnmf converts initial factors of the other precision.
    "test_nmf_custom_init_dtype_error",
}


def replace_estimators(value):
    if isinstance(value, list | tuple):
        return type(value)(map(replace_estimators, value))
    return REPLACEMENTS.get(value, value) if isinstance(value, type) else value


@pytest.fixture(autouse=True)
def patch_sklearn_tests(monkeypatch):
    for name in ("NMF", "MiniBatchNMF", "non_negative_factorization"):
        monkeypatch.setattr(sklearn_tests, name, getattr(fastnmf, name))
    pytest_without_match = SimpleNamespace(
        raises=lambda category, match=None: pytest.raises(category),
        warns=lambda category, match=None: pytest.warns(category),
    )
    monkeypatch.setattr(sklearn_tests, "pytest", pytest_without_match)


@pytest.fixture
def global_random_seed():
    return 42


for name, test in vars(sklearn_tests).items():
    if name.startswith("test_") and name not in EXCLUDED_TESTS:
        marks = getattr(test, "pytestmark", [])
        test.pytestmark = [
            getattr(pytest.mark, m.name)(*replace_estimators(m.args), **m.kwargs).mark for m in marks
        ]
        globals()[name] = test
del test
