# The state of the activation solver, which finds each row f of F for a fixed G. docs/transform.md has the
# method.

# The remaining decrease that is accepted, in units of tol * objective.
cdef const double ROW_TOLERANCE_SCALE = 3
# A row that fits almost exactly is measured against this multiple of tol^2 * data_norm, or against rounding.
cdef const double EXACT_FIT_SCALE = 100
cdef const double EXACT_FIT_EPSILONS = 4
# Of the threshold: so small that its rate need not be known.
cdef const double NEGLIGIBLE_DECREASE_FRACTION = 0.05

cdef enum RowStatus:
    ROW_PENDING, ROW_CONVERGED, ROW_UNCONVERGED

cdef struct ComponentGeometry:
    # What all rows share. The profile c is the sum of the components, each scaled to sum to 1.
    real* uniform_row  # the f for which f G^T = c, [rank]
    real* profile  # c, [column_count], zero-padded to whole panels
    bint has_uncovered_columns  # c has a zero, and the loss there would hide every other term
    real* peak_fractions  # the largest entry of each component over its sum, [rank]; only for beta < 1
    # The Hessian at `uniform_row` where X = c is G^T diag(c^(beta - 2)) G.
    real* profile_curvatures  # its diagonal, [rank]
    real* profile_denominators  # its product with `uniform_row`, [rank]
    FactorView correlations  # only a Gram matrix: that Hessian, scaled to a unit diagonal
    real* squares  # of G's entries, in panels; only for the dense pass
    real min_pivot  # of the correlations' LDL^T factorization: near their smallest eigenvalue

cdef struct BlockResult:
    Py_ssize_t iteration_count, unconverged_count

cdef struct ActivationJob:
    EngineState* state
    ComponentGeometry geometry
    bint is_quadratic, is_kullback_leibler
    bint has_unmasked_nan  # X may contain NaN, although `state.matrix` has no weights
    Py_ssize_t max_iter
    double tol
    real relative_tolerance, exact_fit_fraction
    bint warm_start
    bint uses_row_priors  # each row's prior follows from its entries; otherwise `prior` is that of all rows
    Prior prior
    real* thread_memory  # [thread_count, thread_memory_size]
    Py_ssize_t thread_memory_size
    BlockResult* block_results  # out: [block_count]
    double* panel_sums  # out: the loss and the data norm of each panel of rows, [panel_count, 2]

cdef struct RowValues:
    # One value for each active row. They move with the row.
    real[BLOCK_ROWS] objectives, losses, data_norms  # at `current`
    real[BLOCK_ROWS] decreases  # of the objective, in the last step
    real[BLOCK_ROWS] prior_strengths, prior_means
    # HALS: consecutive steps that decreased the objective. Newton: a NewtonStage. LOG_MOMENTUM: the step
    # scale.
    real[BLOCK_ROWS] stages

cdef struct RowResults:
    # One value for each row of the block, in the order of X.
    uint8_t[BLOCK_ROWS] statuses
    real[BLOCK_ROWS] objectives, losses, data_norms
    real[BLOCK_ROWS] prior_strengths, prior_means

cdef struct RowBlock:
    # One thread's block of rows. The active rows are the first `workspace.row_count`.
    const ActivationJob* job
    ThreadWorkspace* workspace
    Py_ssize_t row_count, rank
    Py_ssize_t iteration_count  # of the slowest row
    bint has_moved_entries  # the packed entries are no longer in the order of X
    bint has_priors
    bint is_restart  # a cold start favors `restart_component`, and a row keeps its result unless it improves
    Py_ssize_t restart_component
    RowValues values
    RowResults results
    # Each [block_panels, rank, PANEL_ROWS]:
    real* current  # the best iterate
    real* trial  # the next point to evaluate, or the previous iterate for extrapolation
    # The derivatives of one panel of rows, each [rank, PANEL_ROWS]. The gradient is denominators -
    # numerators.
    real* numerators
    real* denominators
    real* curvatures  # the Hessian's diagonal
    real* hessians  # entry (a, b <= a) is line a (a + 1) / 2 + b: [rank (rank + 1) / 2, PANEL_ROWS]
    real* steps  # workspace: [3, rank, PANEL_ROWS]
    real* entry_tiles  # workspace: [ENTRY_TILE_COUNT, PANEL_ROWS, PANEL_ROWS]
    real* row_major_values  # workspace of the sparse pass: [4 PANEL_ROWS + rank, padded_rank]
    NnlsProblem nnls

