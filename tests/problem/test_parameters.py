import numpy as np
import pytest

from fastnmf import NMF


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("n_components", [2]),
        ("n_components", 2.0),
        ("solver", "x"),
        ("solver", ["mu"]),
        ("tol", -1),
        ("beta_loss", np.nan),
        ("beta_loss", "beta"),
        ("random_state", -1),
        ("n_threads", 0),
        ("n_init", 1.5),
    ],
)
def test_invalid_parameter_is_named(X, name, value):
    model = NMF(2).fit(X)  # an equal value of a valid type must not hide the error
    with pytest.raises(ValueError, match=f"'{name}' parameter") as raised:
        model.set_params(**{name: value}).fit(X)
    assert raised.value.parameter_name == name
    assert isinstance(raised.value, TypeError)
