# Chooses the passes, partitions, threads and block sizes of an EngineState. Costs are in multiply-adds.

cdef enum:
    PACKED_BLOCK_BYTES = 400_000  # packed at a time: a fraction of the L2 cache
    MAX_PACKED_ROWS_BYTES = 2_200_000  # up to this size, whole rows stay packed for the second pass
    MAX_PARTITIONS = 32  # unless the threads need more
    # The cost of one dense entry is rank + DENSE_ENTRY_OVERHEAD, and that of a stored sparse entry is
    # SPARSE_ENTRY_COST * (rank + SPARSE_ENTRY_OVERHEAD). A sparse row adds SPARSE_ROW_ENTRIES entries.
    DENSE_ENTRY_OVERHEAD = 4
    SPARSE_ENTRY_OVERHEAD = 8
    SPARSE_ROW_ENTRIES = 4
    UPDATE_OVERHEAD = 16  # the update of one row costs rank * (rank + UPDATE_OVERHEAD)

cdef const double SPARSE_ENTRY_COST = 8
cdef const double MIN_SPARSE_PLAN_COST = 1e7  # a smaller matrix is planned as dense, to iterate alike
cdef const double MIN_DENSE_PASS_DENSITY = 0.2  # from this density on, packing for the dense pass is faster
cdef const double MIN_TASK_COST = 4e5  # amortizes the scheduling of a task on a spinning thread
cdef const double MIN_WAKE_UP_COST = 4e6  # amortizes waking a sleeping thread
cdef const double MIN_PARTITION_PANELS = 8
cdef const double MIN_COST_PER_PARTIAL_VALUE = 2000  # keeps the reduction negligible beside the pass
cdef const double PARTIAL_VALUES_BUDGET = 1e6  # all partial results together, unless the row factor is larger
cdef const double MAX_STATISTICS_FRACTION = 0.125  # of a dense X, for all copies of the statistics
cdef const double TYPICAL_ROW_ITERATIONS = 30  # of the activation solver


cdef void plan_passes(EngineState* state, bint solves_activations) noexcept:
    cdef const MatrixView* matrix = state.matrix
    cdef double entry_count = <double>matrix.row_count * matrix.column_count
    if is_sparse(matrix):
        if state.loss_kernel == ELEMENTWISE:
            state.uses_sparse_pass = matrix.ignores_unstored
        elif matrix.weights.start == NULL and (state.imputes_missing or not matrix.has_missing):
            state.uses_sparse_pass = (
                solves_activations
                or matrix.ignores_unstored
                or (state.imputes_missing and state.loss_kernel == KL)  # the dense pass cannot
                or count_stored_entries(matrix) < MIN_DENSE_PASS_DENSITY * entry_count
            )


cdef double estimate_product_cost(const EngineState* state) noexcept:
    """Return the cost of one product with X."""
    cdef const MatrixView* matrix = state.matrix
    cdef Py_ssize_t entry_count, rank = state.column_factor.rank
    cdef double dense_cost = <double>matrix.row_count * matrix.column_count * (rank + DENSE_ENTRY_OVERHEAD)
    if state.uses_sparse_pass and dense_cost > MIN_SPARSE_PLAN_COST:
        entry_count = count_stored_entries(matrix) + SPARSE_ROW_ENTRIES * matrix.row_count
        return max(MIN_SPARSE_PLAN_COST, SPARSE_ENTRY_COST * entry_count * (rank + SPARSE_ENTRY_OVERHEAD))
    return dense_cost


cdef inline double estimate_update_cost(const FactorView* factor) noexcept:
    return <double>factor.row_count * factor.rank * (factor.rank + UPDATE_OVERHEAD)


cdef inline double estimate_row_update_cost(const EngineState* state) noexcept:
    return state.product_cost + estimate_update_cost(state.row_factor)


cdef inline double count_max_partitions(const EngineState* state) noexcept:
    return min(estimate_row_update_cost(state) / MIN_TASK_COST, <double>state.row_factor.panel_count)


cdef inline double get_partial_values_budget(const EngineState* state) noexcept:
    return max(PARTIAL_VALUES_BUDGET, <double>state.row_factor.row_count * state.row_factor.rank)


cdef bint needs_statistics_pass(const EngineState* state, int thread_count) noexcept:
    """Return whether a copy of the column statistics for each thread is large beside X and the factors."""
    cdef const MatrixView* matrix = state.matrix
    cdef double copy_count = min(<double>thread_count, count_max_partitions(state))
    cdef double matrix_budget = (
        count_stored_entries(matrix) if state.uses_sparse_pass  # half of the size of its transpose
        else MAX_STATISTICS_FRACTION * matrix.row_count * matrix.column_count
    )
    cdef double budget = max(matrix_budget, get_partial_values_budget(state))
    return (
        copy_count >= 3
        and matrix.column_count >= copy_count * PANEL_ROWS
        and copy_count * state.statistics_partition_size > budget
    )


