# The curvature pass over one panel of packed rows. With C the entries' curvatures, the Hessian of row i is
# G^T diag(C[i]) G, so each of its entries is a product of C with a vector, for all rows at once.

cdef EntryPanel load_entry_tile(
    const RowBlock* block, Py_ssize_t panel_index, Py_ssize_t column_panel_index
) noexcept nogil:
    """Return the entries where two panels meet, and their weights. An entry of weight 0 has the value 0."""
    cdef const ActivationJob* job = block.job
    cdef const EngineState* state = job.state
    cdef ThreadWorkspace* workspace = block.workspace
    cdef Py_ssize_t column, vector_index, offset, first_column = column_panel_index * PANEL_ROWS
    cdef real* values = get_entry_tile(block, VALUE_TILE)
    cdef real* weights = get_entry_tile(block, WEIGHT_TILE)
    cdef vec x, weight, is_covered, zero = splat(0)
    cdef real one = 1
    pack_column_block(state, workspace, first_column)
    offset = (panel_index * state.packed_column_count + first_column - workspace.packed_begin) * PANEL_ROWS
    cdef EntryPanel entries = EntryPanel(
        x=workspace.packed_values + offset, weights=workspace.packed_weights + offset,
        weight_stride=PANEL_ROWS,
        numerator=get_entry_tile(block, NUMERATOR_TILE), denominator=get_entry_tile(block, DENOMINATOR_TILE),
        row_losses=NULL, column_count=count_panel_rows(state.matrix.column_count, column_panel_index),
        row_count=count_panel_rows(workspace.row_count, panel_index),
    )
    if not (job.has_unmasked_nan or job.geometry.has_uncovered_columns):
        if not is_weighted(state.matrix):
            fill_panel_lines(weights, &one, 1)
            entries.weights = weights
            entries.weight_stride = 0
        return entries
    for column in range(entries.column_count):
        is_covered = splat(
            not job.geometry.has_uncovered_columns or job.geometry.profile[first_column + column] > 0
        )
        for vector_index in range(ceil_div(entries.row_count, LANES)):
            offset = column * PANEL_ROWS + vector_index * LANES
            x = load(entries.x + offset)
            weight = is_covered * load(entries.weights + offset) if is_weighted(state.matrix) else is_covered
            weight = select_greater(x, splat(-1), weight, zero)  # the comparison is false only for NaN
            store(weights + offset, weight)
            store(values + offset, select_greater(weight, zero, x, zero))
    entries.x = values
    entries.weights = weights
    return entries


cdef inline void multiply_entry_tile(
    real* out,                 # in, out: [line_count, PANEL_ROWS]
    const real* column_panel,  # in: [line_count, PANEL_ROWS]
    Py_ssize_t line_count,
    const real* tile,          # in: [entries.column_count, PANEL_ROWS]
    const EntryPanel* entries,
    Epilogue epilogue,
) noexcept nogil:
    multiply_panel(
        make_gemm_arguments(line_count, entries.column_count, column_panel, PANEL_ROWS, 1, tile, out),
        epilogue,
        entries.row_count,
    )


cdef void accumulate_tile_hessians(
    const RowBlock* block, const real* column_panel, const EntryPanel* entries, Epilogue epilogue
) noexcept nogil:
    """Multiply the curvatures by the products G[:, a] G[:, b], which are formed PANEL_ROWS lines at a
    time."""
    cdef real* products = get_entry_tile(block, VALUE_TILE)
    cdef real* out = block.hessians
    cdef Py_ssize_t a, b, vector_index, line_count = 0
    for a in range(block.rank):
        for b in range(a + 1):
            for vector_index in range(PANEL_ROWS // LANES):
                store(
                    products + line_count * PANEL_ROWS + vector_index * LANES,
                    load(column_panel + a * PANEL_ROWS + vector_index * LANES)
                    * load(column_panel + b * PANEL_ROWS + vector_index * LANES),
                )
            line_count += 1
            if line_count == PANEL_ROWS - PANEL_ROWS % TILE_ROWS or b == block.rank - 1:
                multiply_entry_tile(
                    out, products, line_count, get_entry_tile(block, CURVATURE_TILE), entries, epilogue
                )
                out += line_count * PANEL_ROWS
                line_count = 0


cdef void run_dense_curvature_pass(
    const RowBlock* block,
    Py_ssize_t panel_index,
    const real* row_panel,  # in: rows of F, [rank, PANEL_ROWS]
    CurvatureForm form,
    real* row_losses,       # in, out: [PANEL_ROWS]
) noexcept nogil:
    cdef const ActivationJob* job = block.job
    cdef EngineState* state = job.state
    cdef const FactorView* column_factor = state.column_factor
    cdef bint has_unit_denominators = state.loss_kernel == KL and not job.has_unmasked_nan
    cdef real* curvatures = get_entry_tile(block, CURVATURE_TILE)
    cdef Py_ssize_t column_panel_index, rank = block.rank
    cdef const real* column_panel
    cdef EntryPanel entries
    cdef GemmArguments product
    cdef Epilogue epilogue
    if has_unit_denominators:
        fill_panel_lines(block.denominators, column_factor.component_sums, rank)
    for column_panel_index in range(column_factor.panel_count):
        if (column_panel_index + 1) % PANELS_PER_POLL == 0:
            if poll_interrupts(&state.team, block.workspace.thread_index):
                return
        entries = load_entry_tile(block, panel_index, column_panel_index)
        entries.row_losses = NULL if form == NO_CURVATURE else row_losses
        column_panel = get_panel(column_factor, 0, column_panel_index)
        product = make_gemm_arguments(
            entries.column_count, rank, column_panel, 1, PANEL_ROWS, row_panel, entries.numerator
        )
        if has_unit_denominators and form == NO_CURVATURE:
            evaluate_product(state, product, &entries)
        elif has_unit_denominators:
            multiply_panel(product, STORE, entries.row_count)
            evaluate_kl_tile(state.loss, entries, curvatures)
        else:
            if not job.is_quadratic:
                multiply_panel(product, STORE, entries.row_count)
            evaluate_curvatures(job, entries, curvatures)
        epilogue = ADD if column_panel_index else STORE
        multiply_entry_tile(block.numerators, column_panel, rank, entries.numerator, &entries, epilogue)
        if not (has_unit_denominators or job.is_quadratic):
            multiply_entry_tile(
                block.denominators, column_panel, rank, entries.denominator, &entries, epilogue
            )
        if form == DIAGONAL_CURVATURE:
            multiply_entry_tile(
                block.curvatures, job.geometry.squares + column_panel_index * rank * PANEL_ROWS, rank,
                curvatures,
                &entries, epilogue,
            )
        elif form == FULL_CURVATURE:
            accumulate_tile_hessians(block, column_panel, &entries, epilogue)
