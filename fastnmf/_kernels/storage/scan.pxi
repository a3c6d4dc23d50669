# Input validation: one pass finds an array's maximum, and with it whether all values are finite and >= 0.

cdef enum:
    SCAN_TASK_BYTES = 1 << 19  # tens of microseconds
    SCAN_TASKS_PER_THREAD = 4  # the minimum that amortizes waking a thread

cdef struct ScanJob:
    ThreadTeam* team
    ArrayView array  # in: [row_count, column_count]
    Py_ssize_t row_count, column_count
    Py_ssize_t task_rows, task_columns  # each task scans one tile of this shape
    uint64_t* max_words  # in, out: [team.thread_count]

ctypedef fused unsigned_word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline uint64_t compute_max_word(
    const unsigned_word* start,  # in: [row_count, column_count]
    Py_ssize_t row_count,
    Py_ssize_t row_stride_bytes,
    Py_ssize_t column_count,
    Py_ssize_t column_stride_bytes,
) noexcept nogil:
    cdef unsigned_word word, max_word = 0
    cdef const unsigned_word* row
    cdef Py_ssize_t i, j
    for i in range(row_count):
        row = <const unsigned_word*>(<const char*>start + i * row_stride_bytes)
        if column_stride_bytes == sizeof(unsigned_word):
            for j in range(column_count):
                max_word = max(max_word, row[j])
        else:
            for j in range(column_count):
                word = (<const unsigned_word*>(<const char*>row + j * column_stride_bytes))[0]
                max_word = max(max_word, word)
    return max_word


cdef void scan_tile(void* job_address, int task_index, int thread_index) noexcept nogil:
    cdef const ScanJob* job = <ScanJob*>job_address
    cdef Py_ssize_t row_stride = job.array.row_stride_bytes, column_stride = job.array.column_stride_bytes
    cdef Py_ssize_t tiles_per_row = ceil_div(job.column_count, job.task_columns)
    cdef Py_ssize_t first_row = task_index // tiles_per_row * job.task_rows
    cdef Py_ssize_t first_column = task_index % tiles_per_row * job.task_columns
    cdef Py_ssize_t row_count = min(job.task_rows, job.row_count - first_row)
    cdef Py_ssize_t column_count = min(job.task_columns, job.column_count - first_column)
    cdef const char* start = job.array.start + first_row * row_stride + first_column * column_stride
    cdef uint64_t word
    if poll_interrupts(job.team, thread_index):
        return
    if job.array.item_bytes == 1:
        word = compute_max_word(<const uint8_t*>start, row_count, row_stride, column_count, column_stride)
    elif job.array.item_bytes == 2:
        word = compute_max_word(<const uint16_t*>start, row_count, row_stride, column_count, column_stride)
    elif job.array.item_bytes == 4:
        word = compute_max_word(<const uint32_t*>start, row_count, row_stride, column_count, column_stride)
    else:
        word = compute_max_word(<const uint64_t*>start, row_count, row_stride, column_count, column_stride)
    job.max_words[thread_index] = max(job.max_words[thread_index], word)


def compute_bitwise_max(values, int thread_count=1):
    """Return the element of an aligned 1-D or 2-D array whose bits form the largest unsigned integer.

    That order agrees with the numeric one on finite values >= +0, and puts all other values above them.
    An empty array gives 0.
    """
    if values.size == 0:
        return 0.0
    cdef ScanJob job
    cdef ArrayView* array = &job.array
    job.array = make_array_view(values, 1)
    job.row_count = values.shape[0] if values.ndim == 2 else 1
    job.column_count = values.shape[-1]
    if job.row_count > 1 and (
        job.column_count == 1 or llabs(array.row_stride_bytes) < llabs(array.column_stride_bytes)
    ):
        job.row_count, job.column_count = job.column_count, job.row_count
        array.row_stride_bytes, array.column_stride_bytes = array.column_stride_bytes, array.row_stride_bytes
    if array.row_stride_bytes == job.column_count * array.column_stride_bytes:
        job.row_count, job.column_count = 1, job.row_count * job.column_count
    job.task_columns = min(job.column_count, SCAN_TASK_BYTES // array.item_bytes)
    job.task_rows = SCAN_TASK_BYTES // array.item_bytes // job.task_columns
    cdef Py_ssize_t tiles_per_row = ceil_div(job.column_count, job.task_columns)
    cdef int task_count = ceil_div(job.row_count, job.task_rows) * tiles_per_row
    cdef InterruptHandler interrupt_handler = InterruptHandler()
    cdef ThreadTeam team = make_thread_team(
        max(1, min(thread_count, task_count // SCAN_TASKS_PER_THREAD)), interrupt_handler
    )
    team.max_thread_count = thread_count
    max_words = np.zeros(team.thread_count, np.uint64)
    job.team = &team
    job.max_words = <uint64_t*>get_address(max_words)
    with nogil:
        run_tasks(&team, scan_tile, &job, task_count)
    interrupt_handler.raise_pending_error()
    cdef uint64_t word = 0
    cdef int thread_index
    for thread_index in range(team.thread_count):
        word = max(word, job.max_words[thread_index])
    # Every supported CPU is little-endian, so the element starts at the address of `word`.
    cdef real max_value
    read_values(&max_value, array.storage_type, <const char*>&word, array.item_bytes, 1, 1)
    return max_value
