# What every update rule works on: one panel of a factor F, with the other factor G fixed. The rules serve W
# and H alike. The loss's gradient in F is denominator - numerator, where for each loss kernel
#     GRAM         numerator = X G                  denominator = F (G^T G)
#     KL           numerator = (X / (F G^T)) G      denominator = the component sums of G
#     ELEMENTWISE  the entries' numerators and denominators, each times G

cdef struct UpdateOperands:
    const FactorView* factor
    const FactorView* fixed_factor
    Py_ssize_t row_count
    # Panels, each [rank, PANEL_ROWS]:
    const real* source  # in
    real* previous  # in; HALS with extrapolation also writes it
    real* target  # out; may be `source` or `previous`
    const real* numerator  # in
    real* denominator  # in; a workspace for the GRAM kernel, and NULL for the KL kernel
    # One value for each row, [PANEL_ROWS]; each may be NULL:
    const real* step_scales  # in, LOG_MOMENTUM: multiplies the step size
    real* row_data_norms  # out, LOG_MOMENTUM: source . numerator
    real* row_violations  # in, out, HALS: the L1 norm of the projected gradient is added
    real* row_decreases  # in, out, HALS: the decrease of the objective is added, in place of the violation


cdef UpdateOperands make_update_operands(
    const EngineState* state, ThreadWorkspace* workspace, const FactorView* factor, Py_ssize_t panel_index
) noexcept nogil:
    """Return the operands for a panel of the block, with the workspace's gradient. Iterates are not set."""
    cdef Py_ssize_t offset = panel_index * factor.rank * PANEL_ROWS
    cdef UpdateOperands operands
    memset(&operands, 0, sizeof(operands))
    operands.factor = factor
    operands.fixed_factor = state.column_factor if factor == state.row_factor else state.row_factor
    operands.row_count = count_panel_rows(workspace.row_count, panel_index)
    operands.numerator = workspace.numerators + offset
    operands.denominator = NULL if state.loss_kernel == KL else workspace.denominators + offset
    return operands


cdef inline vec load_penalized_denominator(
    const UpdateOperands* operands, Py_ssize_t component, Py_ssize_t offset, vec value
) noexcept nogil:
    """Return denominator + l1 + l2 * value, for the factor's `value` at `offset` of the panel."""
    cdef vec denominator = (
        splat(operands.fixed_factor.component_sums[component]) if operands.denominator == NULL
        else load(operands.denominator + offset)
    )
    return denominator + splat(operands.factor.l1_penalty) + splat(operands.factor.l2_penalty) * value


cdef void multiply_by_gram(
    real* out,                       # out: [rank, PANEL_ROWS]
    const FactorView* fixed_factor,  # in: G, with its Gram matrix
    const real* panel,               # in: rows of F, same layout as `out`
    Py_ssize_t row_count,
) noexcept nogil:
    """out = F (G^T G)."""
    cdef Py_ssize_t component, vector_index, offset, rank = fixed_factor.rank
    for component in range(rank):
        for vector_index in range(ceil_div(row_count, LANES)):
            offset = component * PANEL_ROWS + vector_index * LANES
            store(out + offset, splat(fixed_factor.gram_diagonal[component]) * load(panel + offset))
    multiply_panel(
        make_gemm_arguments(rank, rank, fixed_factor.gram_off_diagonal, rank, 1, panel, out), ADD, row_count
    )
