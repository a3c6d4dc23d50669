# Packs a block of a dense array, of any order, strides and dtype, into a panel.

cdef enum:
    ROW_GROUP_SIZE = CACHE_LINE_BYTES // REAL_BYTES  # transposed together, to write whole cache lines
    MIN_PREFETCHED_ROW_BYTES = 512  # the hardware prefetcher sees a group of shorter rows as one stream
    PREFETCH_DISTANCE_COLUMNS = 12  # of a Fortran-ordered array, whose columns are too far apart for it


cdef void zero_padding(
    real* panel,  # in, out: [column_count, PANEL_ROWS]
    Py_ssize_t column_count,
    Py_ssize_t row_count,
) noexcept nogil:
    """Zero the lanes from `row_count` to the end of its vector, in each column."""
    cdef Py_ssize_t column, used_lanes = row_count % LANES
    cdef real* last_vector
    for column in range(column_count if used_lanes else 0):
        last_vector = panel + column * PANEL_ROWS + row_count - used_lanes
        store(last_vector, select_greater(splat(used_lanes), get_lane_indices(), load(last_vector), splat(0)))


cdef inline void transpose_row_groups(
    real* panel,         # out: [column_count, PANEL_ROWS]
    const char* source,  # in: at least LANES rows of at least LANES contiguous values
    Py_ssize_t row_stride_bytes,
    Py_ssize_t row_count,
    Py_ssize_t column_count,
    double scale,
    int item_bytes,      # a compile-time constant: REAL_BYTES, or 8 for float64
) noexcept nogil:
    """While it transposes a group of rows, it requests the next one in memory order, which memory serves
    about twice as fast as the order of the tiles."""
    cdef vec[MAX_LANES] rows
    cdef const char* row_start
    cdef const char* next_row
    cdef Py_ssize_t group, column_tile, row_tile, line, i, j, row, next_offset
    cdef Py_ssize_t row_bytes = column_count * item_bytes, tile_bytes = LANES * LANES * item_bytes
    for group in range(ceil_div(row_count, ROW_GROUP_SIZE)):
        next_row = source + (group + 1) * ROW_GROUP_SIZE * row_stride_bytes
        next_offset = 0
        for column_tile in range(ceil_div(column_count, LANES)):
            j = min(column_tile * LANES, column_count - LANES)
            for row_tile in range(ROW_GROUP_SIZE // LANES):
                if row_bytes >= MIN_PREFETCHED_ROW_BYTES:
                    for line in range(ceil_div(tile_bytes, CACHE_LINE_BYTES)):
                        prefetch(next_row + next_offset + line * CACHE_LINE_BYTES)
                    next_offset += tile_bytes
                    if next_offset >= row_bytes:  # contiguous rows continue where this one ended
                        next_offset = next_offset - row_bytes if row_stride_bytes == row_bytes else 0
                        next_row += row_stride_bytes
                i = min(group * ROW_GROUP_SIZE + row_tile * LANES, row_count - LANES)
                for row in range(LANES):
                    row_start = source + (i + row) * row_stride_bytes
                    if item_bytes == REAL_BYTES:
                        rows[row] = splat(scale) * load(<const real*>row_start + j)
                    else:
                        rows[row] = load_scaled_doubles(<const double*>row_start + j, scale)
                store_transposed_tile(panel + j * PANEL_ROWS + i, PANEL_ROWS, rows)


cdef void pack_panel(
    real* panel,             # out: [column_count, PANEL_ROWS]
    const ArrayView* array,  # in
    Py_ssize_t first_row,
    Py_ssize_t row_count,
    Py_ssize_t first_column,
    Py_ssize_t column_count,
) noexcept nogil:
    """panel[j, i] = array.scale * array[first_row + i, first_column + j], zero-padded to a whole vector."""
    cdef Py_ssize_t row_stride = array.row_stride_bytes, column_stride = array.column_stride_bytes
    cdef const char* source = array.start + first_row * row_stride + first_column * column_stride
    cdef bint is_native = array.storage_type == REAL_TYPE
    cdef real[MAX_LANES * STAGING_SIZE] staging
    cdef Py_ssize_t i, j, row_tile, column_tile, tile_rows, tile_columns, vector_index, line
    cdef bint has_contiguous_rows = column_stride == array.item_bytes and row_count >= LANES
    cdef Py_ssize_t prefetched_lines = 0
    if row_stride == array.item_bytes and column_count > PREFETCH_DISTANCE_COLUMNS:
        prefetched_lines = row_count * row_stride // CACHE_LINE_BYTES + 1
    if column_count < LANES or llabs(row_stride) < llabs(column_stride):
        for j in range(column_count):
            for line in range(prefetched_lines):
                prefetch(source + (j + PREFETCH_DISTANCE_COLUMNS) * column_stride + line * CACHE_LINE_BYTES)
            if is_native and row_count == PANEL_ROWS and row_stride == REAL_BYTES:
                for vector_index in range(PANEL_ROWS // LANES):
                    store(
                        panel + j * PANEL_ROWS + vector_index * LANES,
                        splat(array.scale)
                        * load(<const real*>(source + j * column_stride) + vector_index * LANES),
                    )
            else:
                read_values(
                    panel + j * PANEL_ROWS, array.storage_type, source + j * column_stride, row_stride,
                    row_count, array.scale,
                )
    elif has_contiguous_rows and is_native:
        transpose_row_groups(panel, source, row_stride, row_count, column_count, array.scale, REAL_BYTES)
    elif has_contiguous_rows and array.storage_type == FLOAT64:
        transpose_row_groups(panel, source, row_stride, row_count, column_count, array.scale, 8)
    else:
        for row_tile in range(ceil_div(row_count, LANES)):
            tile_rows = min(<Py_ssize_t>LANES, row_count - row_tile * LANES)
            for column_tile in range(ceil_div(column_count, STAGING_SIZE)):
                j = max(0, min(column_tile * STAGING_SIZE, column_count - LANES))
                tile_columns = min(<Py_ssize_t>STAGING_SIZE, column_count - j)
                for i in range(tile_rows):
                    read_values(
                        staging + i * STAGING_SIZE, array.storage_type,
                        source + (row_tile * LANES + i) * row_stride + j * column_stride, column_stride,
                        tile_columns, array.scale,
                    )
                transpose(
                    panel + j * PANEL_ROWS + row_tile * LANES, PANEL_ROWS, staging, STAGING_SIZE, tile_rows,
                    tile_columns, 1,
                )
    zero_padding(panel, column_count, row_count)
