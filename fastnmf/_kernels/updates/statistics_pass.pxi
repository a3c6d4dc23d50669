# The column statistics as a separate pass. They are the gradient of the transposed problem X^T ~ G F^T, so
# each thread computes those of its own columns, and needs no copy of the others.

cdef enum:
    MAX_TRANSPOSED_PACKED_COLUMNS = 4 * PANEL_ROWS  # each is read once, so a few suffice


cdef void store_statistics_panel(
    const EngineState* state,
    real* out,             # out: [statistics_panel_size]
    const real* gradient,  # in: [rank, PANEL_ROWS]
    Py_ssize_t row_count,
) noexcept nogil:
    cdef const FactorView* factor = state.row_factor
    if state.uses_sparse_pass:
        transpose(out, factor.padded_rank, gradient, PANEL_ROWS, factor.rank, row_count, 1)
    else:
        memcpy(out, gradient, state.statistics_panel_size * sizeof(real))


cdef void compute_partition_statistics(
    void* job_address, int partition_index, int thread_index
) noexcept nogil:
    cdef const FactorUpdateJob* job = <FactorUpdateJob*>job_address
    cdef EngineState* state = job.state  # of the transposed problem
    cdef const FactorView* factor = job.factor
    cdef ThreadWorkspace* workspace = &state.workspaces[thread_index]
    cdef Py_ssize_t i, first_panel, row_count, next_panel = find_partition_start(job, partition_index)
    cdef Py_ssize_t end_panel = find_partition_start(job, partition_index + 1)
    cdef real* statistics
    while begin_next_block(job, workspace, &next_panel, end_panel):
        first_panel = workspace.first_row // PANEL_ROWS
        process_block(
            state, workspace, get_panel(factor, factor.reduced_buffer, first_panel),
            PassOutputs(compute_gradient=True, compute_loss=False, column_statistics=NULL),
        )
        for i in range(next_panel - first_panel):
            statistics = state.partial_statistics + (first_panel + i) * state.statistics_panel_size
            row_count = count_panel_rows(workspace.row_count, i)
            store_statistics_panel(
                state, statistics, workspace.numerators + i * factor.rank * PANEL_ROWS, row_count
            )
            if state.loss_kernel == ELEMENTWISE:
                store_statistics_panel(
                    state, statistics + state.statistics_partition_size // 2,
                    workspace.denominators + i * factor.rank * PANEL_ROWS, row_count,
                )


cdef void run_statistics_pass(EngineState* state) noexcept nogil:
    """Set `partial_statistics` from the iterates in the factors' `reduced_buffer`."""
    cdef EngineState transposed = state[0]
    transposed.matrix = state.transposed_matrix
    transposed.row_factor = state.column_factor
    transposed.column_factor = state.row_factor
    transposed.packed_column_count = min(
        <Py_ssize_t>MAX_TRANSPOSED_PACKED_COLUMNS, state.packed_column_count // PANEL_ROWS * PANEL_ROWS
    )
    cdef FactorUpdateJob job = FactorUpdateJob(
        &transposed, state.column_factor, NULL,
        min(state.column_factor.panel_count, MIN_TASKS_PER_THREAD * state.team.thread_count),
    )
    run_tasks(&transposed.team, compute_partition_statistics, &job, job.partition_count)
    state.team = transposed.team
