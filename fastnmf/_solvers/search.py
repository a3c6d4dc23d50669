"""The default solver's initialization: a surrogate, its SVD, and a multistart on X or on a row sample."""

from .._backends import Backend, Layout, create_backend
from .._initialization.candidates import MAX_SEPARABLE_ERROR, compute_pure_row_factor, compute_sketch
from .._initialization.probe import estimate_statistics
from .._initialization.random import create_generator, resolve_init
from .._initialization.sampling import RowSample, compute_sample_size, sample_rows
from .._initialization.surrogate import compute_margins, create_surrogate, runs_hals
from .._problem.config import DEFAULT_TOL
from .multistart import run_multistart
from .refinement import CandidateRefiner

_UNSAMPLED_FLOOR = 1e-3  # relative; lets a column that the sample missed grow again


def initialize_factors(backend: Backend, tol_scale: float) -> None:
    """Set both factors of a new backend, following `config.init`. `tol_scale` multiplies each tolerance."""
    problem, generator = backend.problem, create_generator(backend.context.random_state)
    free_rank = problem.rank - problem.fixed_count
    init = resolve_init(problem.config.init, free_rank, backend.shape)
    margins = None if runs_hals(backend) else compute_margins(backend)
    surrogate = create_surrogate(backend, margins)
    sketch = None if init == "random" else compute_sketch(surrogate, free_rank, generator)
    statistics = estimate_statistics(surrogate, sketch and sketch.svd)
    sample_size = compute_sample_size(backend, sketch.svd, statistics) if sketch and init is None else 0
    refiner = CandidateRefiner(backend, surrogate, margins, statistics, tol_scale)
    if not (sketch and sample_size):
        run_multistart(refiner, init, sketch, generator, is_sample=False)
        return
    sample = sample_rows(backend, sketch, sample_size, generator.random())
    is_separable = statistics.relative_error <= MAX_SEPARABLE_ERROR
    pure_row_factor = compute_pure_row_factor(surrogate.backend, sketch) if is_separable else None
    sample_refiner = _create_sample_refiner(refiner, sample)
    sketch = compute_sketch(
        sample_refiner.surrogate, free_rank, generator, sketch.oversampled_svd.right_vectors
    )
    run_multistart(
        sample_refiner, init, sketch._replace(pure_row_factor=pure_row_factor), generator, is_sample=True
    )
    factor = sample_refiner.backend.get_column_factor()
    if problem.config.loss.is_frobenius and not runs_hals(backend):  # the surrogate is exact, and faster
        refiner.set_candidate(factor[:, refiner.free])
        refiner.leave_surrogate(DEFAULT_TOL)
    else:
        refiner.relative_error = sample_refiner.relative_error
        refiner.start_fit(factor, _UNSAMPLED_FLOOR)


def _create_sample_refiner(refiner: CandidateRefiner, sample: RowSample) -> CandidateRefiner:
    problem, layout = refiner.problem._replace(matrix=sample.matrix), refiner.backend.layout
    backend = create_backend(
        problem,
        Layout(layout.precision, 1.0, layout.component_scale, imputes_missing=problem.has_sparse_nan),
        refiner.backend.context._replace(iteration_callback=None),
    )
    margins, statistics = refiner.margins, refiner.statistics
    margins = margins and margins._replace(rows=margins.rows[sample.indices] * sample.multipliers)
    statistics = statistics._replace(squared_norm=statistics.squared_norm * sample.loss_fraction)
    return CandidateRefiner(
        backend, create_surrogate(backend, margins), margins, statistics, refiner.tol_scale
    )
