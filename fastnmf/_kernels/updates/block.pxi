# The update of one block of rows. A block of the row factor updates its rows and then adds its contribution
# to the column factor's statistics while it is still in cache, so an iteration reads X once.

cdef inline bint computes_violation(const UpdateSpec* update) noexcept nogil:
    return update.rule == HALS and update.inner_iteration_count == 1


cdef void apply_update_rule(
    UpdateOperands* operands,
    const UpdateSpec* update,
    Permutations permutations,
    Py_ssize_t panel_index,  # in the factor
) noexcept nogil:
    cdef const FactorView* factor = operands.factor
    cdef Py_ssize_t component, vector_index, offset, copied_components = factor.fixed_component_count
    if update.rule == NO_UPDATE or update.rule == HALS:
        copied_components = factor.rank
    if operands.target != operands.source:
        memcpy(operands.target, operands.source, copied_components * PANEL_ROWS * sizeof(real))
    if update.rule == COPY_NUMERATOR:
        for component in range(factor.rank):
            for vector_index in range(ceil_div(operands.row_count, LANES)):
                offset = component * PANEL_ROWS + vector_index * LANES
                store(operands.target + offset, load(operands.numerator + offset))
    elif update.rule == MULTIPLICATIVE:
        apply_multiplicative_update(operands[0], update.exponent, 0, NULL, NULL)
    elif update.rule == ONLINE_MULTIPLICATIVE:
        apply_multiplicative_update(
            operands[0], update.exponent, update.forgetting_factor,
            get_panel(factor, RUNNING_NUMERATOR_BUFFER, panel_index),
            get_panel(factor, RUNNING_DENOMINATOR_BUFFER, panel_index),
        )
    elif update.rule == LOG_MOMENTUM:
        apply_log_momentum_update(operands[0], update)
    elif update.rule == HALS:
        apply_hals_update(operands[0], update, permutations)
        if update.previous_buffer != update.target_buffer:
            extrapolate_panel(operands[0], update.momentum)


cdef void update_block_panels(
    const EngineState* state,
    ThreadWorkspace* workspace,  # in: the gradient; in, out: the per-row results
    const FactorView* factor,    # in, out
    const UpdateSpec* update,
) noexcept nogil:
    """Apply the update rule to the block, and evaluate the objective's terms that need no pass over X."""
    cdef Py_ssize_t panel_index, factor_panel_index
    cdef real* row_losses
    cdef const real* updated_panel
    cdef UpdateOperands operands
    for panel_index in range(ceil_div(workspace.row_count, PANEL_ROWS)):
        factor_panel_index = workspace.first_row // PANEL_ROWS + panel_index
        row_losses = workspace.row_losses + panel_index * PANEL_ROWS
        operands = make_update_operands(state, workspace, factor, panel_index)
        operands.source = get_panel(factor, update.source_buffer, factor_panel_index)
        operands.target = get_panel(factor, update.target_buffer, factor_panel_index)
        operands.previous = get_panel(factor, update.previous_buffer, factor_panel_index)
        operands.row_data_norms = workspace.row_data_norms + panel_index * PANEL_ROWS
        if update.numerator_buffer != NO_BUFFER:
            operands.numerator = get_panel(factor, update.numerator_buffer, factor_panel_index)
        if computes_violation(update):
            operands.row_violations = workspace.row_violations + panel_index * PANEL_ROWS
        if update.evaluation_point == BEFORE_UPDATE:
            accumulate_factor_terms(state, &operands, operands.source, update.objective_terms, row_losses)
        if state.prior.strength > 0 and update.rule != NO_UPDATE:
            add_prior_gradient(state.prior, &operands)
        if state.loss_kernel == GRAM and update.rule in (MULTIPLICATIVE, ONLINE_MULTIPLICATIVE, LOG_MOMENTUM):
            multiply_by_gram(operands.denominator, operands.fixed_factor, operands.source, operands.row_count)
        apply_update_rule(&operands, update, state.permutations, factor_panel_index)
        if update.evaluation_point == AFTER_UPDATE:
            updated_panel = operands.previous if update.rule == HALS else operands.target  # not extrapolated
            accumulate_factor_terms(state, &operands, updated_panel, update.objective_terms, row_losses)


