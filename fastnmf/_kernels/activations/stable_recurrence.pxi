# The stable recurrence, a first-order method from a cold start: extrapolated HALS for the Frobenius loss, and
# LOG_MOMENTUM with a step scale for each row otherwise. Stored speech models depend on its iterates and on
# where it stops, so it is a part of the model format. Neither it nor the update rules that it calls may
# change.

cdef enum:
    ROW_CHECK_INTERVAL = 3  # iterations between evaluations of the loss, whose logarithms are expensive

cdef const double STABLE_TOLERANCE_SCALE = 5  # in place of ROW_TOLERANCE_SCALE
cdef const double ROW_STEP_SIZE = 2
cdef const double ROW_REACTIVATION_RATE = 0.005
cdef const double ROW_STEP_GROWTH = 1.1
cdef const double ROW_STEP_DECAY = 0.6
# Nesterov's schedule n / (n + delay), clipped.
cdef const double ROW_MOMENTUM_DELAY = 3
cdef const double MIN_ROW_MOMENTUM = 0.7
cdef const double MAX_ROW_MOMENTUM = 0.95


cdef void compute_block_gradient(const RowBlock* block, bint compute_loss) noexcept nogil:
    fill_zeros(block.workspace.row_losses, BLOCK_ROWS)
    process_block(
        block.job.state, block.workspace, block.current,
        PassOutputs(compute_gradient=True, compute_loss=compute_loss, column_statistics=NULL),
    )


cdef void initialize_log_momentum(const RowBlock* block) noexcept nogil:
    """Let all components contribute equally, and find the scale by one multiplicative update."""
    cdef const real* component_sums = block.job.state.column_factor.component_sums
    cdef Py_ssize_t panel_index, component, panel_count = ceil_div(block.row_count, PANEL_ROWS)
    for component in range(block.rank):
        block.steps[component] = 1 / component_sums[component] if component_sums[component] > 0 else 0
    for panel_index in range(panel_count):
        fill_panel_lines(block.current + panel_index * block.rank * PANEL_ROWS, block.steps, block.rank)
    compute_block_gradient(block, False)
    for panel_index in range(panel_count):
        apply_multiplicative_update(make_active_operands(block, panel_index), 1, 0, NULL, NULL)
    memcpy(block.trial, block.current, panel_count * block.rank * PANEL_ROWS * sizeof(real))


cdef void store_stable_rows(RowBlock* block, const real* decreases) noexcept nogil:
    """Store the rows whose decrease, and its geometric extrapolation, are below their threshold."""
    cdef const ActivationJob* job = block.job
    cdef RowValues* values = &block.values
    cdef Py_ssize_t row_index
    cdef real decrease, threshold, tolerance = STABLE_TOLERANCE_SCALE * job.tol
    for row_index in range(block.workspace.row_count if job.tol > 0 else 0):
        decrease = fabs(decreases[row_index])
        threshold = tolerance * (
            fabs(values.objectives[row_index]) + job.exact_fit_fraction * values.data_norms[row_index]
        )
        if job.state.loss_kernel != GRAM:  # a difference of two losses is no more precise than their rounding
            threshold = max(threshold, EPSILON / 4 * values.data_norms[row_index])
        if is_active(block, row_index) and decrease <= threshold and (
            decrease <= NEGLIGIBLE_DECREASE_FRACTION * threshold
            or decrease * (decrease + threshold) <= threshold * values.decreases[row_index]
        ):
            store_row(block, row_index, True)
        values.decreases[row_index] = decrease


cdef void check_log_momentum_rows(RowBlock* block, bint is_first_check) noexcept nogil:
    """Read the losses of the last pass. An increase shortens a row's step and resets its momentum."""
    cdef RowValues* values = &block.values
    cdef real* step_scales = values.stages
    cdef real[BLOCK_ROWS] decreases
    cdef Py_ssize_t row_index, rank = block.rank
    for row_index in range(block.workspace.row_count):
        decreases[row_index] = values.objectives[row_index] - block.workspace.row_losses[row_index]
        values.objectives[row_index] = block.workspace.row_losses[row_index]
        if is_first_check:
            step_scales[row_index] = 1
        elif decreases[row_index] < 0:
            step_scales[row_index] *= ROW_STEP_DECAY
            copy_row(get_row(block.trial, rank, row_index), get_row(block.current, rank, row_index), rank)
        else:
            step_scales[row_index] = min(1.0, ROW_STEP_GROWTH * step_scales[row_index])
    if not is_first_check:
        store_stable_rows(block, decreases)


cdef void run_stable_log_momentum_iteration(RowBlock* block, Py_ssize_t iteration) noexcept nogil:
    """`iteration` counts from 0."""
    cdef UpdateSpec update = make_inplace_update(LOG_MOMENTUM, 0)
    cdef Py_ssize_t panel_index
    cdef UpdateOperands operands
    update.step_size = ROW_STEP_SIZE
    update.reactivation_rate = ROW_REACTIVATION_RATE
    update.momentum = min(
        MAX_ROW_MOMENTUM, max(MIN_ROW_MOMENTUM, iteration / (iteration + ROW_MOMENTUM_DELAY))
    )
    compute_block_gradient(block, iteration % ROW_CHECK_INTERVAL == 0)
    if iteration % ROW_CHECK_INTERVAL == 0:
        check_log_momentum_rows(block, iteration == 0)
    for panel_index in range(ceil_div(block.workspace.row_count, PANEL_ROWS)):
        operands = make_active_operands(block, panel_index)
        operands.target = operands.previous
        operands.step_scales = &block.values.stages[panel_index * PANEL_ROWS]
        operands.row_data_norms = &block.values.data_norms[panel_index * PANEL_ROWS]
        apply_log_momentum_update(operands, &update)
    block.current, block.trial = block.trial, block.current


cdef void run_stable_hals_iteration(RowBlock* block, Py_ssize_t iteration) noexcept nogil:
    """`iteration` counts from 0."""
    cdef real[BLOCK_ROWS] decreases, increases
    cdef Py_ssize_t row_index
    run_hals_iteration(block, iteration + 1, decreases, increases)
    for row_index in range(block.workspace.row_count):
        block.values.objectives[row_index] -= decreases[row_index] - increases[row_index]
        decreases[row_index] -= min(increases[row_index], <real>0)
    store_stable_rows(block, decreases)


cdef void prepare_stable_recurrence(void* job_address, int task_index, int thread_index) noexcept nogil:
    cdef RowBlock block
    reduce_column_factor(<ActivationJob*>job_address, &block)


cdef void run_stable_block(void* job_address, int block_index, int thread_index) noexcept nogil:
    cdef const ActivationJob* job = <ActivationJob*>job_address
    cdef EngineState* state = job.state
    cdef Py_ssize_t iteration, row_index
    cdef RowBlock block
    if not begin_row_block(&block, job, block_index, thread_index):
        return
    activate_pending_rows(&block, False)
    if state.loss_kernel == GRAM:
        project_active_rows(&block)
    else:
        initialize_log_momentum(&block)
    for iteration in range(job.max_iter):
        if state.loss_kernel == GRAM:
            run_stable_hals_iteration(&block, iteration)
        else:
            run_stable_log_momentum_iteration(&block, iteration)
        if job.tol > 0 and not compact_active_rows(&block, state.loss_kernel != GRAM):
            return
        if poll_interrupts(&state.team, thread_index):
            return
    for row_index in range(block.workspace.row_count):
        if is_active(&block, row_index):
            store_row(&block, row_index, False)
