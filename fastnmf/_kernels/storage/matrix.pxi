# The matrix X, dense or CSR, and the packing of its entries and weights for the dense kernels.

cdef struct MatrixView:
    Py_ssize_t row_count, column_count
    ArrayView values  # 2-D if dense; the stored entries if sparse
    const int64_t* indptr  # NULL if dense
    const int32_t* indices
    ArrayView weights  # `start` is NULL if there are none
    bint has_missing  # NaN entries have weight 0
    bint ignores_unstored  # sparse only: the entries that are not stored have weight 0
    # Dense only, or NULL: entry (i, j) is multiplied by row_scales[i] * column_scales[j].
    const real* row_scales  # zero-padded to whole panels
    const real* column_scales
    # Or NULL: an entry of weight 0 is read as row_fills[i] * column_fills[j], in place of 0.
    const real* row_fills  # zero-padded to whole panels
    const real* column_fills


@cython.final
cdef class Matrix:
    """A view of `scale` * X: an aligned array, or a validated CSR matrix in canonical form."""

    cdef MatrixView view
    cdef list arrays  # keeps the memory of `view` alive
    cdef object create_transpose  # returns the Matrix of X^T, for an engine that needs it; may be None

    def __init__(
        self, X, double scale=1, weights=None, double weight_scale=1, bint has_missing=False, *,
        bint ignores_unstored=False, axis_scales=None, axis_fills=None, create_transpose=None,
    ):
        self.create_transpose = create_transpose
        self.view.row_count, self.view.column_count = X.shape
        self.view.has_missing = has_missing
        self.view.ignores_unstored = ignores_unstored
        if isinstance(X, np.ndarray):
            self.arrays = [X]
        else:
            self.arrays = [
                np.ascontiguousarray(X.data),
                np.ascontiguousarray(X.indptr, np.int64),
                np.ascontiguousarray(X.indices, np.int32),
            ]
            self.view.indptr = <const int64_t*>get_address(self.arrays[1])
            self.view.indices = <const int32_t*>get_address(self.arrays[2])
        self.view.values = make_array_view(self.arrays[0], scale)
        if weights is not None:
            self.arrays.append(np.broadcast_to(weights, X.shape))
            self.view.weights = make_array_view(self.arrays[-1], weight_scale)
        if axis_scales is not None:
            self.view.row_scales = self.store_vector(axis_scales[0], self.view.row_count)
            self.view.column_scales = self.store_vector(axis_scales[1], self.view.column_count)
        if axis_fills is not None:
            self.view.row_fills = self.store_vector(axis_fills[0], self.view.row_count)
            self.view.column_fills = self.store_vector(axis_fills[1], self.view.column_count)

    cdef const real* store_vector(self, values, Py_ssize_t count) except NULL:
        padded = np.zeros(round_up(count, PANEL_ROWS), REAL_DTYPE)
        padded[:count] = values
        self.arrays.append(padded)
        return <const real*>get_address(padded)


cdef inline bint is_sparse(const MatrixView* matrix) noexcept nogil:
    return matrix.indptr != NULL


cdef inline bint is_weighted(const MatrixView* matrix) noexcept nogil:
    return matrix.has_missing or matrix.ignores_unstored or matrix.weights.start != NULL


cdef inline bint has_axis_scales(const MatrixView* matrix) noexcept nogil:
    return matrix.row_scales != NULL


cdef inline Py_ssize_t count_stored_entries(const MatrixView* matrix) noexcept nogil:
    return matrix.indptr[matrix.row_count]


cdef inline void read_stored_entries(
    real* out,                 # out: [count]
    const MatrixView* matrix,  # in: sparse
    Py_ssize_t first_entry,
    Py_ssize_t count,
) noexcept nogil:
    cdef const ArrayView* values = &matrix.values
    read_values(
        out, values.storage_type, values.start + first_entry * values.item_bytes, values.item_bytes, count,
        values.scale,
    )


