# The steps of the projected Newton method, for one panel of rows f with gradient g. Each minimizes the model
#     g . (z - f) + (z - f) . A (z - f) / 2   over   z >= min_fraction f,
# whose bound keeps f G^T positive, and writes z to the first panel of `block.steps`.

cdef const double MIN_STEP_FRACTION = 1.0 / 8
cdef const double MIN_INITIAL_FRACTION = 1.0 / 32  # of the uniform row
cdef const double RESTART_RATIO = 100  # of the favored component, without its peak, to each other one
# Newton steps only double an entry that is far too small. From this numerator / denominator on, an entry
# grows at least by the ratio's square root.
cdef const double MIN_BOOSTED_RATIO = 4
# The model decreases by half of -g . (z - f) if no bound is active, and by up to all of it otherwise.
cdef const double LINEAR_DECREASE_FRACTION = 0.6

cdef enum:
    DIAGONAL_STEP_SWEEPS = 3  # of HALS, which suffice for a model that is itself inexact
    CHEAP_SWEEP_RATIO = 4  # columns for each component, beyond which one more sweep is cheap beside the pass


cdef inline vec vsqrt(vec x) noexcept nogil:
    cdef real[MAX_LANES] lanes
    cdef int lane
    store(lanes, x)
    for lane in range(LANES):
        lanes[lane] = sqrt(lanes[lane])
    return load(lanes)


cdef inline vec compute_lower_bound(
    const RowBlock* block, vec value, Py_ssize_t offset, real fraction
) noexcept nogil:
    """A component whose numerator is 0 covers no positive entry of the row, so it may become 0."""
    return select_greater(load(block.numerators + offset), splat(0), splat(fraction) * value, splat(0))


