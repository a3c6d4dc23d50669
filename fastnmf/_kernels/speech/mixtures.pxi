# Log densities of Gaussian mixtures with diagonal covariances. The lanes of a vector are different mixtures,
# so a frame's result does not depend on its index in the array, and a stream may be split anywhere.

cdef enum:
    MIXTURE_TILE_FRAMES = 8  # accumulators: enough to hide the latency of a fused multiply-add

cdef const double NEGLIGIBLE_LOG_RATIO = -40  # 1 + exp(-40) rounds to 1; lower values would turn subnormal


cdef inline void compute_mixture_tile(
    const real** frames,     # in: [MIXTURE_TILE_FRAMES] rows of [feature_count]
    const real* parameters,  # in: [gaussian_count, 1 + 2 * feature_count, MAX_LANES], from the tile's lane
    Py_ssize_t gaussian_count,
    Py_ssize_t feature_count,
    vec* log_densities,      # out: [MIXTURE_TILE_FRAMES]
) noexcept nogil:
    """log sum_g exp(constant_g - sum_f (x_f scale_gf + offset_gf)^2), accumulated relative to its maximum."""
    cdef vec[MIXTURE_TILE_FRAMES] values, sums
    cdef vec scale, offset, deviation, ratio
    cdef Py_ssize_t gaussian, feature
    cdef int row
    for gaussian in range(gaussian_count):
        for row in range(MIXTURE_TILE_FRAMES):
            values[row] = load(parameters)
        for feature in range(feature_count):
            scale = load(parameters + (1 + 2 * feature) * MAX_LANES)
            offset = load(parameters + (2 + 2 * feature) * MAX_LANES)
            for row in range(MIXTURE_TILE_FRAMES):
                deviation = splat(frames[row][feature]) * scale + offset
                values[row] -= deviation * deviation
        parameters += (1 + 2 * feature_count) * MAX_LANES
        for row in range(MIXTURE_TILE_FRAMES):
            if gaussian == 0:
                log_densities[row] = values[row]
                sums[row] = splat(1)
                continue
            deviation = values[row] - log_densities[row]
            ratio = vexp(vmax(vmin(deviation, -deviation), splat(NEGLIGIBLE_LOG_RATIO)))
            sums[row] = select_greater(deviation, splat(0), sums[row] * ratio + splat(1), sums[row] + ratio)
            log_densities[row] = vmax(values[row], log_densities[row])
    if gaussian_count > 1:
        for row in range(MIXTURE_TILE_FRAMES):
            log_densities[row] += vlog(sums[row])


def compute_mixture_log_densities(frames, parameters):
    """Return the log densities of `frames` (frames, features), of shape (frames, 16 * panels).

    `parameters` has shape (panels, gaussians, 1 + 2 * features, 16): for each 16 mixtures and each of their
    Gaussians, the constant and then each feature's scale and offset.
    """
    cdef Py_ssize_t frame_count = frames.shape[0], feature_count = frames.shape[1]
    cdef Py_ssize_t panel_count = parameters.shape[0], gaussian_count = parameters.shape[1]
    cdef Py_ssize_t panel_size = gaussian_count * (1 + 2 * feature_count) * MAX_LANES
    cdef Py_ssize_t column_count = panel_count * MAX_LANES, tile, first, column, vector_index
    cdef const real* rows = get_real_array(frames, (frame_count, feature_count))
    cdef const real* panels = get_real_array(
        parameters, (panel_count, max(gaussian_count, 1), 1 + 2 * feature_count, MAX_LANES)
    )
    result = np.empty((round_up(frame_count, MIXTURE_TILE_FRAMES), column_count), frames.dtype)
    cdef real* output = <real*>get_address(result)
    cdef (const real*)[MIXTURE_TILE_FRAMES] tile_rows
    cdef vec[MIXTURE_TILE_FRAMES] log_densities
    cdef int row
    with nogil:
        for tile in range(ceil_div(frame_count, MIXTURE_TILE_FRAMES)):
            first = tile * MIXTURE_TILE_FRAMES
            for row in range(MIXTURE_TILE_FRAMES):
                tile_rows[row] = rows + min(first + row, frame_count - 1) * feature_count
            for vector_index in range(column_count // LANES):
                column = vector_index * LANES
                compute_mixture_tile(
                    tile_rows, panels + column // MAX_LANES * panel_size + column % MAX_LANES,
                    gaussian_count, feature_count, log_densities,
                )
                for row in range(MIXTURE_TILE_FRAMES):
                    store(output + (first + row) * column_count + column, log_densities[row])
    return result[:frame_count]
