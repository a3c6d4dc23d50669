# The transposition of a CSR matrix, which also scales its values and converts them to the working precision.

cdef enum:
    # A transposition writes two cache lines for each column at a time. Those of a column range fit in L2.
    MAX_RANGE_COLUMNS = 2048
    MIN_SEGMENT_ENTRIES = 12  # of one row in one column range, on average; amortizes the search for them
    SEGMENT_PREFETCH_LINES = 3
    OUTPUT_PREFETCH_ENTRIES = 6  # stores complete in order, so each one that misses the cache stalls the rest
    MIN_ENTRIES_PER_CURSOR = 2  # of one column in one row partition, on average; bounds the cursors' memory

cdef struct TranspositionJob:
    # A task moves the entries of one row partition that lie in one column range.
    const MatrixView* matrix
    Py_ssize_t partition_count, range_count, range_columns
    int32_t* segment_starts  # [range_count + 1, row_count]: where each range starts, relative to its row
    int64_t* cursors  # [partition_count, column_count]: entry counts, and then positions in the result
    int64_t* indptr  # out: [column_count + 1]
    int32_t* indices  # out
    real* values  # out


cdef inline Py_ssize_t count_smaller_indices(
    const int32_t* indices, Py_ssize_t count, Py_ssize_t bound
) noexcept nogil:
    """A binary search without data-dependent branches, so that consecutive searches overlap."""
    cdef Py_ssize_t half, low = 0
    while count > 1:
        half = count // 2
        low += half * (indices[low + half - 1] < bound)
        count -= half
    return low + (count == 1 and indices[low] < bound)


