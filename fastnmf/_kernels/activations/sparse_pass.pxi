# The curvature pass over one panel of CSR rows. Its cost follows the stored entries. Observed implicit zeros
# enter through G's Gram matrix or component sums, from which the NaN entries are subtracted.

cdef enum:
    CURVATURE_TILE_VECTORS = 3  # with their squares, they fill the registers

cdef const double MIN_OBSERVED_EPSILONS = 32  # a smaller remainder of that subtraction is its rounding error

cdef struct SparseRun:
    # Up to STAGING_SIZE consecutive stored entries of one row.
    SparseRow row
    real[STAGING_SIZE] values, weights, numerators, denominators, curvatures, losses
    SparseRow missing  # the NaN entries, each with the value -1; only if implicit zeros are observed
    int32_t[STAGING_SIZE] missing_columns
    real[STAGING_SIZE] missing_values

cdef struct SparseDerivatives:
    # Of one row, each [padded_rank].
    real* numerator
    real* denominator
    real* curvature
    real* hessian  # [rank, padded_rank]


cdef void separate_missing_entries(SparseRun* run) noexcept nogil:
    """Move the NaN entries to `run.missing`, and leave zeros in their place."""
    cdef Py_ssize_t i, missing_count = 0
    cdef vec x, total = splat(0)
    for i in range(ceil_div(run.row.entry_count, LANES)):
        total += load(&run.values[i * LANES])
    if sum_lanes(total) >= 0:
        return
    for i in range(run.row.entry_count):
        run.missing_columns[missing_count] = run.row.columns[i]
        missing_count += run.values[i] != run.values[i]
    run.missing.entry_count = missing_count
    for i in range(ceil_div(run.row.entry_count, LANES)):
        store(&run.values[i * LANES], vmax(load(&run.values[i * LANES]), splat(0)))
        store(&run.missing_values[i * LANES], splat(-1))


cdef void weigh_stored_entries(
    const ActivationJob* job, SparseRun* run, Py_ssize_t matrix_row
) noexcept nogil:
    """Set `run.weights`, to 0 for NaN and padding. An entry of weight 0 gets the value 0."""
    cdef const ArrayView* weights = &job.state.matrix.weights
    cdef Py_ssize_t i
    cdef vec x, weight, zero = splat(0)
    if weights.start != NULL:
        read_stored_weights(run.weights, weights, matrix_row, run.row.columns, run.row.entry_count)
    for i in range(ceil_div(run.row.entry_count, LANES)):
        x = load_stored_values(&run.row, i * LANES, -1)
        weight = splat(1) if weights.start == NULL else load(&run.weights[i * LANES])
        weight = select_greater(x, splat(-1), weight, zero)  # the comparison is false for NaN too
        store(&run.weights[i * LANES], weight)
        store(&run.values[i * LANES], select_greater(weight, zero, x, zero))
    for i in range(run.row.entry_count if job.geometry.has_uncovered_columns else 0):
        run.weights[i] *= job.geometry.profile[run.row.columns[i]] > 0


