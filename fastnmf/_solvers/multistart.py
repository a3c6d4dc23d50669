"""The search for a good local minimum among candidate initializations.

The candidates are screened by a few iterations on the surrogate, and the best is run to convergence. Where
the objective is likely to have many minima and iterations are cheap, the search then restarts: from the
other candidates, from replacements of the weakest components, and from random factors.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from .._backends import Backend, Snapshot
from .._initialization.candidates import (
    MAX_SEPARABLE_ERROR,
    Sketch,
    compute_pure_column_factor,
    compute_pure_row_factor,
    compute_varimax_factor,
)
from .._initialization.nndsvd import compute_nndsvd_column_factor
from .._initialization.random import draw_column_factor
from .._problem.matrix import Array
from .components import propose_replacement
from .prior import calibrate_prior
from .refinement import CandidateRefiner

_SCREENING_ITERATIONS = 2
_MAX_REFINED_RATIO = 1.03  # of a screened objective to the best; a worse candidate rarely ends lower
_MAX_REFINED_CANDIDATES = 2
# Tolerances at a relative error of 1. They are multiplied by its root, which makes them relative decreases.
_COARSE_TOL = 3e-4  # ranks minima
_TOL = 1.5e-4
_FINE_TOL = 5e-5  # where iterations are cheap, or must get past a saddle point
_MIN_TOL_ERROR = 0.01
# Relative errors of the SVD, or of the surrogate's fit.
_MAX_SMOOTH_ERROR = 0.5  # above it, the minima differ in what they leave unexplained
_MAX_SMOOTH_ZERO_FRACTION = 0.25  # above it, the minima differ in how they group the zeros
# Costs in multiply-adds.
_MAX_CHEAP_ITERATION_COST = 1e7
_MAX_SEARCH_ITERATION_COST = 1.5e6
_SEARCH_BUDGET = 2e8  # a few milliseconds
_MAX_RESTARTS = 40  # plus two for each component
_MIN_IMPROVEMENT = 0.003  # relative; closer objectives count as the same minimum
# Consecutive restarts without an improvement that end the search.
_MAX_QUADRATIC_FAILURES = 4
_MAX_FAILURES = 12
_MAX_RANDOM_INIT_FAILURES = 2  # at any size: a random initialization often misses a weak component
_RANDOM_RESTART_INTERVAL = 3
_AVERAGED_ROW_COUNT = 32  # of every other replacement, where replacements are the only restarts
_NEGLIGIBLE_OBJECTIVE = 1e-9  # relative to the surrogate's squared norm

type _Method = Callable[[Backend, Sketch], Array]  # computes the free components of a candidate
type _Start = Callable[[], None]  # sets the factors of the refiner's backend


def run_multistart(
    refiner: CandidateRefiner,
    init: str | None,
    sketch: Sketch | None,
    generator: np.random.Generator,
    *,
    is_sample: bool,
) -> None:
    """Leave the best factors in `refiner.backend`. `sketch` is None for a random initialization."""
    backend, statistics = refiner.backend, refiner.statistics
    cost = _estimate_iteration_cost(backend)
    is_cheap = is_sample or cost <= _MAX_CHEAP_ITERATION_COST
    is_multimodal = (cost <= _MAX_SEARCH_ITERATION_COST and not is_sample) and (
        refiner.tol_scale < 1
        or statistics.relative_error > _MAX_SMOOTH_ERROR
        or statistics.zero_fraction > _MAX_SMOOTH_ZERO_FRACTION
    )
    tol = _scale_tol(refiner, _FINE_TOL if is_sample or sketch is None else _TOL)
    if sketch is None:
        _start_from_random_init(refiner, generator)
        starts = []
    else:
        methods = _select_methods(refiner, init, generator, is_cheap=is_cheap, is_multimodal=is_multimodal)
        start, *starts = _screen_candidates(refiner, methods, sketch, tol, is_cheap and not is_multimodal)
        start()
    if not is_sample:
        calibrate_prior(backend, partial(refiner.iterate, backend, tol))
    if sketch is None or is_multimodal:
        max_failures = _MAX_QUADRATIC_FAILURES if backend.problem.is_quadratic else _MAX_FAILURES
        min_failures = _MAX_RANDOM_INIT_FAILURES if sketch is None else 0
        failure_range = min_failures, max_failures if is_multimodal and init is None else min_failures
        budget = _SEARCH_BUDGET / cost
        _search_lower_minimum(
            refiner, starts, generator, tol, budget, failure_range, draws_randomly=init is None
        )
    elif is_cheap:
        refiner.iterate(backend, tol if is_sample else _scale_tol(refiner, _FINE_TOL))


def _scale_tol(refiner: CandidateRefiner, tol: float) -> float:
    return tol * math.sqrt(max(refiner.statistics.relative_error, _MIN_TOL_ERROR))


def _estimate_iteration_cost(backend: Backend) -> float:
    matrix, rank = backend.problem.matrix, backend.problem.rank
    return rank * (matrix.product_cost + rank * sum(matrix.shape))


def _select_methods(
    refiner: CandidateRefiner,
    init: str | None,
    generator: np.random.Generator,
    *,
    is_cheap: bool,
    is_multimodal: bool,
) -> list[_Method]:
    compute_nndsvd_factor = partial(compute_nndsvd_column_factor, init=init, generator=generator)
    error = refiner.statistics.relative_error
    if init:
        return [compute_nndsvd_factor]
    if refiner.problem.rank == 1:
        return [compute_varimax_factor]
    methods: list[_Method] = [
        compute_varimax_factor,
        compute_pure_column_factor,
        compute_pure_row_factor,
        compute_nndsvd_factor,
    ]
    if is_multimodal:
        return methods
    if error <= MAX_SEPARABLE_ERROR:
        return methods[:3]
    return methods[: 2 if is_cheap and error <= _MAX_SMOOTH_ERROR else 1]


def _screen_candidates(
    refiner: CandidateRefiner, methods: list[_Method], sketch: Sketch, tol: float, refines_best: bool
) -> list[_Start]:
    """Return a start from each method's candidate, the most promising first."""
    surrogate = refiner.surrogate.backend

    def set_candidate(compute_factor: _Method) -> None:
        factor = compute_factor(surrogate, sketch)
        refiner.set_candidate(factor, solve_rows=compute_factor is not compute_varimax_factor)

    def resume_candidate(snapshot: Snapshot) -> None:
        surrogate.restore_snapshot(snapshot)
        refiner.leave_surrogate(tol)

    if len(methods) == 1:
        set_candidate(methods[0])
        return [partial(refiner.leave_surrogate, tol)]
    screened = []
    for index, compute_factor in enumerate(methods):
        set_candidate(compute_factor)
        screened.append(
            (refiner.iterate(surrogate, tol, _SCREENING_ITERATIONS), index, surrogate.save_snapshot())
        )
    screened.sort()
    if refines_best and screened[1][0] <= _MAX_REFINED_RATIO * screened[0][0]:
        for position, (_, index, snapshot) in enumerate(screened[:_MAX_REFINED_CANDIDATES]):
            surrogate.restore_snapshot(snapshot)
            objective = refiner.iterate(surrogate, _scale_tol(refiner, _COARSE_TOL))
            screened[position] = objective, index, surrogate.save_snapshot()
    return [partial(resume_candidate, snapshot) for _, _, snapshot in sorted(screened)]


