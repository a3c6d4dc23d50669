# Non-negative least squares for LANES independent problems, one in each lane:
#     minimize f(u) = u . (A u / 2 - b) over u >= 0,   for a positive semidefinite A.
# It is a primal active-set method (Lawson and Hanson, 1974) that changes many variables at a time, so its
# cost does not depend on the condition number of A. A mask holds 1 or 0 in each lane.

cdef enum:
    FACTORIZATION_TILE_ROWS = 4  # independent sums, which hide the FMA latency
    NNLS_VECTOR_COUNT = 7  # arrays of `rank` vectors in an NnlsProblem, beside the matrices

# Times sqrt(rank): exceeds the negative eigenvalues that rounding gives A.
cdef const double RIDGE_EPSILONS = 2

cdef struct NnlsProblem:
    Py_ssize_t rank
    vec* hessian  # in: A, [rank + 1, rank]; the last row is a workspace
    vec* right_side  # in: b, [rank]
    vec* solution  # in, out: u, [rank]
    # Workspaces:
    vec* lower  # L of A = L D L^T, [rank + 1, rank]
    vec* pivots  # D
    vec* support  # a mask of the free variables
    vec* candidate
    vec* blocked_candidate
    vec* scratch

cdef struct NnlsTolerance:
    # A decrease is negligible if it is at most relative * |objective| + absolute.
    vec objective  # at the initial solution, with its constant term
    vec absolute
    real relative


cdef inline Py_ssize_t count_nnls_values(Py_ssize_t rank) noexcept nogil:
    return (2 * (rank + 1) + NNLS_VECTOR_COUNT) * rank * LANES


cdef NnlsProblem make_nnls_problem(real* memory, Py_ssize_t rank) noexcept nogil:
    """`memory` holds `count_nnls_values(rank)` values, and is aligned for vectors."""
    cdef vec* matrices = <vec*>memory
    cdef vec* vectors = matrices + 2 * (rank + 1) * rank
    return NnlsProblem(
        rank=rank, hessian=matrices, lower=matrices + (rank + 1) * rank, right_side=vectors,
        solution=vectors + rank, pivots=vectors + 2 * rank, support=vectors + 3 * rank,
        candidate=vectors + 4 * rank, blocked_candidate=vectors + 5 * rank, scratch=vectors + 6 * rank,
    )


cdef inline vec mask_greater(vec a, vec b) noexcept nogil:
    return select_greater(a, b, splat(1), splat(0))


cdef inline vec select_by_mask(vec mask, vec if_set, vec if_clear) noexcept nogil:
    return select_greater(mask, splat(0), if_set, if_clear)


cdef inline vec invert_positive(vec x) noexcept nogil:
    """1 / x, and 0 where x is not a positive normal number."""
    return select_greater(x, splat(MIN_NORMAL), splat(1) / x, splat(0))


