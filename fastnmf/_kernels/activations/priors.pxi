# The penalties of a row f, and its prior strength ||f G^T - mean||^2 / 2 over all columns. A row with few
# observed entries does not determine f, and the prior keeps its estimates near the mean of those entries.

from libc.math cimport pow

# A row with this many observed entries needs no prior.
cdef const Py_ssize_t DETERMINED_ENTRIES_PER_COMPONENT = 2

cdef struct RowStatistics:
    # Over the observed entries of each row of the block: sums of 1, weight, weight x and weight x^2.
    real[BLOCK_ROWS] counts, weights, values, squares


cdef inline void accumulate_entry_statistics(vec* sums, vec x, vec weight) noexcept nogil:
    sums[0] += mask_greater(weight, splat(0))
    sums[1] += weight
    sums[2] += weight * x
    sums[3] += weight * x * x


cdef void compute_dense_statistics(const RowBlock* block, RowStatistics* statistics) noexcept nogil:
    cdef Py_ssize_t panel_index, column_panel_index, vector_index, column, i
    cdef vec[4] sums
    cdef EntryPanel entries
    for column_panel_index in range(block.job.state.column_factor.panel_count):
        for panel_index in range(ceil_div(block.row_count, PANEL_ROWS)):
            entries = load_entry_tile(block, panel_index, column_panel_index)
            for vector_index in range(ceil_div(entries.row_count, LANES)):
                for i in range(4):
                    sums[i] = splat(0)
                for column in range(entries.column_count):
                    accumulate_entry_statistics(
                        sums, load(entries.x + column * PANEL_ROWS + vector_index * LANES),
                        load(entries.weights + column * entries.weight_stride + vector_index * LANES),
                    )
                for i in range(4):
                    add_to(
                        <real*>statistics + i * BLOCK_ROWS + panel_index * PANEL_ROWS + vector_index * LANES,
                        sums[i]
                    )


cdef void compute_sparse_statistics(const RowBlock* block, RowStatistics* statistics) noexcept nogil:
    """A row whose implicit zeros alone determine it is not read, and counts as complete."""
    cdef const MatrixView* matrix = block.job.state.matrix
    cdef Py_ssize_t row_index, matrix_row, next_entry, i, missing_count, unstored_count
    cdef vec[4] sums
    cdef SparseRun run
    for row_index in range(block.row_count):
        matrix_row = block.workspace.first_row + row_index
        next_entry = matrix.indptr[matrix_row]
        unstored_count = matrix.column_count - (matrix.indptr[matrix_row + 1] - next_entry)
        if not matrix.ignores_unstored and unstored_count >= DETERMINED_ENTRIES_PER_COMPONENT * block.rank:
            statistics.counts[row_index] = matrix.column_count
            continue
        missing_count = 0
        for i in range(4):
            sums[i] = splat(0)
        while load_sparse_run(block.job, &run, matrix_row, &next_entry):
            missing_count += run.missing.entry_count
            for i in range(ceil_div(run.row.entry_count, LANES)):
                accumulate_entry_statistics(
                    sums, load(&run.values[i * LANES]),
                    load(&run.weights[i * LANES]) if matrix.ignores_unstored else splat(1),
                )
        for i in range(4):
            (<real*>statistics)[i * BLOCK_ROWS + row_index] = sum_lanes(sums[i])
        if not matrix.ignores_unstored:
            statistics.counts[row_index] = statistics.weights[row_index] = matrix.column_count - missing_count


cdef void set_row_prior(
    RowBlock* block, const RowStatistics* statistics, Py_ssize_t row_index, double noise_fraction
) noexcept nogil:
    """The prior weighs as much as `rank` observed entries, times `noise_fraction`, and vanishes with the
    missing entries. The factor mean^(beta - 2) is the loss's curvature at the mean."""
    cdef double count = statistics.counts[row_index], column_count = block.job.state.matrix.column_count
    cdef double missing_fraction = 1 - count / column_count
    if not statistics.values[row_index] > 0 or missing_fraction == 0:
        return
    cdef double mean = statistics.values[row_index] / statistics.weights[row_index]
    cdef double strength = noise_fraction * missing_fraction * missing_fraction * block.rank / column_count
    strength *= statistics.weights[row_index] / count * pow(mean, block.job.state.loss.beta - 2)
    block.results.prior_strengths[row_index] = min(strength, <double>MAX_CURVATURE)
    block.results.prior_means[row_index] = mean
    block.results.statuses[row_index] = ROW_PENDING
    block.has_priors = True


