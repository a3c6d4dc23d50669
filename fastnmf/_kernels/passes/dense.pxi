# The pass over a block of packed rows, PANEL_ROWS columns at a time. F G^T exists only for those entries.

cdef enum:
    PANELS_PER_POLL = 16  # column panels between polls for interrupts, which cost a clock call
    MAX_PREFETCH_LINES = 64  # cache lines requested for one dot tile; more would stall it


cdef void pack_column_block(
    const EngineState* state, ThreadWorkspace* workspace, Py_ssize_t column
) noexcept nogil:
    """Pack the block's columns from `column` on, unless `column` is packed already."""
    cdef Py_ssize_t panel_index, offset
    if workspace.packed_begin <= column < workspace.packed_end:
        return
    workspace.holds_converted_rows = False
    workspace.packed_begin = column
    workspace.packed_end = min(column + state.packed_column_count, state.matrix.column_count)
    for panel_index in range(ceil_div(workspace.row_count, PANEL_ROWS)):
        offset = panel_index * state.packed_column_count * PANEL_ROWS
        pack_matrix_panel(
            workspace.packed_values + offset, workspace.packed_weights + offset, state.matrix,
            workspace.first_row + panel_index * PANEL_ROWS,
            count_panel_rows(workspace.row_count, panel_index), column, workspace.packed_end - column,
        )


cdef PrefetchCursor make_next_block_cursor(
    const EngineState* state, const ThreadWorkspace* workspace
) noexcept nogil:
    """Return a cursor over the entries that are packed next, paced by the dot tiles of the current ones."""
    cdef PrefetchCursor cursor
    cdef Py_ssize_t column_count = state.matrix.column_count
    cdef Py_ssize_t packed_count = workspace.packed_end - workspace.packed_begin
    if workspace.packed_end < column_count:
        cursor = make_prefetch_cursor(
            state.matrix, workspace.first_row, workspace.row_count, workspace.packed_end,
            min(packed_count, column_count - workspace.packed_end),
        )
    else:
        cursor = make_prefetch_cursor(
            state.matrix, workspace.first_row + workspace.row_count, workspace.row_count, 0,
            min(state.packed_column_count, column_count),
        )
    cursor.lines_per_tile = min(<Py_ssize_t>MAX_PREFETCH_LINES, ceil_div(
        cursor.run_count * ceil_div(cursor.run_bytes, CACHE_LINE_BYTES),
        ceil_div(packed_count, DOT_COLUMNS) * ceil_div(state.row_factor.rank, DOT_ROWS),
    ))
    return cursor


cdef void accumulate_half_squares(
    real* row_losses,    # in, out: [PANEL_ROWS]
    const real* values,  # in: [column_count, PANEL_ROWS]
    Py_ssize_t column_count,
    Py_ssize_t row_count,
) noexcept nogil:
    """Add ||x||^2 / 2 to `row_losses`, for each row x."""
    cdef Py_ssize_t vector_index, column
    cdef vec value, total
    for vector_index in range(ceil_div(row_count, LANES)):
        total = splat(0)
        for column in range(column_count):
            value = load(values + column * PANEL_ROWS + vector_index * LANES)
            total += value * value
        add_to(row_losses + vector_index * LANES, splat(0.5) * total)


cdef void impute_entries(const EntryPanel* entries) noexcept nogil:
    """Replace y by z = y + w (x - y), and add (w x^2 + (1 - w) y^2) / 2 to the row losses.

    With the GRAM_TERM of z at another iterate y', that gives an upper bound of w (x - y')^2 / 2, which is
    tight at y' = y (Srebro and Jaakkola, 2003).
    """
    cdef Py_ssize_t vector_index, column, offset
    cdef vec x, y, weighted_residual, total
    for vector_index in range(ceil_div(entries.row_count, LANES)):
        total = splat(0)
        for column in range(entries.column_count):
            offset = column * PANEL_ROWS + vector_index * LANES
            x = load(entries.x + offset)
            y = load(entries.numerator + offset)
            weighted_residual = load(entries.weights + offset) * (x - y)
            store(entries.numerator + offset, y + weighted_residual)
            total += y * y + weighted_residual * (x + y)
        if entries.row_losses != NULL:
            add_to(entries.row_losses + vector_index * LANES, splat(0.5) * total)


cdef inline void evaluate_product(
    const EngineState* state,
    GemmArguments product,      # in: entries of F G^T, with `out` at entries.numerator
    const EntryPanel* entries,  # in, out
) noexcept nogil:
    """Compute the product, and replace it by the numerator and denominator of the loss's derivative."""
    if state.loss_kernel == KL and entries.row_losses == NULL:
        product.dividend = entries.x
        product.denominator_floor = state.loss.denominator_floor
        multiply_panel(product, DIVIDE, entries.row_count)
    else:
        multiply_panel(product, STORE, entries.row_count)
        if state.loss_kernel == GRAM:
            impute_entries(entries)
        else:
            state.evaluate_loss_panel(&state.loss, entries)