cdef void compute_diagonal_step(
    const RowBlock* block,
    const real* panel,  # in: f, [rank, PANEL_ROWS]
    Py_ssize_t row_count,
    real min_fraction,
    real* decreases,    # out: of the model, [PANEL_ROWS]
) noexcept nogil:
    """A = S R S, for the shared correlations R and the diagonal S whose square is that of the row's Hessian.

    In the variables u = S (z - bound), all rows have the Hessian R, so HALS serves them at the speed of a
    GEMM. S is divided by its largest entry, which makes every operation exact under scaling by a power of
    two.
    """
    cdef const EngineState* state = block.job.state
    cdef const FactorView* correlations = &block.job.geometry.correlations
    cdef Py_ssize_t component, vector_index, offset, rank = block.rank
    cdef real* variables = block.steps
    cdef real* right_sides = block.steps + rank * PANEL_ROWS
    cdef real* inverse_scales = block.steps + 2 * rank * PANEL_ROWS
    cdef real[PANEL_ROWS] max_curvatures
    cdef vec value, scale, gradient, free_range, change, inverse_max, linear_decrease, zero = splat(0)
    for vector_index in range(ceil_div(row_count, LANES)):
        scale = zero
        for component in range(rank):
            scale = vmax(load(block.curvatures + component * PANEL_ROWS + vector_index * LANES), scale)
        store(&max_curvatures[vector_index * LANES], scale)
        inverse_max = invert_positive(scale)
        for component in range(rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            value = load(panel + offset)
            scale = vsqrt(load(block.curvatures + offset) * inverse_max)
            store(
                variables + offset, scale * (value - compute_lower_bound(block, value, offset, min_fraction))
            )
            store(inverse_scales + offset, invert_positive(scale))
    multiply_by_gram(right_sides, correlations, variables, row_count)
    for vector_index in range(ceil_div(row_count, LANES)):
        inverse_max = invert_positive(load(&max_curvatures[vector_index * LANES]))
        for component in range(rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            gradient = (load(block.denominators + offset) - load(block.numerators + offset)) * inverse_max
            scale = load(inverse_scales + offset)
            store(
                right_sides + offset,
                select_greater(scale, zero, load(right_sides + offset) - gradient * scale, zero)
            )
    cdef UpdateOperands operands
    cdef UpdateSpec update = make_inplace_update(HALS, 0)
    memset(&operands, 0, sizeof(operands))
    operands.factor = operands.fixed_factor = correlations
    operands.row_count = row_count
    operands.source = operands.target = variables
    operands.numerator = right_sides
    update.inner_iteration_count = DIAGONAL_STEP_SWEEPS + (
        state.matrix.column_count > CHEAP_SWEEP_RATIO * rank
    )
    apply_hals_update(operands, &update, state.permutations)
    for vector_index in range(ceil_div(row_count, LANES)):
        linear_decrease = zero
        for component in range(rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            value = load(panel + offset)
            scale = load(inverse_scales + offset)
            gradient = load(block.denominators + offset) - load(block.numerators + offset)
            free_range = value - compute_lower_bound(block, value, offset, min_fraction)
            # Without curvature, an entry goes to its bound if that is downhill.
            free_range = select_greater(
                scale, zero, free_range, select_greater(gradient, zero, free_range, zero)
            )
            change = scale * load(variables + offset) - free_range
            linear_decrease -= gradient * change
            store(variables + offset, vmax(value + change, zero))
        store(decreases + vector_index * LANES, splat(LINEAR_DECREASE_FRACTION) * linear_decrease)


cdef void compute_full_step(
    const RowBlock* block,
    Py_ssize_t first_row,  # of LANES active rows
    vec active,            # a mask of those that need a step
    real* decreases,       # out: of the model, [LANES]
) noexcept nogil:
    """A is the row's Hessian, and the active-set method minimizes the model in u = z - bound."""
    cdef const NnlsProblem* problem = &block.nnls
    cdef const real* rows = get_row(block.current, block.rank, first_row)
    cdef Py_ssize_t a, offset, rank = block.rank, max_iter = block.job.max_iter
    cdef vec value, bound
    load_row_hessians(block, first_row)
    for a in range(rank):
        offset = a * PANEL_ROWS + first_row % PANEL_ROWS
        value = load(rows + a * PANEL_ROWS)
        bound = compute_lower_bound(block, value, offset, MIN_STEP_FRACTION)
        store(block.steps + offset, bound)
        problem.solution[a] = value - bound
    for a in range(rank):
        offset = a * PANEL_ROWS + first_row % PANEL_ROWS
        problem.right_side[a] = dot_vectors(problem.hessian + a * rank, problem.solution, rank) + (
            load(block.numerators + offset) - load(block.denominators + offset)
        )
    cdef NnlsTolerance tolerance = make_nnls_tolerance(
        block.job, load(&block.values.objectives[first_row]), load(&block.values.data_norms[first_row])
    )
    store(decreases, solve_nnls(
        problem, block.job.state.permutations, tolerance, count_initial_sweeps(rank), &max_iter, &active
    ))
    for a in range(rank):
        add_to(block.steps + a * PANEL_ROWS + first_row % PANEL_ROWS, problem.solution[a])


cdef void boost_small_entries(
    const RowBlock* block, const real* rows, Py_ssize_t panel_offset
) noexcept nogil:
    """Apply MIN_BOOSTED_RATIO to the steps of the LANES rows at `rows`, from `panel_offset` of their panel
    on."""
    cdef Py_ssize_t component, offset
    cdef vec ratio, step, excess = splat(0), min_ratio = splat(MIN_BOOSTED_RATIO)
    for component in range(block.rank):
        offset = component * PANEL_ROWS + panel_offset
        excess = vmax(load(block.numerators + offset) - min_ratio * load(block.denominators + offset), excess)
    for component in range(block.rank if sum_lanes(excess) > 0 else 0):
        offset = component * PANEL_ROWS + panel_offset
        ratio = load(block.numerators + offset) * invert_positive(load(block.denominators + offset))
        step = load(block.steps + offset)
        store(block.steps + offset, select_greater(
            load(block.numerators + offset), min_ratio * load(block.denominators + offset),
            vmax(load(rows + component * PANEL_ROWS) * vsqrt(ratio), step), step,
        ))


cdef void rescale_kl_steps(const RowBlock* block, const real* rows, Py_ssize_t first_row) noexcept nogil:
    """Give the steps of the LANES rows f at `rows` the scale that minimizes a KL divergence with an L1
    penalty: z . denominator = f . numerator, which is sum(x)."""
    cdef Py_ssize_t component, offset
    cdef vec scale = splat(0), data_norm = splat(0)
    if not block.job.is_kullback_leibler or block.job.state.row_factor.l2_penalty > 0:
        return
    for component in range(block.rank):
        offset = component * PANEL_ROWS + first_row % PANEL_ROWS
        scale += load(block.steps + offset) * load(block.denominators + offset)
        data_norm += load(rows + component * PANEL_ROWS) * load(block.numerators + offset)
    scale = select_greater(
        load(&block.values.prior_strengths[first_row]), splat(0), splat(1), data_norm * invert_positive(scale)
    )
    for component in range(block.rank):
        offset = component * PANEL_ROWS + first_row % PANEL_ROWS
        store(block.steps + offset, scale * load(block.steps + offset))


cdef void compute_initial_rows(const RowBlock* block, Py_ssize_t panel_index) noexcept nogil:
    """Set a panel of `trial` to one unpenalized step from the best multiple of the uniform row.

    There the Hessian is taken to be that of X = f G^T. Without weights, the step then minimizes the
    chi-square distance sum((x - z G^T)^2 c^(beta - 2)). A restart favors one component, and takes no step.
    """
    cdef const ComponentGeometry* geometry = &block.job.geometry
    cdef Py_ssize_t component, vector_index, offset, rank = block.rank
    cdef Py_ssize_t row_count = count_panel_rows(block.workspace.row_count, panel_index)
    cdef real* panel = block.trial + panel_index * rank * PANEL_ROWS
    cdef real[PANEL_ROWS] unused
    cdef real curvature_ratio
    cdef vec numerator_sum, denominator_sum, scale, denominator
    cdef real restart_value = RESTART_RATIO * geometry.uniform_row[block.restart_component]
    fill_panel_lines(panel, geometry.uniform_row, rank)
    if block.is_restart:
        restart_value /= max(1 - geometry.peak_fractions[block.restart_component], EPSILON)
        fill_panel_lines(panel + block.restart_component * PANEL_ROWS, &restart_value, 1)
    run_curvature_pass(block, panel_index, panel, NO_CURVATURE, unused)
    for vector_index in range(ceil_div(row_count, LANES)):
        numerator_sum = denominator_sum = splat(0)
        for component in range(rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            numerator_sum += load(panel + offset) * load(block.numerators + offset)
            denominator_sum += load(panel + offset) * load(block.denominators + offset)
        scale = numerator_sum * invert_positive(denominator_sum)
        for component in range(rank):  # the derivatives at the scaled row, each divided by scale^(beta - 1)
            offset = component * PANEL_ROWS + vector_index * LANES
            denominator = load(block.denominators + offset)
            curvature_ratio = geometry.profile_curvatures[component] / max(
                geometry.profile_denominators[component], MIN_NORMAL
            )
            store(block.curvatures + offset, splat(curvature_ratio) * denominator * invert_positive(scale))
            store(block.numerators + offset, load(block.numerators + offset) * invert_positive(scale))
            store(panel + offset, scale * load(panel + offset))
    if block.is_restart:
        return
    compute_diagonal_step(block, panel, row_count, MIN_INITIAL_FRACTION, unused)
    for vector_index in range(ceil_div(row_count, LANES)):
        rescale_kl_steps(block, panel + vector_index * LANES, panel_index * PANEL_ROWS + vector_index * LANES)
    memcpy(panel, block.steps, rank * PANEL_ROWS * sizeof(real))
