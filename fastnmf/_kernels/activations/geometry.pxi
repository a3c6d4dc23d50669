# Computes the ComponentGeometry of G, once for all rows.

cdef Py_ssize_t assign_geometry_memory(ActivationJob* job, real* memory) noexcept nogil:
    """Point the geometry's arrays into `memory`, and return their size. NULL only measures."""
    cdef ComponentGeometry* geometry = &job.geometry
    cdef const FactorView* factor = job.state.column_factor
    cdef Py_ssize_t offset = 0, rank = factor.rank, padded_column_count = factor.panel_count * PANEL_ROWS
    cdef bint needs_squares = not (job.is_quadratic or job.state.uses_sparse_pass)
    geometry.uniform_row = take_values(memory, &offset, rank)
    geometry.profile = take_values(memory, &offset, padded_column_count)
    geometry.peak_fractions = take_values(memory, &offset, rank)
    geometry.profile_curvatures = take_values(memory, &offset, rank)
    geometry.profile_denominators = take_values(memory, &offset, rank)
    geometry.correlations.rank = rank
    geometry.correlations.gram_off_diagonal = take_values(memory, &offset, rank * rank)
    geometry.correlations.gram_diagonal = take_values(memory, &offset, rank)
    geometry.squares = take_values(memory, &offset, needs_squares * padded_column_count * rank)
    return offset