def _draw_factor(refiner: CandidateRefiner, generator: np.random.Generator) -> Array:
    factor = draw_column_factor(refiner.backend.shape[1], refiner.problem.rank, generator)
    return factor * refiner.margins.columns[:, None] if refiner.margins else factor


def _start_from_draw(refiner: CandidateRefiner, factor: Array) -> None:
    """Skip the surrogate. Under a penalty, keep the current scale of the column factor."""
    if refiner.problem.config.is_penalized:
        factor *= refiner.backend.get_column_factor()[:, refiner.free].mean() / factor.mean()
    refiner.start_fit(factor)


def _start_from_random_init(refiner: CandidateRefiner, generator: np.random.Generator) -> None:
    """A surrogate that fits badly would only lead independent restarts to the same minimum."""
    factor = _draw_factor(refiner, generator)
    refiner.set_candidate((factor * refiner.surrogate.column_scales)[:, refiner.free], solve_rows=False)
    refiner.leave_surrogate(_TOL)
    if refiner.relative_error > _MAX_SMOOTH_ERROR and not refiner.problem.config.loss.is_frobenius:
        _start_from_draw(refiner, factor)


def _search_lower_minimum(
    refiner: CandidateRefiner,
    starts: list[_Start],
    generator: np.random.Generator,
    tol: float,
    budget: float,
    failure_range: tuple[int, int],
    *,
    draws_randomly: bool,
) -> None:
    """Converge, and try other starts until `failure_range[1]` in a row fail, or `[0]` beyond the budget."""
    backend = refiner.backend
    best_objective, best = refiner.iterate(backend, tol), backend.save_snapshot()
    negligible_objective = _NEGLIGIBLE_OBJECTIVE * refiner.statistics.squared_norm * refiner.tol_scale**4
    failure_count = replacement_count = 0
    for index in range(_MAX_RESTARTS + 2 * refiner.problem.rank):
        max_failures = failure_range[refiner.iteration_count < budget]
        if failure_count >= max_failures or best_objective <= negligible_objective:
            return
        if starts and index % 2:
            starts.pop(0)()
        elif draws_randomly and not starts and index % _RANDOM_RESTART_INTERVAL == 0:
            _start_from_draw(refiner, _draw_factor(refiner, generator))
        else:
            row_count = _AVERAGED_ROW_COUNT if not draws_randomly and replacement_count % 2 == 0 else 1
            refiner.start_fit(propose_replacement(backend, replacement_count, generator, row_count))
            replacement_count += 1
        objective = refiner.iterate(backend, tol)
        failure_count += 1
        if objective < (1 - _MIN_IMPROVEMENT) * best_objective:
            failure_count = replacement_count = 0
        if objective < best_objective:
            best_objective, best = objective, backend.save_snapshot()
        else:
            backend.restore_snapshot(best)
