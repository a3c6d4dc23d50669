# The prior of a fit with missing entries: strength ||F G^T - mean||^2 / 2 over all entries, observed or not.
# It depends on G only through its Gram matrix and its component sums, so it needs no pass over X.

cdef inline vec multiply_vector_by_gram(
    const FactorView* fixed_factor,  # in: G, with its Gram matrix
    const real* rows,                # in: LANES rows of a panel of F
    Py_ssize_t component,
) noexcept nogil:
    """Return one component of F (G^T G)."""
    cdef const real* gram_row = fixed_factor.gram_off_diagonal + component * fixed_factor.rank
    cdef vec product = splat(fixed_factor.gram_diagonal[component]) * load(rows + component * PANEL_ROWS)
    cdef Py_ssize_t j
    for j in range(fixed_factor.rank):
        product += splat(gram_row[j]) * load(rows + j * PANEL_ROWS)
    return product


cdef void add_prior_gradient(Prior prior, const UpdateOperands* operands) noexcept nogil:
    """numerator += strength mean sum(G), and denominator += strength F (G^T G)."""
    cdef const FactorView* fixed_factor = operands.fixed_factor
    cdef Py_ssize_t component, vector_index, offset
    cdef vec product
    for vector_index in range(ceil_div(operands.row_count, LANES)):
        for component in range(fixed_factor.rank):
            offset = component * PANEL_ROWS + vector_index * LANES
            product = multiply_vector_by_gram(fixed_factor, operands.source + vector_index * LANES, component)
            add_to(operands.denominator + offset, splat(prior.strength) * product)
            add_to(
                <real*>operands.numerator + offset,
                splat(prior.strength * prior.mean * fixed_factor.component_sums[component]),
            )


cdef void accumulate_prior(
    Prior prior,
    const FactorView* fixed_factor,  # in: G, with its Gram matrix and its component sums
    const real* panel,               # in: rows of F, [rank, PANEL_ROWS]
    Py_ssize_t row_count,
    real* row_losses,                # in, out: [PANEL_ROWS]
) noexcept nogil:
    """Add strength ||f G^T - mean||^2 / 2 to `row_losses`, for each row f."""
    cdef Py_ssize_t component, vector_index
    cdef const real* rows
    cdef vec total
    for vector_index in range(ceil_div(row_count, LANES)):
        rows = panel + vector_index * LANES
        total = splat(prior.mean * prior.mean * fixed_factor.row_count / 2)
        for component in range(fixed_factor.rank):
            total += load(rows + component * PANEL_ROWS) * (
                splat(0.5) * multiply_vector_by_gram(fixed_factor, rows, component)
                - splat(prior.mean * fixed_factor.component_sums[component])
            )
        add_to(row_losses + vector_index * LANES, splat(prior.strength) * total)
