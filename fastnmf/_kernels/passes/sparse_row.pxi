# The kernels on the stored entries of one CSR row. The lanes of a vector are components here, so both factors
# are read in row-major order. Callers pass a compile-time constant `rank_vectors` for the lowest ranks.

cdef enum:
    SPARSE_TILE_VECTORS = 4  # accumulators of one row that stay in registers
    MIN_UNROLLED_ENTRIES = 8  # a shorter row takes a single loop, so it has one branch to mispredict
    PREFETCH_DISTANCE_ENTRIES = 16

cdef struct SparseRow:
    # Up to STAGING_SIZE consecutive stored entries of one row.
    const real* values  # in: read in whole vectors
    const int32_t* columns  # in: [entry_count]
    Py_ssize_t entry_count
    const real* factor_row  # in: this row of F, [padded_rank]
    const real* column_factor  # in: G, [column_count, padded_rank]
    Py_ssize_t rank_vectors  # padded_rank // LANES
    bint prefetches  # only if PREFETCH_DISTANCE_ENTRIES more `columns` can be read


cdef inline Py_ssize_t get_column_offset(const SparseRow* row, Py_ssize_t entry) noexcept nogil:
    return row.columns[entry] * row.rank_vectors * LANES


cdef inline void prefetch_column(
    const SparseRow* row, const real* table, Py_ssize_t entry, Py_ssize_t vector_count
) noexcept nogil:
    """Request `vector_count` vectors of the row of `table` that a later entry reads."""
    cdef Py_ssize_t line
    if row.prefetches:
        table += get_column_offset(row, entry + PREFETCH_DISTANCE_ENTRIES)
        for line in range(ceil_div(vector_count * LANES * REAL_BYTES, CACHE_LINE_BYTES)):
            prefetch(<const char*>table + line * CACHE_LINE_BYTES)


cdef inline vec compute_product_vector(
    const SparseRow* row, Py_ssize_t first_entry, Py_ssize_t entry_count
) noexcept nogil:
    cdef vec[MAX_LANES] products
    cdef const real* column
    cdef Py_ssize_t lane, entry, vector_index
    if row.prefetches:
        for lane in range(entry_count):
            prefetch_column(row, row.column_factor, first_entry + lane, row.rank_vectors)
    for lane in range(LANES):
        entry = first_entry + min(lane, entry_count - 1)
        column = row.column_factor + get_column_offset(row, entry)
        products[lane] = load(row.factor_row) * load(column)
        for vector_index in range(1, row.rank_vectors):
            products[lane] += (
                load(row.factor_row + vector_index * LANES) * load(column + vector_index * LANES)
            )
    return sum_each_vector(products, LANES)


cdef inline vec compute_sampled_product(const SparseRow* row, Py_ssize_t first_entry) noexcept nogil:
    """SDDMM: return F G^T at the entries from `first_entry` on. Spare lanes repeat the last entry."""
    if first_entry + LANES <= row.entry_count:
        return compute_product_vector(row, first_entry, LANES)
    return compute_product_vector(row, first_entry, row.entry_count - first_entry)


cdef inline vec load_stored_values(const SparseRow* row, Py_ssize_t first_entry, real padding) noexcept nogil:
    """Return the values from `first_entry` on, with `padding` after the last."""
    return select_greater(
        splat(<int>(row.entry_count - first_entry)), get_lane_indices(), load(row.values + first_entry),
        splat(padding),
    )


