# The state of a factorization X ~ F G^T, and each thread's workspace for one block of rows.
# F is the row factor and G the column factor: W and H^T for a tall X, and the reverse for a transposed X.

cdef enum:
    # Long enough to amortize the horizontal sums of a dot tile, short enough for the L2 cache.
    BLOCK_ROWS = 1024 // REAL_BYTES

cdef struct ThreadWorkspace:
    int thread_index
    Py_ssize_t first_row, row_count  # the current block
    # Columns [packed_begin, packed_end) of the block, each [block_panels, packed_column_count, PANEL_ROWS].
    real* packed_values
    real* packed_weights
    Py_ssize_t packed_begin, packed_end
    bint holds_converted_rows  # `packed_values` holds the block in C order instead, for the unpacked pass
    # The loss's derivative at PANEL_ROWS columns of the block, each [block_panels, PANEL_ROWS, PANEL_ROWS].
    real* entry_numerators
    real* entry_denominators
    # The gradient in the block's rows of the factor, each [block_panels, rank, PANEL_ROWS].
    real* numerators
    real* denominators
    # One panel of the factor and of the gradient, each [PANEL_ROWS, padded_rank].
    real* row_major_factor
    real* row_major_numerators
    real* row_major_denominators
    real[BLOCK_ROWS] row_losses, row_violations, row_data_norms
    real[PANEL_ROWS] active_mask  # 1 for a panel's rows and 0 for its padding
    Py_ssize_t[BLOCK_ROWS] matrix_rows  # the row of X at each row index of the block; -1 once it is solved

cdef struct PassOutputs:
    # What a pass over a block of X computes.
    bint compute_gradient  # into the workspace's `numerators` and `denominators`
    bint compute_loss  # added to the workspace's `row_losses`
    real* column_statistics  # in, out: one partition of `partial_statistics`; may be NULL

cdef struct Permutations:
    const int32_t* table  # [count, rank]: orders of the components, for HALS
    int count

cdef struct Prior:
    # The ELEMENTWISE kernel adds strength ||F G^T - mean||^2 / 2 to the objective, as a part of PENALTY_TERM.
    real strength, mean

cdef struct EngineState:
    const MatrixView* matrix
    FactorView* row_factor
    FactorView* column_factor
    PyObject* remote_engine  # the FactorizationEngine, if a RemoteRows runs its row updates; else NULL
    LossParameters loss
    PanelEvaluator evaluate_loss_panel
    LossKernel loss_kernel
    # The GRAM and KL kernels read an entry x of weight w as y + w (x - y), for y = F G^T at the iterate of
    # the pass. That majorizes the weighted loss, and has the same gradient.
    bint imputes_missing
    Prior prior
    Permutations permutations
    bint uses_sparse_pass
    double product_cost  # multiply-adds in one product with X
    Py_ssize_t block_panels, packed_column_count
    ThreadTeam team
    ThreadWorkspace* workspaces  # [team.thread_count]
    # Each partition of the rows has its own partial results. They are reduced in a fixed order, so the result
    # does not depend on scheduling.
    int partition_count
    # If a copy of the column statistics for each partition would be too large, a separate pass over X^T
    # computes one copy instead.
    bint uses_statistics_pass
    const MatrixView* transposed_matrix
    int statistics_partition_count  # 1 or `partition_count`
    # The column factor's numerator and, for the ELEMENTWISE kernel, its denominator:
    # [statistics_partition_count, 1 or 2, column_factor.panel_count, statistics_panel_size]. A panel is
    # [rank, PANEL_ROWS], or [PANEL_ROWS, padded_rank] for the sparse pass.
    real* partial_statistics
    Py_ssize_t statistics_panel_size, statistics_partition_size
    real* partial_grams  # [partition_count, rank, padded_rank], lower triangles
    double* partial_sums  # [partition_count, COMPONENT_SUMS + rank]
    double* row_losses  # out: [matrix.row_count]; may be NULL

cdef enum:  # offsets in a row of `partial_sums`
    OBJECTIVE_SUM, VIOLATION_SUM, DATA_NORM_SUM, COMPONENT_SUMS


cdef inline bint needs_gram(const EngineState* state) noexcept nogil:
    """Return whether an update reads the Gram matrix of the fixed factor."""
    return state.loss_kernel == GRAM or state.prior.strength > 0


cdef inline double* get_partial_sums(const EngineState* state, Py_ssize_t partition_index) noexcept nogil:
    return state.partial_sums + partition_index * (COMPONENT_SUMS + state.column_factor.rank)


cdef inline real* get_partial_gram(const EngineState* state, Py_ssize_t partition_index) noexcept nogil:
    return state.partial_grams + partition_index * state.column_factor.rank * state.column_factor.padded_rank


cdef inline real* get_partial_statistics(const EngineState* state, Py_ssize_t partition_index) noexcept nogil:
    return state.partial_statistics + partition_index * state.statistics_partition_size


cdef void begin_block(ThreadWorkspace* workspace, Py_ssize_t first_row, Py_ssize_t row_count) noexcept nogil:
    cdef Py_ssize_t row_index
    workspace.first_row = first_row
    workspace.row_count = row_count
    workspace.packed_begin = workspace.packed_end = 0
    workspace.holds_converted_rows = False
    fill_zeros(workspace.row_losses, BLOCK_ROWS)
    fill_zeros(workspace.row_violations, BLOCK_ROWS)
    for row_index in range(row_count):
        workspace.matrix_rows[row_index] = first_row + row_index
