# The C counterparts of the values in `_core_types.py`, which documents them. Enums have the same order.

cdef enum UpdateRule:
    NO_UPDATE, COPY_NUMERATOR, MULTIPLICATIVE, ONLINE_MULTIPLICATIVE, HALS, LOG_MOMENTUM

cdef enum UpdateOrder:
    ROWS_THEN_COLUMNS, COLUMNS_THEN_ROWS, ROWS_ONLY, COLUMNS_ONLY

cdef enum LossKernel:
    GRAM, KL, ELEMENTWISE

cdef enum SolverStatus:
    CONVERGED, PRECISION_LIMIT, MAX_ITER_REACHED

cdef enum EvaluationPoint:
    NEVER, BEFORE_UPDATE, AFTER_UPDATE

cdef enum:  # ObjectiveTerms
    DATA_TERM = 1
    GRAM_TERM = 2
    PENALTY_TERM = 4
    LOSS_TERMS = DATA_TERM | GRAM_TERM
    ALL_TERMS = LOSS_TERMS | PENALTY_TERM

cdef enum:
    NO_BUFFER = -1

cdef struct UpdateSpec:
    UpdateRule rule
    int source_buffer, target_buffer, previous_buffer
    int numerator_buffer  # or NO_BUFFER
    real exponent, forgetting_factor, momentum, step_size, reactivation_rate
    int inner_iteration_count, permutation_index
    bint accumulate_statistics
    EvaluationPoint evaluation_point
    int objective_terms

cdef struct UpdateResult:
    double objective, kkt_violation, data_norm


cdef inline UpdateSpec make_inplace_update(UpdateRule rule, int buffer) noexcept nogil:
    """Return an update of `buffer` that evaluates no objective and accumulates no statistics."""
    return UpdateSpec(
        rule=rule, source_buffer=buffer, target_buffer=buffer, previous_buffer=buffer,
        numerator_buffer=NO_BUFFER, exponent=1, forgetting_factor=0, momentum=0, step_size=1,
        reactivation_rate=0, inner_iteration_count=1, permutation_index=0, accumulate_statistics=False,
        evaluation_point=NEVER, objective_terms=ALL_TERMS,
    )


cdef inline UpdateSpec make_evaluation(int buffer, int objective_terms) noexcept nogil:
    """Return an update that only evaluates `objective_terms` at the iterate in `buffer`."""
    cdef UpdateSpec update = make_inplace_update(NO_UPDATE, buffer)
    update.evaluation_point = BEFORE_UPDATE
    update.objective_terms = objective_terms
    return update


cdef UpdateSpec convert_update_from_python(update) except *:
    return UpdateSpec(
        rule=update.rule,
        source_buffer=update.source_buffer,
        target_buffer=update.target_buffer,
        previous_buffer=update.previous_buffer,
        numerator_buffer=NO_BUFFER if update.numerator_buffer is None else update.numerator_buffer,
        exponent=update.exponent,
        forgetting_factor=update.forgetting_factor,
        momentum=update.momentum,
        step_size=update.step_size,
        reactivation_rate=update.reactivation_rate,
        inner_iteration_count=update.inner_iteration_count,
        permutation_index=update.permutation_index,
        accumulate_statistics=update.accumulate_statistics,
        evaluation_point=update.evaluation_point,
        objective_terms=update.objective_terms,
    )


cdef convert_update_to_python(UpdateSpec update):
    cdef dict fields = update
    fields["rule"] = core_types.UpdateRule(update.rule)
    fields["numerator_buffer"] = None if update.numerator_buffer == NO_BUFFER else update.numerator_buffer
    fields["evaluation_point"] = core_types.EvaluationPoint(update.evaluation_point)
    fields["objective_terms"] = core_types.ObjectiveTerms(update.objective_terms)
    return core_types.UpdateSpec(**fields)
