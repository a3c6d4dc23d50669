# Plain alternating updates. Iteration loops are compiled so that small fits neither wait for the interpreter
# nor hold the GIL.

cdef Py_ssize_t run_alternating_updates(
    EngineState* state,
    UpdateSpec row_update,
    UpdateSpec column_update,
    UpdateOrder order,
    Py_ssize_t max_iter,
    double violation_threshold,
    double* kkt_violation,  # out: of the last iteration
) noexcept nogil:
    """Iterate until kkt_violation <= `violation_threshold`, or `max_iter`, and return the iteration count."""
    cdef Py_ssize_t iteration_count = 0
    cdef double violation = 0
    while iteration_count < max_iter and not state.team.is_stopped:
        violation = 0
        if order == COLUMNS_THEN_ROWS or order == COLUMNS_ONLY:
            violation += update_factor(state, state.column_factor, column_update).kkt_violation
        # The GRAM kernel's statistics do not depend on the column factor.
        if order != COLUMNS_ONLY or state.loss_kernel != GRAM:
            violation += update_factor(state, state.row_factor, row_update).kkt_violation
        if order == ROWS_THEN_COLUMNS:
            violation += update_factor(state, state.column_factor, column_update).kkt_violation
        iteration_count += 1
        state.team.iteration_count += 1
        if violation <= violation_threshold:
            break
    kkt_violation[0] = violation
    return iteration_count
