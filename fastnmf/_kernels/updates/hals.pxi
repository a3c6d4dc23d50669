# Hierarchical alternating least squares: exact coordinate descent for the GRAM kernel. For each component c,
#     F[:, c] = max(0, (numerator[:, c] - l1 - sum over k != c of F[:, k] gram[k, c]) / (gram[c, c] + l2))

cdef enum:
    # A tile of components x vectors of rows fills the register file. Its rows are independent, so a wide tile
    # hides the latency of updating the components one after the other.
    HALS_TILE_VECTORS = 4
    HALS_TILE_COMPONENTS = 2 + TILE_VECTORS // 2  # 3 with 16 vector registers, and 4 with 32
    MAX_HALS_TILE_COMPONENTS = 4


cdef inline void update_hals_tile(
    const UpdateOperands* operands,  # in, out: `target` holds the iterate
    const int32_t* components,       # in: [tile_components]
    Py_ssize_t first_row,
    int tile_components,             # compile-time constants
    int tile_vectors,
    bint is_plain,                   # each component is free, with positive curvature; nothing is recorded
) noexcept nogil:
    """Minimize over each of `components` in turn. One GEMM tile computes all their residuals, without the
    terms of the components that change first, which are added with their new values. Correcting those terms
    instead would leave rounding errors where the result is exactly zero."""
    cdef const FactorView* factor = operands.factor
    cdef vec[MAX_HALS_TILE_COMPONENTS * HALS_TILE_VECTORS] residuals, old_values
    cdef const real* gram_rows[MAX_HALS_TILE_COMPONENTS]
    cdef vec old_value, new_value, residual, gradient, zero = splat(0), l1_penalty = splat(factor.l1_penalty)
    cdef real* values = operands.target + first_row
    cdef const real* numerator = operands.numerator + first_row
    cdef real* row_decreases = operands.row_decreases
    cdef real* row_violations = operands.row_violations
    cdef real curvature, inverse_curvature
    cdef Py_ssize_t component, offset
    cdef bint is_free
    cdef int i, j, vector_index
    for i in range(tile_components):
        component = components[i]
        gram_rows[i] = operands.fixed_factor.gram_off_diagonal + component * factor.rank
        for vector_index in range(tile_vectors):
            offset = component * PANEL_ROWS + vector_index * LANES
            old_value = old_values[i * tile_vectors + vector_index] = load(values + offset)
            residuals[i * tile_vectors + vector_index] = load(numerator + offset) - l1_penalty
            if i < tile_components - 1:
                store(values + offset, zero)
                for j in range(i):
                    residuals[j * tile_vectors + vector_index] -= splat(gram_rows[j][component]) * old_value
    for component in range(factor.rank):
        for vector_index in range(tile_vectors):
            old_value = load(values + component * PANEL_ROWS + vector_index * LANES)
            for i in range(tile_components):
                residuals[i * tile_vectors + vector_index] -= splat(gram_rows[i][component]) * old_value
    for i in range(tile_components):
        component = components[i]
        curvature = operands.fixed_factor.gram_diagonal[component] + factor.l2_penalty
        inverse_curvature = (<real>1) / curvature
        is_free = component >= factor.fixed_component_count
        for vector_index in range(tile_vectors):
            new_value = old_value = old_values[i * tile_vectors + vector_index]
            residual = residuals[i * tile_vectors + vector_index]
            if is_plain or (is_free and curvature > 0):
                new_value = vmax(residual * splat(inverse_curvature), zero)
            store(values + component * PANEL_ROWS + vector_index * LANES, new_value)
            for j in range(i + 1, tile_components):
                residuals[j * tile_vectors + vector_index] -= splat(gram_rows[j][component]) * new_value
            if is_plain or not is_free:
                continue
            if row_decreases != NULL:
                add_to(
                    row_decreases + first_row + vector_index * LANES,
                    (new_value - old_value) * (residual - splat(curvature / 2) * (new_value + old_value)),
                )
            elif row_violations != NULL:
                gradient = splat(curvature) * old_value - residual
                add_to(
                    row_violations + first_row + vector_index * LANES,
                    vmax(-gradient, select_greater(old_value, zero, gradient, zero)),
                )


cdef inline void update_hals_components(
    const UpdateOperands* operands, const int32_t* components, int tile_components
) noexcept nogil:
    """Update `tile_components` components of every row. A row's result is independent of the tile's width."""
    cdef const FactorView* factor = operands.factor
    cdef Py_ssize_t i, first_row = 0
    cdef bint is_plain = operands.row_decreases == NULL and operands.row_violations == NULL
    for i in range(tile_components):
        is_plain &= components[i] >= factor.fixed_component_count
        is_plain &= operands.fixed_factor.gram_diagonal[components[i]] + factor.l2_penalty > 0
    while operands.row_count - first_row > (HALS_TILE_VECTORS - 1) * LANES:
        if is_plain:
            update_hals_tile(operands, components, first_row, tile_components, HALS_TILE_VECTORS, True)
        else:
            update_hals_tile(operands, components, first_row, tile_components, HALS_TILE_VECTORS, False)
        first_row += HALS_TILE_VECTORS * LANES
    while first_row < operands.row_count:
        update_hals_tile(operands, components, first_row, tile_components, 1, False)
        first_row += LANES


cdef void apply_hals_update(
    UpdateOperands operands, const UpdateSpec* update, Permutations permutations
) noexcept nogil:
    """Make `update.inner_iteration_count` passes over the components of `operands.target`, in place."""
    cdef const int32_t* components
    cdef Py_ssize_t remaining_count, rank = operands.factor.rank
    cdef int inner_iteration, permutation_index, tile_components
    for inner_iteration in range(update.inner_iteration_count):
        permutation_index = (update.permutation_index + inner_iteration) % permutations.count
        components = permutations.table + permutation_index * rank
        remaining_count = rank
        while remaining_count:
            tile_components = get_next_tile_size(remaining_count, HALS_TILE_COMPONENTS)
            if HALS_TILE_COMPONENTS > 3 and tile_components == 4:
                update_hals_components(&operands, components, 4)
            elif tile_components == 3:
                update_hals_components(&operands, components, 3)
            elif tile_components == 2:
                update_hals_components(&operands, components, 2)
            else:
                update_hals_components(&operands, components, 1)
            components += tile_components
            remaining_count -= tile_components


cdef void extrapolate_panel(UpdateOperands operands, real momentum) noexcept nogil:
    """previous, target = target, max(target + momentum (target - previous), 0)."""
    cdef Py_ssize_t component, vector_index, offset
    cdef vec value, change
    for component in range(operands.factor.rank):
        for vector_index in range(ceil_div(operands.row_count, LANES)):
            offset = component * PANEL_ROWS + vector_index * LANES
            value = load(operands.target + offset)
            change = value - load(operands.previous + offset)
            store(operands.target + offset, vmax(value + splat(momentum) * change, splat(0)))
            store(operands.previous + offset, value)
