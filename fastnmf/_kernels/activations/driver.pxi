# Each task solves one block of rows to convergence, in cache.

# For beta < 1, a row can give up a column at a logarithmic cost, so it has local minima that differ in their
# dominant components. A row is solved again from each component that is nearly one column, and from every
# component if it fits far worse than exponential noise would (0.58) and has few columns to average over.
cdef const double MIN_RESTART_PEAK_FRACTION = 0.9
cdef const double MIN_RESTART_LOSS_RATIO = 1  # loss / data norm

cdef enum:
    MAX_RESTART_RANK = 16  # bounds the cost
    MAX_RESTART_COLUMNS_PER_COMPONENT = 16


cdef bint begin_row_block(
    RowBlock* block, const ActivationJob* job, int block_index, int thread_index
) noexcept nogil:
    """Make all rows of the block active, unless the computation is interrupted."""
    cdef EngineState* state = job.state
    cdef Py_ssize_t block_rows = state.block_panels * PANEL_ROWS
    if poll_interrupts(&state.team, thread_index):
        return False
    memset(block, 0, sizeof(RowBlock))
    block.job = job
    block.workspace = &state.workspaces[thread_index]
    block.row_count = min(block_rows, state.row_factor.row_count - block_index * block_rows)
    assign_block_memory(block, state, job.thread_memory + thread_index * job.thread_memory_size)
    begin_block(block.workspace, block_index * block_rows, block.row_count)
    return True


cdef void solve_pending_rows(RowBlock* block, bint warm_start) noexcept nogil:
    if not count_pending_rows(block) or block.job.state.team.is_stopped:
        return
    activate_pending_rows(block, warm_start)
    if block.job.is_quadratic:
        solve_weighted_least_squares(block)
    else:
        solve_by_newton(block, warm_start)


cdef void restart_concave_rows(RowBlock* block) noexcept nogil:
    cdef RowResults* results = &block.results
    cdef Py_ssize_t component, row_index, rank = block.rank
    cdef bint is_peak, is_small = rank <= MAX_RESTART_RANK and (
        block.job.state.matrix.column_count <= MAX_RESTART_COLUMNS_PER_COMPONENT * rank
    )
    block.is_restart = True
    for component in range(rank if rank > 1 else 0):
        block.restart_component = component
        is_peak = block.job.geometry.peak_fractions[component] > MIN_RESTART_PEAK_FRACTION
        for row_index in range(block.row_count if is_peak or is_small else 0):
            if results.statuses[row_index] == ROW_CONVERGED and (
                is_peak or results.losses[row_index] > MIN_RESTART_LOSS_RATIO * results.data_norms[row_index]
            ):
                results.statuses[row_index] = ROW_PENDING
        solve_pending_rows(block, False)


cdef void record_block_results(const RowBlock* block, int block_index) noexcept nogil:
    """The sums are those of panels, so they do not depend on the size of the blocks."""
    cdef BlockResult* result = &block.job.block_results[block_index]
    cdef double* sums = block.job.panel_sums + 2 * (block.workspace.first_row // PANEL_ROWS)
    cdef Py_ssize_t row_index, panel_index, row_count
    result.iteration_count = block.iteration_count
    for row_index in range(block.row_count):
        result.unconverged_count += block.results.statuses[row_index] != ROW_CONVERGED
    for panel_index in range(ceil_div(block.row_count, PANEL_ROWS)):
        row_count = count_panel_rows(block.row_count, panel_index)
        sums[2 * panel_index] = sum_in_double(&block.results.losses[panel_index * PANEL_ROWS], row_count)
        sums[2 * panel_index + 1] = sum_in_double(
            &block.results.data_norms[panel_index * PANEL_ROWS], row_count
        )


cdef void solve_activation_block(void* job_address, int block_index, int thread_index) noexcept nogil:
    cdef const ActivationJob* job = <ActivationJob*>job_address
    cdef RowBlock block
    cdef RowStatistics statistics
    if not begin_row_block(&block, job, block_index, thread_index):
        return
    if job.state.loss_kernel == GRAM and job.prior.strength == 0:
        activate_pending_rows(&block, job.warm_start)
        solve_unweighted_least_squares(&block, job.warm_start)
    cdef bint needs_priors = may_have_priors(job) and count_pending_rows(&block) > 0
    if needs_priors:
        set_initial_priors(&block, &statistics)
    if job.warm_start:
        solve_pending_rows(&block, True)
    solve_pending_rows(&block, False)
    if needs_priors and job.uses_row_priors:
        set_residual_priors(&block, &statistics)
        solve_pending_rows(&block, False)
    if job.state.loss.beta < 1 and not job.warm_start:
        restart_concave_rows(&block)
    record_block_results(&block, block_index)
