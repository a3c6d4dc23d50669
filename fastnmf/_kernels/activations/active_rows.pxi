# The active rows of a block. Each row stops by its own criterion, and another one then takes its position.
# Lanes never interact, so no bit of a row's result depends on another row.

cdef inline real* get_row(real* panels, Py_ssize_t column_count, Py_ssize_t row_index) noexcept nogil:
    """Return the address of a row's first value. Its other values follow at a stride of PANEL_ROWS."""
    cdef size_t index = row_index
    return panels + index // PANEL_ROWS * column_count * PANEL_ROWS + index % PANEL_ROWS


cdef inline void copy_row(real* out, const real* source, Py_ssize_t column_count) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(column_count):
        out[column * PANEL_ROWS] = source[column * PANEL_ROWS]


cdef inline void move_row(
    real* panels, Py_ssize_t column_count, Py_ssize_t target_index, Py_ssize_t source_index
) noexcept nogil:
    copy_row(
        get_row(panels, column_count, target_index), get_row(panels, column_count, source_index), column_count
    )


cdef inline bint is_active(const RowBlock* block, Py_ssize_t row_index) noexcept nogil:
    return block.workspace.matrix_rows[row_index] >= 0


cdef vec load_active_mask(const RowBlock* block, Py_ssize_t first_row) noexcept nogil:
    cdef real[MAX_LANES] mask
    cdef Py_ssize_t lane
    for lane in range(LANES):
        mask[lane] = first_row + lane < block.workspace.row_count and is_active(block, first_row + lane)
    return load(mask)


cdef inline void store_row(RowBlock* block, Py_ssize_t row_index, bint is_converged) noexcept nogil:
    """Write a row's `current` iterate to F, and deactivate the row."""
    cdef Py_ssize_t matrix_row = block.workspace.matrix_rows[row_index]
    cdef Py_ssize_t result_index = matrix_row - block.workspace.first_row
    cdef real objective = block.values.objectives[row_index]
    block.workspace.matrix_rows[row_index] = -1
    if block.is_restart and not objective < block.results.objectives[result_index]:
        block.results.statuses[result_index] = ROW_CONVERGED
        return
    copy_row(
        get_row(block.job.state.row_factor.buffers[0], block.rank, matrix_row),
        get_row(block.current, block.rank, row_index), block.rank,
    )
    block.results.statuses[result_index] = ROW_CONVERGED if is_converged else ROW_UNCONVERGED
    block.results.losses[result_index] = block.values.losses[row_index]
    block.results.data_norms[result_index] = block.values.data_norms[row_index]
    block.results.objectives[result_index] = objective


cdef inline void move_active_row(
    RowBlock* block, Py_ssize_t target_index, Py_ssize_t source_index, bint reads_entries
) noexcept nogil:
    cdef const EngineState* state = block.job.state
    cdef ThreadWorkspace* workspace = block.workspace
    cdef real* values = <real*>&block.values
    cdef size_t field
    move_row(block.current, block.rank, target_index, source_index)
    move_row(block.trial, block.rank, target_index, source_index)
    for field in range(sizeof(RowValues) // sizeof(block.values.objectives)):
        values[field * BLOCK_ROWS + target_index] = values[field * BLOCK_ROWS + source_index]
    workspace.matrix_rows[target_index] = workspace.matrix_rows[source_index]
    if not reads_entries:
        move_row(workspace.numerators, block.rank, target_index, source_index)
    elif not state.uses_sparse_pass:
        block.has_moved_entries = True
        move_row(workspace.packed_values, state.packed_column_count, target_index, source_index)
        if is_weighted(state.matrix):
            move_row(workspace.packed_weights, state.packed_column_count, target_index, source_index)


cdef Py_ssize_t compact_active_rows(RowBlock* block, bint reads_entries) noexcept nogil:
    """Fill the positions of inactive rows with the last active ones, and return the new
    `workspace.row_count`.

    A row moves with its packed entries if the solver `reads_entries` again, and otherwise with its row of X
    G.
    """
    cdef const EngineState* state = block.job.state
    cdef Py_ssize_t row_index = 0, row_count = block.workspace.row_count
    # Rows that are too long to stay packed are packed again by position, so they cannot move.
    cdef bint can_move = not (reads_entries and 0 < state.packed_column_count < state.matrix.column_count)
    while row_index < row_count:
        if not is_active(block, row_count - 1):
            row_count -= 1
            continue
        if can_move and not is_active(block, row_index):
            row_count -= 1
            move_active_row(block, row_index, row_count, reads_entries)
        row_index += 1
    block.workspace.row_count = row_count
    return row_count


cdef void restore_row_order(RowBlock* block) noexcept nogil:
    """Make every row of the block active, in the order of X."""
    cdef ThreadWorkspace* workspace = block.workspace
    cdef Py_ssize_t row_index
    workspace.row_count = block.row_count
    for row_index in range(block.row_count):
        workspace.matrix_rows[row_index] = workspace.first_row + row_index
    if block.has_moved_entries:
        workspace.packed_begin = workspace.packed_end = 0
        block.has_moved_entries = False


cdef Py_ssize_t count_pending_rows(const RowBlock* block) noexcept nogil:
    cdef Py_ssize_t row_index, pending_count = 0
    for row_index in range(block.row_count):
        pending_count += block.results.statuses[row_index] == ROW_PENDING
    return pending_count


cdef void activate_pending_rows(RowBlock* block, bint warm_start) noexcept nogil:
    """Make the pending rows the active ones, with `current` at their rows of F if `warm_start`, or else at
    0."""
    cdef const EngineState* state = block.job.state
    cdef ThreadWorkspace* workspace = block.workspace
    cdef Py_ssize_t row_index, size = round_up(block.row_count, PANEL_ROWS) * block.rank
    restore_row_order(block)
    memset(&block.values, 0, sizeof(RowValues))
    memcpy(block.values.prior_strengths, block.results.prior_strengths, block.row_count * sizeof(real))
    memcpy(block.values.prior_means, block.results.prior_means, block.row_count * sizeof(real))
    if warm_start:
        memcpy(
            block.current, get_panel(state.row_factor, 0, workspace.first_row // PANEL_ROWS),
            size * sizeof(real)
        )
    else:
        fill_zeros(block.current, size)
    if count_pending_rows(block) == block.row_count:
        return
    if not state.uses_sparse_pass:
        pack_column_block(state, workspace, 0)
    for row_index in range(block.row_count):
        if block.results.statuses[row_index] != ROW_PENDING:
            workspace.matrix_rows[row_index] = -1
    compact_active_rows(block, True)
