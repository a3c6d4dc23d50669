# The outer-product microkernel: a strided matrix times a panel. With `dot.pxi`, it forms every dense product.

cdef enum Epilogue:
    STORE  # out = product
    ADD  # out += product
    DIVIDE  # out = dividend / max(product, denominator_floor)

cdef enum:  # upper bounds of TILE_ROWS and TILE_VECTORS over all targets
    MAX_TILE_ROWS = 6
    MAX_TILE_VECTORS = 4

cdef struct GemmArguments:
    # product[i, j] = sum over k of a[i * a_row_stride + k * a_depth_stride] * b[k, j]
    Py_ssize_t row_count, depth
    const real* a  # in
    Py_ssize_t a_row_stride, a_depth_stride
    const real* b  # in: [depth, PANEL_ROWS]
    real* out  # out: [row_count, PANEL_ROWS]
    const real* dividend  # in, for DIVIDE: same layout as `out`
    real denominator_floor


cdef inline GemmArguments make_gemm_arguments(
    Py_ssize_t row_count,
    Py_ssize_t depth,
    const real* a,
    Py_ssize_t a_row_stride,
    Py_ssize_t a_depth_stride,
    const real* b,
    real* out,
) noexcept nogil:
    """Return the arguments of a product for the STORE or the ADD epilogue."""
    return GemmArguments(row_count, depth, a, a_row_stride, a_depth_stride, b, out, NULL, 0)


cdef inline void accumulate_tile(
    vec* sums,            # out: [tile_rows, tile_vectors]
    int tile_rows,        # compile-time constants, so that `sums` stays in registers
    int tile_vectors,
    Py_ssize_t depth,
    const real** a_rows,  # in: [tile_rows] pointers, each to `depth` values
    Py_ssize_t a_depth_stride,
    const real* b,        # in: [depth, tile_vectors * LANES]
    Py_ssize_t b_stride,
) noexcept nogil:
    """sums[i, :] = a_rows[i] @ b."""
    cdef vec[MAX_TILE_VECTORS] b_row
    cdef vec a_value
    cdef Py_ssize_t k
    cdef int i, vector_index
    for i in range(tile_rows):
        for vector_index in range(tile_vectors):
            sums[i * tile_vectors + vector_index] = splat(0)
    for k in range(depth):
        for vector_index in range(tile_vectors):
            b_row[vector_index] = load(b + k * b_stride + vector_index * LANES)
        for i in range(tile_rows):
            a_value = splat(a_rows[i][k * a_depth_stride])
            for vector_index in range(tile_vectors):
                sums[i * tile_vectors + vector_index] += a_value * b_row[vector_index]


cdef inline void multiply_tile(
    const GemmArguments* gemm,
    Epilogue epilogue,
    Py_ssize_t b_stride,
    Py_ssize_t first_row,
    Py_ssize_t first_column,
    int tile_rows,
    int tile_vectors,
) noexcept nogil:
    cdef vec[MAX_TILE_ROWS * MAX_TILE_VECTORS] sums
    cdef const real* a_rows[MAX_TILE_ROWS]
    cdef real* out = gemm.out + first_row * PANEL_ROWS + first_column
    cdef const real* operand = (
        gemm.dividend + first_row * PANEL_ROWS + first_column if epilogue == DIVIDE else out
    )
    cdef vec value, denominator_floor = splat(gemm.denominator_floor)
    cdef int i, vector_index
    for i in range(tile_rows):
        a_rows[i] = gemm.a + (first_row + i) * gemm.a_row_stride
    accumulate_tile(
        sums, tile_rows, tile_vectors, gemm.depth, a_rows, gemm.a_depth_stride, gemm.b + first_column,
        b_stride,
    )
    for i in range(tile_rows):
        for vector_index in range(tile_vectors):
            value = sums[i * tile_vectors + vector_index]
            if epilogue == ADD:
                value += load(operand + i * PANEL_ROWS + vector_index * LANES)
            elif epilogue == DIVIDE:
                value = load(operand + i * PANEL_ROWS + vector_index * LANES) / vmax(value, denominator_floor)
            store(out + i * PANEL_ROWS + vector_index * LANES, value)


cdef inline int get_next_tile_size(Py_ssize_t remaining, int max_size) noexcept nogil:
    """Split the last two tiles evenly: a thin tile has too few accumulators to hide the FMA latency."""
    if remaining <= max_size:
        return remaining
    return max_size if remaining >= 2 * max_size else (remaining + 1) // 2


cdef inline void multiply_tile_column(
    const GemmArguments* gemm, Epilogue epilogue, Py_ssize_t b_stride, Py_ssize_t column, int tile_vectors
) noexcept nogil:
    """Compute `tile_vectors` vectors of every row of the product, from `column` on."""
    cdef Py_ssize_t row = 0
    cdef int tile_rows
    while row < gemm.row_count:
        tile_rows = get_next_tile_size(gemm.row_count - row, TILE_ROWS)
        if tile_rows == 6:
            multiply_tile(gemm, epilogue, b_stride, row, column, 6, tile_vectors)
        elif tile_rows == 5:
            multiply_tile(gemm, epilogue, b_stride, row, column, 5, tile_vectors)
        elif tile_rows == 4:
            multiply_tile(gemm, epilogue, b_stride, row, column, 4, tile_vectors)
        elif tile_rows == 3:
            multiply_tile(gemm, epilogue, b_stride, row, column, 3, tile_vectors)
        elif tile_rows == 2:
            multiply_tile(gemm, epilogue, b_stride, row, column, 2, tile_vectors)
        else:
            multiply_tile(gemm, epilogue, b_stride, row, column, 1, tile_vectors)
        row += tile_rows


cdef inline void multiply_columns(
    const GemmArguments* gemm, Epilogue epilogue, Py_ssize_t b_stride, Py_ssize_t column_count
) noexcept nogil:
    cdef Py_ssize_t column = 0
    # A tile that is more than half full is faster than single vectors. It may write the panel's padding.
    while column_count - column > TILE_VECTORS * LANES // 2:
        multiply_tile_column(gemm, epilogue, b_stride, column, TILE_VECTORS)
        column += TILE_VECTORS * LANES
    while column < column_count:
        multiply_tile_column(gemm, epilogue, b_stride, column, 1)
        column += LANES


cdef void multiply_panel(GemmArguments gemm, Epilogue epilogue, Py_ssize_t column_count) noexcept nogil:
    """Compute the first `column_count` <= PANEL_ROWS columns of the product, and apply `epilogue`."""
    if epilogue == STORE:
        multiply_columns(&gemm, STORE, PANEL_ROWS, column_count)
    elif epilogue == ADD:
        multiply_columns(&gemm, ADD, PANEL_ROWS, column_count)
    else:
        multiply_columns(&gemm, DIVIDE, PANEL_ROWS, column_count)


cdef void accumulate_strided_product(
    GemmArguments gemm, Py_ssize_t b_stride, Py_ssize_t column_count
) noexcept nogil:
    """`multiply_panel` with the ADD epilogue, for a `gemm.b` whose rows are `b_stride` values apart."""
    multiply_columns(&gemm, ADD, b_stride, column_count)