cdef enum:  # indices into `entry_tiles`
    VALUE_TILE, WEIGHT_TILE, NUMERATOR_TILE, DENOMINATOR_TILE, CURVATURE_TILE, ENTRY_TILE_COUNT


cdef inline real* take_values(real* memory, Py_ssize_t* offset, Py_ssize_t count) noexcept nogil:
    """Return `count` values of `memory` from `offset` on, and advance it to the next cache line after
    them."""
    cdef real* values = NULL if memory == NULL else memory + offset[0]
    offset[0] += round_up(count, MAX_LANES)
    return values


cdef Py_ssize_t assign_block_memory(RowBlock* block, const EngineState* state, real* memory) noexcept nogil:
    """Point the block's workspaces into `memory`, and return their size. NULL only measures."""
    cdef Py_ssize_t rank = state.row_factor.rank, panel_size = state.row_factor.rank * PANEL_ROWS, offset = 0
    block.rank = rank
    block.current = take_values(memory, &offset, state.block_panels * panel_size)
    block.trial = take_values(memory, &offset, state.block_panels * panel_size)
    block.numerators = take_values(memory, &offset, panel_size)
    block.denominators = take_values(memory, &offset, panel_size)
    block.curvatures = take_values(memory, &offset, panel_size)
    block.steps = take_values(memory, &offset, 3 * panel_size)
    block.entry_tiles = take_values(memory, &offset, ENTRY_TILE_COUNT * PANEL_ROWS * PANEL_ROWS)
    block.row_major_values = take_values(
        memory, &offset, (4 * PANEL_ROWS + rank) * state.row_factor.padded_rank
    )
    block.nnls = make_nnls_problem(take_values(memory, &offset, count_nnls_values(rank)), rank)
    block.hessians = take_values(memory, &offset, rank * (rank + 1) // 2 * PANEL_ROWS)
    return offset


cdef inline real* get_entry_tile(const RowBlock* block, int tile_index) noexcept nogil:
    return block.entry_tiles + tile_index * PANEL_ROWS * PANEL_ROWS


cdef inline real* get_hessian_line(const RowBlock* block, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return block.hessians + (a * (a + 1) // 2 + b) * PANEL_ROWS


cdef inline real get_gram_entry(const FactorView* factor, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return factor.gram_diagonal[a] if a == b else factor.gram_off_diagonal[a * factor.rank + b]


cdef inline void fill_panel_lines(
    real* panel,         # out: [line_count, PANEL_ROWS]
    const real* values,  # in: the value of each line, [line_count]
    Py_ssize_t line_count,
) noexcept nogil:
    cdef Py_ssize_t line, vector_index
    for line in range(line_count):
        for vector_index in range(PANEL_ROWS // LANES):
            store(panel + line * PANEL_ROWS + vector_index * LANES, splat(values[line]))


cdef inline bint may_have_priors(const ActivationJob* job) noexcept nogil:
    if job.uses_row_priors:
        return job.has_unmasked_nan or is_weighted(job.state.matrix)
    return job.prior.strength > 0


cdef inline real compute_threshold(const ActivationJob* job, real objective, real data_norm) noexcept nogil:
    """Return the remaining decrease of a row's objective that counts as convergence."""
    return job.relative_tolerance * (fabs(objective) + job.exact_fit_fraction * data_norm)


cdef inline NnlsTolerance make_nnls_tolerance(
    const ActivationJob* job, vec objective, vec data_norm
) noexcept nogil:
    """A decrease below (rank * EPSILON)^2 * data_norm is the rounding error of the gradient."""
    cdef real relative = NEGLIGIBLE_DECREASE_FRACTION * job.relative_tolerance
    cdef real rounding = job.state.row_factor.rank * EPSILON
    return NnlsTolerance(
        objective, splat(relative * job.exact_fit_fraction + rounding * rounding) * data_norm, relative
    )