cdef inline void gather_tile(
    real* out, const SparseRow* row, Py_ssize_t first_component, int tile_vectors
) noexcept nogil:
    """out += values @ G[columns]. Even and odd entries have separate sums, to hide the FMA latency."""
    cdef vec[SPARSE_TILE_VECTORS] even_sums, odd_sums
    cdef const real* G = row.column_factor + first_component
    cdef Py_ssize_t pair, i, vector_index
    cdef Py_ssize_t pair_count = row.entry_count // 2 if row.entry_count >= MIN_UNROLLED_ENTRIES else 0
    for vector_index in range(tile_vectors):
        even_sums[vector_index] = odd_sums[vector_index] = splat(0)
    for pair in range(pair_count):
        i = 2 * pair
        prefetch_column(row, G, i, tile_vectors)
        prefetch_column(row, G, i + 1, tile_vectors)
        for vector_index in range(tile_vectors):
            even_sums[vector_index] += (
                splat(row.values[i]) * load(G + get_column_offset(row, i) + vector_index * LANES)
            )
            odd_sums[vector_index] += (
                splat(row.values[i + 1]) * load(G + get_column_offset(row, i + 1) + vector_index * LANES)
            )
    for i in range(2 * pair_count, row.entry_count):
        prefetch_column(row, G, i, tile_vectors)
        for vector_index in range(tile_vectors):
            even_sums[vector_index] += (
                splat(row.values[i]) * load(G + get_column_offset(row, i) + vector_index * LANES)
            )
    for vector_index in range(tile_vectors):
        add_to(out + first_component + vector_index * LANES, even_sums[vector_index] + odd_sums[vector_index])


cdef inline void scatter_tile(
    real* statistics, const SparseRow* row, Py_ssize_t first_component, int tile_vectors
) noexcept nogil:
    """statistics[columns] += outer(values, factor_row)."""
    cdef vec[SPARSE_TILE_VECTORS] factor_row
    cdef vec value
    cdef real* out
    cdef Py_ssize_t i, vector_index
    statistics += first_component
    for vector_index in range(tile_vectors):
        factor_row[vector_index] = load(row.factor_row + first_component + vector_index * LANES)
    for i in range(row.entry_count):
        prefetch_column(row, statistics, i, tile_vectors)
        value = splat(row.values[i])
        out = statistics + get_column_offset(row, i)
        for vector_index in range(tile_vectors):
            add_to(out + vector_index * LANES, value * factor_row[vector_index])


cdef inline void accumulate_tile_products(
    real* gradient, real* statistics, const SparseRow* row, Py_ssize_t first_component, int tile_vectors
) noexcept nogil:
    if gradient != NULL:
        gather_tile(gradient, row, first_component, tile_vectors)
    if statistics != NULL:
        scatter_tile(statistics, row, first_component, tile_vectors)


cdef inline void accumulate_sparse_products(
    real* gradient,    # in, out: [padded_rank]; may be NULL
    real* statistics,  # in, out: [column_count, padded_rank]; may be NULL
    const SparseRow* row,
) noexcept nogil:
    """SpMM: gradient += values @ G[columns], and statistics[columns] += outer(values, factor_row)."""
    cdef Py_ssize_t first_vector = 0
    cdef int tile_vectors
    if row.rank_vectors < SPARSE_TILE_VECTORS:
        accumulate_tile_products(gradient, statistics, row, 0, row.rank_vectors)
        return
    while first_vector < row.rank_vectors:
        tile_vectors = get_next_tile_size(row.rank_vectors - first_vector, SPARSE_TILE_VECTORS)
        if tile_vectors == 4:
            accumulate_tile_products(gradient, statistics, row, first_vector * LANES, 4)
        elif tile_vectors == 3:
            accumulate_tile_products(gradient, statistics, row, first_vector * LANES, 3)
        else:
            accumulate_tile_products(gradient, statistics, row, first_vector * LANES, 2)
        first_vector += tile_vectors


cdef inline vec compute_half_squares(const SparseRow* row) noexcept nogil:
    """Return partial sums of x^2 / 2."""
    cdef Py_ssize_t vector_index
    cdef vec x, squares = splat(0)
    for vector_index in range(ceil_div(row.entry_count, LANES)):
        x = load_stored_values(row, vector_index * LANES, 0)
        squares += x * x
    return splat(0.5) * squares


cdef inline vec divide_by_sampled_product(
    real* ratios,  # out: x / y for y = F G^T, [STAGING_SIZE]
    const SparseRow* row,
    LossParameters loss,
    bint compute_loss,
) noexcept nogil:
    """Return partial sums of x log(x / y) - x. A NaN is read as y, which makes its loss and gradient zero."""
    cdef Py_ssize_t vector_index
    cdef vec x, y, floored_y, ratio, data_terms = splat(0)
    for vector_index in range(ceil_div(row.entry_count, LANES)):
        y = compute_sampled_product(row, vector_index * LANES)
        floored_y = vmax(y, splat(loss.denominator_floor))
        x = load_stored_values(row, vector_index * LANES, 0)
        x = select_greater(x, splat(-1), x, floored_y)  # the comparison is false only for NaN
        ratio = x / floored_y
        store(ratios + vector_index * LANES, ratio)
        if compute_loss:
            data_terms += compute_kl_data_terms(&loss, x, y, ratio)
    return data_terms


