# The varimax rotation (Kaiser, 1958), by Jacobi sweeps. It maximizes the sum of the fourth powers of a set of
# orthonormal vectors, which makes each of them sparse.

cdef const int MAX_VARIMAX_SWEEPS = 8
cdef const double MIN_VARIMAX_GAIN = 0.002  # of the criterion in one sweep


cdef double rotate_vector_pair(
    real* first,   # in, out: [stored_length]
    real* second,  # in, out: [stored_length]
    Py_ssize_t length,         # a multiple of LANES: the entries that count in the criterion
    Py_ssize_t stored_length,  # a multiple of LANES: the entries that are rotated
) noexcept nogil:
    """Rotate by the angle arg(sum(z^4)) / 4, for z = first + i second, and return the criterion's gain."""
    cdef vec a, b, real_square, imaginary_square, real_sums = splat(0), imaginary_sums = splat(0)
    cdef Py_ssize_t vector_index
    for vector_index in range(length // LANES):
        a = load(first + vector_index * LANES)
        b = load(second + vector_index * LANES)
        real_square = a * a - b * b
        imaginary_square = splat(2) * a * b
        real_sums += real_square * real_square - imaginary_square * imaginary_square
        imaginary_sums += splat(2) * real_square * imaginary_square
    cdef double real_part = sum_lanes(real_sums), imaginary_part = sum_lanes(imaginary_sums)
    cdef double angle = atan2(imaginary_part, real_part) / 4
    cdef vec cosine = splat(cos(angle)), sine = splat(sin(angle))
    for vector_index in range(stored_length // LANES):
        a = load(first + vector_index * LANES)
        b = load(second + vector_index * LANES)
        store(first + vector_index * LANES, cosine * a + sine * b)
        store(second + vector_index * LANES, cosine * b - sine * a)
    return (sqrt(real_part * real_part + imaginary_part * imaginary_part) - real_part) / 4


def compute_varimax_rotation(vectors):
    """Return the orthogonal R, (rank, rank), for which the columns of `vectors` @ R are sparsest."""
    cdef Py_ssize_t rank = vectors.shape[1], length = round_up(len(vectors), LANES)
    cdef Py_ssize_t first, second, stride = length + round_up(rank, LANES)
    # Each vector is followed by its row of R^T, so that one loop rotates both.
    augmented = np.zeros((rank, stride), REAL_DTYPE)
    augmented[:, :len(vectors)] = vectors.T
    cdef real* rows = <real*>get_address(augmented)
    cdef double gain, criterion = 0
    for first in range(rank):
        for second in range(length):
            criterion += (rows[first * stride + second] * rows[first * stride + second]) ** 2
        rows[first * stride + length + first] = 1
    for _ in range(MAX_VARIMAX_SWEEPS):
        gain = 0
        for first in range(rank - 1):
            PyErr_CheckSignals()
            with nogil:
                for second in range(first + 1, rank):
                    gain += rotate_vector_pair(rows + first * stride, rows + second * stride, length, stride)
        criterion += gain
        if gain <= MIN_VARIMAX_GAIN * criterion:
            break
    return augmented[:, length:length + rank].T
