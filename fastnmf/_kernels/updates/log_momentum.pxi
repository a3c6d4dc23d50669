# The default update for every loss kernel but GRAM: a heavy-ball step in log F.

cdef const double MAX_HALF_LOG_STEP = 0.4  # an entry changes by a factor of at most 1.4 / 0.6 = 7/3
cdef const double UPHILL_DAMPING = 0.6  # multiplies momentum that opposes the descent direction
# The loss has less curvature along entries that contribute little to their row, so their step is up to twice
# as long. It is 1.5 times as long for an entry that contributes 1 / (SMALL_ENTRY_RATIO * rank) of the row.
cdef const Py_ssize_t SMALL_ENTRY_RATIO = 6


cdef inline vec approximate_half_log_ratio(vec a, vec b) noexcept nogil:
    """Return z = (a - b) / (a + b), which is near log(a / b) / 2, lies in [-1, 1], and has the exact inverse
    a / b = (1 + z) / (1 - z)."""
    return (a - b) / vmax(a + b, splat(MIN_NORMAL))


cdef void apply_log_momentum_update(UpdateOperands operands, const UpdateSpec* update) noexcept nogil:
    """For each row f, with numerator n, penalized denominator d and L = `approximate_half_log_ratio`:

        z = momentum L(f, previous) + step_size L(n, d) (1 + f.n / (f.n + SMALL_ENTRY_RATIO rank f d))
        f' = max(f (1 + z) / (1 - z), reactivation_rate (f.n) L(n, d) / d), and 0 where n = 0
        f' = 0 where f' < -reactivation_rate (f.n) L(n, d) / d, if l1 > 0
        target = f' (f.n + r f.d) / ((1 + r) f'.d),   r = l2 ||f||^2 / f.d

    The last line gives the row the scale that a multiplicative update would. The scale is the direction of
    largest curvature, so treating it separately allows a much longer step in the others.
    """
    cdef const FactorView* factor = operands.factor
    cdef Py_ssize_t component, vector_index, offset
    cdef Py_ssize_t first_component = factor.fixed_component_count, rank = factor.rank
    cdef vec value, numerator, denominator, log_ratio, log_step, step_scale, step_size, reactivation
    cdef vec numerator_sum, denominator_sum, new_denominator_sum, l2_fraction, row_scale
    cdef vec zero = splat(0), one = splat(1), min_normal = splat(MIN_NORMAL)
    cdef vec max_step = splat(MAX_HALF_LOG_STEP), uphill_damping = splat(UPHILL_DAMPING)
    cdef vec small_entry_ratio = splat(SMALL_ENTRY_RATIO * rank)
    for vector_index in range(ceil_div(operands.row_count, LANES)):
        numerator_sum = denominator_sum = l2_fraction = new_denominator_sum = zero
        for component in range(first_component, rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            value = load(operands.source + offset)
            numerator_sum += value * load(operands.numerator + offset)
            denominator_sum += value * load_penalized_denominator(&operands, component, offset, value)
            l2_fraction += value * value * splat(factor.l2_penalty)
        step_scale = one
        if operands.step_scales != NULL:
            step_scale = load(operands.step_scales + vector_index * LANES)
        step_size = step_scale * splat(update.step_size)
        reactivation = step_scale * step_scale * splat(update.reactivation_rate) * numerator_sum
        for component in range(first_component, rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            value = load(operands.source + offset)
            numerator = load(operands.numerator + offset)
            denominator = vmax(load_penalized_denominator(&operands, component, offset, value), min_normal)
            log_ratio = approximate_half_log_ratio(numerator, denominator)
            log_step = splat(update.momentum) * approximate_half_log_ratio(
                value, load(operands.previous + offset)
            )
            log_step = select_greater(log_step * log_ratio, zero, log_step, log_step * uphill_damping)
            log_step += step_size * log_ratio * (
                one
                + numerator_sum / vmax(numerator_sum + small_entry_ratio * value * denominator, min_normal)
            )
            log_step = vmin(vmax(log_step, -max_step), max_step)
            # Zero is a fixed point of multiplication, so an entry that should grow gets a lower bound.
            value = vmax(value * (one + log_step) / (one - log_step), reactivation * log_ratio / denominator)
            value = select_greater(numerator, zero, value, zero)
            if factor.l1_penalty > 0:  # the mirror image: a small entry that should shrink becomes exactly 0
                value = select_greater(-reactivation * log_ratio, value * denominator, zero, value)
            store(operands.target + offset, value)
            new_denominator_sum += value * denominator
        l2_fraction /= vmax(denominator_sum, min_normal)  # an L2 penalty adds curvature along the scale
        row_scale = (numerator_sum + l2_fraction * denominator_sum) / vmax(
            (one + l2_fraction) * new_denominator_sum, min_normal
        )
        for component in range(first_component, rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            store(operands.target + offset, row_scale * load(operands.target + offset))
        if operands.row_data_norms != NULL:
            store(operands.row_data_norms + vector_index * LANES, numerator_sum)