cdef inline void impute_missing_values(
    real* imputed,  # out: the row's values, with F G^T in place of each NaN, [STAGING_SIZE]
    const SparseRow* row,
) noexcept nogil:
    """The NaN entries are compacted without branches, so the product is computed only at them."""
    cdef int32_t[STAGING_SIZE] missing_entries, missing_columns
    cdef real[MAX_LANES] products
    cdef SparseRow missing = row[0]
    cdef Py_ssize_t i, vector_index, missing_count = 0
    cdef vec x, total = splat(0)
    for vector_index in range(ceil_div(row.entry_count, LANES)):
        x = load_stored_values(row, vector_index * LANES, 0)
        store(imputed + vector_index * LANES, x)
        total += x
    if sum_lanes(total) >= 0:
        return
    for i in range(row.entry_count):
        missing_entries[missing_count] = i
        missing_count += row.values[i] != row.values[i]
    for i in range(missing_count):
        missing_columns[i] = row.columns[missing_entries[i]]
    missing.columns = missing_columns
    missing.entry_count = missing_count
    missing.prefetches = False
    for vector_index in range(ceil_div(missing_count, LANES)):
        store(products, compute_sampled_product(&missing, vector_index * LANES))
        for i in range(min(<Py_ssize_t>LANES, missing_count - vector_index * LANES)):
            imputed[missing_entries[vector_index * LANES + i]] = products[i]


cdef void read_stored_weights(
    real* out,                 # out: [entry_count]
    const ArrayView* weights,  # in: of every entry of X
    Py_ssize_t matrix_row,
    const int32_t* columns,
    Py_ssize_t entry_count,
) noexcept nogil:
    cdef const char* row_start = weights.start + matrix_row * weights.row_stride_bytes
    cdef Py_ssize_t i
    if weights.column_stride_bytes == 0:
        read_values(out, weights.storage_type, row_start, 0, entry_count, weights.scale)
        return
    for i in range(entry_count):
        read_values(
            out + i, weights.storage_type, row_start + columns[i] * weights.column_stride_bytes, 0, 1,
            weights.scale,
        )


cdef inline vec evaluate_stored_entries(
    real* numerators,    # out: of the loss's derivative, weighted, [STAGING_SIZE]
    real* denominators,  # out: same layout
    const SparseRow* row,
    const EngineState* state,
    Py_ssize_t matrix_row,
    bint compute_loss,
) noexcept nogil:
    """Evaluate any loss at the stored entries that are not NaN, and return partial sums of it."""
    cdef real[STAGING_SIZE] values, weights, losses
    cdef bint has_weights = state.matrix.weights.start != NULL
    cdef Py_ssize_t vector_index, offset, vector_count = ceil_div(row.entry_count, LANES)
    cdef vec x, weight, total = splat(0), zero = splat(0)
    if has_weights:
        read_stored_weights(weights, &state.matrix.weights, matrix_row, row.columns, row.entry_count)
    for vector_index in range(vector_count):
        offset = vector_index * LANES
        x = load_stored_values(row, offset, -1)
        weight = select_greater(x, splat(-1), load(weights + offset) if has_weights else splat(1), zero)
        store(weights + offset, weight)
        store(values + offset, select_greater(weight, zero, x, zero))
        store(numerators + offset, compute_sampled_product(row, offset))
        store(losses + offset, zero)
    cdef EntryPanel entries = EntryPanel(  # one column, which may be longer than a panel's
        x=&values[0], weights=&weights[0], weight_stride=0, numerator=numerators, denominator=denominators,
        row_losses=&losses[0], column_count=1, row_count=row.entry_count,
    )
    if not compute_loss:
        entries.row_losses = NULL
    state.evaluate_loss_panel(&state.loss, &entries)
    for vector_index in range(vector_count if compute_loss else 0):
        total += load(losses + vector_index * LANES)
    return total
