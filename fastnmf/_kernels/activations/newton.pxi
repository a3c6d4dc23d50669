# Every loss but Frobenius: a projected Newton method with backtracking. An iteration is one pass, which
# evaluates each row's trial point. The first iterations use a diagonal model of the Hessian, and later ones
# the Hessian.

cdef enum NewtonStage:
    REGULAR_STAGE
    BACKTRACKED_STAGE  # the diagonal model has failed once, so it cannot certify convergence
    ZEROING_STAGE  # the row has converged, and its trial point only sets the entries at their bounds to 0

cdef const double BACKTRACKING_FACTOR = 0.4
cdef const double MAX_CONVERGENCE_RATE = 0.9  # bounds the estimated ratio of consecutive decreases
cdef const double UNKNOWN_CONVERGENCE_RATE = 0.5
# Times the data norm: two losses that differ by less are equal.
cdef const double LOSS_ROUNDING_EPSILONS = 0.25
# Times the data norm: the increase that is taken for rounding when zeroing.
cdef const double ZEROING_EPSILONS = 4
# For beta < 1, most entries of a row that fits poorly are concave. The model then overstates the curvature,
# and the row can cross a plateau.
cdef const double POOR_FIT_RATIO = 0.5  # objective / data norm
cdef const double CONCAVE_THRESHOLD_SCALE = 0.03
# Below this pivot the diagonal model converges slowly, so it is used only while full steps cost far more.
cdef const double MIN_DIAGONAL_PIVOT = 0.1

cdef enum:
    MIN_DIAGONAL_ITERATIONS = 5  # most rows converge within these
    FULL_STEP_COST_DIVISOR = 256

cdef struct TrialPanel:
    # One value for each row of a panel.
    real[PANEL_ROWS] losses
    real[PANEL_ROWS] is_accepted  # a mask
    real[PANEL_ROWS] decreases  # that the model predicts for the next step


cdef void regularize_derivatives(
    const RowBlock* block, const real* rows, Py_ssize_t first_row
) noexcept nogil:
    """Add the penalties and priors to the gradient and the curvatures of the LANES active rows at `rows`."""
    cdef const FactorView* factor = block.job.state.row_factor
    cdef const FactorView* fixed_factor = block.job.state.column_factor
    cdef Py_ssize_t component, offset
    cdef vec strength = load(&block.values.prior_strengths[first_row]), l2_penalty = splat(factor.l2_penalty)
    cdef vec prior_pull = strength * load(&block.values.prior_means[first_row])
    for component in range(block.rank if factor.l1_penalty or factor.l2_penalty or block.has_priors else 0):
        offset = component * PANEL_ROWS + first_row % PANEL_ROWS
        add_to(
            block.denominators + offset,
            splat(factor.l1_penalty) + l2_penalty * load(rows + component * PANEL_ROWS)
        )
        add_to(block.curvatures + offset, l2_penalty)
        if block.has_priors:
            add_to(
                block.denominators + offset, strength * multiply_vector_by_gram(fixed_factor, rows, component)
            )
            add_to(block.numerators + offset, prior_pull * splat(fixed_factor.component_sums[component]))
            add_to(block.curvatures + offset, strength * splat(fixed_factor.gram_diagonal[component]))


cdef inline void update_where(real* address, vec mask, vec value) noexcept nogil:
    store(address, select_by_mask(mask, value, load(address)))


cdef void accept_trials(RowBlock* block, Py_ssize_t first_row, TrialPanel* trials) noexcept nogil:
    """Make the trial points of LANES rows current, unless their objectives have increased.

    For beta < 2, y = 0 at a positive x counts as an infinite objective. Its sign is an entry of f that is 0
    while its numerator has been divided by the floor.
    """
    cdef RowValues* values = &block.values
    cdef const real* trial = get_row(block.trial, block.rank, first_row)
    cdef real* current = get_row(block.current, block.rank, first_row)
    cdef Py_ssize_t component, offset, panel_offset = first_row % PANEL_ROWS
    cdef vec value, numerator, zero = splat(0), data_norm = splat(0), excess = splat(0)
    cdef vec loss = load(&trials.losses[panel_offset])
    for component in range(block.rank):
        offset = component * PANEL_ROWS + panel_offset
        value = load(trial + component * PANEL_ROWS)
        numerator = load(block.numerators + offset)
        data_norm += value * numerator
        excess = vmax(
            select_greater(value, zero, zero, splat(EPSILON) * numerator - load(block.denominators + offset)),
            excess
        )
    cdef vec objective = loss + compute_regularization(block, trial, first_row)
    if block.job.state.loss.beta < 2:
        objective = select_greater(excess, zero, splat(INFINITY), objective)
    cdef vec limit = load(&values.objectives[first_row]) + select_greater(
        load(&values.stages[first_row]), splat(<int>BACKTRACKED_STAGE),
        splat(ZEROING_EPSILONS * EPSILON) * data_norm, zero
    )
    cdef vec is_accepted = mask_greater(limit, objective)
    store(&trials.is_accepted[panel_offset], is_accepted)
    update_where(&values.objectives[first_row], is_accepted, objective)
    update_where(&values.losses[first_row], is_accepted, loss)
    update_where(&values.data_norms[first_row], is_accepted, data_norm)
    for component in range(block.rank):
        update_where(current + component * PANEL_ROWS, is_accepted, load(trial + component * PANEL_ROWS))


