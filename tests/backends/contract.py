"""The contract of `Backend` and `Projector`. A subclass of `BackendContract` runs it on one backend."""

import dataclasses
import inspect

import numpy as np
import pytest
import scipy.sparse as sp

from fastnmf._backends import Backend, Layout, Projector, create_backend, create_projector
from fastnmf._core_types import Prior, SolverStatus, UpdateOrder, UpdateRule
from fastnmf._problem.config import FitContext, Problem, SolverConfig
from fastnmf._problem.loss import Loss
from fastnmf._problem.validation import validate_matrix
from fastnmf._runtime import FLOAT32, FLOAT64
from fastnmf._solvers.components import find_worst_rows
from fastnmf._solvers.driver import fit_factors
from fastnmf._solvers.registry import get_solver

from ..reference import assert_close, compute_divergence, make_initial_factors, make_low_rank_matrix
from .numpy_backend import NumpyMatrix

RANK = 4
X = make_low_rank_matrix(150, 23, 6, noise=0.3) + 0.01
W, H = make_initial_factors(X.shape, RANK)
MASK = np.random.default_rng(2).random(X.shape) < 0.8
# Each case overrides the defaults of `BackendContract.create_problem`.
CASES = {
    "frobenius": {},
    "kl": {"beta": 1},
    "itakura-saito": {"beta": 0},
    "beta 1.5": {"beta": 1.5},
    "sparse frobenius": {"X": sp.csr_array(X * ~MASK * (X > 0.5) + np.eye(*X.shape))},
    "penalized frobenius": {"alpha_W": 0.02, "alpha_H": 0.01, "l1_ratio": 0.5},
    "penalized kl": {"beta": 1, "alpha_W": 0.02, "alpha_H": 0.01, "l1_ratio": 0.5},
    "missing": {"X": np.where(MASK, X, np.nan), "missing": "ignore"},
    "unstored": {"X": sp.csr_array(X * MASK), "missing": "unstored"},
    "unstored kl": {"X": sp.csr_array(X * MASK), "missing": "unstored", "beta": 1},
    "row weights": {"beta": 1, "weights": np.linspace(0.1, 3, len(X))[:, None]},
    "feature weights": {"weights": np.linspace(0.1, 3, X.shape[1])[None]},
    "fixed frobenius": {"fixed_count": 1},
    "fixed kl": {"beta": 1, "fixed_count": 1},
}
QUADRATIC_CASES = [name for name in CASES if "frobenius" in name]


def create_reference_matrix(X, config, weights):
    matrix = validate_matrix(X, config, weights=weights)
    return NumpyMatrix(*(getattr(matrix, field.name) for field in dataclasses.fields(matrix) if field.init))


def create_problem(create_matrix, X=X, beta=2, weights=None, fixed_count=0, **options):
    config = SolverConfig(Loss.from_parameter(beta), **options)
    return Problem(create_matrix(X, config, weights), config, RANK, H[:fixed_count])


def assert_same_factors(actual, expected, tolerance=1e-9):
    assert_close(actual.get_row_factor(), expected.get_row_factor(), tolerance)
    assert_close(actual.get_column_factor(), expected.get_column_factor(), tolerance)


