# Evaluates a loss d(x, y) on a panel of entries, where y = (W H)[i, j], and splits its derivative as
#     dd/dy = denominator - numerator,   both >= 0.
# Each other file in this directory defines one loss, and `registry.pxi` lists them.

cdef struct LossParameters:
    real beta
    real denominator_floor  # y is raised to this before it divides
    real data_threshold  # the terms of d in x are dropped where x <= data_threshold
    real product_threshold  # for KL, they are also dropped where y <= product_threshold

cdef struct EntryPanel:
    # Each array is [column_count, PANEL_ROWS].
    const real* x  # in
    const real* weights  # in
    Py_ssize_t weight_stride  # between columns; 0 broadcasts one column
    real* numerator  # in: y; out: the weighted numerator
    real* denominator  # out: the weighted denominator; NULL for the KL kernel, where it is all ones
    real* row_losses  # in, out: [PANEL_ROWS]; NULL skips the loss
    Py_ssize_t column_count, row_count

# Sets the two parts of the derivative, and returns d(x, y), or any value unless `compute_loss`.
ctypedef vec (*EntryEvaluator)(
    const LossParameters* loss, bint compute_loss, vec x, vec y, vec* numerator, vec* denominator
) noexcept nogil

ctypedef void (*PanelEvaluator)(const LossParameters* loss, const EntryPanel* entries) noexcept nogil


cdef inline void evaluate_entries(
    LossParameters loss, EntryPanel entries, EntryEvaluator evaluate_entry, bint weighted, bint compute_loss
) noexcept nogil:
    """The last three arguments are compile-time constants, so each loss gets its own vectorized loop."""
    cdef vec numerator, denominator, entry_loss, row_loss, weight, zero = splat(0)
    cdef Py_ssize_t vector_index, column, offset
    for vector_index in range(ceil_div(entries.row_count, LANES)):
        row_loss = zero
        for column in range(entries.column_count):
            offset = column * PANEL_ROWS + vector_index * LANES
            entry_loss = evaluate_entry(
                &loss, compute_loss, load(entries.x + offset), load(entries.numerator + offset), &numerator,
                &denominator,
            )
            if weighted:
                # Multiplying by a zero weight would not clear an entry that has overflowed.
                weight = load(entries.weights + column * entries.weight_stride + vector_index * LANES)
                numerator = select_greater(weight, zero, weight * numerator, zero)
                entry_loss = select_greater(weight, zero, weight * entry_loss, zero)
                store(entries.denominator + offset, select_greater(weight, zero, weight * denominator, zero))
            store(entries.numerator + offset, numerator)
            row_loss += entry_loss
        if compute_loss:
            add_to(entries.row_losses + vector_index * LANES, row_loss)


cdef inline void evaluate_weighted_entries(
    const LossParameters* loss, const EntryPanel* entries, EntryEvaluator evaluate_entry
) noexcept nogil:
    """The body of each loss's PanelEvaluator."""
    if entries.row_losses == NULL:
        evaluate_entries(loss[0], entries[0], evaluate_entry, weighted=True, compute_loss=False)
    else:
        evaluate_entries(loss[0], entries[0], evaluate_entry, weighted=True, compute_loss=True)


NAMED_LOSSES = {}  # name -> beta
cdef dict panel_evaluators = {}  # name -> address of its PanelEvaluator


cdef void register_loss(str name, beta, PanelEvaluator evaluate_panel) except *:
    """`beta` is the degree of homogeneity, d(c x, c y) = c^beta d(x, y), or None if the caller chooses it."""
    panel_evaluators[name] = <size_t>evaluate_panel
    if beta is not None:
        NAMED_LOSSES[name] = float(beta)


cdef PanelEvaluator get_panel_evaluator(str name, real beta) except NULL:
    if name == "beta":  # rounding to the module's precision may have made it one of the special cases
        name = {0.0: "itakura-saito", 1.0: "kullback-leibler", 2.0: "frobenius"}.get(beta, name)
    if name not in panel_evaluators:
        raise ValueError(f"Unknown loss {name!r}. The compiled losses are {', '.join(panel_evaluators)}.")
    return <PanelEvaluator><size_t>panel_evaluators[name]