cdef Py_ssize_t find_first_entry(const MatrixView* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Return the index of the first stored entry of `row` whose column is at least `column`."""
    cdef Py_ssize_t middle, low = matrix.indptr[row], high = matrix.indptr[row + 1]
    if column == 0 or column == matrix.column_count:
        return high if column else low
    while low < high:
        middle = (low + high) // 2
        if matrix.indices[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low


cdef void pack_sparse_panel(
    real* panel,               # out: [column_count, PANEL_ROWS]
    const MatrixView* matrix,  # in: sparse
    Py_ssize_t first_row,
    Py_ssize_t row_count,
    Py_ssize_t first_column,
    Py_ssize_t column_count,
) noexcept nogil:
    cdef real[STAGING_SIZE] staging
    cdef Py_ssize_t row_index, entry, end_entry, count, i
    fill_zeros(panel, column_count * PANEL_ROWS)
    for row_index in range(row_count):
        entry = find_first_entry(matrix, first_row + row_index, first_column)
        end_entry = find_first_entry(matrix, first_row + row_index, first_column + column_count)
        while entry < end_entry:
            count = min(<Py_ssize_t>STAGING_SIZE, end_entry - entry)
            read_stored_entries(staging, matrix, entry, count)
            for i in range(count):
                panel[(matrix.indices[entry + i] - first_column) * PANEL_ROWS + row_index] = staging[i]
            entry += count


cdef void apply_axis_scales(
    real* panel,               # in, out: [column_count, PANEL_ROWS]
    const real* row_scales,    # in: [PANEL_ROWS]
    const real* column_scales,  # in: [column_count]
    Py_ssize_t row_count,
    Py_ssize_t column_count,
) noexcept nogil:
    """An entry of scale 0 becomes 0 even if it is NaN or has overflowed."""
    cdef Py_ssize_t column, vector_index
    cdef vec scale, zero = splat(0)
    cdef real* values
    for column in range(column_count):
        for vector_index in range(ceil_div(row_count, LANES)):
            values = panel + column * PANEL_ROWS + vector_index * LANES
            scale = splat(column_scales[column]) * load(row_scales + vector_index * LANES)
            store(values, select_greater(scale, zero, scale * load(values), zero))


cdef void pack_matrix_panel(
    real* values,              # out: [column_count, PANEL_ROWS]
    real* weights,             # out, if the matrix is weighted: same layout
    const MatrixView* matrix,  # in
    Py_ssize_t first_row,
    Py_ssize_t row_count,
    Py_ssize_t first_column,
    Py_ssize_t column_count,
) noexcept nogil:
    """Pack a block of X and of its weights. A NaN entry gets weight 0, and an entry of weight 0 its fill."""
    cdef Py_ssize_t column, vector_index, offset
    cdef vec value, weight, zero = splat(0), fill = zero
    if is_sparse(matrix):
        pack_sparse_panel(values, matrix, first_row, row_count, first_column, column_count)
    else:
        pack_panel(values, &matrix.values, first_row, row_count, first_column, column_count)
    if has_axis_scales(matrix):
        apply_axis_scales(
            values, matrix.row_scales + first_row, matrix.column_scales + first_column, row_count,
            column_count,
        )
    if not is_weighted(matrix):
        return
    if matrix.weights.start != NULL:
        pack_panel(weights, &matrix.weights, first_row, row_count, first_column, column_count)
    for column in range(column_count):
        for vector_index in range(ceil_div(row_count, LANES)):
            offset = column * PANEL_ROWS + vector_index * LANES
            value = load(values + offset)
            weight = splat(1) if matrix.weights.start == NULL else load(weights + offset)
            weight = select_greater(value, splat(-1), weight, zero)  # the comparison is false only for NaN
            store(weights + offset, weight)
            if matrix.row_fills != NULL:
                fill = load(matrix.row_fills + first_row + vector_index * LANES)
                fill *= splat(matrix.column_fills[first_column + column])
            store(values + offset, select_greater(weight, zero, value, fill))
    zero_padding(weights, column_count, row_count)


cdef PrefetchCursor make_prefetch_cursor(
    const MatrixView* matrix,
    Py_ssize_t first_row,
    Py_ssize_t row_count,
    Py_ssize_t first_column,
    Py_ssize_t column_count,
) noexcept nogil:
    """Return a cursor over a block of a dense X. It is empty unless the rows or columns are contiguous."""
    cdef const ArrayView* values = &matrix.values
    cdef PrefetchCursor cursor = PrefetchCursor(NULL, 0, 0, 0, 0, 0)
    row_count = min(row_count, matrix.row_count - first_row)
    if is_sparse(matrix) or row_count <= 0:
        return cursor
    cursor.run_start = (
        values.start + first_row * values.row_stride_bytes + first_column * values.column_stride_bytes
    )
    if values.column_stride_bytes == values.item_bytes:
        cursor.run_count = row_count
        cursor.run_bytes = column_count * values.item_bytes
        cursor.run_stride_bytes = values.row_stride_bytes
    elif values.row_stride_bytes == values.item_bytes:
        cursor.run_count = column_count
        cursor.run_bytes = row_count * values.item_bytes
        cursor.run_stride_bytes = values.column_stride_bytes
    if cursor.run_bytes == cursor.run_stride_bytes:
        cursor.run_bytes *= cursor.run_count
        cursor.run_count = 1
    return cursor
