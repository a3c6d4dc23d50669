# The beta divergence, for beta other than 0, 1 and 2:
#     d(x, y) = (x^beta - beta x y^(beta - 1) + (beta - 1) y^beta) / (beta (beta - 1))
#     numerator = x y^(beta - 2),   denominator = y^(beta - 1)

cdef inline vec evaluate_beta_entry(
    const LossParameters* loss, bint compute_loss, vec x, vec y, vec* numerator, vec* denominator
) noexcept nogil:
    """The floor applies to y only under a negative exponent."""
    cdef real beta = loss.beta
    cdef vec data_terms, y_power, zero = splat(0)
    cdef vec floored_y = vmax(y, splat(loss.denominator_floor))
    cdef vec log_y = vlog(y)
    cdef vec floored_log_y = vmax(log_y, vlog(splat(loss.denominator_floor)))
    numerator[0] = x * vexp(splat(beta - 2) * (floored_log_y if beta < 2 else log_y))
    denominator[0] = vexp(splat(beta - 1) * (floored_log_y if beta < 1 else log_y))
    if beta > 1:
        denominator[0] = select_greater(y, zero, denominator[0], zero)
    if not compute_loss:
        return zero
    data_terms = vpow(x, beta) - splat(beta) * numerator[0] * (floored_y if beta < 2 else y)
    y_power = y * denominator[0] if beta > 1 else select_greater(y, zero, vexp(splat(beta) * log_y), zero)
    data_terms = select_greater(x, splat(loss.data_threshold), data_terms, zero)
    return (data_terms + splat(beta - 1) * y_power) * splat(1 / (beta * (beta - 1)))


cdef void evaluate_beta_panel(const LossParameters* loss, const EntryPanel* entries) noexcept nogil:
    evaluate_weighted_entries(loss, entries, evaluate_beta_entry)


register_loss("beta", None, evaluate_beta_panel)
