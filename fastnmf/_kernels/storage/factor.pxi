# A factor with one row for each sample (W) or for each feature (H^T), stored as panels.

cdef enum:
    MAX_BUFFERS = 3
    # ONLINE_MULTIPLICATIVE keeps its running sums in the buffers that other rules use for iterates.
    RUNNING_NUMERATOR_BUFFER = 1
    RUNNING_DENOMINATOR_BUFFER = 2
    MIN_GRAM_ROWS_PER_COMPONENT = 32  # in a partition, which keeps the sum of the partial Gram matrices cheap

cdef struct FactorView:
    Py_ssize_t row_count, rank, panel_count
    Py_ssize_t padded_rank  # rounded up to whole vectors
    real* buffers[MAX_BUFFERS]  # iterates, each [panel_count, rank, PANEL_ROWS], zero after the last row
    real l1_penalty, l2_penalty
    real zero_threshold  # multiplicative updates set smaller entries to 0
    Py_ssize_t fixed_component_count  # leading components that are never updated
    # What an update of the other factor reads. All of it describes the iterate F in `reduced_buffer`.
    int reduced_buffer
    real* gram_off_diagonal  # F^T F with a zero diagonal, [rank, rank]; GRAM kernel only
    real* gram_diagonal  # [rank]; GRAM kernel only
    real* component_sums  # [rank]; the other kernels
    real* row_major  # [row_count, padded_rank]; NULL unless the sparse pass reads it


cdef inline real* get_panel(const FactorView* factor, int buffer, Py_ssize_t panel_index) noexcept nogil:
    return factor.buffers[buffer] + panel_index * factor.rank * PANEL_ROWS


cdef void copy_iterate(
    ThreadTeam* team, FactorView* factor, int target_buffer, int source_buffer
) noexcept nogil:
    cdef PanelJob job
    job.panels = factor.buffers[target_buffer]
    job.rank = factor.rank
    job.array = ArrayView(<const char*>factor.buffers[source_buffer], REAL_TYPE, 0, 0, REAL_BYTES, 1)
    run_ranges(
        team, copy_panels, &job, factor.panel_count,
        count_range_partitions(factor.panel_count, factor.row_count * factor.rank),
    )


