# The pass over a block of CSR rows. Its cost follows the stored entries: the GRAM and KL kernels account for
# the implicit zeros through G's Gram matrix or component sums, and the ELEMENTWISE kernel excludes them.

cdef enum:
    CONVERTED_ENTRIES = 2048  # stored values converted at a time; most rows are too short to amortize a call
    MAX_CACHED_FACTOR_BYTES = 512 * 1024  # a larger G exceeds the L2 cache, so its rows are prefetched

cdef struct SparseOutputs:
    # Each pointer may be NULL. Only the ELEMENTWISE kernel writes the denominators.
    real* numerator  # in, out: [padded_rank]
    real* denominator
    real* numerator_statistics  # in, out: [column_count, padded_rank]
    real* denominator_statistics
    bint compute_loss


cdef inline real process_sparse_row(
    const EngineState* state, SparseRow row, Py_ssize_t matrix_row, SparseOutputs outputs
) noexcept nogil:
    """Accumulate the entries' products, and return the terms of their loss that depend on x."""
    cdef real[STAGING_SIZE] numerators, denominators
    cdef vec loss = splat(0)
    if state.loss_kernel == GRAM:
        if state.imputes_missing:
            impute_missing_values(numerators, &row)
            row.values = numerators
        if outputs.compute_loss:
            loss = compute_half_squares(&row)
    elif state.loss_kernel == KL:
        loss = divide_by_sampled_product(numerators, &row, state.loss, outputs.compute_loss)
        row.values = numerators
        row.prefetches &= outputs.numerator == NULL  # these rows of G are in cache now
    else:
        loss = evaluate_stored_entries(
            numerators, denominators, &row, state, matrix_row, outputs.compute_loss
        )
        row.prefetches &= outputs.numerator == NULL
        row.values = denominators
        accumulate_sparse_products(outputs.denominator, outputs.denominator_statistics, &row)
        row.values = numerators
    accumulate_sparse_products(outputs.numerator, outputs.numerator_statistics, &row)
    return sum_lanes(loss) if outputs.compute_loss else 0


cdef inline void process_sparse_panel(
    const EngineState* state,
    ThreadWorkspace* workspace,  # in: row_major_factor; in, out: the row-major gradient and row_losses
    Py_ssize_t panel_index,
    PassOutputs pass_outputs,
    Py_ssize_t rank_vectors,     # padded_rank // LANES
    bint is_gather,              # compile-time constants: the pass only computes X G,
    bint is_scatter,             # or only X^T F
) noexcept nogil:
    cdef const MatrixView* matrix = state.matrix
    cdef const int64_t* indptr = matrix.indptr
    cdef real[CONVERTED_ENTRIES + MAX_LANES] converted_values
    cdef SparseRow row = SparseRow(
        values=NULL, columns=NULL, entry_count=0, factor_row=NULL,
        column_factor=state.column_factor.row_major, rank_vectors=rank_vectors, prefetches=False,
    )
    cdef SparseOutputs outputs = SparseOutputs(
        NULL, NULL, pass_outputs.column_statistics, NULL, pass_outputs.compute_loss
    )
    cdef Py_ssize_t i, entry, end_entry, converted_begin = 0, converted_end = 0
    cdef Py_ssize_t row_count = count_panel_rows(workspace.row_count, panel_index)
    cdef const Py_ssize_t* matrix_rows = &workspace.matrix_rows[panel_index * PANEL_ROWS]
    cdef bint is_consecutive = matrix_rows[row_count - 1] - matrix_rows[0] == row_count - 1
    cdef Py_ssize_t read_ahead_end = indptr[matrix_rows[row_count - 1] + 1] if is_consecutive else 0
    # Values that need no conversion are read in place, except within one vector of the array's end.
    cdef bint is_native = matrix.values.storage_type == REAL_TYPE and matrix.values.scale == 1
    cdef Py_ssize_t native_end = count_stored_entries(matrix) - LANES if is_native else 0
    cdef Py_ssize_t prefetch_end = 0
    cdef real loss
    if matrix.column_count * rank_vectors * LANES * REAL_BYTES > MAX_CACHED_FACTOR_BYTES:
        prefetch_end = count_stored_entries(matrix) - PREFETCH_DISTANCE_ENTRIES
    if pass_outputs.column_statistics != NULL:
        outputs.denominator_statistics = pass_outputs.column_statistics + state.statistics_partition_size // 2
    for i in range(row_count):
        entry = indptr[matrix_rows[i]]
        end_entry = indptr[matrix_rows[i] + 1]
        row.factor_row = workspace.row_major_factor + i * rank_vectors * LANES
        row.prefetches = end_entry <= prefetch_end
        if is_gather or pass_outputs.compute_gradient:
            outputs.numerator = workspace.row_major_numerators + i * rank_vectors * LANES
            outputs.denominator = workspace.row_major_denominators + i * rank_vectors * LANES
        while entry < end_entry:
            row.columns = matrix.indices + entry
            row.entry_count = min(<Py_ssize_t>STAGING_SIZE, end_entry - entry)
            if end_entry <= native_end:
                row.values = <const real*>matrix.values.start + entry
            else:
                if entry < converted_begin or entry + row.entry_count > converted_end:
                    converted_begin = entry
                    converted_end = min(entry + CONVERTED_ENTRIES, max(end_entry, read_ahead_end))
                    read_stored_entries(converted_values, matrix, entry, converted_end - entry)
                row.values = &converted_values[entry - converted_begin]
            if is_gather:
                accumulate_sparse_products(outputs.numerator, NULL, &row)
            elif is_scatter:
                accumulate_sparse_products(NULL, outputs.numerator_statistics, &row)
            else:
                loss = process_sparse_row(state, row, matrix_rows[i], outputs)
                if outputs.compute_loss:
                    workspace.row_losses[panel_index * PANEL_ROWS + i] += loss
            entry += row.entry_count


