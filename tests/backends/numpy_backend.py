"""A backend in plain NumPy and float64: the reference for the contract suite."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

from fastnmf._backends import register_backend
from fastnmf._backends.protocol import Snapshot
from fastnmf._core_types import ActivationResult, UpdateOrder, UpdateRule
from fastnmf._problem.matrix import InputMatrix

from ..reference import compute_entry_losses, to_dense
from .reference_solver import run_accelerated_solver, update_hals

# The side of the row factor is 0, and that of the column factor is 1.
UPDATED_SIDES = {
    UpdateOrder.ROWS_THEN_COLUMNS: (0, 1),
    UpdateOrder.COLUMNS_THEN_ROWS: (1, 0),
    UpdateOrder.ROWS_ONLY: (0,),
    UpdateOrder.COLUMNS_ONLY: (1,),
}


class NumpyMatrix(InputMatrix):
    """Selects `NumpyBackend`."""


def scale_matrix(matrix, data_scale, transposed):
    """Return the oriented, scaled X and weights. Entries that are not observed are 0 in both."""
    X = to_dense(matrix.X) * (np.outer(*matrix.axis_scales) if matrix.axis_scales else 1)
    weights = np.where(np.isnan(X), 0, 1 if matrix.weights is None else matrix.weights / matrix.max_weight)
    if matrix.ignores_unstored:
        weights = weights * to_dense(
            sp.csr_array((np.ones(matrix.X.nnz), matrix.X.tocoo().coords), matrix.shape)
        )
    A = np.where(weights > 0, X / data_scale, np.outer(*matrix.axis_fills) if matrix.axis_fills else 0)
    return (A.T, weights.T) if transposed else (A, weights)


class NumpyBackend:
    def __init__(self, problem, layout, context):
        self.problem, self.layout, self.context = problem, layout, context
        self.A, self.weights = scale_matrix(problem.matrix, layout.data_scale, layout.transposed)
        self.shape, self.beta = self.A.shape, problem.config.loss.beta
        self.factors = [np.zeros((length, problem.rank)) for length in self.shape]
        self.penalties = layout.orient(*layout.scale_penalties(problem))
        self.fixed_counts = layout.orient(0, problem.fixed_count)
        self.permutations = [range(problem.rank)] * 2
        self.W_side, self.H_side = layout.orient(0, 1)

    row_factor = property(lambda self: self.factors[0])
    column_factor = property(lambda self: self.factors[1])

    def compute_gradient_terms(self, side, factor, fixed_factor):
        """Return the numerator and the denominator of the loss's gradient in `factor`."""
        A, weights = (self.A.T, self.weights.T) if side else (self.A, self.weights)
        product = np.maximum(factor @ fixed_factor.T, 1e-100)
        if self.layout.imputes_missing:
            A, weights = product + weights * (A - product), 1
        numerator = (weights * A * product ** (self.beta - 2)) @ fixed_factor
        denominator = (weights * product ** (self.beta - 1)) @ fixed_factor
        strength, mean = self.layout.prior
        return (
            numerator + strength * mean * fixed_factor.sum(axis=0),
            denominator + strength * product @ fixed_factor,
        )

    def compute_entry_losses(self, row_factor, column_factor):
        A = np.where(self.weights > 0, self.A, 1)
        return self.weights * compute_entry_losses(A, row_factor @ column_factor.T, self.beta)

    def compute_objective(self, *factors):
        penalties = (penalty.compute_value(F) for penalty, F in zip(self.penalties, factors, strict=True))
        strength, mean = self.layout.prior
        prior = strength * np.square(factors[0] @ factors[1].T - mean).sum() / 2
        return self.compute_entry_losses(*factors).sum() + sum(penalties) + prior

    def set_factors(self, W, H):
        if W is not None:
            self.factors[self.W_side] = to_dense(W) * self.layout.component_scale / self.layout.data_scale
        self.factors[self.H_side] = to_dense(H).T / self.layout.component_scale

    def get_components(self):
        return self.factors[self.H_side].T.copy()

    def get_scaled_components(self, component_scales):
        return component_scales[:, None] * self.get_components()

    def compute_component_norms(self):
        return np.linalg.norm(self.get_components(), axis=1)

    def get_activations(self, component_scales=None):
        W = self.factors[self.W_side] * self.layout.data_scale
        return (W if component_scales is None else W / component_scales).astype(self.problem.matrix.dtype)

    def set_row_factor(self, values):
        self.factors[0] = np.broadcast_to(values, self.row_factor.shape).astype(float)

    def get_row_factor(self, indices=None):
        return self.row_factor.copy() if indices is None else self.row_factor[indices]

    def set_column_factor(self, values):
        self.factors[1] = values.astype(float)

    def get_column_factor(self):
        return self.column_factor.copy()

    def save_snapshot(self):
        return Snapshot(*map(np.copy, self.factors))

    def restore_snapshot(self, snapshot):
        self.factors = list(map(np.copy, snapshot))

    def set_precision(self, precision):
        self.layout = self.layout._replace(precision=precision)

    def set_prior(self, prior):
        self.layout = self.layout._replace(prior=prior)

    def compute_column_sums(self):
        return self.column_factor.sum(axis=0)

    def compute_moments(self):
        return tuple(np.array([F.sum(axis=0), (F * F).sum(axis=0)]) for F in self.factors)

    def compute_component_maxima(self):
        return tuple(F.max(axis=0) for F in self.factors)

    def scale_components(self, row_scales, column_scales):
        self.factors = [self.row_factor * row_scales, self.column_factor * column_scales]

    def replace_component(self, component, row_index, column_values):
        self.row_factor[:, component] = np.arange(self.shape[0]) == row_index
        self.column_factor[:, component] = column_values

    def set_permutations(self, permutations):
        self.permutations = permutations

    def run_updates(
        self, rule, max_iter, order=UpdateOrder.ROWS_THEN_COLUMNS, *, exponent=1, violation_threshold=-1
    ):
        for iteration_count in range(1, max_iter + 1):
            violation = sum(
                self.update_factor(rule, side, exponent, permutation)
                for side, permutation in zip(UPDATED_SIDES[order], self.permutations, strict=False)
            )
            if violation <= violation_threshold:
                return iteration_count, violation
        return max_iter, violation

    def update_factor(self, rule, side, exponent, permutation):
        F, G, penalty = self.factors[side], self.factors[1 - side], self.penalties[side]
        numerator, denominator = self.compute_gradient_terms(side, F, G)
        if rule == UpdateRule.HALS:
            self.factors[side], violation = update_hals(
                F, numerator, G.T @ G, penalty, permutation, self.fixed_counts[side]
            )
            return violation
        denominator += penalty.l1 + penalty.l2 * F
        ratios = numerator / np.where(denominator > 0, denominator, 1)
        ratios[:, : self.fixed_counts[side]] = 1
        self.factors[side] = F * ratios**exponent
        return 0.0

    def run_accelerated_solver(self, max_iter, tol):
        history, status, self.factors = run_accelerated_solver(self, max_iter, tol)
        return history, status

    def solve_rows(self, max_iter, tol, *, warm_start=False):
        return self.solve_factor(0, warm_start)

    def solve_activations(self, max_iter, tol, *, warm_start=False):
        return self.solve_factor(self.W_side, warm_start)

    def solve_factor(self, side, warm_start):
        """Solve with L-BFGS-B, which shares nothing with the compiled row solver."""
        shape, fixed_factor, penalty = self.factors[side].shape, self.factors[1 - side], self.penalties[side]

        def compute_objective_and_gradient(values):
            F = values.reshape(shape)
            numerator, denominator = self.compute_gradient_terms(side, F, fixed_factor)
            objective = self.compute_objective(*((fixed_factor, F) if side else (F, fixed_factor)))
            return objective, (denominator - numerator + penalty.l1 + penalty.l2 * F).ravel()

        initial = (
            self.factors[side]
            if warm_start
            else np.full(shape, self.A.mean() / fixed_factor.mean() / shape[1])
        )
        result = minimize(
            compute_objective_and_gradient,
            initial.ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=[(1e-9, None)] * initial.size,
            options={"ftol": 1e-13, "gtol": 1e-9},
        )
        self.factors[side] = result.x.reshape(shape)
        return ActivationResult(result.nit, 0, self.compute_loss(), np.nan)

    def compute_loss(self, order=UpdateOrder.ROWS_THEN_COLUMNS):
        return self.compute_row_losses().sum()

    def compute_row_losses(self):
        return self.compute_entry_losses(*self.factors).sum(axis=1)


class NumpyProjector:
    def __init__(self, matrix, sketch_size, precision, transposed, context):
        self.A = scale_matrix(matrix, matrix.max_value or 1.0, transposed)[0]

    def project(self, basis):
        self.Y = self.A @ basis
        return self.A.T @ self.Y, self.Y.T @ self.Y

    def compute_left_vectors(self, rotation):
        return self.Y @ rotation

    def compute_signed_squares(self, rotation):
        return np.array([(np.maximum(sign * self.Y @ rotation, 0) ** 2).sum(axis=0) for sign in (1, -1)])

    def compute_squared_row_norms(self, rotation, scales):
        return scales**2 @ (self.Y @ rotation).T ** 2


register_backend(NumpyMatrix, NumpyBackend, NumpyProjector)
