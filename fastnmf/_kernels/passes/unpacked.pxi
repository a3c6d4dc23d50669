# The GRAM kernel's pass over C-ordered rows without packing, which at a low rank takes a third of the time.
# The lanes of a vector are columns here, so the two microkernels exchange roles. Rows are read in place if
# possible. Otherwise a block is converted, in the same order, into the workspace's `packed_values`.

cdef enum:
    MAX_UNPACKED_RANK = 64  # above it, packing is a small fraction of the pass
    MIN_CONVERTED_COLUMNS = 128  # amortizes converting a row, and the horizontal sums of its products
    UNPACKED_GROUP_ROWS = 2 * MAX_DOT_COLUMNS  # converted at a time, and multiplied while they are in cache
    PREFETCH_DISTANCE_ROWS = 2 * UNPACKED_GROUP_ROWS

# In place, the scale of X is applied to the products, so it must be too moderate to let them overflow.
cdef const double MIN_UNPACKED_SCALE = 1e-10
cdef const double MAX_UNPACKED_SCALE = 1e10


cdef bint has_unpacked_operands(const EngineState* state) noexcept nogil:
    cdef const MatrixView* matrix = state.matrix
    return (
        state.loss_kernel == GRAM
        and state.row_factor.rank <= MAX_UNPACKED_RANK
        and matrix.column_count >= PANEL_ROWS
        and not is_sparse(matrix)
        and not is_weighted(matrix)
        and matrix.values.column_stride_bytes == matrix.values.item_bytes
    )


cdef bint supports_inplace_rows(const EngineState* state) noexcept nogil:
    cdef const MatrixView* matrix = state.matrix
    return (
        has_unpacked_operands(state)
        and not has_axis_scales(matrix)
        and MIN_UNPACKED_SCALE < matrix.values.scale < MAX_UNPACKED_SCALE
        and matrix.values.storage_type == REAL_TYPE
        and matrix.values.row_stride_bytes == matrix.column_count * REAL_BYTES
    )


cdef inline bint supports_converted_rows(const EngineState* state) noexcept nogil:
    return has_unpacked_operands(state) and state.matrix.column_count >= MIN_CONVERTED_COLUMNS


cdef inline Py_ssize_t get_converted_stride(const MatrixView* matrix) noexcept nogil:
    """Return an odd number of cache lines, so that the rows of one column fall into different cache sets."""
    cdef Py_ssize_t line_size = CACHE_LINE_BYTES // REAL_BYTES
    return (ceil_div(matrix.column_count, line_size) | 1) * line_size


cdef inline bint can_read_in_place(
    const EngineState* state, const ThreadWorkspace* workspace, PassOutputs outputs
) noexcept nogil:
    """Vector loads extend into the next row of X, so the last block is never read in place."""
    return (
        not (outputs.compute_loss or workspace.holds_converted_rows)
        and workspace.first_row + workspace.row_count < state.matrix.row_count
        and supports_inplace_rows(state)
    )


cdef inline bint can_skip_packing(
    const EngineState* state, const ThreadWorkspace* workspace, PassOutputs outputs
) noexcept nogil:
    return can_read_in_place(state, workspace, outputs) or (
        workspace.packed_end == 0
        and supports_converted_rows(state)
        and state.packed_column_count >= get_converted_stride(state.matrix)
    )


cdef void convert_row(
    real* out,                 # out: [get_converted_stride(matrix)], zero-padded
    const MatrixView* matrix,  # in
    Py_ssize_t row,
) noexcept nogil:
    cdef const ArrayView* values = &matrix.values
    cdef Py_ssize_t column_count = matrix.column_count
    read_values(
        out, values.storage_type, values.start + row * values.row_stride_bytes, values.item_bytes,
        column_count, values.scale,
    )
    fill_zeros(out + column_count, get_converted_stride(matrix) - column_count)
    if has_axis_scales(matrix):
        apply_axis_scales(out, matrix.column_scales, matrix.row_scales + row, column_count, 1)


cdef real compute_half_square(const real* row, Py_ssize_t column_count) noexcept nogil:
    """Return ||row||^2 / 2, for a row that is zero-padded to a whole vector."""
    cdef vec value, even_sum = splat(0), odd_sum = splat(0)
    cdef Py_ssize_t vector_index
    for vector_index in range(ceil_div(column_count, LANES)):
        value = load(row + vector_index * LANES)
        even_sum, odd_sum = odd_sum, even_sum + value * value
    return sum_lanes(even_sum + odd_sum) / 2


