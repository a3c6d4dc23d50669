# d(x, y) = (x - y)^2 / 2,   numerator = x,   denominator = y

cdef inline vec evaluate_frobenius_entry(
    const LossParameters* loss, bint compute_loss, vec x, vec y, vec* numerator, vec* denominator
) noexcept nogil:
    numerator[0] = x
    denominator[0] = y
    return splat(0.5) * (x - y) * (x - y)


cdef void evaluate_frobenius_panel(const LossParameters* loss, const EntryPanel* entries) noexcept nogil:
    evaluate_weighted_entries(loss, entries, evaluate_frobenius_entry)


register_loss("frobenius", 2, evaluate_frobenius_panel)
