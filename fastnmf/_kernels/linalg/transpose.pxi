# Out-of-place transposition, in tiles of LANES x LANES values.

cdef inline void transpose_butterfly_stage(vec* rows, int distance) noexcept nogil:
    cdef int pair, first
    if distance < LANES:
        for pair in range(LANES // 2):
            first = pair // distance * 2 * distance + pair % distance
            exchange_lanes(&rows[first], &rows[first + distance], distance)


cdef inline void store_transposed_tile(
    real* out,  # out: [LANES, LANES]
    Py_ssize_t out_stride,
    vec* rows,  # in, destroyed: [LANES]
) noexcept nogil:
    cdef Py_ssize_t row
    transpose_butterfly_stage(rows, 1)
    transpose_butterfly_stage(rows, 2)
    transpose_butterfly_stage(rows, 4)
    transpose_butterfly_stage(rows, 8)
    for row in range(LANES):
        store(out + row * out_stride, rows[row])


cdef void transpose(
    real* out,           # out: [column_count, row_count]
    Py_ssize_t out_stride,
    const real* source,  # in: [row_count, column_count]
    Py_ssize_t stride,
    Py_ssize_t row_count,
    Py_ssize_t column_count,
    real scale,
) noexcept nogil:
    """out[j, i] = scale * source[i, j]. The last tiles overlap their neighbors, so that none is partial."""
    cdef Py_ssize_t row_tile, column_tile, i, j, row
    cdef vec[MAX_LANES] rows
    if row_count < LANES or column_count < LANES:
        for i in range(row_count):
            for j in range(column_count):
                out[j * out_stride + i] = scale * source[i * stride + j]
        return
    for column_tile in range(ceil_div(column_count, LANES)):
        j = min(column_tile * LANES, column_count - LANES)
        for row_tile in range(ceil_div(row_count, LANES)):
            i = min(row_tile * LANES, row_count - LANES)
            for row in range(LANES):
                rows[row] = splat(scale) * load(source + (i + row) * stride + j)
            store_transposed_tile(out + j * out_stride + i, out_stride, rows)
