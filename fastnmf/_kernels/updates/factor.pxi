# The update of a whole factor: partitions of its rows run in parallel, and are reduced in a fixed order.

cdef enum:
    # A column update costs about rank * (rank + COLUMN_OVERHEAD) multiply-adds for each column, and a
    # partition of it amortizes its scheduling from MIN_COLUMN_PARTITION_COST on, which takes a few
    # microseconds.
    COLUMN_OVERHEAD = 32
    MIN_COLUMN_PARTITION_COST = 200_000
    STATISTICS_REDUCTION_COST = 8  # multiply-adds for each partial value, which is in another core's cache
    GRAM_REDUCTION_COST = 2  # the same, in the values of a range task, for half of each matrix


cdef void update_partition(void* job_address, int partition_index, int thread_index) noexcept nogil:
    cdef const FactorUpdateJob* job = <FactorUpdateJob*>job_address
    cdef EngineState* state = job.state
    cdef const FactorView* factor = job.factor
    cdef ThreadWorkspace* workspace = &state.workspaces[thread_index]
    cdef Py_ssize_t panel_index = find_partition_start(job, partition_index)
    cdef Py_ssize_t end_panel = find_partition_start(job, partition_index + 1)
    memset(get_partial_sums(state, partition_index), 0, (COMPONENT_SUMS + factor.rank) * sizeof(double))
    if needs_gram(state):
        fill_zeros(get_partial_gram(state, partition_index), factor.rank * factor.padded_rank)
    if factor == state.row_factor and job.update.accumulate_statistics and not state.uses_statistics_pass:
        fill_zeros(get_partial_statistics(state, partition_index), state.statistics_partition_size)
    while begin_next_block(job, workspace, &panel_index, end_panel):
        if factor == state.row_factor:
            update_row_block(state, workspace, job.update, partition_index)
        else:
            update_column_block(state, workspace, job.update, partition_index)


cdef void sum_partial_grams(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int task_index
) noexcept nogil:
    """Add rows [begin, end) of each partition's lower triangle to those of the first partition."""
    cdef const FactorUpdateJob* job = <FactorUpdateJob*>job_address
    cdef Py_ssize_t partition_index, component, vector_index, offset
    cdef real* gram = job.state.partial_grams
    cdef const real* partial_gram
    for partition_index in range(1, job.partition_count):
        partial_gram = get_partial_gram(job.state, partition_index)
        for component in range(begin, end):
            for vector_index in range(component // LANES + 1):
                offset = component * job.factor.padded_rank + vector_index * LANES
                add_to(gram + offset, load(partial_gram + offset))


cdef void reduce_statistics(FactorUpdateJob* job) noexcept nogil:
    """Sum the partitions' Gram matrices, or their component sums, into the factor."""
    cdef EngineState* state = job.state
    cdef FactorView* factor = job.factor
    cdef Py_ssize_t component, j, partition_index, rank = factor.rank, partition_count = job.partition_count
    cdef double total
    cdef const real* gram_row
    if needs_gram(state):
        run_ranges(
            &state.team, sum_partial_grams, job, rank,
            count_range_partitions(rank, (partition_count - 1) * rank * rank * GRAM_REDUCTION_COST),
        )
    for component in range(rank):
        if needs_gram(state):
            gram_row = state.partial_grams + component * factor.padded_rank
            for j in range(component):
                factor.gram_off_diagonal[component * rank + j] = gram_row[j]
                factor.gram_off_diagonal[j * rank + component] = gram_row[j]
            factor.gram_off_diagonal[component * rank + component] = 0
            factor.gram_diagonal[component] = gram_row[component]
        if state.loss_kernel != GRAM:
            total = 0
            for partition_index in range(partition_count):
                total += get_partial_sums(state, partition_index)[COMPONENT_SUMS + component]
            factor.component_sums[component] = total


cdef UpdateResult update_factor(EngineState* state, FactorView* factor, UpdateSpec update) noexcept nogil:
    """Apply `update` to every row of `factor`. This is the only call that the iteration loops make."""
    cdef FactorUpdateJob job = FactorUpdateJob(state, factor, &update, state.partition_count)
    cdef UpdateResult result = UpdateResult(0, 0, 0)
    cdef const double* sums
    cdef Py_ssize_t cost
    cdef int partition_index
    if factor == state.row_factor and state.remote_engine != NULL:
        return update_remote_rows(state, update)
    if factor == state.column_factor:
        cost = factor.row_count * factor.rank * (
            factor.rank + COLUMN_OVERHEAD + STATISTICS_REDUCTION_COST * state.statistics_partition_count
        )
        job.partition_count = max(
            1, min(state.partition_count, factor.panel_count, cost // MIN_COLUMN_PARTITION_COST)
        )
    run_tasks(&state.team, update_partition, &job, job.partition_count)
    for partition_index in range(job.partition_count):
        sums = get_partial_sums(state, partition_index)
        result.objective += sums[<int>OBJECTIVE_SUM]
        result.kkt_violation += sums[<int>VIOLATION_SUM]
        result.data_norm += sums[<int>DATA_NORM_SUM]
    if factor == state.column_factor or update.accumulate_statistics:
        factor.reduced_buffer = update.target_buffer
        reduce_statistics(&job)
    if factor == state.row_factor and update.accumulate_statistics and state.uses_statistics_pass:
        run_statistics_pass(state)
    return result


cdef inline void select_column_iterate(EngineState* state, int buffer) noexcept nogil:
    """Make row updates read the column factor's `buffer`, by reducing its statistics."""
    update_factor(state, state.column_factor, make_inplace_update(NO_UPDATE, buffer))