cdef const real* compute_entry_gradients(
    const EngineState* state,
    ThreadWorkspace* workspace,  # in, out
    const real* row_panel,       # in: rows of F, [rank, PANEL_ROWS]
    const real* column_panel,    # in: rows of G, same layout
    Py_ssize_t panel_index,      # of `row_panel` in the block
    Py_ssize_t first_column,
    Py_ssize_t column_count,
    bint compute_loss,
) noexcept nogil:
    """Evaluate the loss where two panels meet, and return the numerators, [column_count, PANEL_ROWS]."""
    cdef Py_ssize_t row_index, row_count = count_panel_rows(workspace.row_count, panel_index)
    cdef Py_ssize_t entry_offset = panel_index * PANEL_ROWS * PANEL_ROWS
    cdef Py_ssize_t packed_offset = (
        panel_index * state.packed_column_count + first_column - workspace.packed_begin
    ) * PANEL_ROWS
    cdef EntryPanel entries
    entries.x = workspace.packed_values + packed_offset
    entries.weights = workspace.packed_weights + packed_offset
    entries.weight_stride = PANEL_ROWS
    entries.numerator = workspace.entry_numerators + entry_offset
    entries.denominator = NULL if state.loss_kernel == KL else workspace.entry_denominators + entry_offset
    entries.row_losses = workspace.row_losses + panel_index * PANEL_ROWS if compute_loss else NULL
    entries.column_count = column_count
    entries.row_count = row_count
    if state.loss_kernel == GRAM and not state.imputes_missing:
        if compute_loss:
            accumulate_half_squares(entries.row_losses, entries.x, column_count, row_count)
        return entries.x
    if state.loss_kernel == ELEMENTWISE and not is_weighted(state.matrix):
        for row_index in range(PANEL_ROWS):
            workspace.active_mask[row_index] = row_index < row_count
        entries.weights = workspace.active_mask
        entries.weight_stride = 0
    cdef GemmArguments product = make_gemm_arguments(
        column_count, state.row_factor.rank, column_panel, 1, PANEL_ROWS, row_panel, entries.numerator
    )
    evaluate_product(state, product, &entries)
    return entries.numerator


cdef void run_dense_pass(
    EngineState* state,
    ThreadWorkspace* workspace,  # in, out
    const real* row_panels,      # in: the block's rows of F, [block_panels, rank, PANEL_ROWS]
    PassOutputs outputs,
) noexcept nogil:
    """With N the entries' numerators: workspace.numerators = N G, and column_statistics += N^T F.

    The ELEMENTWISE kernel does the same for the denominators.
    """
    cdef const FactorView* column_factor = state.column_factor
    cdef Py_ssize_t rank = column_factor.rank, panel_size = column_factor.rank * PANEL_ROWS
    cdef Py_ssize_t column_panel_index, panel_index, first_column, column_count, row_count
    cdef PanelView entries, factor_rows = PanelView(row_panels, rank, panel_size, PANEL_ROWS)
    cdef const real* column_panel
    cdef const real* entry_numerators
    cdef real* statistics
    cdef GemmArguments gradient
    cdef Epilogue epilogue
    cdef PrefetchCursor cursor
    for column_panel_index in range(column_factor.panel_count):
        first_column = column_panel_index * PANEL_ROWS
        column_count = count_panel_rows(state.matrix.column_count, column_panel_index)
        if (column_panel_index + 1) % PANELS_PER_POLL == 0:
            if poll_interrupts(&state.team, workspace.thread_index):
                return
        pack_column_block(state, workspace, first_column)
        column_panel = get_panel(column_factor, column_factor.reduced_buffer, column_panel_index)
        epilogue = ADD if column_panel_index else STORE
        for panel_index in range(ceil_div(workspace.row_count, PANEL_ROWS)):
            row_count = count_panel_rows(workspace.row_count, panel_index)
            entry_numerators = compute_entry_gradients(
                state, workspace, row_panels + panel_index * panel_size, column_panel, panel_index,
                first_column, column_count, outputs.compute_loss,
            )
            if not outputs.compute_gradient:
                continue
            gradient = make_gemm_arguments(
                rank, column_count, column_panel, PANEL_ROWS, 1, entry_numerators,
                workspace.numerators + panel_index * panel_size,
            )
            multiply_panel(gradient, epilogue, row_count)
            if state.loss_kernel == ELEMENTWISE:
                gradient.b = workspace.entry_denominators + panel_index * PANEL_ROWS * PANEL_ROWS
                gradient.out = workspace.denominators + panel_index * panel_size
                multiply_panel(gradient, epilogue, row_count)
        if outputs.column_statistics == NULL:
            continue
        if first_column == workspace.packed_begin:
            cursor = make_next_block_cursor(state, workspace)
        entries = PanelView(workspace.entry_numerators, column_count, PANEL_ROWS * PANEL_ROWS, PANEL_ROWS)
        if state.loss_kernel == GRAM and not state.imputes_missing:
            entries.start = workspace.packed_values + (first_column - workspace.packed_begin) * PANEL_ROWS
            entries.panel_stride = state.packed_column_count * PANEL_ROWS
        statistics = outputs.column_statistics + column_panel_index * panel_size
        accumulate_dot_products(statistics, PANEL_ROWS, factor_rows, entries, workspace.row_count, &cursor)
        if state.loss_kernel == ELEMENTWISE:
            entries.start = workspace.entry_denominators
            statistics += column_factor.panel_count * panel_size
            accumulate_dot_products(statistics, PANEL_ROWS, factor_rows, entries, workspace.row_count, NULL)
