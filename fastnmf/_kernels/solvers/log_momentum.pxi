# The default solver for the KL and ELEMENTWISE kernels: LOG_MOMENTUM updates with backtracking.

# A step size of 1 to 2 corresponds to a multiplicative update, and the rescaling of rows keeps longer ones
# stable. The step shrinks quickly after a rejected iterate, and recovers slowly.
cdef const double MAX_STEP_SIZE = 2.5
cdef const double STEP_GROWTH = 1.03
cdef const double STEP_DECAY = 0.75
# Reactivation raises the loss near a solution that has exact zeros, so each rejected iterate weakens it.
cdef const double INITIAL_REACTIVATION_RATE = 0.04
cdef const double REACTIVATION_DECAY = 0.25
# Nesterov's schedule: after n accepted steps the momentum is n / (n + MOMENTUM_DELAY), up to MAX_MOMENTUM.
cdef const double MOMENTUM_DELAY = 4
cdef const double MAX_MOMENTUM = 0.8


cdef void run_log_momentum_solver(EngineState* state, ConvergenceState* convergence) noexcept nogil:
    """An update evaluates the objective at its source iterate, which costs no extra product. So a step that
    increased the objective is detected one iteration later, and is then rejected.

    Both factors rotate three buffers: the best iterate, the trial iterate, and the next trial iterate.
    """
    cdef UpdateSpec update = make_inplace_update(LOG_MOMENTUM, 0)
    cdef UpdateResult row_result
    cdef double objective, best_objective = INFINITY, accepted_step_count = 0
    cdef int best_buffer = 0
    update.step_size = MAX_STEP_SIZE
    update.reactivation_rate = INITIAL_REACTIVATION_RATE
    update.evaluation_point = BEFORE_UPDATE
    update.accumulate_statistics = True
    select_column_iterate(state, 0)
    while True:
        update.previous_buffer = best_buffer
        if update.source_buffer == best_buffer:
            update.target_buffer = (best_buffer + 1) % 3
        else:
            update.target_buffer = 3 - best_buffer - update.source_buffer
        update.momentum = min(MAX_MOMENTUM, accepted_step_count / (accepted_step_count + MOMENTUM_DELAY))
        row_result = update_factor(state, state.row_factor, update)
        objective = row_result.objective + update_factor(state, state.column_factor, update).objective
        if objective <= best_objective or update.source_buffer == best_buffer:
            best_objective = min(best_objective, objective)
            best_buffer = update.source_buffer
            convergence.data_norm = row_result.data_norm
            accepted_step_count += 1
            update.source_buffer = update.target_buffer
            update.step_size = min(MAX_STEP_SIZE, STEP_GROWTH * update.step_size)
        else:
            accepted_step_count /= 2
            update.source_buffer = best_buffer
            update.step_size *= STEP_DECAY
            update.reactivation_rate *= REACTIVATION_DECAY
            select_column_iterate(state, best_buffer)
        convergence.best_row_buffer = convergence.best_column_buffer = best_buffer
        if not record_iteration(state, convergence, objective, best_objective):
            return
