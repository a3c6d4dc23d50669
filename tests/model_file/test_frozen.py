"""Files of every released format version must keep their predictions; see `frozen_cases`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnmf
from fastnmf.model_file import FORMAT_VERSION

from .frozen_cases import CASES, FROZEN_FILES, X_TRAIN, compute_output, get_version_directory

# Bounds on max |actual - expected| / max |expected|. Speech features are float32, so they vary with the CPU.
# The default solver's `transform` may stop at another point within its `tol` of the same minimum.
TOLERANCE = 1e-3
DEFAULT_SOLVER_TOLERANCE = 0.02


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="version_{}".format)
def directory(request):
    return get_version_directory(request.param)


def assert_outputs_match(model, name, directory):
    uses_default_solver = isinstance(model, fastnmf.NMF) and model.solver == "auto"
    tolerance = DEFAULT_SOLVER_TOLERANCE if uses_default_solver else TOLERANCE
    with np.load(directory / f"{name}.outputs.npz") as outputs:
        assert outputs.files
        for method, expected in sorted(outputs.items()):
            actual = compute_output(model, CASES[name][0], method)
            if expected.dtype.kind == "f":
                atol = tolerance * np.abs(expected).max()
                assert_allclose(actual, expected, rtol=0, atol=atol, err_msg=method)
            else:
                assert_array_equal(actual, expected, err_msg=method)


@pytest.mark.parametrize(("version", "name"), FROZEN_FILES)
def test_frozen_model_reproduces_its_outputs(version, name):
    directory = get_version_directory(version)
    model = fastnmf.load(directory / f"{name}.npz")

    assert type(model) is type(CASES[name][1])
    assert_outputs_match(model, name, directory)


@pytest.mark.parametrize("name", ["nmf-cd", "vocalizations-tuned", "words-tuned"])
def test_frozen_model_keeps_its_outputs_when_saved_again(directory, name, tmp_path):
    fastnmf.save(fastnmf.load(directory / f"{name}.npz"), tmp_path / "model.npz")

    assert_outputs_match(fastnmf.load(tmp_path / "model.npz"), name, directory)


def test_frozen_minibatch_model_continues_partial_fit(directory):
    model = fastnmf.load(directory / "minibatch.npz")
    step_count = model.n_steps_

    assert model.partial_fit(X_TRAIN).n_steps_ == step_count + 1
    assert_allclose(model.inverse_transform(model.transform(X_TRAIN)), X_TRAIN, atol=0.02 * X_TRAIN.max())