@cython.final
cdef class Factor:
    """A (row_count, rank) factor, initially zero.

    Methods act on the current iterate, which is buffer 0. They use up to `thread_count` threads, which
    changes no result.
    """

    cdef FactorView view
    cdef int thread_count
    cdef list buffers
    cdef object gram_off_diagonal, gram_diagonal, row_major
    cdef readonly object component_sums

    def __init__(
        self, Py_ssize_t row_count, Py_ssize_t rank, *, double zero_threshold=0,
        Py_ssize_t fixed_component_count=0, int thread_count=1,
    ):
        self.thread_count = thread_count
        cdef FactorView* view = &self.view
        view.row_count = row_count
        view.rank = rank
        view.panel_count = ceil_div(row_count, PANEL_ROWS)
        view.padded_rank = round_up(rank, LANES)
        view.zero_threshold = zero_threshold
        view.fixed_component_count = fixed_component_count
        self.buffers = []
        self.reserve_buffers(1)
        self.gram_off_diagonal = np.zeros((rank, rank), REAL_DTYPE)
        self.gram_diagonal = np.zeros(rank, REAL_DTYPE)
        self.component_sums = np.zeros(rank, REAL_DTYPE)
        view.gram_off_diagonal = <real*>get_address(self.gram_off_diagonal)
        view.gram_diagonal = <real*>get_address(self.gram_diagonal)
        view.component_sums = <real*>get_address(self.component_sums)

    @property
    def shape(self):
        return self.view.row_count, self.view.rank

    @property
    def buffer_count(self):
        return len(self.buffers)

    @property
    def panels(self):
        """A writable view, (panel_count, rank, PANEL_ROWS), zero-padded."""
        return self.buffers[0]

    @property
    def penalties(self):
        """(l1, l2): the objective gains l1 * sum(F) + l2 / 2 * sum(F^2)."""
        return self.view.l1_penalty, self.view.l2_penalty

    @penalties.setter
    def penalties(self, strengths):
        self.view.l1_penalty, self.view.l2_penalty = strengths

    def set_values(self, values, double scale=1, *, int buffer=0):
        """Set the factor to `scale` * `values`, an aligned (row_count, rank) array."""
        self.pack_buffer(buffer, values, scale)

    def set_panels(self, panels):
        """Set the factor to the `panels` of another one of the same shape, in any precision."""
        self.copy_to_buffer(0, panels)

    def get_values(
        self, dtype=None, component_scales=None, double scale=1, *, int buffer=0, bint transposed=False
    ):
        """Return factor * `component_scales` * `scale` or its transpose, by default in REAL_DTYPE."""
        cdef PanelJob job = self.make_job(buffer)
        cdef int partition_count = self.count_partitions()
        shape = self.shape[::-1] if transposed else self.shape
        values = np.empty(shape, REAL_DTYPE if dtype is None else dtype)
        if values.dtype not in STORAGE_DTYPES[:2]:
            raise ValueError(f"dtype must be float32 or float64, got {values.dtype}.")
        scales = np.empty((PANEL_ROWS, job.rank))
        scales[:] = 1 if component_scales is None else component_scales
        job.array = make_array_view(values, scale)
        job.operand = get_address(scales)
        if transposed:
            self.run_job(unpack_components, &job, partition_count)
        else:
            workspace = allocate_aligned(partition_count * job.rank * PANEL_ROWS)
            job.workspace = <real*>get_address(workspace)
            self.run_job(unpack_rows, &job, partition_count)
        return values

    def set_running_sums(self, numerator, denominator):
        """Set the state of ONLINE_MULTIPLICATIVE from two (row_count, rank) arrays."""
        self.pack_buffer(RUNNING_NUMERATOR_BUFFER, numerator, 1)
        self.pack_buffer(RUNNING_DENOMINATOR_BUFFER, denominator, 1)

    def get_running_sums(self):
        """Return the state of ONLINE_MULTIPLICATIVE: (numerator, denominator)."""
        numerator = self.get_values(buffer=RUNNING_NUMERATOR_BUFFER)
        return numerator, self.get_values(buffer=RUNNING_DENOMINATOR_BUFFER)

    def copy(self):
        """Return a new factor with the same values, and without penalties."""
        cdef Factor result = Factor(self.view.row_count, self.view.rank, thread_count=self.thread_count)
        result.copy_to_buffer(0, self.buffers[0])
        return result

    def scale_components(self, scales):
        """Multiply each component by its entry of `scales`, (rank,)."""
        cdef PanelJob job = self.make_job(0)
        scales = np.array(np.broadcast_to(scales, job.rank), REAL_DTYPE)
        job.operand = get_address(scales)
        self.run_job(scale_panel_components, &job, self.count_partitions())

    def square_entries(self):
        """Replace each entry by its square."""
        cdef PanelJob job = self.make_job(0)
        self.run_job(square_panels, &job, self.count_partitions())

    def multiply(self, matrix):
        """Return the new factor F @ `matrix`, for a (rank, new_rank) array."""
        cdef PanelJob job = self.make_job(0)
        matrix = np.require(matrix, REAL_DTYPE, ["C", "A"])
        if matrix.ndim != 2 or len(matrix) != job.rank:
            raise ValueError(f"matrix must be 2-D with {job.rank} rows, but its shape is {matrix.shape}.")
        cdef Factor result = Factor(job.row_count, matrix.shape[1], thread_count=self.thread_count)
        job.operand = get_address(matrix)
        job.out = result.view.buffers[0]
        job.out_rank = result.view.rank
        self.run_job(multiply_panels, &job, self.count_partitions())
        return result

    def compute_gram(self):
        """Return F^T F in float64."""
        cdef PanelJob job = self.make_job(0)
        cdef int partition_count = max(
            1, min(self.count_partitions(), job.row_count // (MIN_GRAM_ROWS_PER_COMPONENT * job.rank))
        )
        partial_grams = np.zeros((partition_count, job.rank, self.view.padded_rank), REAL_DTYPE)
        job.out = get_address(partial_grams)
        job.out_rank = self.view.padded_rank
        self.run_job(accumulate_panel_gram, &job, partition_count)
        gram = partial_grams.sum(axis=0, dtype=np.float64)[:, :job.rank]
        return np.where(np.tri(job.rank, dtype=bool), gram, gram.T)

    def compute_moments(self):
        """Return each component's sum and sum of squares: (2, rank)."""
        summary = self.summarize().sum(axis=0)
        return np.array([summary[SUM_ROW], summary[POSITIVE_SQUARES_ROW] + summary[NEGATIVE_SQUARES_ROW]])

    def compute_signed_squares(self):
        """Return the squared norms of the positive and of the negative part of each component: (2, rank)."""
        return self.summarize()[:, POSITIVE_SQUARES_ROW:NEGATIVE_SQUARES_ROW + 1].sum(axis=0)

    def compute_component_max(self):
        """Return each component's largest entry, or 0 if that is larger: (rank,)."""
        return self.summarize()[:, MAX_ROW].max(axis=0)

    def replicate_iterate(self, int buffer_count):
        """Copy the current iterate to the first `buffer_count` buffers, to join a solver that is running."""
        self.reserve_buffers(buffer_count)
        for buffer in range(1, buffer_count):
            self.copy_to_buffer(buffer, self.buffers[0])

    cpdef select_iterate(self, int buffer):
        """Make `buffer` the current iterate, and free the other buffers."""
        self.buffers = [self.buffers[buffer]]
        self.view.buffers[0] = <real*>get_address(self.buffers[0])
        self.view.reduced_buffer = 0

    cdef void reserve_buffers(self, int buffer_count) except *:
        cdef FactorView* view = &self.view
        if buffer_count > MAX_BUFFERS:
            raise ValueError(f"A factor has at most {MAX_BUFFERS} buffers, not {buffer_count}.")
        for buffer in range(len(self.buffers), buffer_count):
            values = allocate_aligned_zeros(view.panel_count * view.rank * PANEL_ROWS, self.thread_count)
            self.buffers.append(values.reshape(view.panel_count, view.rank, PANEL_ROWS))
            view.buffers[buffer] = <real*>get_address(values)

    cdef void reserve_row_major(self) except *:
        if self.row_major is None:
            self.row_major = allocate_aligned_zeros(
                self.view.panel_count * PANEL_ROWS * self.view.padded_rank, self.thread_count
            )
            self.view.row_major = <real*>get_address(self.row_major)

    cdef PanelJob make_job(self, int buffer) except *:
        cdef PanelJob job
        memset(&job, 0, sizeof(job))
        job.panels = <real*>get_address(self.buffers[buffer])
        job.row_count = self.view.row_count
        job.rank = self.view.rank
        return job

    cdef int count_partitions(self) noexcept:
        return count_range_partitions(self.view.panel_count, self.view.row_count * self.view.rank)

    cdef void run_job(self, RangeTask task, PanelJob* job, int partition_count) except *:
        run_ranges_without_gil(self.thread_count, task, job, self.view.panel_count, partition_count)

    cdef summarize(self):
        """Return the summary of each partition: (partition_count, SUMMARY_ROWS, rank)."""
        cdef PanelJob job = self.make_job(0)
        summaries = np.zeros((self.count_partitions(), SUMMARY_ROWS, job.rank))
        job.out = get_address(summaries)
        self.run_job(summarize_panels, &job, len(summaries))
        return summaries

    cdef void pack_buffer(self, int buffer, values, double scale) except *:
        if values.shape != self.shape:
            raise ValueError(f"Expected a factor of shape {self.shape}, got {values.shape}.")
        self.reserve_buffers(buffer + 1)
        cdef PanelJob job = self.make_job(buffer)
        job.array = make_array_view(values, scale)
        self.run_job(pack_panels, &job, self.count_partitions())

    cdef void copy_to_buffer(self, int buffer, panels) except *:
        if panels.shape != self.buffers[0].shape:
            raise ValueError(f"Expected panels of shape {self.buffers[0].shape}, got {panels.shape}.")
        panels = np.ascontiguousarray(panels)
        cdef PanelJob job = self.make_job(buffer)
        job.array = make_array_view(panels, 1)
        self.run_job(copy_panels, &job, self.count_partitions())

    cdef get_gram(self):
        return self.gram_off_diagonal + np.diag(self.gram_diagonal)

    cdef void set_gram(self, gram) except *:
        self.gram_off_diagonal[:] = gram
        self.gram_diagonal[:] = gram.diagonal()
        np.fill_diagonal(self.gram_off_diagonal, 0)
