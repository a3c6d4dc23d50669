# Vector arithmetic. `vec` is declared as a scalar, so Cython emits `a + b * c` unchanged and the C compiler
# turns it into vector instructions.

cdef extern from "simd/primitives.h" nogil:
    ctypedef double real  # float or double: each compiled module has one precision
    ctypedef double vec

    enum:
        LANES, TILE_ROWS, TILE_VECTORS, DOT_ROWS, DOT_COLUMNS, REAL_BYTES, EXPONENT_BIAS, FLUSH_TO_ZERO
    const real EPSILON, MIN_NORMAL
    const bint HAS_AVX2, HAS_AVX512

    vec load(const real* address)
    void store(real* address, vec value)
    vec load_scaled_doubles(const double* address, double scale)
    vec splat(real value)
    vec get_lane_indices()
    void prefetch(const void* address)
    void add_leading_lanes(real* address, vec value)
    vec select_greater(vec a, vec b, vec if_true, vec if_false)
    vec vmax(vec a, vec b)
    void exchange_lanes(vec* a, vec* b, int distance)
    vec split_exponent(vec x, vec* exponent)
    vec round_to_power_of_two(vec x, vec* exponent)
    uint64_t get_float_mode()
    void set_float_mode(uint64_t mode)

cdef enum:
    # Rows are stored in panels. A panel is a column-major [column_count, PANEL_ROWS] array, so the lanes of a
    # vector are different rows, and no rank or column count leaves lanes unused.
    PANEL_ROWS = 64
    MAX_LANES = 16  # float32 in AVX-512
    CACHE_LINE_BYTES = 64


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return ceil_div(count, size) * size


cdef inline Py_ssize_t count_panel_rows(Py_ssize_t row_count, Py_ssize_t panel_index) noexcept nogil:
    """Return how many of `row_count` rows lie in panel `panel_index`."""
    return min(<Py_ssize_t>PANEL_ROWS, row_count - panel_index * PANEL_ROWS)


cdef inline void add_to(real* address, vec value) noexcept nogil:
    store(address, load(address) + value)


cdef inline void fill_zeros(real* values, Py_ssize_t count) noexcept nogil:
    memset(values, 0, count * sizeof(real))


cdef inline vec vmin(vec a, vec b) noexcept nogil:
    return -vmax(-a, -b)


cdef inline void reduce_butterfly_stage(vec* vectors, int count, int distance) noexcept nogil:
    cdef int pair
    cdef vec partner
    if distance < LANES:
        for pair in range(max(1, count // (2 * distance))):
            partner = vectors[(2 * pair + 1) * distance] if distance < count else vectors[0]
            exchange_lanes(&vectors[2 * pair * distance], &partner, distance)
            vectors[2 * pair * distance] += partner


cdef inline vec sum_each_vector(
    vec* vectors,  # in, destroyed: [count]
    int count,     # a compile-time power of two, at most LANES
) noexcept nogil:
    """Return the vector whose lane i is the sum of the lanes of vectors[i]."""
    reduce_butterfly_stage(vectors, count, 1)
    reduce_butterfly_stage(vectors, count, 2)
    reduce_butterfly_stage(vectors, count, 4)
    reduce_butterfly_stage(vectors, count, 8)
    return vectors[0]


cdef inline real sum_lanes(vec value) noexcept nogil:
    cdef real[MAX_LANES] lanes
    store(lanes, sum_each_vector(&value, 1))
    return lanes[0]
