# Copies selected rows of an array. In a Fortran-ordered one, each value costs a cache miss.

cdef enum:
    GATHERED_COLUMNS = 16  # read together, so that whole cache lines are written
    GATHERED_VALUE_COST = 8  # in the values of a range task

cdef struct RowGatherJob:
    ArrayView array
    const int64_t* indices
    Py_ssize_t index_count, column_count
    void* out  # [index_count, column_count]


cdef inline void gather_typed_columns(
    unsigned_word* out, const RowGatherJob* job, Py_ssize_t first_column, Py_ssize_t end_column
) noexcept nogil:
    cdef const char* row
    cdef Py_ssize_t i, column, column_stride = job.array.column_stride_bytes
    for i in range(job.index_count):
        row = job.array.start + job.indices[i] * job.array.row_stride_bytes
        for column in range(first_column, end_column):
            out[i * job.column_count + column] = (<const unsigned_word*>(row + column * column_stride))[0]


cdef void gather_column_groups(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    cdef const RowGatherJob* job = <RowGatherJob*>job_address
    cdef Py_ssize_t group, first_column, end_column
    for group in range(begin, end):
        first_column = group * GATHERED_COLUMNS
        end_column = min(first_column + GATHERED_COLUMNS, job.column_count)
        if job.array.item_bytes == 1:
            gather_typed_columns(<uint8_t*>job.out, job, first_column, end_column)
        elif job.array.item_bytes == 2:
            gather_typed_columns(<uint16_t*>job.out, job, first_column, end_column)
        elif job.array.item_bytes == 4:
            gather_typed_columns(<uint32_t*>job.out, job, first_column, end_column)
        else:
            gather_typed_columns(<uint64_t*>job.out, job, first_column, end_column)


def gather_rows(array, indices, int thread_count=1):
    """Return array[indices] in C order, for an aligned 2-D array and non-negative `indices`."""
    indices = np.require(indices, np.int64, ["C", "A"])
    if len(indices) and not 0 <= indices.min() <= indices.max() < len(array):
        raise IndexError(f"indices must lie in [0, {len(array)}).")
    rows = np.empty((len(indices), array.shape[1]), array.dtype)
    cdef RowGatherJob job = RowGatherJob(
        make_array_view(array, 1), <const int64_t*>get_address(indices), len(indices), array.shape[1],
        get_address(rows),
    )
    cdef Py_ssize_t group_count = ceil_div(job.column_count, GATHERED_COLUMNS)
    cdef int partition_count = count_range_partitions(group_count, GATHERED_VALUE_COST * rows.size)
    run_ranges_without_gil(thread_count, gather_column_groups, &job, group_count, partition_count)
    return rows