cdef void set_next_trials(const RowBlock* block, Py_ssize_t first_row, vec is_accepted) noexcept nogil:
    """For LANES rows: take the new step if the last one was accepted, and otherwise shorten the last one."""
    cdef const real* current = get_row(block.current, block.rank, first_row)
    cdef real* trial = get_row(block.trial, block.rank, first_row)
    cdef Py_ssize_t component, offset
    cdef vec value
    boost_small_entries(block, current, first_row % PANEL_ROWS)
    rescale_kl_steps(block, current, first_row)
    for component in range(block.rank):
        offset = component * PANEL_ROWS
        value = load(current + offset)
        value += splat(BACKTRACKING_FACTOR) * (load(trial + offset) - value)
        store(
            trial + offset,
            select_by_mask(is_accepted, load(block.steps + offset + first_row % PANEL_ROWS), value)
        )


cdef bint has_converged(
    RowBlock* block, Py_ssize_t row_index, bint is_accepted, real predicted_decrease, CurvatureForm form
) noexcept nogil:
    """Record the row's next decrease, and return whether the sum of all that remain is below its
    threshold."""
    cdef const ActivationJob* job = block.job
    cdef RowValues* values = &block.values
    cdef real objective = values.objectives[row_index], data_norm = values.data_norms[row_index]
    cdef real last_decrease = values.decreases[row_index], rate = UNKNOWN_CONVERGENCE_RATE
    cdef real threshold = compute_threshold(job, objective, data_norm)
    if job.state.loss.beta < 1 and objective > POOR_FIT_RATIO * data_norm:
        threshold *= CONCAVE_THRESHOLD_SCALE
    if not is_accepted:
        values.stages[row_index] = <int>BACKTRACKED_STAGE
        predicted_decrease = BACKTRACKING_FACTOR * last_decrease
        threshold *= NEGLIGIBLE_DECREASE_FRACTION
    elif last_decrease > 0:
        rate = min(predicted_decrease / last_decrease, <real>MAX_CONVERGENCE_RATE)
    values.decreases[row_index] = predicted_decrease
    if form == DIAGONAL_CURVATURE:
        threshold *= min(1.0, job.geometry.min_pivot / WELL_CONDITIONED_PIVOT)
        threshold *= values.stages[row_index] == <int>REGULAR_STAGE
    return predicted_decrease <= max(
        threshold * (1 - rate), <real>LOSS_ROUNDING_EPSILONS * EPSILON * (data_norm + fabs(objective))
    )


cdef bint zero_bounded_entries(const RowBlock* block, Py_ssize_t row_index) noexcept nogil:
    """Set the trial point's entries that are near their bounds to 0, and return whether there were any."""
    cdef const real* current = get_row(block.current, block.rank, row_index)
    cdef real* trial = get_row(block.trial, block.rank, row_index)
    cdef Py_ssize_t component
    cdef bint has_changed = False
    for component in range(block.rank):
        if trial[component * PANEL_ROWS] < 2 * MIN_STEP_FRACTION * current[component * PANEL_ROWS]:
            trial[component * PANEL_ROWS] = 0
            has_changed = True
    return has_changed


