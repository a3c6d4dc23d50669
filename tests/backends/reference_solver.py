"""The default solver's iterations in plain NumPy and float64, as docs/algorithms.md states them.

Each update changes a factor F in A ~ F G^T, for a fixed G. The loss's gradient is denominator - numerator.
"""

import math

import numpy as np

from fastnmf._backends.cpu_engine import get_shuffled_permutations
from fastnmf._core_types import SolverStatus

TINY = np.finfo(np.float64).tiny
WINDOW = 5


def compute_log_ratio(a, b):
    """Return (a - b) / (a + b), which is about log(a / b) / 2."""
    return (a - b) / np.maximum(a + b, TINY)


def update_hals(F, numerator, gram, penalty, permutation, fixed_count):
    """Minimize over each component in turn. Return the new F and the KKT violation."""
    F, violation = F.copy(), 0.0
    for k in permutation:
        curvature = gram[k, k] + penalty.l2
        if k >= fixed_count:
            residual = numerator[:, k] - penalty.l1 - np.delete(F, k, axis=1) @ np.delete(gram[k], k)
            gradient = curvature * F[:, k] - residual
            violation += np.abs(np.where(F[:, k] > 0, gradient, np.minimum(gradient, 0))).sum()
            if curvature > 0:
                F[:, k] = np.maximum(residual / curvature, 0)
    return F, violation


def update_log_momentum(F, previous, numerator, denominator, penalty, fixed_count, schedule):
    """Take a heavy-ball step in log F, then give each row the size that a multiplicative update would."""
    momentum, step_size, reactivation_rate = schedule
    result, rank = F.copy(), F.shape[1]
    F, previous, numerator, denominator = (a[:, fixed_count:] for a in (F, previous, numerator, denominator))
    denominator = np.maximum(denominator + penalty.l1 + penalty.l2 * F, TINY)
    numerator_sum = (F * numerator).sum(axis=1, keepdims=True)
    denominator_sum = (F * denominator).sum(axis=1, keepdims=True)
    log_ratio = compute_log_ratio(numerator, denominator)
    step = momentum * compute_log_ratio(F, previous)
    step *= np.where(step * log_ratio > 0, 1, 0.6)
    preconditioner = 1 + numerator_sum / np.maximum(numerator_sum + 6 * rank * F * denominator, TINY)
    step = np.clip(step + step_size * preconditioner * log_ratio, -0.4, 0.4)
    lower_bound = reactivation_rate * numerator_sum * log_ratio / denominator
    updated = np.where(numerator > 0, np.maximum(F * (1 + step) / (1 - step), lower_bound), 0)
    if penalty.l1:
        updated[updated < -lower_bound] = 0
    ridge = penalty.l2 * (F * F).sum(axis=1, keepdims=True) / np.maximum(denominator_sum, TINY)
    updated_sum = (updated * denominator).sum(axis=1, keepdims=True)
    scale = (numerator_sum + ridge * denominator_sum) / np.maximum((1 + ridge) * updated_sum, TINY)
    result[:, fixed_count:] = updated * scale
    return result


