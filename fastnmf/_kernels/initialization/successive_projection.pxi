# The successive projection algorithm (Gillis and Vavasis, 2014): select the point of largest norm, project
# all points onto its orthogonal complement, and repeat. It finds the vertices of a simplex that contains the
# points.

cdef Py_ssize_t deflate_points(
    real* points,           # in, out: [dimension, stride]
    const real* direction,  # in: a unit or zero vector, [dimension]
    real* squared_norms,    # workspace: [stride]
    Py_ssize_t dimension,
    Py_ssize_t stride,      # a multiple of LANES
) noexcept nogil:
    """points -= direction (direction . points). Return the index of the largest result."""
    cdef Py_ssize_t vector_index, axis, index, largest_index = 0
    cdef real* coordinates
    cdef vec projection, coordinate, squared_norm
    for vector_index in range(stride // LANES):
        coordinates = points + vector_index * LANES
        projection = squared_norm = splat(0)
        for axis in range(dimension):
            projection += splat(direction[axis]) * load(coordinates + axis * stride)
        for axis in range(dimension):
            coordinate = load(coordinates + axis * stride) - splat(direction[axis]) * projection
            store(coordinates + axis * stride, coordinate)
            squared_norm += coordinate * coordinate
        store(squared_norms + vector_index * LANES, squared_norm)
    for index in range(stride):
        if squared_norms[index] > squared_norms[largest_index]:
            largest_index = index
    return largest_index


def select_extreme_points(points, Py_ssize_t count):
    """Return the indices of `count` rows of `points`, (point_count, dimension), in the order of selection."""
    cdef Py_ssize_t dimension = points.shape[1], stride = round_up(len(points), LANES), step, axis, index
    storage = np.zeros((dimension + 1) * stride + dimension, REAL_DTYPE)
    storage[:dimension * stride].reshape(dimension, stride)[:, :len(points)] = points.T
    cdef real* residuals = <real*>get_address(storage)
    cdef real* squared_norms = residuals + dimension * stride
    cdef real* direction = squared_norms + stride
    cdef double norm
    indices = np.empty(count, np.intp)
    for step in range(count):
        PyErr_CheckSignals()
        with nogil:
            index = deflate_points(residuals, direction, squared_norms, dimension, stride)
            norm = sqrt(squared_norms[index])
            for axis in range(dimension):
                direction[axis] = residuals[axis * stride + index] / norm if norm > 0 else 0
        indices[step] = index
    return indices