cdef inline vec dot_vectors(const vec* a, const vec* b, Py_ssize_t count) noexcept nogil:
    cdef vec[4] sums
    cdef Py_ssize_t i, j
    for j in range(4):
        sums[j] = splat(0)
    for i in range(count // 4):
        for j in range(4):
            sums[j] += a[4 * i + j] * b[4 * i + j]
    for i in range(count - count % 4, count):
        sums[0] += a[i] * b[i]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef void solve_on_support(const NnlsProblem* problem) noexcept nogil:
    """Set `candidate` to the minimizer of f(z) + ridge (z - u) . diag(A) (z - u) / 2 that is 0 off `support`.

    The right side is the last row of the factorized matrix, which makes the forward substitution a part of
    it.
    """
    cdef Py_ssize_t i, j, column, first_row, rank = problem.rank
    cdef vec[FACTORIZATION_TILE_ROWS] sums
    cdef Py_ssize_t[FACTORIZATION_TILE_ROWS] offsets
    cdef vec* hessian = problem.hessian
    cdef vec* lower = problem.lower
    cdef vec* scaled_row = problem.scratch
    cdef vec value, ridge, inverse_pivot, relative_ridge = splat(RIDGE_EPSILONS * sqrt(rank) * EPSILON)
    for column in range(rank):
        if sum_lanes(problem.support[column]) == 0:
            problem.pivots[column] = splat(0)
            for i in range(column + 1, rank + 1):
                lower[i * rank + column] = splat(0)
            continue
        ridge = relative_ridge * hessian[column * rank + column]
        hessian[rank * rank + column] = problem.right_side[column] + ridge * problem.solution[column]
        for j in range(column):
            scaled_row[j] = lower[column * rank + j] * problem.pivots[j]
        value = hessian[column * rank + column] - dot_vectors(scaled_row, lower + column * rank, column)
        problem.pivots[column] = vmax(value, splat(0)) + ridge
        inverse_pivot = problem.support[column] * invert_positive(problem.pivots[column])
        first_row = column + 1
        while first_row <= rank:
            for i in range(FACTORIZATION_TILE_ROWS):
                offsets[i] = min(first_row + i, rank) * rank
                sums[i] = hessian[offsets[i] + column]
            for j in range(column):
                value = scaled_row[j]
                for i in range(FACTORIZATION_TILE_ROWS):
                    sums[i] -= lower[offsets[i] + j] * value
            for i in range(FACTORIZATION_TILE_ROWS):
                lower[offsets[i] + column] = sums[i] * inverse_pivot
            first_row += FACTORIZATION_TILE_ROWS
    memcpy(problem.candidate, lower + rank * rank, rank * sizeof(vec))
    for i in range(rank - 1, 0, -1):
        value = problem.candidate[i]
        for j in range(i):
            problem.candidate[j] -= lower[i * rank + j] * value


cdef vec descend_coordinates(
    const NnlsProblem* problem,
    const int32_t* permutation,  # in: [rank]
    vec active,                  # a mask of the lanes that may change
    vec may_grow,                # a mask of the lanes whose zero variables may become positive
    vec* has_grown,              # out: a mask of the lanes where one did
) noexcept nogil:
    """Minimize over each variable in turn, and return the decrease of f."""
    cdef Py_ssize_t i, component, rank = problem.rank
    cdef vec old_value, new_value, gradient, curvature, change, zero = splat(0)
    cdef vec decrease = zero, added = zero
    for i in range(rank):
        component = permutation[i]
        old_value = problem.solution[component]
        curvature = problem.hessian[component * rank + component]
        gradient = (
            dot_vectors(problem.hessian + component * rank, problem.solution, rank)
            - problem.right_side[component]
        )
        new_value = vmax((curvature * old_value - gradient) * invert_positive(curvature), zero)
        new_value = select_by_mask(select_greater(old_value, zero, active, may_grow), new_value, old_value)
        problem.solution[component] = new_value
        change = new_value - old_value
        decrease -= change * (gradient + splat(0.5) * curvature * change)
        added += select_greater(old_value, zero, zero, new_value)
    has_grown[0] = mask_greater(added, zero)
    return select_by_mask(active, decrease, zero)


cdef vec compute_nnls_decrease(const NnlsProblem* problem, const vec* point) noexcept nogil:
    """Return f(u) - f(point) = (u - point) . (the gradient at their midpoint), which does not cancel."""
    cdef Py_ssize_t i, rank = problem.rank
    cdef vec decrease = splat(0)
    for i in range(rank):
        problem.scratch[i] = splat(0.5) * (problem.solution[i] + point[i])
    for i in range(rank):
        decrease += (problem.solution[i] - point[i]) * (
            dot_vectors(problem.hessian + i * rank, problem.scratch, rank) - problem.right_side[i]
        )
    return decrease


cdef vec drop_negative_variables(const NnlsProblem* problem) noexcept nogil:
    """Remove the variables that are negative in `candidate` from the support. Return a mask of their
    lanes."""
    cdef Py_ssize_t i
    cdef vec is_negative, has_dropped = splat(0)
    for i in range(problem.rank):
        is_negative = mask_greater(splat(0), problem.candidate[i]) * problem.support[i]
        problem.support[i] -= is_negative
        has_dropped = vmax(has_dropped, is_negative)
    return has_dropped


cdef void find_blocked_candidate(const NnlsProblem* problem) noexcept nogil:
    """Set `blocked_candidate` to the last feasible point on the segment from u to `candidate`."""
    cdef Py_ssize_t i
    cdef vec value, zero = splat(0), step_size = splat(1)
    for i in range(problem.rank):
        value = problem.solution[i]
        problem.scratch[i] = select_greater(
            zero, problem.candidate[i], value / (value - problem.candidate[i]), splat(2)
        )
        step_size = vmin(problem.scratch[i], step_size)
    for i in range(problem.rank):
        value = vmax(problem.solution[i] + step_size * (problem.candidate[i] - problem.solution[i]), zero)
        problem.blocked_candidate[i] = select_greater(problem.scratch[i], step_size, value, zero)


cdef vec minimize_on_support(const NnlsProblem* problem, vec active, vec* is_blocked) noexcept nogil:
    """Move u toward the minimizer over its positive variables, and return the decrease of f.

    If that minimizer is infeasible, the better of two points is taken: the one where the step meets a bound,
    which sets the lane in the mask `is_blocked`, or the minimizer after repeatedly dropping negative
    variables.
    """
    cdef Py_ssize_t i
    cdef vec decrease, blocked_decrease, is_improved, zero = splat(0)
    for i in range(problem.rank):
        problem.support[i] = active * mask_greater(problem.solution[i], zero)
    solve_on_support(problem)
    cdef vec is_infeasible = drop_negative_variables(problem)
    is_blocked[0] = blocked_decrease = zero
    if sum_lanes(is_infeasible) > 0:
        find_blocked_candidate(problem)
        blocked_decrease = compute_nnls_decrease(problem, problem.blocked_candidate)
        solve_on_support(problem)
        while sum_lanes(drop_negative_variables(problem)) > 0:
            solve_on_support(problem)
    decrease = compute_nnls_decrease(problem, problem.candidate)
    is_blocked[0] = select_greater(decrease, blocked_decrease, zero, is_infeasible)
    is_improved = select_greater(decrease, zero, active, zero)
    for i in range(problem.rank):
        problem.solution[i] = select_by_mask(
            is_blocked[0], problem.blocked_candidate[i],
            select_by_mask(is_improved, problem.candidate[i], problem.solution[i]),
        )
    return select_by_mask(is_blocked[0], blocked_decrease, select_by_mask(is_improved, decrease, zero))


cdef vec solve_nnls(
    const NnlsProblem* problem,
    Permutations permutations,
    NnlsTolerance tolerance,
    int initial_sweep_count,     # coordinate sweeps that estimate the support
    Py_ssize_t* iteration_count,  # in: the limit; out: the iterations of the slowest lane
    vec* active,                 # in: a mask of the lanes to solve; out: of those that have not converged
) noexcept nogil:
    """Return the decrease of f. A lane has converged when it is at the minimizer over its support, and the
    next sweep adds no variable or the whole iteration had a negligible decrease."""
    cdef Py_ssize_t sweep, iteration = 0, rank = problem.rank
    cdef vec decrease, is_blocked, has_grown, threshold, total_decrease = splat(0)
    for sweep in range(initial_sweep_count):
        total_decrease += descend_coordinates(
            problem, permutations.table + sweep % permutations.count * rank, active[0], active[0], &has_grown
        )
    while iteration < iteration_count[0] and sum_lanes(active[0]) > 0:
        iteration += 1
        decrease = minimize_on_support(problem, active[0], &is_blocked)
        decrease += descend_coordinates(
            problem, permutations.table + iteration % permutations.count * rank, active[0],
            active[0] - is_blocked, &has_grown,
        )
        total_decrease += decrease
        threshold = splat(tolerance.relative) * vmax(tolerance.objective - total_decrease, splat(0))
        active[0] *= vmax(is_blocked, has_grown * mask_greater(decrease, threshold + tolerance.absolute))
    iteration_count[0] = iteration
    return total_decrease