cdef void set_initial_priors(RowBlock* block, RowStatistics* statistics) noexcept nogil:
    """Compute `statistics`, and set the priors that do not depend on a row's loss."""
    cdef const ActivationJob* job = block.job
    cdef Py_ssize_t row_index
    memset(statistics, 0, sizeof(RowStatistics))
    restore_row_order(block)
    if job.state.uses_sparse_pass:
        compute_sparse_statistics(block, statistics)
    else:
        compute_dense_statistics(block, statistics)
    for row_index in range(block.row_count):
        if not job.uses_row_priors:
            block.results.prior_strengths[row_index] = (
                job.prior.strength if statistics.counts[row_index] else 0
            )
            block.results.prior_means[row_index] = job.prior.mean
            block.has_priors = True
        elif statistics.counts[row_index] <= block.rank:
            set_row_prior(block, statistics, row_index, 1)


cdef void set_residual_priors(RowBlock* block, const RowStatistics* statistics) noexcept nogil:
    """Give each solved row that is barely determined a prior, in proportion to its residual variance over the
    variance of its entries, and make it pending again. A row that fits exactly stays exact."""
    cdef Py_ssize_t row_index
    cdef double count, mean, variance, residual_variance
    for row_index in range(block.row_count):
        count = statistics.counts[row_index]
        if not block.rank < count < DETERMINED_ENTRIES_PER_COMPONENT * block.rank:
            continue
        mean = statistics.values[row_index] / statistics.weights[row_index]
        variance = (statistics.squares[row_index] - mean * statistics.values[row_index]) / (count - 1)
        variance *= pow(mean, block.job.state.loss.beta - 2)
        residual_variance = 2 * block.results.losses[row_index] / (count - block.rank)
        if residual_variance > 0:
            set_row_prior(block, statistics, row_index, residual_variance / max(variance, residual_variance))


cdef vec compute_regularization(const RowBlock* block, const real* rows, Py_ssize_t first_row) noexcept nogil:
    """Return the penalties and priors of the LANES active rows from `first_row` on, whose values are at
    `rows`."""
    cdef const FactorView* factor = block.job.state.row_factor
    cdef const FactorView* fixed_factor = block.job.state.column_factor
    cdef Py_ssize_t component
    cdef vec value, penalty = splat(0), mean = load(&block.values.prior_means[first_row])
    cdef vec prior = mean * mean * splat(fixed_factor.row_count / 2.0)
    for component in range(block.rank if factor.l1_penalty or factor.l2_penalty else 0):
        value = load(rows + component * PANEL_ROWS)
        penalty += value * (splat(factor.l1_penalty) + splat(factor.l2_penalty / 2) * value)
    if not block.has_priors:
        return penalty
    for component in range(block.rank):
        prior += load(rows + component * PANEL_ROWS) * (
            splat(0.5) * multiply_vector_by_gram(fixed_factor, rows, component)
            - mean * splat(fixed_factor.component_sums[component])
        )
    return penalty + load(&block.values.prior_strengths[first_row]) * prior


cdef void load_row_hessians(const RowBlock* block, Py_ssize_t first_row) noexcept nogil:
    """Set the NNLS problem's A to the regularized Hessians of the LANES active rows from `first_row` on."""
    cdef const EngineState* state = block.job.state
    cdef Py_ssize_t a, b, rank = block.rank
    cdef vec* hessian = block.nnls.hessian
    cdef vec value, strength = load(&block.values.prior_strengths[first_row])
    for a in range(rank):
        for b in range(a + 1):
            value = load(get_hessian_line(block, a, b) + first_row % PANEL_ROWS)
            if block.has_priors:
                value += strength * splat(get_gram_entry(state.column_factor, a, b))
            hessian[a * rank + b] = value
            hessian[b * rank + a] = value
        hessian[a * rank + a] += splat(state.row_factor.l2_penalty)
