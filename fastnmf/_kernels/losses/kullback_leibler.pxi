# d(x, y) = x log(x / y) - x + y,   numerator = x / y,   denominator = 1

cdef inline vec compute_kl_data_terms(const LossParameters* loss, vec x, vec y, vec ratio) noexcept nogil:
    """Return x log(ratio) - x, for ratio = x / y. These terms vanish at a sparse matrix's implicit zeros."""
    cdef vec terms = select_greater(x, splat(loss.data_threshold), x * vlog(ratio) - x, splat(0))
    return select_greater(y, splat(loss.product_threshold), terms, splat(0))


cdef inline vec evaluate_kl_entry(
    const LossParameters* loss, bint compute_loss, vec x, vec y, vec* numerator, vec* denominator
) noexcept nogil:
    numerator[0] = x / vmax(y, splat(loss.denominator_floor))
    denominator[0] = splat(1)
    return compute_kl_data_terms(loss, x, y, numerator[0]) + y


cdef void evaluate_kl_panel(const LossParameters* loss, const EntryPanel* entries) noexcept nogil:
    if entries.denominator == NULL:  # the KL kernel, which comes here only for the loss
        evaluate_entries(loss[0], entries[0], evaluate_kl_entry, weighted=False, compute_loss=True)
    else:
        evaluate_weighted_entries(loss, entries, evaluate_kl_entry)


register_loss("kullback-leibler", 1, evaluate_kl_panel)