cdef int count_partitions(const EngineState* state, int thread_count) noexcept:
    """Return enough partitions to balance the load, while their partial results stay cheap to reduce and
    small. The count is the same for one thread as for two, and usually for more."""
    cdef const FactorView* factor = state.row_factor
    cdef double max_count = count_max_partitions(state), partial_size = factor.rank * factor.padded_rank
    if not state.uses_statistics_pass:
        partial_size += state.statistics_partition_size
    cdef double affordable_count = min(
        estimate_row_update_cost(state) / partial_size / MIN_COST_PER_PARTIAL_VALUE,
        get_partial_values_budget(state) / partial_size,
        factor.panel_count / MIN_PARTITION_PANELS,
        <double>max(<int>MAX_PARTITIONS, 2 * MIN_TASKS_PER_THREAD * thread_count),
    )
    cdef int partition_count = 2
    while 2 * partition_count <= min(max_count, affordable_count):
        partition_count *= 2
    if partition_count < MIN_TASKS_PER_THREAD * thread_count:
        partition_count = round_up(partition_count, thread_count)
    return <int>max(1.0, min(max_count, <double>partition_count))


cdef Py_ssize_t count_activation_threads(const EngineState* state) noexcept:
    """Return the threads that are worth waking for the activation solver's single parallel region."""
    cdef double cost = TYPICAL_ROW_ITERATIONS * estimate_update_cost(state.row_factor)
    cost += state.product_cost * (1 if state.loss_kernel == GRAM else TYPICAL_ROW_ITERATIONS)
    return <Py_ssize_t>max(1.0, min(cost / MIN_WAKE_UP_COST, <double>state.row_factor.panel_count))


cdef void plan_partitions(
    EngineState* state, int thread_count, bint solves_activations, bint has_transpose
) noexcept:
    """Set the partitions and `team.thread_count`."""
    cdef const FactorView* factor = state.column_factor
    cdef int term_count = 0 if solves_activations else 2 if state.loss_kernel == ELEMENTWISE else 1
    state.statistics_panel_size = PANEL_ROWS * (factor.padded_rank if state.uses_sparse_pass else factor.rank)
    state.statistics_partition_size = term_count * factor.panel_count * state.statistics_panel_size
    state.product_cost = estimate_product_cost(state)
    state.uses_statistics_pass = has_transpose and needs_statistics_pass(state, thread_count)
    state.partition_count = count_partitions(state, thread_count)
    state.statistics_partition_count = 1 if state.uses_statistics_pass else state.partition_count
    state.team.thread_count = min(
        thread_count, count_activation_threads(state) if solves_activations else state.partition_count
    )


cdef void plan_blocks(EngineState* state, bint solves_activations) noexcept:
    """Set `block_panels` and `packed_column_count`."""
    cdef Py_ssize_t column_count = state.matrix.column_count, panel_count = state.row_factor.panel_count
    cdef Py_ssize_t column_bytes = PANEL_ROWS * REAL_BYTES * (1 + is_weighted(state.matrix))  # in one panel
    cdef Py_ssize_t block_panels = min(BLOCK_ROWS // PANEL_ROWS, panel_count)
    cdef bint packs_rows = not state.uses_sparse_pass and state.remote_engine == NULL
    if solves_activations:
        block_panels = min(block_panels, panel_count // (MIN_TASKS_PER_THREAD * state.team.thread_count))
    cdef bint converts_rows = packs_rows and supports_converted_rows(state)
    if converts_rows and get_converted_stride(state.matrix) * column_bytes <= MAX_PACKED_ROWS_BYTES:
        column_count = get_converted_stride(state.matrix)
    else:
        converts_rows = False
    # These passes read the rows again, from the L2 cache.
    if packs_rows and (solves_activations or converts_rows or supports_inplace_rows(state)):
        block_panels = min(block_panels, PACKED_BLOCK_BYTES // (column_count * column_bytes))
    state.block_panels = max(1, block_panels)
    state.packed_column_count = column_count if packs_rows else 0
    if state.packed_column_count * column_bytes * state.block_panels > MAX_PACKED_ROWS_BYTES:
        state.packed_column_count = (
            PACKED_BLOCK_BYTES // (column_bytes * state.block_panels) // PANEL_ROWS * PANEL_ROWS
        )
