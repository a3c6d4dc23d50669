# The Frobenius loss: non-negative least squares. X is read once. Rows without weights share the Hessian G^T
# G, and take HALS iterations while those are cheaper than the active-set method.

cdef enum:
    ROW_INNER_ITERATIONS = 4  # passes over the components between convergence checks
    UNEXTRAPOLATED_ITERATIONS = 2  # most rows converge within these, so they skip the cost of extrapolation

cdef const double ROW_HALS_MOMENTUM_DELAY = 3  # Nesterov's schedule: n / (n + delay) after n accepted steps
# A step removes about min_pivot of the error along the weakest direction, where it can go unnoticed. Below
# this pivot, the threshold of a first-order method shrinks in proportion.
cdef const double WELL_CONDITIONED_PIVOT = 0.003
# The active-set method costs as much as about rank^2 / ACTIVE_SET_COST_DIVISOR iterations, and at least two.
cdef const Py_ssize_t ACTIVE_SET_COST_DIVISOR = 128
cdef const Py_ssize_t WELL_CONDITIONED_ITERATIONS = 24  # more, since HALS then converges for nearly all rows


cdef void extrapolate_rows(
    UpdateOperands operands,
    const real* accepted_step_counts,  # in: [PANEL_ROWS]
    real* increases,                   # out: each row's change of the objective, [PANEL_ROWS]
) noexcept nogil:
    """previous, target = source, source + step, for step = max(momentum (source - previous), -source).

    The objective is quadratic, so it changes by step . (its gradient at source + step / 2).
    """
    cdef const FactorView* factor = operands.factor
    cdef Py_ssize_t component, vector_index, offset
    cdef real* steps = operands.previous
    cdef vec value, step, midpoint, momentum, increase
    for vector_index in range(ceil_div(operands.row_count, LANES)):
        momentum = load(accepted_step_counts + vector_index * LANES)
        momentum /= momentum + splat(ROW_HALS_MOMENTUM_DELAY)
        for component in range(factor.rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            value = load(operands.source + offset)
            store(steps + offset, vmax(momentum * (value - load(operands.previous + offset)), -value))
    multiply_by_gram(operands.denominator, operands.fixed_factor, steps, operands.row_count)
    for vector_index in range(ceil_div(operands.row_count, LANES)):
        increase = splat(0)
        for component in range(factor.rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            value = load(operands.source + offset)
            step = load(steps + offset)
            midpoint = value + splat(0.5) * step
            increase += midpoint * load(operands.denominator + offset)
            increase += step * (
                splat(factor.l1_penalty) + splat(factor.l2_penalty) * midpoint
                - load(operands.numerator + offset)
            )
            store(operands.previous + offset, value)
            store(operands.target + offset, value + step)
        store(increases + vector_index * LANES, increase)


cdef UpdateOperands make_active_operands(const RowBlock* block, Py_ssize_t panel_index) noexcept nogil:
    """Return the operands of an in-place update of one panel of `current`, with `trial` as the previous
    iterate."""
    cdef const EngineState* state = block.job.state
    cdef UpdateOperands operands = make_update_operands(state, block.workspace, state.row_factor, panel_index)
    operands.source = operands.target = block.current + panel_index * block.rank * PANEL_ROWS
    operands.previous = block.trial + panel_index * block.rank * PANEL_ROWS
    return operands


cdef void run_hals_iteration(
    RowBlock* block,
    Py_ssize_t iteration,  # from 1
    real* decreases,       # out: of each objective by HALS, [BLOCK_ROWS]
    real* increases,       # out: by the extrapolation before it, [BLOCK_ROWS]
) noexcept nogil:
    """A row's momentum restarts when its objective increases."""
    cdef Permutations permutations = block.job.state.permutations
    cdef UpdateSpec update = make_inplace_update(HALS, 0)
    cdef Py_ssize_t panel_index, first_row, row_index, row_count = block.workspace.row_count
    cdef real* step_counts = block.values.stages
    cdef UpdateOperands operands
    update.inner_iteration_count = ROW_INNER_ITERATIONS
    update.permutation_index = (iteration - 1) * ROW_INNER_ITERATIONS % permutations.count
    fill_zeros(decreases, round_up(row_count, LANES))
    fill_zeros(increases, round_up(row_count, LANES))
    for panel_index in range(ceil_div(row_count, PANEL_ROWS)):
        first_row = panel_index * PANEL_ROWS
        operands = make_active_operands(block, panel_index)
        operands.row_decreases = decreases + first_row
        if iteration > UNEXTRAPOLATED_ITERATIONS:
            extrapolate_rows(operands, step_counts + first_row, increases + first_row)
        elif iteration == UNEXTRAPOLATED_ITERATIONS:
            memcpy(operands.previous, operands.source, block.rank * PANEL_ROWS * sizeof(real))
        apply_hals_update(operands, &update, permutations)
    for row_index in range(row_count):
        step_counts[row_index] = (step_counts[row_index] + 1) * (decreases[row_index] > increases[row_index])


cdef void project_active_rows(RowBlock* block) noexcept nogil:
    """Compute X G in `workspace.numerators`, and ||x||^2 / 2 as the rows' data norms and objectives."""
    cdef ThreadWorkspace* workspace = block.workspace
    fill_zeros(workspace.row_losses, BLOCK_ROWS)
    process_block(
        block.job.state, workspace, block.current,
        PassOutputs(compute_gradient=True, compute_loss=True, column_statistics=NULL),
    )
    memcpy(block.values.data_norms, workspace.row_losses, sizeof(block.values.data_norms))
    memcpy(block.values.objectives, workspace.row_losses, sizeof(block.values.objectives))


cdef void set_quadratic_losses(RowBlock* block, Py_ssize_t first_row) noexcept nogil:
    """Set the losses of LANES active rows from their objectives."""
    cdef vec regularization = compute_regularization(
        block, get_row(block.current, block.rank, first_row), first_row
    )
    store(
        &block.values.losses[first_row],
        vmax(load(&block.values.objectives[first_row]) - regularization, splat(0))
    )


cdef Py_ssize_t finish_by_active_set(
    RowBlock* block,
    Py_ssize_t first_row,    # of LANES active rows, whose Hessians are in the NNLS problem
    const real* numerators,  # in: their rows of X G
    int initial_sweep_count,
    Py_ssize_t max_iter,
) noexcept nogil:
    """Solve the rows from `current` and store them. Return the iteration count."""
    cdef const EngineState* state = block.job.state
    cdef const NnlsProblem* problem = &block.nnls
    cdef real* rows = get_row(block.current, block.rank, first_row)
    cdef Py_ssize_t a, lane, rank = block.rank
    cdef real[MAX_LANES] is_unconverged
    cdef vec active = load_active_mask(block, first_row), data_norm = load(
        &block.values.data_norms[first_row]
    )
    cdef vec mean = load(&block.values.prior_means[first_row])
    cdef vec prior_pull = mean * load(&block.values.prior_strengths[first_row])
    cdef vec objective = data_norm + prior_pull * mean * splat(state.matrix.column_count / 2.0)
    for a in range(rank):
        problem.solution[a] = load(rows + a * PANEL_ROWS)
        problem.right_side[a] = load(numerators + a * PANEL_ROWS) - splat(state.row_factor.l1_penalty)
        if block.has_priors:
            problem.right_side[a] += prior_pull * splat(state.column_factor.component_sums[a])
        problem.candidate[a] = splat(0)
    objective += compute_nnls_decrease(problem, problem.candidate)
    objective -= solve_nnls(
        problem, state.permutations, make_nnls_tolerance(block.job, objective, data_norm),
        initial_sweep_count,
        &max_iter, &active,
    )
    for a in range(rank):
        store(rows + a * PANEL_ROWS, problem.solution[a])
    store(&block.values.objectives[first_row], objective)
    set_quadratic_losses(block, first_row)
    store(is_unconverged, active)
    for lane in range(min(<Py_ssize_t>LANES, block.workspace.row_count - first_row)):
        if is_active(block, first_row + lane):
            store_row(block, first_row + lane, not is_unconverged[lane])
    return max_iter


cdef void store_converged_hals_rows(
    RowBlock* block, const real* decreases, const real* increases, bint is_last_iteration
) noexcept nogil:
    """Decreases that shrink by a ratio r leave decrease * r / (1 - r) to come. A row has converged when both
    that and the decrease are below its threshold. A row whose objective has increased returns to its previous
    iterate."""
    cdef const ActivationJob* job = block.job
    cdef RowValues* values = &block.values
    cdef Py_ssize_t row_index, vector_index, rank = block.rank, row_count = block.workspace.row_count
    cdef real decrease, threshold, conditioning = min(1.0, job.geometry.min_pivot / WELL_CONDITIONED_PIVOT)
    cdef real rounding = (rank * EPSILON) * (rank * EPSILON)
    cdef uint8_t[BLOCK_ROWS] is_converged
    cdef Py_ssize_t[BLOCK_ROWS] finished_rows
    cdef Py_ssize_t finished_count = 0
    for row_index in range(row_count):
        values.objectives[row_index] -= max(<real>0, decreases[row_index] - increases[row_index])
        decrease = fabs(decreases[row_index]) + max(<real>0, -increases[row_index])
        threshold = conditioning * compute_threshold(
            job, values.objectives[row_index], values.data_norms[row_index]
        )
        is_converged[row_index] = (
            (decrease <= <real>NEGLIGIBLE_DECREASE_FRACTION * threshold)
            | (decrease <= rounding * values.data_norms[row_index])
            | (decrease <= threshold) & (
                decrease + threshold <= threshold * (values.decreases[row_index] / decrease)
            )
        )
        values.decreases[row_index] = decrease
    for row_index in range(row_count):
        if increases[row_index] > fabs(decreases[row_index]):
            copy_row(get_row(block.current, rank, row_index), get_row(block.trial, rank, row_index), rank)
        finished_rows[finished_count] = row_index
        finished_count += (is_converged[row_index] | is_last_iteration) & is_active(block, row_index)
    for vector_index in range(ceil_div(row_count, LANES) if finished_count else 0):
        set_quadratic_losses(block, vector_index * LANES)
    for row_index in range(finished_count):
        store_row(block, finished_rows[row_index], is_converged[finished_rows[row_index]])


cdef inline Py_ssize_t count_hals_iterations(const ActivationJob* job) noexcept nogil:
    """Return the iterations after which the active-set method takes over."""
    cdef Py_ssize_t rank = job.state.row_factor.rank
    cdef Py_ssize_t iteration_count = max(
        <Py_ssize_t>UNEXTRAPOLATED_ITERATIONS, rank * rank // ACTIVE_SET_COST_DIVISOR
    )
    if job.geometry.min_pivot >= WELL_CONDITIONED_PIVOT:
        iteration_count += WELL_CONDITIONED_ITERATIONS
    return min(iteration_count, job.max_iter)


cdef Py_ssize_t skip_rows_with_leading_nan(RowBlock* block) noexcept nogil:
    """Spare the product X G those sparse rows whose first entries already have a NaN. Return the other rows'
    count."""
    cdef Py_ssize_t* matrix_rows = block.workspace.matrix_rows
    cdef Py_ssize_t row_index, next_entry
    cdef SparseRun run
    for row_index in range(block.workspace.row_count):
        next_entry = block.job.state.matrix.indptr[matrix_rows[row_index]]
        if load_sparse_run(block.job, &run, matrix_rows[row_index], &next_entry) and run.missing.entry_count:
            matrix_rows[row_index] = -1
    return compact_active_rows(block, True)


cdef void solve_unweighted_least_squares(RowBlock* block, bint warm_start) noexcept nogil:
    """Solve the active rows, except those with NaN, which stay pending."""
    cdef const ActivationJob* job = block.job
    cdef EngineState* state = job.state
    cdef ThreadWorkspace* workspace = block.workspace
    cdef Py_ssize_t panel_index, row_index, first_row, iteration = 0, final_iterations = 0
    cdef real[BLOCK_ROWS] decreases, increases
    cdef UpdateOperands operands
    if job.has_unmasked_nan and state.uses_sparse_pass and not skip_rows_with_leading_nan(block):
        return
    project_active_rows(block)
    for panel_index in range(ceil_div(workspace.row_count, PANEL_ROWS) if warm_start else 0):
        operands = make_active_operands(block, panel_index)
        accumulate_factor_terms(
            state, &operands, operands.source, ALL_TERMS, &block.values.objectives[panel_index * PANEL_ROWS]
        )
    for row_index in range(workspace.row_count if job.has_unmasked_nan else 0):
        if not block.values.data_norms[row_index] >= 0:
            workspace.matrix_rows[row_index] = -1
    while compact_active_rows(block, False) and iteration < count_hals_iterations(job):
        if poll_interrupts(&state.team, workspace.thread_index):
            return
        iteration += 1
        run_hals_iteration(block, iteration, decreases, increases)
        store_converged_hals_rows(block, decreases, increases, iteration == job.max_iter)
    if workspace.row_count:
        load_shared_hessian(&block.nnls, state.column_factor, state.row_factor.l2_penalty)
    for row_index in range(ceil_div(workspace.row_count, LANES)):
        if poll_interrupts(&state.team, workspace.thread_index):
            return
        first_row = row_index * LANES
        final_iterations = max(final_iterations, finish_by_active_set(
            block, first_row, get_row(workspace.numerators, block.rank, first_row), 0,
            job.max_iter - iteration
        ))
    block.iteration_count = max(block.iteration_count, iteration + final_iterations)


cdef inline int count_initial_sweeps(Py_ssize_t rank) noexcept nogil:
    """Return the coordinate sweeps that cost about as much as one factorization."""
    return 2 + rank // 6


cdef void solve_weighted_least_squares(RowBlock* block) noexcept nogil:
    """Solve the active rows, each with its own Hessian."""
    cdef EngineState* state = block.job.state
    cdef Py_ssize_t first_row, vector_index
    for vector_index in range(ceil_div(block.workspace.row_count, LANES)):
        first_row = vector_index * LANES
        if first_row % PANEL_ROWS == 0:
            run_curvature_pass(
                block, first_row // PANEL_ROWS, get_row(block.current, block.rank, first_row), FULL_CURVATURE,
                &block.values.data_norms[first_row],
            )
        if poll_interrupts(&state.team, block.workspace.thread_index):
            return
        load_row_hessians(block, first_row)
        block.iteration_count = max(block.iteration_count, finish_by_active_set(
            block, first_row, block.numerators + first_row % PANEL_ROWS, count_initial_sweeps(block.rank),
            block.job.max_iter,
        ))