class BackendContract:
    """Compares a backend with `NumpyBackend`, and both with definitions."""

    transposed = False

    @staticmethod
    def create_matrix(X, config, weights):
        raise NotImplementedError

    def create_backends(self, case="frobenius", precision=FLOAT64):
        """Return the backend under test and the reference, both at the factors W and H."""
        backends = []
        for create_matrix in (self.create_matrix, create_reference_matrix):
            problem = create_problem(create_matrix, **CASES[case])
            layout = Layout(
                precision, problem.matrix.max_value, 2.0, self.transposed and not problem.fixed_count
            )
            backends.append(create_backend(problem, layout, FitContext()))
            backends[-1].set_factors(W, H)
        return backends

    def create_projector(self, case, create_matrix):
        matrix = create_problem(create_matrix, **CASES[case]).matrix
        return create_projector(matrix, 5, FLOAT64, self.transposed, FitContext())

    def test_protocol_methods_are_implemented(self):
        instances = self.create_backends()[0], self.create_projector("kl", self.create_matrix)
        for protocol, instance in zip((Backend, Projector), instances, strict=True):
            for name, method in vars(protocol).items():
                if inspect.isfunction(method) and not name.startswith("_"):
                    expected = list(inspect.signature(method).parameters)[1:]
                    assert list(inspect.signature(getattr(instance, name)).parameters) == expected

    def test_factors_round_trip_through_layout_scales(self):
        backend, _ = self.create_backends()
        assert_close(2 * backend.get_components(), H, 1e-14)
        assert_close(backend.get_scaled_components(np.full(RANK, 2.0)), H, 1e-14)
        assert_close(2 * backend.compute_component_norms(), np.linalg.norm(H, axis=1), 1e-14)
        assert_close(np.asarray(backend.get_activations(np.full(RANK, 2.0))), W, 1e-14)
        product = backend.get_row_factor() @ backend.get_column_factor().T * X.max()
        assert_close(product.T if self.transposed else product, W @ H, 1e-14)

    def test_row_factor_broadcasts_and_indexes(self):
        backend, reference = self.create_backends()
        indices = np.array([backend.shape[0] - 1, 0, 7, 0])
        assert_close(backend.get_row_factor(indices), reference.get_row_factor()[indices], 1e-14)
        backend.set_row_factor(np.arange(RANK, dtype=float))
        np.testing.assert_array_equal(backend.get_row_factor(), np.tile(range(RANK), (backend.shape[0], 1)))

    @pytest.mark.parametrize("case", CASES)
    def test_loss_matches_definition(self, case):
        (backend, reference), options = self.create_backends(case), CASES[case]
        weights = MASK if "missing" in options else options.get("weights", 1.0)
        data = X if "missing" in options else options.get("X", X)
        expected = compute_divergence(data, W, H, options.get("beta", 2), weights)
        for order in UpdateOrder:
            error = backend.layout.convert_to_error(backend.problem, backend.compute_loss(order))
            assert error**2 / 2 == pytest.approx(expected, rel=1e-10)
        assert_close(backend.compute_row_losses(), reference.compute_row_losses(), 1e-10)

    @pytest.mark.parametrize("case", CASES)
    def test_multiplicative_updates_match_reference(self, case):
        backends = self.create_backends(case)
        for backend in backends:
            for order in UpdateOrder:
                assert backend.run_updates(UpdateRule.MULTIPLICATIVE, 2, order, exponent=0.5)[0] == 2
        assert_same_factors(*backends)

    @pytest.mark.parametrize("case", QUADRATIC_CASES)
    def test_hals_updates_match_reference(self, case):
        backends = self.create_backends(case)
        for order in UpdateOrder:
            for backend in backends:
                backend.set_permutations(np.array([[2, 0, 3, 1], [1, 3, 2, 0]]))
            actual, expected = (backend.run_updates(UpdateRule.HALS, 2, order) for backend in backends)
            assert actual == pytest.approx(expected, rel=1e-8)
        assert_same_factors(*backends)
        assert backends[0].run_updates(UpdateRule.HALS, 5, violation_threshold=np.inf)[0] == 1

    @pytest.mark.parametrize("case", CASES)
    def test_accelerated_solver_matches_reference_step_by_step(self, case):
        backends = self.create_backends(case)
        for max_iter in (12, 3):  # the second run resumes from the best iterate of the first
            actual, expected = (backend.run_accelerated_solver(max_iter, 0) for backend in backends)
            np.testing.assert_allclose(actual[0], expected[0], rtol=1e-7)
            assert actual[1] == expected[1] == SolverStatus.MAX_ITER_REACHED
            assert_same_factors(*backends, 1e-6)

    @pytest.mark.parametrize("case", ["missing", "unstored", "unstored kl"])
    def test_iterations_with_prior_match_reference(self, case):
        backends = self.create_backends(case)
        for backend in backends:
            backend.run_updates(UpdateRule.MULTIPLICATIVE, 1)
            backend.set_prior(Prior(0.3, 0.1))
        actual, expected = (backend.run_accelerated_solver(8, 0)[0] for backend in backends)
        np.testing.assert_allclose(actual, expected, rtol=1e-7)
        assert_same_factors(*backends, 1e-6)

    @pytest.mark.parametrize("beta", [2, 1])
    def test_updates_with_imputation_match_reference(self, beta):
        X_missing = sp.csr_array(np.where(MASK, X * (X > 0.5), np.nan))
        backends = []
        for create_matrix in (self.create_matrix, create_reference_matrix):
            problem = create_problem(create_matrix, X_missing, beta, missing="ignore")
            layout = Layout(FLOAT64, transposed=self.transposed, imputes_missing=True)
            backends.append(backend := create_backend(problem, layout, FitContext()))
            backend.set_factors(W, H)
            backend.run_updates(UpdateRule.MULTIPLICATIVE, 2)
        assert_same_factors(*backends)
        assert backends[0].compute_loss() == pytest.approx(backends[1].compute_loss(), rel=1e-9)

    @pytest.mark.parametrize("case", ["kl", "sparse frobenius"])
    def test_scaled_axes_match_scaled_data(self, case):
        backend, reference = self.create_backends(case)
        row_scales, column_scales = (np.linspace(0.2, 1, length) for length in backend.shape)
        matrix = backend.problem.matrix.scale_axes(row_scales, column_scales, FLOAT64, self.transposed)
        backend = create_backend(backend.problem._replace(matrix=matrix), backend.layout, FitContext())
        backend.set_factors(W, H)
        reference.A *= np.outer(row_scales, column_scales)
        for instance in (backend, reference):
            instance.run_updates(UpdateRule.MULTIPLICATIVE, 2)
        assert_same_factors(backend, reference)

    @pytest.mark.parametrize("case", ["missing", "unstored", "row weights"])
    def test_observed_entries_are_counted(self, case):
        backend, reference = self.create_backends(case)
        weights = reference.weights.T if self.transposed else reference.weights
        sample_counts, feature_counts, weight_sum = backend.problem.matrix.count_observed()
        np.testing.assert_array_equal(sample_counts, np.count_nonzero(weights, axis=1))
        np.testing.assert_array_equal(feature_counts, np.count_nonzero(weights, axis=0))
        assert weight_sum == pytest.approx(weights.sum())

    @pytest.mark.parametrize("case", ["frobenius", "kl"])
    def test_accelerated_solver_stops_with_reference(self, case):
        actual, expected = (
            backend.run_accelerated_solver(200, 1e-3) for backend in self.create_backends(case)
        )
        assert actual[1] == expected[1] == SolverStatus.CONVERGED
        assert len(actual[0]) == len(expected[0])

    @pytest.mark.parametrize("method", ["solve_rows", "solve_activations"])
    @pytest.mark.parametrize("case", ["frobenius", "kl", "penalized frobenius", "missing"])
    def test_solved_factor_is_optimal(self, case, method):
        backend, reference = self.create_backends(case)
        assert getattr(backend, method)(500, 1e-6).converged
        getattr(reference, method)(500, 1e-6)
        actual = reference.compute_objective(backend.get_row_factor(), backend.get_column_factor())
        assert actual == pytest.approx(reference.compute_objective(*reference.factors), rel=1e-4)

    def test_snapshot_survives_iterations_and_precision_change(self):
        backend, reference = self.create_backends(precision=FLOAT32)
        snapshot = backend.save_snapshot()
        for precision in (FLOAT32, FLOAT64):
            backend.run_accelerated_solver(2, 0)
            expected = backend.get_row_factor()
            backend.set_precision(precision)
            np.testing.assert_array_equal(backend.get_row_factor(), expected)
            backend.restore_snapshot(snapshot)
            assert_same_factors(backend, reference, 1e-6)
        assert backend.get_row_factor().dtype == backend.layout.precision == FLOAT64

    def test_component_operations_match_reference(self):
        backends = self.create_backends("kl")
        for backend in backends:
            backend.run_updates(UpdateRule.MULTIPLICATIVE, 1)
            backend.scale_components(np.array([1, 2, 3, 0.5]), np.array([4, 1, 0.1, 2]))
            backend.replace_component(1, backend.shape[0] - 2, np.linspace(0, 1, backend.shape[1]))
        for method in ("compute_moments", "compute_component_maxima", "compute_column_sums"):
            np.testing.assert_allclose(*(getattr(backend, method)() for backend in backends), rtol=1e-10)
        for backend in backends:  # statistics from before the changes must not be used
            backend.run_updates(UpdateRule.MULTIPLICATIVE, 1)
        assert_same_factors(*backends)

    @pytest.mark.parametrize("case", ["sparse frobenius", "missing", "row weights", "feature weights"])
    def test_worst_rows_have_their_residuals(self, case):
        backend, reference = self.create_backends(case)
        indices, residuals = find_worst_rows(backend, 5)
        np.testing.assert_array_equal(indices, np.argsort(-reference.compute_row_losses())[:5])
        expected = (reference.A - reference.row_factor @ reference.column_factor.T) * (reference.weights > 0)
        assert_close(residuals, expected[indices], 1e-12)

    @pytest.mark.parametrize("case", ["frobenius", "sparse frobenius", "missing"])
    def test_projector_matches_reference(self, case):
        random = np.random.default_rng(0)
        basis, rotation = random.normal(size=(X.shape[not self.transposed], 5)), random.normal(size=(5, 3))
        results = []
        for create_matrix in (self.create_matrix, create_reference_matrix):
            projector = self.create_projector(case, create_matrix)
            results.append(
                [
                    *projector.project(basis),
                    projector.compute_left_vectors(rotation),
                    projector.compute_signed_squares(rotation),
                    projector.compute_squared_row_norms(rotation, np.abs(rotation[:2])),
                ]
            )
        for actual, expected in zip(*results, strict=True):
            assert_close(actual, expected, 1e-12)

    @pytest.mark.parametrize("case", ["frobenius", "kl", "penalized frobenius"])
    def test_default_solver_reaches_reference_error(self, case):
        actual, expected = (
            fit_factors(get_solver("auto"), create_problem(create_matrix, **CASES[case]), FitContext(1, 0))
            for create_matrix in (self.create_matrix, create_reference_matrix)
        )
        assert actual.reconstruction_error == pytest.approx(expected.reconstruction_error, rel=1e-3)
