# d(x, y) = x / y - log(x / y) - 1,   numerator = x / y^2,   denominator = 1 / y

cdef inline vec evaluate_itakura_saito_entry(
    const LossParameters* loss, bint compute_loss, vec x, vec y, vec* numerator, vec* denominator
) noexcept nogil:
    denominator[0] = splat(1) / vmax(y, splat(loss.denominator_floor))
    cdef vec ratio = x * denominator[0]
    numerator[0] = ratio * denominator[0]
    return select_greater(x, splat(loss.data_threshold), ratio - vlog(ratio), splat(0)) - splat(1)


cdef void evaluate_itakura_saito_panel(const LossParameters* loss, const EntryPanel* entries) noexcept nogil:
    evaluate_weighted_entries(loss, entries, evaluate_itakura_saito_entry)


register_loss("itakura-saito", 0, evaluate_itakura_saito_panel)
