# What FactorizationEngine and ActivationSolver share: an EngineState and its memory.

@cython.internal
cdef class Engine:
    cdef EngineState state
    cdef Matrix matrix, transposed_matrix
    cdef readonly Factor row_factor, column_factor
    cdef readonly object permutations
    cdef InterruptHandler interrupt_handler
    cdef object partial_statistics
    cdef list allocations

    @property
    def statistics_bytes(self):
        """The size of all copies of the column statistics."""
        return self.partial_statistics.nbytes

    cdef void initialize(
        self, Matrix matrix, Factor row_factor, Factor column_factor, loss, loss_kernel, int thread_count,
        permutations, iteration_callback, bint solves_activations,
    ) except *:
        cdef EngineState* state = &self.state
        cdef Py_ssize_t rank = column_factor.view.rank
        self.column_factor = column_factor
        state.column_factor = &column_factor.view
        self.attach_rows(matrix, row_factor)
        state.loss = LossParameters(
            beta=loss.beta,
            denominator_floor=max(<double>loss.denominator_floor, MIN_NORMAL),
            data_threshold=loss.data_threshold,
            # With G fixed, a column of X where G is zero adds a constant, which would hide a row's decrease.
            product_threshold=0 if solves_activations else -1,
        )
        state.evaluate_loss_panel = get_panel_evaluator(loss.name, state.loss.beta)
        if loss_kernel is not None:
            state.loss_kernel = loss_kernel
        elif loss.name not in ("frobenius", "kullback-leibler"):
            state.loss_kernel = ELEMENTWISE
        elif is_weighted(state.matrix) and (state.matrix.ignores_unstored or not loss.imputes_missing):
            state.loss_kernel = ELEMENTWISE
        else:
            state.loss_kernel = GRAM if loss.name == "frobenius" else KL
            state.imputes_missing = is_weighted(state.matrix)
        if state.loss_kernel == ELEMENTWISE:
            state.prior = Prior(loss.prior.strength, loss.prior.mean)
        self.permutations = np.array(
            [range(rank)] if permutations is None else permutations, np.int32, order="C"
        )
        state.permutations = Permutations(
            <const int32_t*>get_address(self.permutations), len(self.permutations)
        )
        self.interrupt_handler = InterruptHandler()
        self.interrupt_handler.iteration_callback = iteration_callback
        state.team = make_thread_team(1, self.interrupt_handler)
        state.team.max_thread_count = thread_count
        plan_passes(state, solves_activations)
        plan_partitions(state, thread_count, solves_activations, matrix.create_transpose is not None)
        plan_blocks(state, solves_activations)
        if state.uses_sparse_pass:
            column_factor.reserve_row_major()
        self.attach_transposed_matrix()
        self.allocations = []
        self.allocate_partial_results()
        self.allocate_workspaces()

    cdef void attach_rows(self, Matrix matrix, Factor row_factor) except *:
        cdef Py_ssize_t row_count = matrix.view.row_count if self.state.remote_engine == NULL else 0
        cdef Py_ssize_t rank = self.column_factor.view.rank
        expected_shapes = (row_count, rank), (matrix.view.column_count, rank)
        if (row_factor.shape, self.column_factor.shape) != expected_shapes:
            raise ValueError(
                f"Expected factors of shapes {expected_shapes}, "
                f"got {(row_factor.shape, self.column_factor.shape)}."
            )
        self.matrix = matrix
        self.row_factor = row_factor
        self.state.matrix = &matrix.view
        self.state.row_factor = &row_factor.view
        self.attach_transposed_matrix()

    cdef void attach_transposed_matrix(self) except *:
        if not self.state.uses_statistics_pass:
            return
        cdef Matrix transposed = self.matrix.create_transpose()
        if (transposed.view.column_count, transposed.view.row_count) != (
            self.state.matrix.row_count, self.state.matrix.column_count
        ):
            raise ValueError("create_transpose must return a matrix of the transposed shape.")
        self.transposed_matrix = transposed
        self.state.transposed_matrix = &transposed.view
        if self.state.uses_sparse_pass:
            self.row_factor.reserve_row_major()

    cdef void* allocate(self, Py_ssize_t byte_count) except NULL:
        """Return zeroed memory that starts on a cache line, and lives as long as the engine."""
        self.allocations.append(
            allocate_aligned_zeros(ceil_div(byte_count, REAL_BYTES), self.state.team.thread_count)
        )
        return get_address(self.allocations[-1])

    cdef void allocate_partial_results(self) except *:
        cdef EngineState* state = &self.state
        cdef Py_ssize_t partition_count = state.partition_count, rank = state.column_factor.rank
        cdef Py_ssize_t gram_size = rank * state.column_factor.padded_rank if needs_gram(state) else 0
        if state.uses_statistics_pass:  # it does not write the padding
            self.partial_statistics = allocate_aligned_zeros(
                state.statistics_partition_size, state.team.thread_count
            )
        else:  # a row update zeroes what it accumulates
            self.partial_statistics = allocate_aligned(partition_count * state.statistics_partition_size)
        state.partial_statistics = <real*>get_address(self.partial_statistics)
        state.partial_grams = <real*>self.allocate(partition_count * gram_size * sizeof(real))
        state.partial_sums = <double*>self.allocate(
            partition_count * (COMPONENT_SUMS + rank) * sizeof(double)
        )

    cdef void allocate_workspaces(self) except *:
        cdef EngineState* state = &self.state
        cdef Py_ssize_t block_rows = state.block_panels * PANEL_ROWS
        cdef Py_ssize_t packed_size = block_rows * state.packed_column_count
        cdef Py_ssize_t weights_size = packed_size if is_weighted(state.matrix) else 0
        cdef Py_ssize_t factor_size = block_rows * state.column_factor.rank
        cdef Py_ssize_t entries_size = 0, row_major_size = 0
        if not state.uses_sparse_pass and (state.loss_kernel != GRAM or state.imputes_missing):
            entries_size = block_rows * PANEL_ROWS
        if state.uses_sparse_pass:
            row_major_size = PANEL_ROWS * state.column_factor.padded_rank
        cdef Py_ssize_t total_size = (
            packed_size + weights_size + 2 * (entries_size + factor_size) + 3 * row_major_size
        )
        cdef real* arrays = <real*>self.allocate(state.team.thread_count * total_size * sizeof(real))
        cdef ThreadWorkspace* workspace
        state.workspaces = <ThreadWorkspace*>self.allocate(state.team.thread_count * sizeof(ThreadWorkspace))
        for thread_index in range(state.team.thread_count):
            workspace = &state.workspaces[thread_index]
            workspace.thread_index = thread_index
            workspace.packed_values = arrays + <Py_ssize_t>thread_index * total_size
            workspace.packed_weights = workspace.packed_values + packed_size
            workspace.entry_numerators = workspace.packed_weights + weights_size
            workspace.entry_denominators = workspace.entry_numerators + entries_size
            workspace.numerators = workspace.entry_denominators + entries_size
            workspace.denominators = workspace.numerators + factor_size
            workspace.row_major_factor = workspace.denominators + factor_size
            workspace.row_major_numerators = workspace.row_major_factor + row_major_size
            workspace.row_major_denominators = workspace.row_major_numerators + row_major_size

    cdef EngineState* begin_computation(self, int row_buffer_count, int column_buffer_count) except NULL:
        """Reserve buffers and attach the team. Call `interrupt_handler.raise_pending_error` afterwards."""
        self.row_factor.reserve_buffers(row_buffer_count)
        self.column_factor.reserve_buffers(column_buffer_count)
        attach_team(&self.state.team)
        return &self.state
