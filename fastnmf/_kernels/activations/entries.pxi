# The first and second derivative of the loss at entries of X, for the dense and the sparse curvature pass.

cdef enum CurvatureForm:
    NO_CURVATURE  # only the gradient, and no loss
    DIAGONAL_CURVATURE  # into the block's `curvatures`
    FULL_CURVATURE  # into the block's `hessians`

cdef real MAX_CURVATURE = 1e30 if REAL_BYTES == 4 else 1e250  # keeps its sums finite where y is 0
# Where the loss is concave in y, its curvature is replaced by this fraction of the curvature at x = y.
cdef const double MIN_CURVATURE_FRACTION = 0.05


cdef inline vec evaluate_kl_curvature(
    const LossParameters* loss, bint compute_loss, vec x, vec y, real* numerator, real* curvature
) noexcept nogil:
    """Store x / y and x / y^2, and return x log(x / y) - x."""
    cdef vec inverse = splat(1) / vmax(y, splat(loss.denominator_floor))
    cdef vec ratio = x * inverse
    store(numerator, ratio)
    if not compute_loss:
        return splat(0)
    store(curvature, vmin(ratio * inverse, splat(MAX_CURVATURE)))
    return compute_kl_data_terms(loss, x, y, ratio)


cdef void evaluate_kl_tile(LossParameters loss, EntryPanel entries, real* curvatures) noexcept nogil:
    """`evaluate_curvatures` for an unweighted KL divergence, with one division. It sets no denominators."""
    cdef Py_ssize_t vector_index, column, offset
    cdef vec y, row_loss
    for vector_index in range(ceil_div(entries.row_count, LANES)):
        row_loss = splat(0)
        for column in range(entries.column_count):
            offset = column * PANEL_ROWS + vector_index * LANES
            y = load(entries.numerator + offset)
            row_loss += y + evaluate_kl_curvature(
                &loss, True, load(entries.x + offset), y, entries.numerator + offset, curvatures + offset
            )
        add_to(entries.row_losses + vector_index * LANES, row_loss)


cdef void evaluate_quadratic_entries(EntryPanel entries, real* curvatures) noexcept nogil:
    """`evaluate_curvatures` for the Frobenius loss at y = 0. It reads no y, and sets no denominators."""
    cdef Py_ssize_t vector_index, column, offset
    cdef vec x, weight, squares
    for vector_index in range(ceil_div(entries.row_count, LANES)):
        squares = splat(0)
        for column in range(entries.column_count):
            offset = column * PANEL_ROWS + vector_index * LANES
            x = load(entries.x + offset)
            weight = load(entries.weights + column * entries.weight_stride + vector_index * LANES)
            store(entries.numerator + offset, weight * x)
            store(curvatures + offset, weight)
            squares += weight * x * x
        add_to(entries.row_losses + vector_index * LANES, splat(0.5) * squares)


cdef void evaluate_curvatures(
    const ActivationJob* job,
    EntryPanel entries,  # in, out: as for a PanelEvaluator
    real* curvatures,    # out: same layout as entries.numerator
) noexcept nogil:
    """Evaluate the loss, and its second derivative ((beta - 1) denominator - (beta - 2) numerator) / y."""
    cdef const LossParameters* loss = &job.state.loss
    cdef Py_ssize_t vector_index, column, offset
    cdef vec denominator, curvature, beta = splat(loss.beta), denominator_floor = splat(
        loss.denominator_floor
    )
    cdef vec min_fraction = splat(0 if job.is_kullback_leibler else MIN_CURVATURE_FRACTION)
    if job.is_quadratic:
        evaluate_quadratic_entries(entries, curvatures)
        return
    memcpy(
        curvatures, entries.numerator,
        ((entries.column_count - 1) * PANEL_ROWS + round_up(entries.row_count, LANES)) * sizeof(real),
    )
    job.state.evaluate_loss_panel(loss, &entries)
    for column in range(entries.column_count):
        for vector_index in range(ceil_div(entries.row_count, LANES)):
            offset = column * PANEL_ROWS + vector_index * LANES
            denominator = load(entries.denominator + offset)
            curvature = (beta - splat(1)) * denominator - (beta - splat(2)) * load(entries.numerator + offset)
            curvature = vmax(curvature, min_fraction * denominator) / vmax(
                load(curvatures + offset), denominator_floor
            )
            store(curvatures + offset, vmin(curvature, splat(MAX_CURVATURE)))
