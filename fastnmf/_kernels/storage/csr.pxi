# Parallel operations on the arrays of a CSR matrix: the check of its indices, and scaling.

ctypedef fused sparse_index:
    int32_t
    int64_t

cdef struct IndexCheckJob:
    const int64_t* indptr
    const void* indices
    Py_ssize_t row_count, index_bytes
    uint64_t* max_indices  # out: [partition_count]; a negative index counts as a large one
    int64_t* inversion_counts  # out: [partition_count]; entries whose index does not exceed the one before

cdef struct CsrScalingJob:
    const MatrixView* matrix
    const real* row_scales
    const real* column_scales
    real* values  # out


cdef Py_ssize_t find_row_at_entry(
    const int64_t* indptr, Py_ssize_t row_count, Py_ssize_t entry
) noexcept nogil:
    """Return the first row that starts at or after `entry`. This maps ranges of entries to ranges of rows."""
    cdef Py_ssize_t middle, low = 0, high = row_count
    while low < high:
        middle = (low + high) // 2
        if indptr[middle] < entry:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void check_typed_indices(
    const IndexCheckJob* job, const sparse_index* indices, Py_ssize_t begin, Py_ssize_t end,
    int partition_index,
) noexcept nogil:
    """Count inversions in one vectorized loop, and then subtract those between rows."""
    cdef sparse_index min_index = indices[begin], max_index = indices[begin], inversion_count = 0
    cdef Py_ssize_t entry, row, first_entry = max(begin, 1)
    for entry in range(first_entry, end):
        min_index = min(min_index, indices[entry])
        max_index = max(max_index, indices[entry])
        inversion_count += indices[entry] <= indices[entry - 1]
    for row in range(
        find_row_at_entry(job.indptr, job.row_count, first_entry),
        find_row_at_entry(job.indptr, job.row_count, end),
    ):
        entry = job.indptr[row]
        inversion_count -= (entry < job.indptr[row + 1]) & (indices[entry] <= indices[entry - 1])
    job.max_indices[partition_index] = max(<uint64_t><int64_t>min_index, <uint64_t><int64_t>max_index)
    job.inversion_counts[partition_index] = inversion_count


cdef void check_indices(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    cdef const IndexCheckJob* job = <IndexCheckJob*>job_address
    if job.index_bytes == 4:
        check_typed_indices(job, <const int32_t*>job.indices, begin, end, partition_index)
    else:
        check_typed_indices(job, <const int64_t*>job.indices, begin, end, partition_index)


def inspect_csr_indices(indptr, indices, Py_ssize_t column_count, int thread_count=1):
    """Return whether all indices lie in [0, column_count), and whether those of each row strictly increase.

    `indptr` must increase from 0 to at most len(indices).
    """
    indptr = np.require(indptr, np.int64, ["C", "A"])
    indices = np.require(indices, np.int32 if indices.dtype == np.int32 else np.int64, ["C", "A"])
    cdef Py_ssize_t entry_count = indptr[-1]
    if entry_count == 0:
        return True, True
    cdef int partition_count = count_range_partitions(entry_count, entry_count // 4)
    max_indices, inversion_counts = np.empty(partition_count, np.uint64), np.empty(partition_count, np.int64)
    cdef IndexCheckJob job = IndexCheckJob(
        <const int64_t*>get_address(indptr), get_address(indices), len(indptr) - 1, indices.itemsize,
        <uint64_t*>get_address(max_indices), <int64_t*>get_address(inversion_counts),
    )
    run_ranges_without_gil(thread_count, check_indices, &job, entry_count, partition_count)
    return int(max_indices.max()) < column_count, not inversion_counts.any()


cdef void scale_csr_entries(
    void* job_address, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    cdef const CsrScalingJob* job = <CsrScalingJob*>job_address
    cdef const MatrixView* matrix = job.matrix
    cdef Py_ssize_t row, entry, first_row = find_row_at_entry(matrix.indptr, matrix.row_count, begin)
    cdef Py_ssize_t end_row = find_row_at_entry(matrix.indptr, matrix.row_count, end)
    cdef Py_ssize_t first_entry = matrix.indptr[first_row]
    cdef real row_scale, scale
    read_stored_entries(job.values + first_entry, matrix, first_entry, matrix.indptr[end_row] - first_entry)
    for row in range(first_row, end_row):
        row_scale = job.row_scales[row]
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            scale = row_scale * job.column_scales[matrix.indices[entry]]
            job.values[entry] = scale * job.values[entry] if scale > 0 else 0


def scale_csr(Matrix matrix not None, row_scales, column_scales, int thread_count=1):
    """Return the stored entries of diag(row_scales) @ matrix @ diag(column_scales), in REAL_DTYPE.

    An entry of scale 0 becomes 0 even if it is NaN.
    """
    cdef const MatrixView* view = &matrix.view
    if not is_sparse(view):
        raise ValueError("matrix must be sparse.")
    row_scales = np.require(np.broadcast_to(row_scales, view.row_count), REAL_DTYPE, ["C", "A"])
    column_scales = np.require(np.broadcast_to(column_scales, view.column_count), REAL_DTYPE, ["C", "A"])
    cdef Py_ssize_t entry_count = count_stored_entries(view)
    values = np.empty(entry_count, REAL_DTYPE)
    cdef CsrScalingJob job = CsrScalingJob(
        view, <const real*>get_address(row_scales), <const real*>get_address(column_scales),
        <real*>get_address(values),
    )
    run_ranges_without_gil(
        thread_count, scale_csr_entries, &job, entry_count, count_range_partitions(entry_count, entry_count)
    )
    return values
