# The stopping rule of the default solver.

cdef enum:
    WINDOW_STEPS = 5  # accepted steps over which the decrease is measured
    MAX_WINDOW_ITERATIONS = 3 * WINDOW_STEPS  # including rejected steps
    MAX_STALL_COUNT = 2

cdef const double TOLERANCE_SCALE = 10  # the decrease of the root error over a window, in units of `tol`
cdef const double STALL_DIVISOR = 10  # an iteration stalls below this fraction of the required decrease
cdef const double ELEMENTWISE_RESOLUTION = 16  # a sum over entries has no cancellation, and rounds less

cdef struct ConvergenceState:
    double* objective_history  # out: the best objective up to each iteration, [max_iter]
    Py_ssize_t iteration_count, max_iter
    double tol
    double data_norm  # sum(X^beta), which makes the objective relative
    int stall_count  # consecutive iterations that did not change the objective
    SolverStatus status
    int best_row_buffer, best_column_buffer


cdef inline double compute_root_error(const ConvergenceState* convergence, double objective) noexcept nogil:
    """Return the square root of the relative error: (2 objective / data_norm)^(1/4)."""
    return sqrt(sqrt(2 * max(objective, 0.0) / convergence.data_norm))


cdef bint record_iteration(
    EngineState* state, ConvergenceState* convergence, double objective, double best_objective
) noexcept nogil:
    """Append `best_objective` to the history, set the status, and return whether to continue.

    The solver has converged when the last WINDOW_STEPS accepted steps lowered the root error by at most
    TOLERANCE_SCALE * tol, or when MAX_STALL_COUNT consecutive iterations stalled.
    """
    cdef double* history = convergence.objective_history
    cdef double data_norm = convergence.data_norm
    cdef Py_ssize_t iteration = convergence.iteration_count, window_start = iteration, accepted_step_count = 0
    history[iteration] = best_objective
    convergence.iteration_count += 1
    state.team.iteration_count += 1
    while (
        window_start > 0
        and accepted_step_count < WINDOW_STEPS
        and iteration - window_start < MAX_WINDOW_ITERATIONS
    ):
        accepted_step_count += history[window_start] < history[window_start - 1]
        window_start -= 1
    cdef bint is_window_full = (
        accepted_step_count == WINDOW_STEPS or iteration - window_start == MAX_WINDOW_ITERATIONS
    )
    cdef double rounding_error = (
        EPSILON * data_norm / (1 if state.loss_kernel == GRAM else ELEMENTWISE_RESOLUTION)
    )
    cdef double root_error = compute_root_error(convergence, best_objective)
    root_error += TOLERANCE_SCALE * convergence.tol
    cdef double required_decrease = data_norm * root_error ** 4 / 2 - max(best_objective, 0.0)
    cdef bint is_resolvable = required_decrease > rounding_error
    cdef bint is_slow = is_window_full and not (
        history[window_start] - best_objective > max(required_decrease, rounding_error)
    )
    if iteration and fabs(objective - history[iteration - 1]) < required_decrease / STALL_DIVISOR:
        convergence.stall_count += 1
    else:
        convergence.stall_count = 0
    if is_slow and REAL_BYTES == 4 and data_norm > 0 and not is_resolvable:
        convergence.status = PRECISION_LIMIT
    elif convergence.tol > 0 and (
        is_slow or not data_norm > 0 or (convergence.stall_count >= MAX_STALL_COUNT and is_resolvable)
    ):
        convergence.status = CONVERGED
    return (
        convergence.status == MAX_ITER_REACHED
        and convergence.iteration_count < convergence.max_iter
        and not state.team.is_stopped
    )