cdef void accumulate_unpacked_statistics(
    real* statistics,        # in, out: [column_panel_count, rank, PANEL_ROWS]
    const real* X,           # in: [row_count, column_count]
    Py_ssize_t stride,
    const real* row_panels,  # in: [panel_count, rank, PANEL_ROWS]
    Py_ssize_t row_count,
    const FactorView* column_factor,
) noexcept nogil:
    """statistics += X^T F."""
    cdef Py_ssize_t panel_index, column_panel_index, panel_size = column_factor.rank * PANEL_ROWS
    cdef GemmArguments product
    for panel_index in range(ceil_div(row_count, PANEL_ROWS)):
        for column_panel_index in range(column_factor.panel_count):
            product = make_gemm_arguments(
                column_factor.rank, count_panel_rows(row_count, panel_index),
                row_panels + panel_index * panel_size, PANEL_ROWS, 1,
                X + (panel_index * stride + column_panel_index) * PANEL_ROWS,
                statistics + column_panel_index * panel_size,
            )
            accumulate_strided_product(
                product, stride, count_panel_rows(column_factor.row_count, column_panel_index)
            )


cdef void run_unpacked_pass(
    EngineState* state,
    ThreadWorkspace* workspace,  # in, out
    const real* row_panels,      # in: the block's rows of F, [block_panels, rank, PANEL_ROWS]
    PassOutputs outputs,
) noexcept nogil:
    """workspace.numerators = X G, and column_statistics += X^T F."""
    cdef const MatrixView* matrix = state.matrix
    cdef const FactorView* column_factor = state.column_factor
    cdef Py_ssize_t rank = column_factor.rank, panel_size = column_factor.rank * PANEL_ROWS
    cdef Py_ssize_t group, first_row, end_row, row_index, row_count = workspace.row_count
    cdef Py_ssize_t block_size = ceil_div(row_count, PANEL_ROWS) * panel_size
    cdef bint is_in_place = can_read_in_place(state, workspace, outputs)
    cdef bint converts = not (is_in_place or workspace.holds_converted_rows)
    cdef Py_ssize_t stride = matrix.column_count if is_in_place else get_converted_stride(matrix)
    cdef const real* X = workspace.packed_values
    cdef PanelView column_panels = PanelView(
        get_panel(column_factor, column_factor.reduced_buffer, 0), rank, panel_size, PANEL_ROWS
    )
    cdef PrefetchCursor cursor = make_prefetch_cursor(
        matrix, workspace.first_row + PREFETCH_DISTANCE_ROWS, row_count, 0, matrix.column_count
    )
    cursor.lines_per_tile = ceil_div(
        DOT_COLUMNS * matrix.column_count * matrix.values.item_bytes,
        CACHE_LINE_BYTES * ceil_div(rank, DOT_ROWS),
    )
    if is_in_place:
        X = <const real*>matrix.values.start + workspace.first_row * stride
    if outputs.compute_gradient:
        fill_zeros(workspace.numerators, block_size)
    for group in range(ceil_div(row_count, UNPACKED_GROUP_ROWS)):
        first_row = group * UNPACKED_GROUP_ROWS
        end_row = min(first_row + UNPACKED_GROUP_ROWS, row_count)
        for row_index in range(first_row, end_row):
            if converts:
                convert_row(
                    workspace.packed_values + row_index * stride, matrix, workspace.first_row + row_index
                )
            if outputs.compute_loss:
                workspace.row_losses[row_index] += compute_half_square(X + row_index * stride, stride)
        if outputs.compute_gradient:
            accumulate_dot_products(
                workspace.numerators + first_row // PANEL_ROWS * panel_size + first_row % PANEL_ROWS,
                PANEL_ROWS, column_panels,
                PanelView(X + first_row * stride, end_row - first_row, PANEL_ROWS, stride),
                matrix.column_count, &cursor,
            )
    workspace.holds_converted_rows = not is_in_place
    if outputs.compute_gradient:
        zero_padding(workspace.numerators + block_size - panel_size, rank, (row_count - 1) % PANEL_ROWS + 1)
        if is_in_place:
            scale_vectors(workspace.numerators, workspace.numerators, block_size, matrix.values.scale)
    if outputs.column_statistics == NULL:
        return
    if is_in_place:
        scale_vectors(workspace.denominators, row_panels, block_size, matrix.values.scale)
        row_panels = workspace.denominators
    accumulate_unpacked_statistics(outputs.column_statistics, X, stride, row_panels, row_count, column_factor)
