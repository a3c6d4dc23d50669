# Software prefetching of the next block of X, interleaved with the arithmetic on the current one.

cdef struct PrefetchCursor:
    const char* run_start  # of the current contiguous run
    Py_ssize_t run_count  # runs that remain
    Py_ssize_t run_bytes, run_stride_bytes
    Py_ssize_t offset  # bytes of the current run that are already requested
    Py_ssize_t lines_per_tile  # cache lines that one dot tile requests


cdef inline void prefetch_cache_lines(PrefetchCursor* cursor, Py_ssize_t remaining_lines) noexcept nogil:
    cdef Py_ssize_t offset = cursor.offset
    while remaining_lines > 0 and cursor.run_count > 0:
        while remaining_lines > 0 and offset < cursor.run_bytes:
            prefetch(cursor.run_start + offset)
            offset += CACHE_LINE_BYTES
            remaining_lines -= 1
        if offset >= cursor.run_bytes:
            cursor.run_start += cursor.run_stride_bytes
            cursor.run_count -= 1
            offset = 0
    cursor.offset = offset