cdef void compute_profile(ActivationJob* job) noexcept nogil:
    """Set G's component sums, `uniform_row`, `profile`, `has_uncovered_columns` and `peak_fractions`."""
    cdef ComponentGeometry* geometry = &job.geometry
    cdef FactorView* factor = job.state.column_factor
    cdef Py_ssize_t component, panel_index, vector_index, column
    cdef const real* values
    cdef vec total
    for component in range(factor.rank):
        total = splat(0)
        for panel_index in range(factor.panel_count):
            for vector_index in range(PANEL_ROWS // LANES):
                total += load(
                    get_panel(factor, 0, panel_index) + component * PANEL_ROWS + vector_index * LANES
                )
        factor.component_sums[component] = sum_lanes(total)
        geometry.uniform_row[component] = 1 / sum_lanes(total) if sum_lanes(total) > MIN_NORMAL else 0
    for panel_index in range(factor.panel_count):
        multiply_panel(
            make_gemm_arguments(
                1, factor.rank, geometry.uniform_row, 0, 1, get_panel(factor, 0, panel_index),
                geometry.profile + panel_index * PANEL_ROWS,
            ),
            STORE, PANEL_ROWS,
        )
    fill_zeros(geometry.peak_fractions, factor.rank)
    for column in range(factor.row_count if job.state.loss.beta < 1 else 0):
        geometry.has_uncovered_columns |= geometry.profile[column] == 0
        values = get_panel(factor, 0, column // PANEL_ROWS) + column % PANEL_ROWS
        for component in range(factor.rank):
            geometry.peak_fractions[component] = max(
                geometry.peak_fractions[component],
                values[component * PANEL_ROWS] * geometry.uniform_row[component],
            )


cdef void compute_profile_gram(FactorView* out, RowBlock* block, real beta) noexcept nogil:
    """Set the Gram matrix of `out` to G^T diag(c^(beta - 2)) G. `block` only lends its workspaces."""
    cdef const EngineState* state = block.job.state
    cdef const FactorView* factor = state.column_factor
    cdef Py_ssize_t panel_index, vector_index, offset, a, b, rank = factor.rank
    cdef real* gram = block.row_major_values
    cdef const real* panel
    cdef vec scale
    fill_zeros(gram, rank * factor.padded_rank)
    for panel_index in range(factor.panel_count):
        panel = get_panel(factor, 0, panel_index)
        if beta != 2:
            for vector_index in range(PANEL_ROWS // LANES):
                scale = load(block.job.geometry.profile + panel_index * PANEL_ROWS + vector_index * LANES)
                scale = vpow(vmax(scale, splat(state.loss.denominator_floor)), beta / 2 - 1)
                for a in range(rank):
                    offset = a * PANEL_ROWS + vector_index * LANES
                    store(block.steps + offset, scale * load(panel + offset))
            panel = block.steps
        accumulate_lower_gram(
            gram, factor.padded_rank, PanelView(panel, rank, 0, PANEL_ROWS),
            count_panel_rows(factor.row_count, panel_index),
        )
    for a in range(rank):
        for b in range(a):
            out.gram_off_diagonal[a * rank + b] = gram[a * factor.padded_rank + b]
            out.gram_off_diagonal[b * rank + a] = gram[a * factor.padded_rank + b]
        out.gram_off_diagonal[a * rank + a] = 0
        out.gram_diagonal[a] = gram[a * factor.padded_rank + a]


cdef void convert_to_correlations(ComponentGeometry* geometry) noexcept nogil:
    """Scale the Gram matrix in `correlations` to a unit diagonal, and keep what `profile_*` need of it."""
    cdef FactorView* gram = &geometry.correlations
    cdef Py_ssize_t a, b, rank = gram.rank
    for a in range(rank):
        geometry.profile_curvatures[a] = gram.gram_diagonal[a]
        geometry.profile_denominators[a] = 0
        for b in range(rank):
            geometry.profile_denominators[a] += get_gram_entry(gram, a, b) * geometry.uniform_row[b]
    for a in range(rank):
        gram.gram_diagonal[a] = 1 / sqrt(gram.gram_diagonal[a]) if gram.gram_diagonal[a] > MIN_NORMAL else 0
    for a in range(rank):
        for b in range(rank):
            gram.gram_off_diagonal[a * rank + b] *= gram.gram_diagonal[a]
            gram.gram_off_diagonal[a * rank + b] *= gram.gram_diagonal[b]
    for a in range(rank):
        gram.gram_diagonal[a] = 1


cdef void load_shared_hessian(
    const NnlsProblem* problem, const FactorView* gram, real l2_penalty
) noexcept nogil:
    """Set A to the Gram matrix plus l2_penalty I, in every lane."""
    cdef Py_ssize_t a, b, rank = problem.rank
    for a in range(rank):
        for b in range(rank):
            problem.hessian[a * rank + b] = splat(gram.gram_off_diagonal[a * rank + b])
        problem.hessian[a * rank + a] = splat(gram.gram_diagonal[a] + l2_penalty)


cdef real find_min_pivot(const NnlsProblem* problem) noexcept nogil:
    """Return the smallest ratio of a pivot of A to its diagonal entry. All lanes hold the same A."""
    cdef Py_ssize_t a, rank = problem.rank
    cdef vec diagonal, min_pivot = splat(1)
    for a in range(rank):
        problem.support[a] = splat(1)
        problem.solution[a] = problem.right_side[a] = splat(0)
    solve_on_support(problem)
    for a in range(rank):
        diagonal = problem.hessian[a * rank + a]
        min_pivot = select_greater(
            diagonal, splat(0), vmin(problem.pivots[a] / diagonal, min_pivot), min_pivot
        )
    return sum_lanes(min_pivot) / LANES


cdef void reduce_column_factor(ActivationJob* job, RowBlock* block) noexcept nogil:
    """Compute what the passes read of G. Unlike `select_column_iterate`, it sums in an order that depends on
    neither the number of rows nor that of threads."""
    cdef const EngineState* state = job.state
    cdef FactorView* factor = state.column_factor
    cdef Py_ssize_t panel_index
    block.job = job
    assign_block_memory(block, state, job.thread_memory)
    factor.reduced_buffer = 0
    for panel_index in range(factor.panel_count if state.uses_sparse_pass else 0):
        transpose(
            factor.row_major + panel_index * PANEL_ROWS * factor.padded_rank, factor.padded_rank,
            get_panel(factor, 0, panel_index), PANEL_ROWS, factor.rank, PANEL_ROWS, 1,
        )
    if state.loss_kernel != GRAM or may_have_priors(job):
        compute_profile(job)
    if state.loss_kernel == GRAM or may_have_priors(job):
        compute_profile_gram(factor, block, 2)


cdef void compute_geometry(void* job_address, int task_index, int thread_index) noexcept nogil:
    cdef ActivationJob* job = <ActivationJob*>job_address
    cdef EngineState* state = job.state
    cdef const FactorView* factor = state.column_factor
    cdef ComponentGeometry* geometry = &job.geometry
    cdef Py_ssize_t i
    cdef RowBlock block
    reduce_column_factor(job, &block)
    if state.loss_kernel == GRAM:
        load_shared_hessian(&block.nnls, factor, state.row_factor.l2_penalty)
    elif job.is_quadratic:
        return
    else:
        compute_profile_gram(&geometry.correlations, &block, state.loss.beta)
        convert_to_correlations(geometry)
        load_shared_hessian(&block.nnls, &geometry.correlations, 0)
        for i in range(0 if state.uses_sparse_pass else factor.panel_count * factor.rank * PANEL_ROWS):
            geometry.squares[i] = factor.buffers[0][i] * factor.buffers[0][i]
    geometry.min_pivot = find_min_pivot(&block.nnls)