cdef inline void dispatch_sparse_panel(
    const EngineState* state,
    ThreadWorkspace* workspace,
    Py_ssize_t panel_index,
    PassOutputs outputs,
    Py_ssize_t rank_vectors,
) noexcept nogil:
    """The plain products get loops of their own, because most rows are short."""
    cdef bint is_product = state.loss_kernel == GRAM and not (state.imputes_missing or outputs.compute_loss)
    if is_product and outputs.column_statistics == NULL:
        process_sparse_panel(state, workspace, panel_index, outputs, rank_vectors, True, False)
    elif is_product and not outputs.compute_gradient:
        process_sparse_panel(state, workspace, panel_index, outputs, rank_vectors, False, True)
    else:
        process_sparse_panel(state, workspace, panel_index, outputs, rank_vectors, False, False)


cdef void run_sparse_pass(
    EngineState* state,
    ThreadWorkspace* workspace,  # in, out
    const real* row_panels,      # in: the block's rows of F, [block_panels, rank, PANEL_ROWS]
    PassOutputs outputs,
) noexcept nogil:
    """Compute what `run_dense_pass` does, but with `column_statistics` in row-major order."""
    cdef Py_ssize_t rank = state.row_factor.rank, padded_rank = state.row_factor.padded_rank
    cdef Py_ssize_t panel_index, row_count, panel_size = rank * PANEL_ROWS
    cdef bint has_denominators = outputs.compute_gradient and state.loss_kernel == ELEMENTWISE
    cdef const real* panel
    cdef GemmArguments row_sums
    for panel_index in range(ceil_div(workspace.row_count, PANEL_ROWS)):
        panel = row_panels + panel_index * panel_size
        row_count = count_panel_rows(workspace.row_count, panel_index)
        if state.loss_kernel != GRAM or state.imputes_missing or outputs.column_statistics != NULL:
            transpose(workspace.row_major_factor, padded_rank, panel, PANEL_ROWS, rank, row_count, 1)
        if outputs.compute_gradient:
            fill_zeros(workspace.row_major_numerators, PANEL_ROWS * padded_rank)
        if has_denominators:
            fill_zeros(workspace.row_major_denominators, PANEL_ROWS * padded_rank)
        if padded_rank <= LANES:
            dispatch_sparse_panel(state, workspace, panel_index, outputs, 1)
        elif padded_rank <= 2 * LANES:
            dispatch_sparse_panel(state, workspace, panel_index, outputs, 2)
        elif padded_rank <= 3 * LANES:
            dispatch_sparse_panel(state, workspace, panel_index, outputs, 3)
        else:
            dispatch_sparse_panel(state, workspace, panel_index, outputs, max(4, padded_rank // LANES))
        if outputs.compute_gradient:
            transpose(
                workspace.numerators + panel_index * panel_size, PANEL_ROWS, workspace.row_major_numerators,
                padded_rank, round_up(row_count, LANES), rank, 1,
            )
        if has_denominators:
            transpose(
                workspace.denominators + panel_index * panel_size, PANEL_ROWS,
                workspace.row_major_denominators, padded_rank, round_up(row_count, LANES), rank, 1,
            )
        if outputs.compute_loss and state.loss_kernel == KL:  # the sum of y over all entries, stored or not
            row_sums = make_gemm_arguments(
                1, rank, state.column_factor.component_sums, 0, 1, panel,
                &workspace.row_losses[panel_index * PANEL_ROWS],
            )
            multiply_panel(row_sums, ADD, row_count)
