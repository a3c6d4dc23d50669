"""An invalid value gives an error that names its cause and position."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

from fastnmf import NMF

from ..reference import assert_close, make_low_rank_matrix


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(70, 40), (2000, 20)])
def test_zeros_give_finite_results(create_model, shape, convert):
    X, single_entry = make_low_rank_matrix(*shape), np.zeros(shape)
    X[3], X[:, 5], single_entry[1, 1] = 0, 0, 1
    for matrix in (X, 0 * X, single_entry):
        model = create_model()
        W, transformed = model.fit_transform(convert(matrix)), model.transform(convert(matrix))
        for result in (W, transformed, model.components_, model.reconstruction_err_):
            assert np.isfinite(result).all()
        assert_close((W @ model.components_)[3] + X.max(), X.max(), 1e-6)


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float32, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1, "Negative")])
def test_first_invalid_entry_is_named(X, create_model, value, message, convert):
    methods = create_model().fit, create_model().fit(X).transform
    X[7, 30] = X[9, 2] = value
    for method in methods:
        with pytest.raises(ValueError, match=f"{message}.*row 7, column 30"):
            method(convert(X))


def test_nan_error_names_missing_parameter_and_pickles():
    with pytest.raises(ValueError, match="missing='ignore'") as raised:
        NMF(1).fit([[1, np.nan]])
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.parameter_name, str(error)) == ("missing", str(raised.value))
    assert "With --missing ignore, " in error.format_message("--missing ignore")


def test_zero_is_rejected_by_itakura_saito_unless_its_weight_is_zero():
    X = np.array([[1.0, 0], [2, 4]])
    with pytest.raises(ValueError, match=r"contains zeros.*beta_loss"):
        NMF(1, beta_loss="itakura-saito").fit(X)
    assert NMF(1, beta_loss="itakura-saito").fit(X, weights=X > 0).reconstruction_err_ < 0.5


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (-np.ones((70, 1)), "Negative"),
        (np.full((1, 40), np.nan), "NaN"),
        (np.full((70, 40), np.inf), "infinity"),
        (np.ones(40), "2-D"),
        (np.ones((40, 70)), "broadcast"),
        (sp.csr_array(np.ones((70, 40))), "Sparse weights"),
    ],
)
def test_invalid_weights_are_rejected(X, weights, message):
    with pytest.raises(ValueError, match=message):
        NMF(2).fit(X, weights=weights)


def test_failed_fit_keeps_previous_fit(X, create_model):
    model = create_model().fit(X)
    expected = model.transform(X)
    with pytest.raises(ValueError, match="Negative"):
        model.fit(-np.ones((5, 5)))
    np.testing.assert_array_equal(model.transform(X), expected)
