# The inner-product microkernel: A^T B for two matrices that are stored as panels.

cdef enum:
    MAX_DOT_COLUMNS = 4  # the upper bound of DOT_COLUMNS over all targets

cdef struct PanelView:
    # Entry (row, column) is at
    # start[row // PANEL_ROWS * panel_stride + column * column_stride + row % PANEL_ROWS].
    const real* start
    Py_ssize_t column_count, panel_stride, column_stride


cdef inline void accumulate_dot_tile(
    real* out,               # in, out: [tile_rows, DOT_COLUMNS]
    Py_ssize_t out_stride,
    const real* a,           # in: panels of `tile_rows` columns
    Py_ssize_t a_panel_stride,
    const real** b_columns,  # in: [DOT_COLUMNS] pointers, each to a column in the first panel
    Py_ssize_t b_panel_stride,
    Py_ssize_t depth,
    PrefetchCursor* cursor,  # in, out: advanced by `lines_per_panel` at each panel, since a burst would stall
    Py_ssize_t lines_per_panel,
    int tile_rows,           # a compile-time constant
) noexcept nogil:
    """out[i, j] += a[:depth, i] . b_columns[j][:depth]."""
    cdef vec[MAX_TILE_ROWS * MAX_DOT_COLUMNS] sums
    cdef vec[MAX_TILE_ROWS] left
    cdef vec[MAX_DOT_COLUMNS] right
    cdef Py_ssize_t panel_index, vector_index
    cdef int i, j
    for i in range(tile_rows):
        for j in range(DOT_COLUMNS):
            sums[i * DOT_COLUMNS + j] = splat(0)
    for panel_index in range(ceil_div(depth, PANEL_ROWS)):
        if lines_per_panel:
            prefetch_cache_lines(cursor, lines_per_panel)
        for vector_index in range(ceil_div(count_panel_rows(depth, panel_index), LANES)):
            # The operand with fewer columns stays in registers.
            if tile_rows > DOT_COLUMNS:
                for j in range(DOT_COLUMNS):
                    right[j] = load(b_columns[j] + panel_index * b_panel_stride + vector_index * LANES)
                for i in range(tile_rows):
                    left[0] = load(a + panel_index * a_panel_stride + i * PANEL_ROWS + vector_index * LANES)
                    for j in range(DOT_COLUMNS):
                        sums[i * DOT_COLUMNS + j] += left[0] * right[j]
            else:
                for i in range(tile_rows):
                    left[i] = load(a + panel_index * a_panel_stride + i * PANEL_ROWS + vector_index * LANES)
                for j in range(DOT_COLUMNS):
                    right[0] = load(b_columns[j] + panel_index * b_panel_stride + vector_index * LANES)
                    for i in range(tile_rows):
                        sums[i * DOT_COLUMNS + j] += left[i] * right[0]
    for i in range(tile_rows):
        add_leading_lanes(out + i * out_stride, sum_each_vector(&sums[i * DOT_COLUMNS], DOT_COLUMNS))


cdef void accumulate_dot_products(
    real* out,               # in, out: [a.column_count, b.column_count rounded up to DOT_COLUMNS]
    Py_ssize_t out_stride,
    PanelView a,             # in: column_stride == PANEL_ROWS, and the last vector is zero-padded
    PanelView b,             # in
    Py_ssize_t depth,        # rows of both operands
    PrefetchCursor* cursor,  # in, out: advanced at each tile; may be NULL
) noexcept nogil:
    """out += a^T b."""
    cdef const real* columns[MAX_DOT_COLUMNS]
    cdef const real* left
    cdef real* tile
    cdef Py_ssize_t group, row, j
    cdef int tile_rows
    cdef Py_ssize_t lines = 0
    if cursor != NULL and depth:
        lines = ceil_div(cursor.lines_per_tile, ceil_div(depth, PANEL_ROWS))
    for group in range(ceil_div(b.column_count, DOT_COLUMNS)):
        for j in range(DOT_COLUMNS):
            columns[j] = b.start + min(group * DOT_COLUMNS + j, b.column_count - 1) * b.column_stride
        row = 0
        while row < a.column_count:
            tile_rows = get_next_tile_size(a.column_count - row, DOT_ROWS)
            tile = out + row * out_stride + group * DOT_COLUMNS
            left = a.start + row * PANEL_ROWS
            if DOT_ROWS > 3 and tile_rows == 6:
                accumulate_dot_tile(
                    tile, out_stride, left, a.panel_stride, columns, b.panel_stride, depth, cursor, lines, 6
                )
            elif DOT_ROWS > 3 and tile_rows == 5:
                accumulate_dot_tile(
                    tile, out_stride, left, a.panel_stride, columns, b.panel_stride, depth, cursor, lines, 5
                )
            elif DOT_ROWS > 3 and tile_rows == 4:
                accumulate_dot_tile(
                    tile, out_stride, left, a.panel_stride, columns, b.panel_stride, depth, cursor, lines, 4
                )
            elif tile_rows == 3:
                accumulate_dot_tile(
                    tile, out_stride, left, a.panel_stride, columns, b.panel_stride, depth, cursor, lines, 3
                )
            elif tile_rows == 2:
                accumulate_dot_tile(
                    tile, out_stride, left, a.panel_stride, columns, b.panel_stride, depth, cursor, lines, 2
                )
            else:
                accumulate_dot_tile(
                    tile, out_stride, left, a.panel_stride, columns, b.panel_stride, depth, cursor, lines, 1
                )
            row += tile_rows


cdef void accumulate_lower_gram(
    real* out,    # in, out: [a.column_count, a.column_count rounded up to DOT_COLUMNS]
    Py_ssize_t out_stride,
    PanelView a,  # in: as for `accumulate_dot_products`
    Py_ssize_t depth,
) noexcept nogil:
    """out += a^T a, skipping the tiles above the diagonal."""
    cdef Py_ssize_t tile_rows, row = 0
    cdef PanelView left, right
    while row < a.column_count:
        tile_rows = get_next_tile_size(a.column_count - row, DOT_ROWS)
        left = PanelView(a.start + row * PANEL_ROWS, tile_rows, a.panel_stride, PANEL_ROWS)
        right = PanelView(a.start, row + tile_rows, a.panel_stride, PANEL_ROWS)
        accumulate_dot_products(out + row * out_stride, out_stride, left, right, depth, NULL)
        row += tile_rows