cdef double sum_in_double(const real* values, Py_ssize_t count) noexcept nogil:
    """Sum in four interleaved accumulators, which hide the latency of an addition."""
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t i, j
    for i in range(count // 4):
        for j in range(4):
            sums[j] += values[4 * i + j]
    for i in range(count - count % 4, count):
        sums[0] += values[i]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef void accumulate_row_results(
    const EngineState* state,
    const ThreadWorkspace* workspace,  # in
    const UpdateSpec* update,
    int partition_index,
) noexcept nogil:
    """Add the block's contribution to the UpdateResult to the partition's `partial_sums`."""
    cdef double* sums = get_partial_sums(state, partition_index)
    if update.evaluation_point != NEVER:
        sums[<int>OBJECTIVE_SUM] += sum_in_double(workspace.row_losses, workspace.row_count)
    if computes_violation(update):
        sums[<int>VIOLATION_SUM] += sum_in_double(workspace.row_violations, workspace.row_count)
    if update.rule == LOG_MOMENTUM:
        sums[<int>DATA_NORM_SUM] += sum_in_double(workspace.row_data_norms, workspace.row_count)


cdef void accumulate_factor_statistics(
    const EngineState* state,
    const ThreadWorkspace* workspace,  # in: the block's rows
    const FactorView* factor,          # in; out: those rows of `row_major`, if it is allocated
    int buffer,
    int partition_index,
) noexcept nogil:
    """Add the block's Gram matrix, or its component sums, to those of the partition."""
    cdef Py_ssize_t rank = factor.rank, padded_rank = factor.padded_rank, row_count = workspace.row_count
    cdef Py_ssize_t component, panel_index, vector_index, panel_count = ceil_div(row_count, PANEL_ROWS)
    cdef const real* panels = get_panel(factor, buffer, workspace.first_row // PANEL_ROWS)
    cdef double* component_sums = get_partial_sums(state, partition_index) + <int>COMPONENT_SUMS
    cdef const real* values
    cdef vec total
    if needs_gram(state):
        accumulate_lower_gram(
            get_partial_gram(state, partition_index), padded_rank,
            PanelView(panels, rank, rank * PANEL_ROWS, PANEL_ROWS), row_count,
        )
    if state.loss_kernel != GRAM:
        for component in range(rank):
            total = splat(0)
            for panel_index in range(panel_count):
                values = panels + (panel_index * rank + component) * PANEL_ROWS
                for vector_index in range(ceil_div(count_panel_rows(row_count, panel_index), LANES)):
                    total += load(values + vector_index * LANES)
            component_sums[component] += sum_lanes(total)
    if factor.row_major != NULL:
        for panel_index in range(panel_count):
            transpose(
                factor.row_major + (workspace.first_row + panel_index * PANEL_ROWS) * padded_rank,
                padded_rank, panels + panel_index * rank * PANEL_ROWS, PANEL_ROWS, rank,
                count_panel_rows(row_count, panel_index), 1,
            )


cdef void update_row_block(
    EngineState* state, ThreadWorkspace* workspace, const UpdateSpec* update, int partition_index
) noexcept nogil:
    """Update a block of the row factor, with one pass over X before the rule and one after it."""
    cdef const FactorView* factor = state.row_factor
    cdef Py_ssize_t row_index, first_panel = workspace.first_row // PANEL_ROWS
    cdef bint needs_gradient = update.rule != NO_UPDATE or (
        state.loss_kernel == GRAM and update.evaluation_point != NEVER and update.objective_terms & GRAM_TERM
    )
    cdef EvaluationPoint data_point = update.evaluation_point if update.objective_terms & DATA_TERM else NEVER
    cdef PassOutputs outputs = PassOutputs(
        compute_gradient=needs_gradient and update.numerator_buffer == NO_BUFFER,
        compute_loss=data_point == BEFORE_UPDATE,
        column_statistics=NULL,
    )
    process_block(state, workspace, get_panel(factor, update.source_buffer, first_panel), outputs)
    update_block_panels(state, workspace, factor, update)
    outputs.compute_gradient = False
    outputs.compute_loss = data_point == AFTER_UPDATE
    if update.accumulate_statistics and not state.uses_statistics_pass:
        outputs.column_statistics = get_partial_statistics(state, partition_index)
    process_block(state, workspace, get_panel(factor, update.target_buffer, first_panel), outputs)
    accumulate_row_results(state, workspace, update, partition_index)
    if update.accumulate_statistics:
        accumulate_factor_statistics(state, workspace, factor, update.target_buffer, partition_index)
    if state.row_losses != NULL:
        for row_index in range(workspace.row_count):
            state.row_losses[workspace.first_row + row_index] = workspace.row_losses[row_index]


cdef void reduce_statistics_panel(
    const EngineState* state,
    ThreadWorkspace* workspace,
    real* out,          # out: [rank, PANEL_ROWS]
    Py_ssize_t offset,  # of the panel in a partition of `partial_statistics`
) noexcept nogil:
    """Sum one panel of the column factor's statistics over the partitions."""
    cdef const FactorView* factor = state.column_factor
    cdef Py_ssize_t vector_index, partition_index
    cdef real* sums = workspace.row_major_numerators if state.uses_sparse_pass else out
    cdef const real* partial_sums
    memcpy(sums, state.partial_statistics + offset, state.statistics_panel_size * sizeof(real))
    for partition_index in range(1, state.statistics_partition_count):
        partial_sums = get_partial_statistics(state, partition_index) + offset
        for vector_index in range(state.statistics_panel_size // LANES):
            add_to(sums + vector_index * LANES, load(partial_sums + vector_index * LANES))
    if state.uses_sparse_pass:
        transpose(out, PANEL_ROWS, sums, factor.padded_rank, PANEL_ROWS, factor.rank, 1)


cdef void load_column_gradient(const EngineState* state, ThreadWorkspace* workspace) noexcept nogil:
    """Reduce the partial statistics of a block of the column factor into the workspace's gradient."""
    cdef Py_ssize_t panel_index, offset, rank = state.column_factor.rank
    cdef real* numerator
    for panel_index in range(ceil_div(workspace.row_count, PANEL_ROWS)):
        offset = (workspace.first_row // PANEL_ROWS + panel_index) * state.statistics_panel_size
        numerator = workspace.numerators + panel_index * rank * PANEL_ROWS
        reduce_statistics_panel(state, workspace, numerator, offset)
        zero_padding(numerator, rank, count_panel_rows(workspace.row_count, panel_index))
        if state.loss_kernel == ELEMENTWISE:
            reduce_statistics_panel(
                state, workspace, workspace.denominators + panel_index * rank * PANEL_ROWS,
                offset + state.statistics_partition_size // 2,
            )


cdef void update_column_block(
    EngineState* state, ThreadWorkspace* workspace, const UpdateSpec* update, int partition_index
) noexcept nogil:
    """Update a block of the column factor from the statistics of the last row update."""
    if update.rule != NO_UPDATE or update.evaluation_point != NEVER:
        load_column_gradient(state, workspace)
    update_block_panels(state, workspace, state.column_factor, update)
    accumulate_row_results(state, workspace, update, partition_index)
    accumulate_factor_statistics(state, workspace, state.column_factor, update.target_buffer, partition_index)
