# The Python interface to the activation solver, and the norms of its result.

@cython.final
cdef class ActivationSolver(Engine):
    """Solves each row of `row_factor` independently, for a fixed `column_factor`.

    The arguments are those of FactorizationEngine. `loss.prior`, if its mean is positive, applies to every
    row that has an observed entry. Otherwise a row with missing entries and few observed ones gets a prior of
    its own.
    """

    cdef ActivationJob job

    def __init__(
        self, Matrix matrix not None, Factor row_factor not None, Factor column_factor not None, loss, *,
        int thread_count=1, permutations=None, iteration_callback=None,
    ):
        cdef ActivationJob* job = &self.job
        cdef Matrix unmasked = Matrix.__new__(Matrix)
        unmasked.view = matrix.view
        unmasked.arrays = [matrix]
        unmasked.view.has_missing = False
        # Rows without NaN then keep the plain kernel, and the passes find the NaN in the others.
        if matrix.view.has_missing and not is_weighted(&unmasked.view):
            matrix = unmasked
            job.has_unmasked_nan = True
        loss_kernel = core_types.LossKernel.ELEMENTWISE if is_weighted(&matrix.view) else None
        self.initialize(
            matrix, row_factor, column_factor, loss, loss_kernel, thread_count, permutations,
            iteration_callback, True,
        )
        self.state.prior.strength = 0
        job.state = &self.state
        job.prior = Prior(loss.prior.strength, loss.prior.mean)
        job.uses_row_priors = loss.prior.mean == 0
        job.is_quadratic = self.state.evaluate_loss_panel == evaluate_frobenius_panel
        job.is_kullback_leibler = self.state.evaluate_loss_panel == evaluate_kl_panel
        cdef RowBlock block
        job.thread_memory_size = assign_block_memory(&block, job.state, NULL)
        cdef Py_ssize_t geometry_size = assign_geometry_memory(job, NULL)
        # Most of it is for the Hessians, which many solves never touch, so it is not zeroed.
        self.allocations.append(
            allocate_aligned(geometry_size + self.state.team.thread_count * job.thread_memory_size)
        )
        job.thread_memory = <real*>get_address(self.allocations[-1]) + geometry_size
        assign_geometry_memory(job, job.thread_memory - geometry_size)

    def solve(self, Py_ssize_t max_iter, double tol, *, bint warm_start=False):
        """Return an ActivationResult. With `warm_start`, each row descends from its current value."""
        cdef ActivationJob* job = &self.job
        cdef Py_ssize_t index, iteration_count = 0, unconverged_count = 0
        cdef double loss = 0, data_norm = 0
        job.warm_start = warm_start
        job.block_results = <BlockResult*>self.allocate(self.count_blocks() * sizeof(BlockResult))
        job.panel_sums = <double*>self.allocate(2 * self.state.row_factor.panel_count * sizeof(double))
        self.run_blocks(compute_geometry, solve_activation_block, max_iter, tol)
        for index in range(self.count_blocks()):
            iteration_count = max(iteration_count, job.block_results[index].iteration_count)
            unconverged_count += job.block_results[index].unconverged_count
        for index in range(self.state.row_factor.panel_count):
            loss += job.panel_sums[2 * index]
            data_norm += job.panel_sums[2 * index + 1]
        return core_types.ActivationResult(iteration_count, unconverged_count, loss, data_norm)

    def run_stable_recurrence(self, Py_ssize_t max_iter, double tol):
        """Set the rows by the first-order method that stored models depend on. tol=0 takes `max_iter`
        steps."""
        if self.job.has_unmasked_nan or is_weighted(self.state.matrix) or any(self.row_factor.penalties):
            raise ValueError("The stable recurrence supports no weights, missing entries or penalties.")
        self.run_blocks(prepare_stable_recurrence, run_stable_block, max_iter, tol)

    cdef int count_blocks(self) noexcept:
        return ceil_div(self.state.row_factor.panel_count, self.state.block_panels)

    cdef void run_blocks(self, Task prepare, Task solve_block, Py_ssize_t max_iter, double tol) except *:
        cdef ActivationJob* job = &self.job
        cdef int block_count = self.count_blocks()
        if max_iter < 1:
            raise ValueError(f"max_iter must be at least 1, got {max_iter}.")
        job.max_iter = max_iter
        job.tol = tol
        job.relative_tolerance = ROW_TOLERANCE_SCALE * tol
        job.exact_fit_fraction = max(EXACT_FIT_EPSILONS * EPSILON, EXACT_FIT_SCALE * tol * tol)
        self.begin_computation(1, 1)
        with nogil:
            run_tasks(&job.state.team, prepare, job, 1)
            run_tasks(&job.state.team, solve_block, job, block_count)
        self.interrupt_handler.raise_pending_error()


cdef struct NormJob:
    const FactorView* activations  # in
    const int64_t* sequence_starts  # in: [sequence_count + 1]
    double* norms  # out: [sequence_count, rank]


cdef void compute_sequence_norms(void* job_address, int sequence_index, int thread_index) noexcept nogil:
    cdef const NormJob* job = <NormJob*>job_address
    cdef Py_ssize_t component, row, rank = job.activations.rank
    cdef double value, sum_of_squares
    for component in range(rank):
        sum_of_squares = 0
        for row in range(job.sequence_starts[sequence_index], job.sequence_starts[sequence_index + 1]):
            value = get_row(job.activations.buffers[0], rank, row)[component * PANEL_ROWS]
            sum_of_squares += value * value
        job.norms[sequence_index * rank + component] = sqrt(sum_of_squares)


def compute_activation_norms(Factor activations not None, lengths, int thread_count):
    """Return each component's Euclidean norm over each run of consecutive rows: (len(lengths), rank)."""
    sequence_starts = np.cumsum([0, *lengths], dtype=np.int64)
    if min(lengths) < 0 or sequence_starts[-1] != activations.view.row_count:
        raise ValueError(f"lengths must be non-negative and sum to {activations.view.row_count} rows.")
    norms = np.empty((len(lengths), activations.view.rank))
    cdef NormJob job = NormJob(
        &activations.view, <const int64_t*>get_address(sequence_starts), <double*>get_address(norms)
    )
    cdef InterruptHandler interrupt_handler = InterruptHandler()
    cdef ThreadTeam team = make_thread_team(thread_count, interrupt_handler)
    cdef int sequence_count = len(lengths)
    with nogil:
        run_tasks(&team, compute_sequence_norms, &job, sequence_count)
    return norms
