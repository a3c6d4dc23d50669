# The default solver for the GRAM kernel: accelerated HALS (Gillis and Glineur, 2012) in shuffled order, with
# extrapolation of the column factor (after Ang and Gillis, 2019).

cdef enum:  # buffers of the column factor; the row factor alternates between 0 and 1
    EXTRAPOLATED_BUFFER, UNEXTRAPOLATED_BUFFER, BEST_BUFFER

# Inner iterations reuse one product with X. Their budget is a fraction of that product's cost.
cdef const double MIN_INNER_ITERATIONS = 2
cdef const double MAX_INNER_ITERATIONS = 8
cdef const double ROW_COST_FRACTION = 1
cdef const double COLUMN_COST_FRACTION = 0.5
cdef const double INNER_ITERATIONS_PER_COHERENCE = 2  # one pass solves for orthogonal components
# Ang and Gillis's schedule: the momentum grows towards a ceiling, which a failed step lowers.
cdef const double INITIAL_MOMENTUM = 0.5
cdef const double MOMENTUM_GROWTH = 1.05
cdef const double MOMENTUM_CEILING_GROWTH = 1.01
cdef const double MOMENTUM_DECAY = 0.5


cdef int count_inner_iterations(
    const EngineState* state, Py_ssize_t row_count, double cost_fraction
) noexcept nogil:
    """Return one pass over the components, plus as many as cost `cost_fraction` of a product with X."""
    cdef double pass_cost = <double>row_count * state.column_factor.rank * state.column_factor.rank
    cdef double affordable_count = 1.5 + cost_fraction * state.product_cost / pass_cost
    return <int>max(MIN_INNER_ITERATIONS, min(MAX_INNER_ITERATIONS, affordable_count))


cdef double compute_coherence(const FactorView* factor) noexcept nogil:
    """Return the mean, over the components, of their summed squared cosines with the other components."""
    cdef Py_ssize_t i, j
    cdef double product, squared_norms, total = 0
    for i in range(factor.rank):
        for j in range(i):
            product = factor.gram_off_diagonal[i * factor.rank + j]
            squared_norms = <double>factor.gram_diagonal[i] * factor.gram_diagonal[j]
            if squared_norms > 0:
                total += product * product / squared_norms
    return 2 * total / factor.rank


cdef double compute_row_penalty(EngineState* state, int buffer) noexcept nogil:
    if state.row_factor.l1_penalty > 0 or state.row_factor.l2_penalty > 0:
        return update_factor(state, state.row_factor, make_evaluation(buffer, PENALTY_TERM)).objective
    return 0


cdef void run_extrapolated_hals(EngineState* state, ConvergenceState* convergence) noexcept nogil:
    """The objective is evaluated at the unextrapolated iterate. If it increases, the momentum restarts."""
    cdef FactorView* column_factor = state.column_factor
    cdef UpdateSpec row_update = make_inplace_update(HALS, 0)
    cdef UpdateSpec column_update = make_inplace_update(HALS, EXTRAPOLATED_BUFFER)
    cdef double objective, previous_objective = INFINITY, best_objective = INFINITY
    cdef double momentum = INITIAL_MOMENTUM, momentum_ceiling = 1
    cdef double affordable_count = count_inner_iterations(state, state.matrix.row_count, ROW_COST_FRACTION)
    row_update.accumulate_statistics = True
    row_update.evaluation_point = AFTER_UPDATE
    column_update.inner_iteration_count = count_inner_iterations(
        state, state.matrix.column_count, COLUMN_COST_FRACTION
    )
    column_update.previous_buffer = UNEXTRAPOLATED_BUFFER
    column_update.evaluation_point = AFTER_UPDATE
    convergence.best_column_buffer = BEST_BUFFER
    select_column_iterate(state, EXTRAPOLATED_BUFFER)
    while True:
        row_update.inner_iteration_count = <int>min(
            affordable_count,
            MIN_INNER_ITERATIONS + INNER_ITERATIONS_PER_COHERENCE * compute_coherence(column_factor),
        )
        row_update.source_buffer = row_update.target_buffer
        row_update.target_buffer = row_update.previous_buffer = 1 - convergence.best_row_buffer
        row_update.permutation_index += row_update.inner_iteration_count + column_update.inner_iteration_count
        column_update.permutation_index = row_update.permutation_index + row_update.inner_iteration_count
        # ||X||^2 is computed separately from the penalty, and only imputation changes it.
        if convergence.iteration_count == 0 or state.imputes_missing:
            row_update.objective_terms = DATA_TERM
            convergence.data_norm = 2 * update_factor(state, state.row_factor, row_update).objective
            objective = compute_row_penalty(state, row_update.target_buffer)
        else:
            row_update.objective_terms = PENALTY_TERM
            objective = update_factor(state, state.row_factor, row_update).objective
        objective += convergence.data_norm / 2 + update_factor(state, column_factor, column_update).objective
        if objective < best_objective or convergence.iteration_count == 0:
            best_objective = objective
            convergence.best_row_buffer = row_update.target_buffer
            copy_iterate(&state.team, column_factor, BEST_BUFFER, UNEXTRAPOLATED_BUFFER)
        if objective <= previous_objective:
            momentum = min(momentum_ceiling, MOMENTUM_GROWTH * momentum)
            momentum_ceiling = min(1.0, MOMENTUM_CEILING_GROWTH * momentum_ceiling)
            column_update.source_buffer = EXTRAPOLATED_BUFFER
        else:
            momentum_ceiling = momentum
            momentum *= MOMENTUM_DECAY
            column_update.source_buffer = UNEXTRAPOLATED_BUFFER
            select_column_iterate(state, UNEXTRAPOLATED_BUFFER)
        column_update.momentum = momentum
        previous_objective = objective
        if not record_iteration(state, convergence, objective, best_objective):
            return
