# Multiplicative updates (Lee and Seung, 2001), and their online form (Lefevre, Bach and Fevotte, 2011).

cdef void apply_multiplicative_update(
    UpdateOperands operands,
    real exponent,
    real forgetting_factor,
    real* running_numerator,    # in, out: [rank, PANEL_ROWS]; NULL for the batch update
    real* running_denominator,  # in, out: same layout
) noexcept nogil:
    """Batch: F *= (numerator / denominator)^exponent. Online: F = (A / B)^exponent, with the running sums

        A = forgetting_factor A + numerator F^(1 / exponent),   B = forgetting_factor B + denominator.

    As in scikit-learn, a zero denominator is replaced by float32's epsilon.
    """
    cdef Py_ssize_t component, vector_index, offset
    cdef vec value, numerator, denominator, zero = splat(0)
    for component in range(operands.factor.fixed_component_count, operands.factor.rank):
        for vector_index in range(ceil_div(operands.row_count, LANES)):
            offset = component * PANEL_ROWS + vector_index * LANES
            value = load(operands.source + offset)
            numerator = load(operands.numerator + offset)
            denominator = load_penalized_denominator(&operands, component, offset, value)
            denominator = select_greater(denominator, zero, denominator, splat(FLT_EPSILON))
            if running_numerator != NULL:
                numerator = (
                    numerator * (value if exponent == 1 else vpow(value, 1 / exponent))
                    + splat(forgetting_factor) * load(running_numerator + offset)
                )
                denominator += splat(forgetting_factor) * load(running_denominator + offset)
                store(running_numerator + offset, numerator)
                store(running_denominator + offset, denominator)
                value = splat(1)
            value *= numerator / denominator if exponent == 1 else vpow(numerator / denominator, exponent)
            value = select_greater(splat(operands.factor.zero_threshold), value, zero, value)
            store(operands.target + offset, value)