cdef bint load_sparse_run(
    const ActivationJob* job,
    SparseRun* run,           # out, except for `row.factor_row`
    Py_ssize_t matrix_row,
    Py_ssize_t* next_entry,   # in, out
) noexcept nogil:
    """Load the row's entries from `next_entry` on, zero-padded to a vector. Return whether there were any."""
    cdef const MatrixView* matrix = job.state.matrix
    cdef const FactorView* factor = job.state.column_factor
    cdef Py_ssize_t entry_count = min(<Py_ssize_t>STAGING_SIZE, matrix.indptr[matrix_row + 1] - next_entry[0])
    if entry_count == 0:
        return False
    store(&run.values[(entry_count - 1) // LANES * LANES], splat(0))
    read_stored_entries(run.values, matrix, next_entry[0], entry_count)
    run.row.values = run.values
    run.row.columns = matrix.indices + next_entry[0]
    run.row.entry_count = entry_count
    run.row.column_factor = factor.row_major
    run.row.rank_vectors = factor.padded_rank // LANES
    run.row.prefetches = False
    run.missing = run.row
    run.missing.values = run.missing_values
    run.missing.columns = run.missing_columns
    run.missing.entry_count = 0
    next_entry[0] += entry_count
    if matrix.ignores_unstored:
        weigh_stored_entries(job, run, matrix_row)
    elif job.has_unmasked_nan:
        separate_missing_entries(run)
    return True


cdef void gather_entries(real* out, SparseRow row, const real* values) noexcept nogil:
    """out += values @ G[row.columns]."""
    row.values = values
    accumulate_sparse_products(out, NULL, &row)


cdef inline void gather_curvature_tile(
    const SparseDerivatives* out, const SparseRun* run, Py_ssize_t first_vector, int tile_vectors
) noexcept nogil:
    cdef vec[CURVATURE_TILE_VECTORS] numerators, curvatures
    cdef const real* column
    cdef vec value
    cdef Py_ssize_t i, vector_index
    for vector_index in range(tile_vectors):
        numerators[vector_index] = curvatures[vector_index] = splat(0)
    for i in range(run.row.entry_count):
        column = run.row.column_factor + get_column_offset(&run.row, i) + first_vector * LANES
        for vector_index in range(tile_vectors):
            value = load(column + vector_index * LANES)
            numerators[vector_index] += splat(run.numerators[i]) * value
            curvatures[vector_index] += splat(run.curvatures[i]) * value * value
    for vector_index in range(tile_vectors):
        add_to(out.numerator + (first_vector + vector_index) * LANES, numerators[vector_index])
        add_to(out.curvature + (first_vector + vector_index) * LANES, curvatures[vector_index])


cdef void gather_numerator_and_curvature(const SparseDerivatives* out, const SparseRun* run) noexcept nogil:
    """numerator += numerators @ G[columns], and curvature += curvatures @ G[columns]^2."""
    cdef Py_ssize_t first_vector = 0
    cdef int tile_vectors
    while first_vector < run.row.rank_vectors:
        tile_vectors = get_next_tile_size(run.row.rank_vectors - first_vector, CURVATURE_TILE_VECTORS)
        if tile_vectors == 3:
            gather_curvature_tile(out, run, first_vector, 3)
        elif tile_vectors == 2:
            gather_curvature_tile(out, run, first_vector, 2)
        else:
            gather_curvature_tile(out, run, first_vector, 1)
        first_vector += tile_vectors


cdef inline void gather_hessian_tile(
    real* hessian, const SparseRow* row, const real* curvatures, Py_ssize_t first_line, Py_ssize_t rank,
    Py_ssize_t first_vector, int tile_vectors,
) noexcept nogil:
    """Add the entries' outer products to FACTORIZATION_TILE_ROWS lines of `hessian`, or to those that
    remain."""
    cdef vec[FACTORIZATION_TILE_ROWS * 2] sums
    cdef vec[2] scaled_column
    cdef const real* column
    cdef Py_ssize_t i, line, vector_index
    for i in range(FACTORIZATION_TILE_ROWS * tile_vectors):
        sums[i] = splat(0)
    for i in range(row.entry_count):
        column = row.column_factor + get_column_offset(row, i)
        for vector_index in range(tile_vectors):
            scaled_column[vector_index] = splat(curvatures[i]) * load(
                column + (first_vector + vector_index) * LANES
            )
        for line in range(FACTORIZATION_TILE_ROWS):
            for vector_index in range(tile_vectors):
                sums[line * tile_vectors + vector_index] += (
                    splat(column[min(first_line + line, rank - 1)]) * scaled_column[vector_index]
                )
    for line in range(FACTORIZATION_TILE_ROWS):
        for vector_index in range(tile_vectors if first_line + line < rank else 0):
            add_to(
                hessian + ((first_line + line) * row.rank_vectors + first_vector + vector_index) * LANES,
                sums[line * tile_vectors + vector_index],
            )


cdef void gather_hessian(
    real* hessian, const SparseRow* row, const real* curvatures, Py_ssize_t rank
) noexcept nogil:
    """Add the lower triangle of G[columns]^T diag(curvatures) G[columns] to `hessian`."""
    cdef Py_ssize_t tile_index, pair, first_line, vector_count
    for tile_index in range(ceil_div(rank, FACTORIZATION_TILE_ROWS) if row.entry_count else 0):
        first_line = tile_index * FACTORIZATION_TILE_ROWS
        vector_count = ceil_div(min(first_line + FACTORIZATION_TILE_ROWS, rank), LANES)
        for pair in range(vector_count // 2):
            gather_hessian_tile(hessian, row, curvatures, first_line, rank, 2 * pair, 2)
        if vector_count % 2:
            gather_hessian_tile(hessian, row, curvatures, first_line, rank, vector_count - 1, 1)


cdef inline void store_sampled_products(real* out, SparseRow row, Py_ssize_t rank_vectors) noexcept nogil:
    cdef Py_ssize_t vector_index
    row.rank_vectors = rank_vectors
    for vector_index in range(ceil_div(row.entry_count, LANES)):
        store(out + vector_index * LANES, compute_sampled_product(&row, vector_index * LANES))


cdef vec evaluate_sparse_run(const ActivationJob* job, SparseRun* run, bint compute_loss) noexcept nogil:
    """Set the entries' derivatives, and return partial sums of the loss's terms that are not those of a
    zero."""
    cdef LossParameters loss = job.state.loss
    cdef Py_ssize_t i, vector_count = ceil_div(run.row.entry_count, LANES)
    cdef vec total = splat(0)
    if job.state.loss_kernel == GRAM:
        memcpy(run.numerators, run.values, run.row.entry_count * sizeof(real))
        return compute_half_squares(&run.row)
    if job.is_quadratic:
        pass
    elif run.row.rank_vectors == 1:
        store_sampled_products(run.numerators, run.row, 1)
    elif run.row.rank_vectors == 2:
        store_sampled_products(run.numerators, run.row, 2)
    elif run.row.rank_vectors == 3:
        store_sampled_products(run.numerators, run.row, 3)
    else:
        store_sampled_products(run.numerators, run.row, run.row.rank_vectors)
    if job.state.loss_kernel == KL:
        for i in range(vector_count):
            total += evaluate_kl_curvature(
                &loss, compute_loss, load(&run.values[i * LANES]), load(&run.numerators[i * LANES]),
                &run.numerators[i * LANES], &run.curvatures[i * LANES],
            )
        return total
    fill_zeros(run.losses, vector_count * LANES)
    cdef EntryPanel entries = EntryPanel(  # one column, which may be longer than a panel's
        x=&run.values[0], weights=&run.weights[0], weight_stride=0, numerator=&run.numerators[0],
        denominator=&run.denominators[0], row_losses=&run.losses[0], column_count=1,
        row_count=run.row.entry_count,
    )
    evaluate_curvatures(job, entries, run.curvatures)
    for i in range(vector_count):
        total += load(&run.losses[i * LANES])
    return total


cdef real accumulate_sparse_derivatives(
    const ActivationJob* job,
    const SparseDerivatives* out,  # in, out
    Py_ssize_t matrix_row,
    const real* factor_row,        # in: [padded_rank]
    CurvatureForm form,
) noexcept nogil:
    """Add the terms of the row's stored entries, and return those of its loss."""
    cdef LossKernel kernel = job.state.loss_kernel
    cdef Py_ssize_t next_entry = job.state.matrix.indptr[matrix_row], rank = job.state.row_factor.rank
    cdef vec loss = splat(0)
    cdef SparseRun run
    run.row.factor_row = factor_row
    while load_sparse_run(job, &run, matrix_row, &next_entry):
        loss += evaluate_sparse_run(job, &run, form != NO_CURVATURE)
        if form == DIAGONAL_CURVATURE:
            gather_numerator_and_curvature(out, &run)
        else:
            gather_entries(out.numerator, run.row, run.numerators)
        if kernel == GRAM:
            gather_hessian(out.hessian, &run.missing, run.missing_values, rank)
        elif form == FULL_CURVATURE:
            gather_hessian(out.hessian, &run.row, run.curvatures, rank)
        if kernel == KL and run.missing.entry_count:
            gather_entries(out.denominator, run.missing, run.missing_values)
        elif kernel == ELEMENTWISE and not job.is_quadratic:
            gather_entries(out.denominator, run.row, run.denominators)
    return sum_lanes(loss)


cdef void add_implicit_zeros(
    const RowBlock* block, const real* row_panel, Py_ssize_t row_count, real* row_losses
) noexcept nogil:
    """Add the terms of a row of zeros: G^T G to the Frobenius Hessian, or sum(G) to KL's denominator."""
    cdef const FactorView* factor = block.job.state.column_factor
    cdef Py_ssize_t a, b, vector_index
    cdef real* values
    cdef vec total, value, min_fraction = splat(MIN_OBSERVED_EPSILONS * EPSILON)
    for vector_index in range(ceil_div(row_count, LANES)):
        for a in range(block.rank):
            if block.job.is_quadratic:
                for b in range(a + 1):
                    values = get_hessian_line(block, a, b) + vector_index * LANES
                    total = splat(get_gram_entry(factor, a, b))
                    value = total + load(values)
                    store(values, select_greater(value, min_fraction * total, value, splat(0)))
            else:
                values = block.denominators + a * PANEL_ROWS + vector_index * LANES
                total = splat(factor.component_sums[a])
                value = vmax(total + load(values), min_fraction * total)
                store(values, value)
                add_to(
                    row_losses + vector_index * LANES, value * load(
                        row_panel + a * PANEL_ROWS + vector_index * LANES
                    )
                )


cdef void run_sparse_curvature_pass(
    const RowBlock* block,
    Py_ssize_t panel_index,
    const real* row_panel,  # in: rows of F, [rank, PANEL_ROWS]
    CurvatureForm form,
    real* row_losses,       # in, out: [PANEL_ROWS]
) noexcept nogil:
    cdef const EngineState* state = block.job.state
    cdef Py_ssize_t i, a, b, rank = block.rank, padded_rank = state.row_factor.padded_rank
    cdef Py_ssize_t size = PANEL_ROWS * padded_rank
    cdef Py_ssize_t row_count = count_panel_rows(block.workspace.row_count, panel_index)
    cdef Py_ssize_t padded_row_count = round_up(row_count, LANES)
    cdef real* values = block.row_major_values  # F, the numerators, the denominators and the curvatures
    cdef real* lines
    cdef SparseDerivatives out
    out.hessian = values + 4 * size
    for i in range(4):
        fill_zeros(values + i * size, padded_row_count * padded_rank)
    transpose(values, padded_rank, row_panel, PANEL_ROWS, rank, row_count, 1)
    for i in range(row_count):
        out.numerator = values + size + i * padded_rank
        out.denominator = out.numerator + size
        out.curvature = out.denominator + size
        if form == FULL_CURVATURE:
            fill_zeros(out.hessian, rank * padded_rank)
        row_losses[i] += accumulate_sparse_derivatives(
            block.job, &out, block.workspace.matrix_rows[panel_index * PANEL_ROWS + i],
            values + i * padded_rank, form
        )
        for a in range(rank if form == FULL_CURVATURE else 0):
            lines = get_hessian_line(block, a, 0) + i
            for b in range(a + 1):
                lines[b * PANEL_ROWS] = out.hessian[a * padded_rank + b]
    transpose(block.numerators, PANEL_ROWS, values + size, padded_rank, padded_row_count, rank, 1)
    transpose(block.denominators, PANEL_ROWS, values + 2 * size, padded_rank, padded_row_count, rank, 1)
    transpose(block.curvatures, PANEL_ROWS, values + 3 * size, padded_rank, padded_row_count, rank, 1)
    if state.loss_kernel != ELEMENTWISE:
        add_implicit_zeros(block, row_panel, row_count, row_losses)


cdef void run_curvature_pass(
    const RowBlock* block,
    Py_ssize_t panel_index,
    const real* row_panel,  # in: rows of F, [rank, PANEL_ROWS]; the Frobenius loss is evaluated at 0 instead
    CurvatureForm form,
    real* row_losses,       # out: [PANEL_ROWS]
) noexcept nogil:
    """Compute the loss and the block's derivatives, without penalties, for one panel of the active rows."""
    fill_zeros(row_losses, PANEL_ROWS)
    if block.job.state.uses_sparse_pass:
        run_sparse_curvature_pass(block, panel_index, row_panel, form, row_losses)
    else:
        run_dense_curvature_pass(block, panel_index, row_panel, form, row_losses)
