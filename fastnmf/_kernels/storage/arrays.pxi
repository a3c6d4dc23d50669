# Reads NumPy arrays. No other file depends on an input's dtype.

ctypedef fused storage_value:
    float
    double
    uint8_t
    int16_t
    uint16_t
    int32_t
    int64_t

cdef enum StorageType:  # indices into STORAGE_DTYPES
    FLOAT32, FLOAT64, UINT8, INT16, UINT16, INT32, INT64

cdef StorageType REAL_TYPE = FLOAT32 if REAL_BYTES == 4 else FLOAT64
STORAGE_DTYPES = tuple(map(np.dtype, ["f4", "f8", "u1", "i2", "u2", "i4", "i8"]))
REAL_DTYPE = np.dtype(f"f{REAL_BYTES}")

cdef enum:
    STAGING_SIZE = 256  # values converted at a time, in a stack buffer that stays in the L1 cache

cdef struct ArrayView:
    const char* start
    StorageType storage_type
    Py_ssize_t row_stride_bytes, column_stride_bytes, item_bytes
    double scale  # multiplies each value that is read


cdef void* get_address(array) except NULL:
    """Return the address of a NumPy array's first element. The caller keeps the array alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef ArrayView make_array_view(array, double scale) except *:
    strides = array.strides
    return ArrayView(
        start=<const char*>get_address(array), storage_type=STORAGE_DTYPES.index(array.dtype),
        row_stride_bytes=strides[0], column_stride_bytes=strides[-1], item_bytes=array.itemsize, scale=scale,
    )


cdef void fill_range_with_zeros(
    void* values, Py_ssize_t begin, Py_ssize_t end, int partition_index
) noexcept nogil:
    fill_zeros(<real*>values + begin, end - begin)


cdef allocate_aligned(Py_ssize_t count):
    """Return an uninitialized vector of `count` values that starts on a cache line."""
    allocation = np.empty(count + MAX_LANES, REAL_DTYPE)
    cdef Py_ssize_t offset = (-<size_t>get_address(allocation) % CACHE_LINE_BYTES) // sizeof(real)
    return allocation[offset:offset + count]


cdef allocate_aligned_zeros(Py_ssize_t count, int thread_count=1):
    """The threads share the zeroing and the page faults, which `calloc` would leave to the caller."""
    values = allocate_aligned(count)
    cdef int partition_count = count_range_partitions(count, count // 4)
    run_ranges_without_gil(thread_count, fill_range_with_zeros, get_address(values), count, partition_count)
    return values


cdef inline void scale_vectors(real* out, const real* values, Py_ssize_t count, real scale) noexcept nogil:
    """out[:count] = scale * values[:count], where `count` is a multiple of LANES."""
    cdef Py_ssize_t vector_index
    for vector_index in range(count // LANES):
        store(out + vector_index * LANES, splat(scale) * load(values + vector_index * LANES))


cdef inline void convert_values(
    real* out, const storage_value* source, Py_ssize_t stride_bytes, Py_ssize_t count, double scale
) noexcept nogil:
    cdef Py_ssize_t i
    if stride_bytes != sizeof(storage_value):
        for i in range(count):
            out[i] = (<const storage_value*>(<const char*>source + i * stride_bytes))[0] * scale
    elif sizeof(storage_value) <= sizeof(real):
        for i in range(count):
            out[i] = source[i] * <real>scale
    else:
        for i in range(count):
            out[i] = source[i] * scale


cdef void read_values(
    real* out,           # out: [count]
    StorageType storage_type,
    const char* source,  # in: `count` values, `stride_bytes` apart
    Py_ssize_t stride_bytes,
    Py_ssize_t count,
    double scale,
) noexcept nogil:
    """out = scale * source, converted to the module's precision."""
    if storage_type == FLOAT32:
        convert_values(out, <const float*>source, stride_bytes, count, scale)
    elif storage_type == FLOAT64:
        convert_values(out, <const double*>source, stride_bytes, count, scale)
    elif storage_type == UINT8:
        convert_values(out, <const uint8_t*>source, stride_bytes, count, scale)
    elif storage_type == INT16:
        convert_values(out, <const int16_t*>source, stride_bytes, count, scale)
    elif storage_type == UINT16:
        convert_values(out, <const uint16_t*>source, stride_bytes, count, scale)
    elif storage_type == INT32:
        convert_values(out, <const int32_t*>source, stride_bytes, count, scale)
    else:
        convert_values(out, <const int64_t*>source, stride_bytes, count, scale)