cdef void store_converged_newton_rows(
    RowBlock* block, Py_ssize_t panel_index, const TrialPanel* trials, CurvatureForm form,
    bint is_last_iteration,
    bint warm_start,
) noexcept nogil:
    """A warm start that covers no entry, or whose objective is infinite, is left pending."""
    cdef RowValues* values = &block.values
    cdef Py_ssize_t i, row_index
    cdef bint is_converged, needs_zeros = block.job.state.row_factor.l1_penalty > 0 and not is_last_iteration
    for i in range(count_panel_rows(block.workspace.row_count, panel_index)):
        row_index = panel_index * PANEL_ROWS + i
        if not is_active(block, row_index):
            continue
        if warm_start and not values.data_norms[row_index] > 0:
            block.workspace.matrix_rows[row_index] = -1
        elif values.stages[row_index] == <int>ZEROING_STAGE:
            store_row(block, row_index, True)
        else:
            is_converged = has_converged(
                block, row_index, trials.is_accepted[i] > 0, trials.decreases[i], form
            )
            if is_converged and needs_zeros and zero_bounded_entries(block, row_index):
                values.stages[row_index] = <int>ZEROING_STAGE
            elif is_converged or is_last_iteration:
                store_row(block, row_index, is_converged)


cdef void run_newton_iteration(
    RowBlock* block, Py_ssize_t panel_index, CurvatureForm form, bint is_last_iteration, bint warm_start
) noexcept nogil:
    cdef Py_ssize_t vector_index, first_row, offset = panel_index * block.rank * PANEL_ROWS
    cdef Py_ssize_t row_count = count_panel_rows(block.workspace.row_count, panel_index)
    cdef TrialPanel trials
    run_curvature_pass(block, panel_index, block.trial + offset, form, trials.losses)
    for vector_index in range(ceil_div(row_count, LANES)):
        first_row = panel_index * PANEL_ROWS + vector_index * LANES
        accept_trials(block, first_row, &trials)
        regularize_derivatives(block, block.current + offset + vector_index * LANES, first_row)
        if form == FULL_CURVATURE and not poll_interrupts(
            &block.job.state.team, block.workspace.thread_index
        ):
            compute_full_step(
                block, first_row,
                load(&trials.is_accepted[vector_index * LANES]) * load_active_mask(block, first_row),
                &trials.decreases[vector_index * LANES],
            )
    if form == DIAGONAL_CURVATURE:
        compute_diagonal_step(block, block.current + offset, row_count, MIN_STEP_FRACTION, trials.decreases)
    for vector_index in range(ceil_div(row_count, LANES)):
        set_next_trials(
            block, panel_index * PANEL_ROWS + vector_index * LANES, load(
                &trials.is_accepted[vector_index * LANES]
            )
        )
    store_converged_newton_rows(block, panel_index, &trials, form, is_last_iteration, warm_start)


cdef inline Py_ssize_t count_diagonal_iterations(const ActivationJob* job) noexcept nogil:
    """Return the iterations that use the diagonal model. They cost about as much as a few full ones would."""
    cdef Py_ssize_t rank = job.state.row_factor.rank
    cdef Py_ssize_t iteration_count = MIN_DIAGONAL_ITERATIONS + rank // 3
    if job.geometry.min_pivot < MIN_DIAGONAL_PIVOT:
        return min(iteration_count, rank * rank // FULL_STEP_COST_DIVISOR)
    return iteration_count


cdef void solve_by_newton(RowBlock* block, bint warm_start) noexcept nogil:
    """Solve the active rows. A cold start is the first iteration."""
    cdef const ActivationJob* job = block.job
    cdef ThreadWorkspace* workspace = block.workspace
    cdef Py_ssize_t row_index, panel_index, iteration, first_iteration = 0 if warm_start else 1
    cdef Py_ssize_t first_full_iteration = first_iteration + count_diagonal_iterations(job)
    cdef CurvatureForm form
    for panel_index in range(0 if warm_start else ceil_div(workspace.row_count, PANEL_ROWS)):
        compute_initial_rows(block, panel_index)
    memcpy(
        block.trial if warm_start else block.current, block.current if warm_start else block.trial,
        round_up(workspace.row_count, PANEL_ROWS) * block.rank * sizeof(real),
    )
    for row_index in range(workspace.row_count):
        block.values.objectives[row_index] = block.values.losses[row_index] = INFINITY
    for iteration in range(first_iteration, job.max_iter + 1):
        form = DIAGONAL_CURVATURE if iteration < first_full_iteration else FULL_CURVATURE
        for panel_index in range(ceil_div(workspace.row_count, PANEL_ROWS)):
            run_newton_iteration(block, panel_index, form, iteration == job.max_iter, warm_start)
        block.iteration_count = max(block.iteration_count, iteration)
        if not compact_active_rows(block, True) or poll_interrupts(&job.state.team, workspace.thread_index):
            break
