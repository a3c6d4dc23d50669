# The Python interface to factor updates and to the iteration loops.

cdef enum:
    CACHED_NUMERATOR_BUFFER = 1  # of the row factor: X G, while G is fixed
    MAX_HISTORY_LENGTH = 1 << 24  # bounds the allocation for a huge `max_iter`


@cython.final
cdef class FactorizationEngine(Engine):
    """Updates both factors of X ~ row_factor @ column_factor.T.

    `matrix` is a Matrix, or a RemoteRows; `row_factor` is then a Factor(0, rank) that holds the penalties.
    `permutations` lists orders of the components for HALS. `loss_kernel` overrides the fastest kernel for
    `loss`. `iteration_callback` periodically receives the iteration count, and may raise to stop the engine.
    """

    cdef object remote_rows

    def __init__(
        self, matrix, Factor row_factor not None, Factor column_factor not None, loss, *, int thread_count=1,
        permutations=None, loss_kernel=None, iteration_callback=None,
    ):
        cdef Matrix local_matrix
        if isinstance(matrix, Matrix):
            local_matrix = matrix
        else:  # a view without entries
            self.remote_rows = matrix
            self.state.remote_engine = <PyObject*>self
            local_matrix = Matrix.__new__(Matrix)
            local_matrix.view.row_count, local_matrix.view.column_count = matrix.shape
            local_matrix.view.has_missing = matrix.is_weighted
        self.initialize(
            local_matrix, row_factor, column_factor, loss, loss_kernel, thread_count, permutations,
            iteration_callback, False,
        )

    @property
    def loss_kernel(self):
        return core_types.LossKernel(self.state.loss_kernel)

    def set_rows(self, Matrix matrix not None, Factor row_factor not None):
        """Switch to another batch of rows, keeping the column factor and the workspaces."""
        if self.state.uses_sparse_pass and not is_sparse(&matrix.view):
            raise ValueError("This engine was planned for a sparse matrix, but `matrix` is dense.")
        if is_weighted(&matrix.view) != is_weighted(self.state.matrix):
            raise ValueError("`matrix` must be weighted if and only if the engine's first matrix was.")
        self.attach_rows(matrix, row_factor)

    def prepare_updates(self, UpdateOrder order=ROWS_THEN_COLUMNS):
        """Compute what the first update in `order` reads. Call it after changing a factor from outside."""
        cdef UpdateSpec update = make_inplace_update(NO_UPDATE, 0)
        self.apply_update(self.column_factor, update)
        if order == COLUMNS_THEN_ROWS or order == COLUMNS_ONLY:
            update.accumulate_statistics = True
            self.apply_update(self.row_factor, update)
        elif order == ROWS_ONLY and self.state.loss_kernel == GRAM:
            self.apply_update(self.row_factor, make_inplace_update(COPY_NUMERATOR, CACHED_NUMERATOR_BUFFER))

    def run_updates(
        self, UpdateRule rule, Py_ssize_t max_iter, UpdateOrder order=ROWS_THEN_COLUMNS, *, double exponent=1,
        double violation_threshold=-1,
    ):
        """Iterate in place until kkt_violation <= `violation_threshold`, after `prepare_updates(order)`.

        Returns (iteration_count, kkt_violation).
        """
        cdef bint caches_numerator = order == ROWS_ONLY and self.state.loss_kernel == GRAM
        cdef bint columns_first = order == COLUMNS_THEN_ROWS or order == COLUMNS_ONLY
        cdef EngineState* state = self.begin_computation(1 + caches_numerator, 1)
        cdef UpdateSpec row_update = make_inplace_update(NO_UPDATE if order == COLUMNS_ONLY else rule, 0)
        cdef UpdateSpec column_update = make_inplace_update(rule, 0)
        cdef Py_ssize_t iteration_count
        cdef double kkt_violation
        row_update.exponent = column_update.exponent = exponent
        row_update.permutation_index = columns_first
        column_update.permutation_index = not columns_first
        row_update.accumulate_statistics = order != ROWS_ONLY
        if caches_numerator:
            row_update.numerator_buffer = CACHED_NUMERATOR_BUFFER
        with nogil:
            iteration_count = run_alternating_updates(
                state, row_update, column_update, order, max_iter, violation_threshold, &kkt_violation
            )
        self.interrupt_handler.raise_pending_error()
        return iteration_count, kkt_violation

    def run_accelerated_solver(self, Py_ssize_t max_iter, double tol):
        """Run the default solver, and leave the best iterate in the factors.

        Returns (objective_history, status), where the history holds the best objective up to each iteration.
        """
        if max_iter < 1:
            raise ValueError(f"max_iter must be at least 1, got {max_iter}.")
        cdef EngineState* state = self.begin_computation(2 if self.state.loss_kernel == GRAM else 3, 3)
        history = np.empty(min(max_iter, <Py_ssize_t>MAX_HISTORY_LENGTH))
        cdef ConvergenceState convergence = ConvergenceState(
            objective_history=<double*>get_address(history), iteration_count=0, max_iter=len(history),
            tol=tol, data_norm=0, stall_count=0, status=MAX_ITER_REACHED,
            best_row_buffer=0, best_column_buffer=0,
        )
        with nogil:
            if state.loss_kernel == GRAM:
                run_extrapolated_hals(state, &convergence)
            else:
                run_log_momentum_solver(state, &convergence)
        self.interrupt_handler.raise_pending_error()
        self.row_factor.select_iterate(convergence.best_row_buffer)
        self.column_factor.select_iterate(convergence.best_column_buffer)
        if self.remote_rows is not None:
            self.remote_rows.select_iterate(convergence.best_row_buffer)
        return history[:convergence.iteration_count].copy(), core_types.SolverStatus(convergence.status)

    def compute_loss(self, row_losses=None):
        """Return the loss without penalties. `row_losses`, (row_count,), receives that of each row."""
        expected_layout = self.row_factor.shape[:1], np.float64, True
        self.apply_update(self.column_factor, make_inplace_update(NO_UPDATE, 0))
        if row_losses is not None:
            if (row_losses.shape, row_losses.dtype, row_losses.flags.carray) != expected_layout:
                raise ValueError(f"row_losses must be writable, float64 and of shape {expected_layout[0]}.")
            self.state.row_losses = <double*>get_address(row_losses)
        try:
            return self.apply_update(self.row_factor, make_evaluation(0, LOSS_TERMS)).objective
        finally:
            self.state.row_losses = NULL

    def compute_gram_loss(self, UpdateOrder order):
        """Return the loss minus ||X||^2 / 2 without reading X, after `prepare_updates(order)`."""
        cdef UpdateSpec evaluation = make_evaluation(0, GRAM_TERM)
        if self.state.loss_kernel != GRAM or order not in (ROWS_ONLY, COLUMNS_ONLY):
            raise ValueError("compute_gram_loss requires the GRAM kernel, and ROWS_ONLY or COLUMNS_ONLY.")
        if order == COLUMNS_ONLY:
            return self.apply_update(self.column_factor, evaluation).objective
        evaluation.numerator_buffer = CACHED_NUMERATOR_BUFFER
        return self.apply_update(self.row_factor, evaluation).objective

    def project(self, basis):
        """Set the row factor to Y = X @ basis, and return (X^T Y, Y^T Y). Overwrites the column factor."""
        cdef UpdateSpec projection = make_inplace_update(COPY_NUMERATOR, 0)
        if self.state.loss_kernel != GRAM:
            raise ValueError("project requires the GRAM kernel.")
        projection.accumulate_statistics = True
        self.column_factor.pack_buffer(0, basis, 1)
        self.apply_update(self.column_factor, make_inplace_update(NO_UPDATE, 0))
        self.apply_update(self.row_factor, projection)
        self.apply_update(self.column_factor, projection)
        return self.column_factor.get_values(), self.row_factor.get_gram()

    def update_row_factor(self, update):
        """Apply an UpdateSpec, and return its UpdateResult. The statistics stay in the engine."""
        cdef UpdateResult result = self.apply_update(self.row_factor, convert_update_from_python(update))
        return core_types.UpdateResult(result.objective, result.kkt_violation, result.data_norm)

    def update_column_factor(self, update):
        """Apply an UpdateSpec, using the statistics of the last row update, and return its UpdateResult."""
        cdef UpdateResult result = self.apply_update(self.column_factor, convert_update_from_python(update))
        return core_types.UpdateResult(result.objective, result.kkt_violation, result.data_norm)

    def get_statistics(self):
        """Return a copy of the SufficientStatistics of the last row update that accumulated them."""
        cdef LossKernel loss_kernel = self.state.loss_kernel
        column_count, rank = self.column_factor.shape
        terms = self.view_partial_statistics().sum(axis=0)
        terms = terms.reshape(len(terms), -1, rank)[:, :column_count]
        return core_types.SufficientStatistics(
            numerator=terms[0],
            denominator=terms[1] if loss_kernel == ELEMENTWISE else None,
            gram=self.row_factor.get_gram() if needs_gram(&self.state) else None,
            component_sums=self.row_factor.component_sums.copy() if loss_kernel != GRAM else None,
        )

    def set_statistics(self, statistics):
        """Make column updates read these SufficientStatistics."""
        column_count, rank = self.column_factor.shape
        partitions = self.view_partial_statistics()
        terms = np.zeros((partitions.shape[1], partitions.shape[2] * PANEL_ROWS, rank), REAL_DTYPE)
        terms[0, :column_count] = statistics.numerator
        if self.state.loss_kernel == ELEMENTWISE:
            terms[1, :column_count] = statistics.denominator
        if needs_gram(&self.state):
            self.row_factor.set_gram(statistics.gram)
        if self.state.loss_kernel != GRAM:
            self.row_factor.component_sums[:] = statistics.component_sums
        partitions[0] = terms.reshape(partitions.shape[1:])
        partitions[1:] = 0

    cdef view_partial_statistics(self):
        """Return a writable view, (partition_count, 1 or 2, panel_count, PANEL_ROWS, rank)."""
        cdef const FactorView* factor = self.state.column_factor
        leading_shape = self.state.statistics_partition_count, -1, factor.panel_count
        if self.state.uses_sparse_pass:
            panels = self.partial_statistics.reshape(*leading_shape, PANEL_ROWS, factor.padded_rank)
            return panels[..., :factor.rank]
        return self.partial_statistics.reshape(*leading_shape, factor.rank, PANEL_ROWS).swapaxes(3, 4)

    cdef UpdateResult apply_update(self, Factor factor, UpdateSpec update) except *:
        cdef UpdateResult result
        if min(update.source_buffer, update.target_buffer, update.previous_buffer) < 0:
            raise ValueError(f"Buffer indices must be non-negative, got {convert_update_to_python(update)}.")
        factor.reserve_buffers(1 + max(
            update.source_buffer, update.target_buffer, update.previous_buffer, update.numerator_buffer,
            RUNNING_DENOMINATOR_BUFFER if update.rule == ONLINE_MULTIPLICATIVE else 0,
        ))
        cdef EngineState* state = self.begin_computation(1, 1)
        with nogil:
            result = update_factor(state, &factor.view, update)
        self.interrupt_handler.raise_pending_error()
        return result


cdef UpdateResult update_remote_rows(EngineState* state, UpdateSpec update) noexcept with gil:
    """The virtual call through which the iteration loops reach rows that this process does not hold."""
    cdef FactorizationEngine engine = <FactorizationEngine>state.remote_engine
    if state.team.is_stopped:
        return UpdateResult(0, 0, 0)
    try:
        column_factor = engine.column_factor.get_values(buffer=state.column_factor.reduced_buffer)
        result = engine.remote_rows.update_row_factor(convert_update_to_python(update), column_factor)
        if update.accumulate_statistics:
            engine.set_statistics(result.statistics)
        return UpdateResult(result.objective, result.kkt_violation, result.data_norm)
    except BaseException as error:
        stop_with_error(&state.team, error)
        return UpdateResult(0, 0, 0)
