# The terms of the objective that need no pass over X.

cdef void accumulate_penalties(
    const FactorView* factor,  # in: its penalties
    const real* panel,         # in: rows of the factor, [rank, PANEL_ROWS]
    Py_ssize_t row_count,
    real* row_losses,          # in, out: [PANEL_ROWS]
) noexcept nogil:
    """Add l1 ||f||_1 + l2 ||f||^2 / 2 to `row_losses`, for each row f."""
    cdef Py_ssize_t vector_index, component
    cdef vec value, penalty
    if factor.l1_penalty == 0 and factor.l2_penalty == 0:
        return
    for vector_index in range(ceil_div(row_count, LANES)):
        penalty = splat(0)
        for component in range(factor.rank):
            value = load(panel + component * PANEL_ROWS + vector_index * LANES)
            penalty += value * (splat(factor.l1_penalty) + splat(factor.l2_penalty / 2) * value)
        add_to(row_losses + vector_index * LANES, penalty)


cdef void accumulate_frobenius_loss(
    const FactorView* fixed_factor,  # in: G, with its Gram matrix
    const real* panel,               # in: rows of F, [rank, PANEL_ROWS]
    const real* numerator,           # in: X G, same layout
    Py_ssize_t row_count,
    real* gram_product,              # workspace: F G^T G, same layout
    real* row_losses,                # in, out: [PANEL_ROWS]
) noexcept nogil:
    """Add (||x - f G^T||^2 - ||x||^2) / 2 = f . (f G^T G / 2 - x G) to `row_losses`, for each row f."""
    cdef Py_ssize_t vector_index, component, offset
    cdef vec loss
    multiply_by_gram(gram_product, fixed_factor, panel, row_count)
    for vector_index in range(ceil_div(row_count, LANES)):
        loss = splat(0)
        for component in range(fixed_factor.rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            loss += load(panel + offset) * (
                splat(0.5) * load(gram_product + offset) - load(numerator + offset)
            )
        add_to(row_losses + vector_index * LANES, loss)


cdef void accumulate_factor_terms(
    const EngineState* state,
    const UpdateOperands* operands,
    const real* panel,  # in: the iterate to evaluate, [rank, PANEL_ROWS]
    int objective_terms,
    real* row_losses,   # in, out: [PANEL_ROWS]
) noexcept nogil:
    """Add PENALTY_TERM and GRAM_TERM to `row_losses`, if they are among `objective_terms`."""
    if objective_terms & PENALTY_TERM:
        accumulate_penalties(operands.factor, panel, operands.row_count, row_losses)
        if state.prior.strength > 0 and operands.factor == state.row_factor:
            accumulate_prior(state.prior, operands.fixed_factor, panel, operands.row_count, row_losses)
    if objective_terms & GRAM_TERM and state.loss_kernel == GRAM:
        accumulate_frobenius_loss(
            operands.fixed_factor, panel, operands.numerator, operands.row_count, operands.denominator,
            row_losses,
        )