cdef void find_segments(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    """Set `segment_starts`, for the rows that start in entries [begin, end). It is zero for empty rows."""
    cdef const TranspositionJob* job = <TranspositionJob*>job_address
    cdef const MatrixView* matrix = job.matrix
    cdef Py_ssize_t row, range_index, entry_count, row_count = matrix.row_count
    for row in range(
        find_row_at_entry(matrix.indptr, row_count, begin), find_row_at_entry(matrix.indptr, row_count, end)
    ):
        entry_count = matrix.indptr[row + 1] - matrix.indptr[row]
        for range_index in range(1, job.range_count):
            job.segment_starts[range_index * row_count + row] = count_smaller_indices(
                matrix.indices + matrix.indptr[row], entry_count, range_index * job.range_columns
            )
        job.segment_starts[job.range_count * row_count + row] = entry_count


cdef inline Py_ssize_t find_first_partition_row(
    const TranspositionJob* job, Py_ssize_t partition_index
) noexcept nogil:
    cdef Py_ssize_t entry = count_stored_entries(job.matrix) * partition_index // job.partition_count
    return find_row_at_entry(job.matrix.indptr, job.matrix.row_count, entry)


cdef inline void prefetch_segment(
    const MatrixView* matrix, Py_ssize_t first_entry, bint includes_values
) noexcept nogil:
    """Request the start of a segment. The hardware prefetcher follows a long one."""
    cdef const char* values = matrix.values.start + first_entry * matrix.values.item_bytes
    cdef Py_ssize_t line
    for line in range(SEGMENT_PREFETCH_LINES):
        prefetch(<const char*>(matrix.indices + first_entry) + line * CACHE_LINE_BYTES)
    for line in range(2 * SEGMENT_PREFETCH_LINES * includes_values):
        prefetch(values + line * CACHE_LINE_BYTES)


cdef inline void traverse_segments(
    const TranspositionJob* job, Py_ssize_t task_index, bint moves_entries
) noexcept nogil:
    """Advance the cursor of each entry's column, and if `moves_entries`, first write the entry there."""
    cdef const MatrixView* matrix = job.matrix
    cdef Py_ssize_t partition_index = task_index // job.range_count
    cdef Py_ssize_t range_index = task_index % job.range_count
    cdef const int32_t* starts = job.segment_starts + range_index * matrix.row_count
    cdef const int32_t* ends = starts + matrix.row_count
    cdef const int32_t* columns
    cdef int64_t* cursors = job.cursors + partition_index * matrix.column_count
    cdef int32_t* out_indices = job.indices
    cdef real* out_values = job.values
    cdef real[STAGING_SIZE] staging
    cdef Py_ssize_t row, column, entry, end_entry, count, position, i
    cdef Py_ssize_t first_column = range_index * job.range_columns
    cdef Py_ssize_t end_row = find_first_partition_row(job, partition_index + 1)
    for column in range(first_column, min(first_column + job.range_columns, matrix.column_count)):
        cursors[column] = cursors[column] + job.indptr[column] if moves_entries else 0
    for row in range(find_first_partition_row(job, partition_index), end_row):
        if job.range_count > 1 and row + 2 < end_row:
            prefetch_segment(matrix, matrix.indptr[row + 2] + starts[row + 2], moves_entries)
        entry = matrix.indptr[row] + starts[row]
        end_entry = matrix.indptr[row] + ends[row]
        while entry < end_entry:
            count = min(<Py_ssize_t>STAGING_SIZE, end_entry - entry)
            columns = matrix.indices + entry
            if moves_entries:
                read_stored_entries(staging, matrix, entry, count)
            for i in range(count):
                position = cursors[columns[i]]
                cursors[columns[i]] = position + 1
                if moves_entries:
                    prefetch(out_indices + position + OUTPUT_PREFETCH_ENTRIES)
                    prefetch(out_values + position + OUTPUT_PREFETCH_ENTRIES)
                    out_indices[position] = row
                    out_values[position] = staging[i]
            entry += count


cdef void count_column_entries(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int task_index
) noexcept nogil:
    traverse_segments(<TranspositionJob*>job_address, task_index, False)


cdef void move_entries(void* job_address, Py_ssize_t begin, Py_ssize_t end, int task_index) noexcept nogil:
    traverse_segments(<TranspositionJob*>job_address, task_index, True)


cdef void accumulate_column_counts(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int task_index
) noexcept nogil:
    """Replace each count by the sum over the preceding partitions. indptr[column + 1] gets the total."""
    cdef const TranspositionJob* job = <TranspositionJob*>job_address
    cdef int64_t* totals = job.indptr + 1
    cdef int64_t* counts
    cdef Py_ssize_t partition_index, column
    for partition_index in range(job.partition_count):
        counts = job.cursors + partition_index * job.matrix.column_count
        for column in range(begin, end):
            counts[column], totals[column] = totals[column], totals[column] + counts[column]


def transpose_csr(Matrix matrix not None, int thread_count=1):
    """Return the CSR arrays of the transpose: (values in REAL_DTYPE, int32 indices, int64 indptr).

    This is a counting sort by column. Long rows are split into column ranges and long columns into row
    partitions, so that either gives the threads enough tasks. The result is independent of both.
    """
    cdef const MatrixView* view = &matrix.view
    if not is_sparse(view):
        raise ValueError("matrix must be sparse.")
    cdef Py_ssize_t row_count = view.row_count, column_count = view.column_count
    cdef Py_ssize_t entry_count = count_stored_entries(view)
    values, indices = np.empty(entry_count, REAL_DTYPE), np.empty(entry_count, np.int32)
    indptr = np.zeros(column_count + 1, np.int64)
    if entry_count == 0:
        return values, indices, indptr
    cdef Py_ssize_t max_task_count = count_range_partitions(entry_count, entry_count)
    cdef Py_ssize_t task_count = min(max_task_count, MIN_TASKS_PER_THREAD * (thread_count - 1) + 1)
    cdef Py_ssize_t max_partition_count = max(1, entry_count // column_count // MIN_ENTRIES_PER_CURSOR)
    cdef Py_ssize_t range_count = min(
        max(ceil_div(column_count, MAX_RANGE_COLUMNS), ceil_div(task_count, max_partition_count)),
        max(1, entry_count // row_count // MIN_SEGMENT_ENTRIES),
    )
    cdef Py_ssize_t partition_count = min(ceil_div(task_count, range_count), max_partition_count)
    segment_starts = np.zeros((range_count + 1, row_count), np.int32)
    cursors = np.empty((partition_count, column_count), np.int64)
    cdef TranspositionJob job = TranspositionJob(
        matrix=view, partition_count=partition_count, range_count=range_count,
        range_columns=ceil_div(column_count, range_count),
        segment_starts=<int32_t*>get_address(segment_starts),
        cursors=<int64_t*>get_address(cursors), indptr=<int64_t*>get_address(indptr),
        indices=<int32_t*>get_address(indices), values=<real*>get_address(values),
    )
    task_count = partition_count * range_count
    run_ranges_without_gil(thread_count, find_segments, &job, entry_count, max_task_count)
    run_ranges_without_gil(thread_count, count_column_entries, &job, task_count, task_count)
    run_ranges_without_gil(
        thread_count, accumulate_column_counts, &job, column_count,
        count_range_partitions(column_count, cursors.size),
    )
    np.cumsum(indptr, out=indptr)
    run_ranges_without_gil(thread_count, move_entries, &job, task_count, task_count)
    return values, indices, indptr