def generate_hals_iterates(backend):
    """Yield (objective, data norm, row factor, column factor) of extrapolated HALS."""
    A, F, G = backend.A, backend.row_factor, backend.column_factor
    rank, previous_G = G.shape[1], np.zeros_like(G)
    permutations, permutation_index = get_shuffled_permutations(rank), 0
    work = A.size * (rank + 4)
    affordable_counts = [
        int(np.clip(1.5 + fraction * work / (length * rank**2), 2, 8))
        for fraction, length in zip((1, 0.5), A.shape, strict=True)
    ]
    inner_counts = list(affordable_counts)
    momentum, max_momentum, previous_objective, applied_momentum = 0.5, 1.0, math.inf, 0.0

    def update_factor(side, factor, fixed_factor, first_index):
        numerator, gram = (A.T if side else A) @ fixed_factor, fixed_factor.T @ fixed_factor
        for index in range(first_index, first_index + inner_counts[side]):
            permutation = permutations[index % len(permutations)]
            factor, _ = update_hals(
                factor, numerator, gram, backend.penalties[side], permutation, backend.fixed_counts[side]
            )
        return factor

    while True:
        directions = G / np.maximum(np.linalg.norm(G, axis=0), TINY)
        coherence = 2 * np.square(np.triu(directions.T @ directions, 1)).sum() / rank
        inner_counts[0] = min(affordable_counts[0], int(2 + 2 * coherence))
        permutation_index += sum(inner_counts)
        F = update_factor(0, F, G, permutation_index)
        plain_G = update_factor(1, G, F, permutation_index + inner_counts[0])
        objective = backend.compute_objective(F, plain_G)
        yield objective, (A * A).sum(), F, plain_G
        if objective <= previous_objective:
            G = np.maximum(plain_G + applied_momentum * (plain_G - previous_G), 0)
            momentum, max_momentum = min(max_momentum, 1.05 * momentum), min(1.0, 1.01 * max_momentum)
        else:
            G, momentum, max_momentum = plain_G, momentum / 2, momentum
        previous_G, previous_objective, applied_momentum = plain_G, objective, momentum


def generate_log_momentum_iterates(backend):
    """Yield (objective, data norm, row factor, column factor). An increase of the objective is undone."""
    current = best = backend.row_factor, backend.column_factor
    best_objective, accepted_count, step_size, reactivation_rate = math.inf, 0.0, 2.5, 0.04
    while True:
        (F, G), objective = current, backend.compute_objective(*current)
        schedule = min(0.8, accepted_count / (accepted_count + 4)), step_size, reactivation_rate
        gradient = backend.compute_gradient_terms(0, F, G)
        data_norm = (F * gradient[0]).sum()
        F = update_log_momentum(
            F, best[0], *gradient, backend.penalties[0], backend.fixed_counts[0], schedule
        )
        gradient = backend.compute_gradient_terms(1, G, F)
        G = update_log_momentum(
            G, best[1], *gradient, backend.penalties[1], backend.fixed_counts[1], schedule
        )
        yield objective, data_norm, *current
        if objective <= best_objective or current is best:
            best_objective, best, current = min(best_objective, objective), current, (F, G)
            accepted_count, step_size = accepted_count + 1, min(2.5, 1.03 * step_size)
        else:
            current, accepted_count = best, accepted_count / 2
            step_size, reactivation_rate = 0.75 * step_size, reactivation_rate / 4


def has_converged(history, data_norm, tol):
    """The last WINDOW decreases, within 3 WINDOW iterations, lowered sqrt(relative error) by <= 10 tol."""
    recent = np.array(history[-3 * WINDOW - 1 :])
    decreases = np.flatnonzero(np.diff(recent) < 0)
    if len(decreases) < WINDOW and len(recent) <= 3 * WINDOW:
        return False
    first = recent[decreases[-WINDOW] if len(decreases) >= WINDOW else 0]
    root_errors = (2 * np.maximum([first, recent[-1]], 0) / data_norm) ** 0.25
    return tol > 0 and root_errors[0] - root_errors[1] <= 10 * tol


def run_accelerated_solver(backend, max_iter, tol):
    """Return the lowest objective up to each iteration, the status, and the best factors."""
    generate_iterates = (
        generate_hals_iterates if backend.problem.is_quadratic else generate_log_momentum_iterates
    )
    history, status, stall_count = [], SolverStatus.MAX_ITER_REACHED, 0
    for objective, data_norm, *factors in generate_iterates(backend):
        if not history or objective <= history[-1]:
            best_objective, best_factors = objective, factors
        root_error = (2 * max(best_objective, 0) / data_norm) ** 0.25
        required_decrease = data_norm * (root_error + 10 * tol) ** 4 / 2 - best_objective
        is_stalled = tol > 0 and history and abs(objective - history[-1]) < required_decrease / 10
        stall_count = stall_count + 1 if is_stalled else 0
        history.append(best_objective)
        if stall_count == 2 or has_converged(history, data_norm, tol):
            status = SolverStatus.CONVERGED
        if status == SolverStatus.CONVERGED or len(history) == max_iter:
            break
    return np.array(history), status, best_factors
