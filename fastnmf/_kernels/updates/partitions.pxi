# Splits the panels of a factor into partitions of equal cost, and a partition into blocks.

cdef enum:
    # The fixed cost of a sparse row, in stored entries, is SPARSE_ROW_COST + rank: the update is quadratic in
    # it.
    SPARSE_ROW_COST = 16

cdef struct FactorUpdateJob:
    EngineState* state
    FactorView* factor
    const UpdateSpec* update
    int partition_count


cdef Py_ssize_t find_partition_start(const FactorUpdateJob* job, Py_ssize_t partition_index) noexcept nogil:
    """Return the first panel of a partition. Partitions of sparse rows have equal cost, not equal size."""
    cdef const EngineState* state = job.state
    cdef const int64_t* indptr = state.matrix.indptr
    cdef Py_ssize_t middle, row, low = 0, high = job.factor.panel_count, row_count = job.factor.row_count
    cdef Py_ssize_t row_cost = SPARSE_ROW_COST + job.factor.rank
    if not state.uses_sparse_pass or job.factor != state.row_factor or partition_index == job.partition_count:
        return job.factor.panel_count * partition_index // job.partition_count
    cdef double total_cost = indptr[row_count] + row_cost * row_count
    cdef double preceding_cost = total_cost * partition_index / job.partition_count
    while low < high:
        middle = (low + high) // 2
        row = min(middle * PANEL_ROWS + PANEL_ROWS // 2, row_count)  # a panel goes with its central row
        if indptr[row] + row_cost * row < preceding_cost:
            low = middle + 1
        else:
            high = middle
    return low


cdef bint begin_next_block(
    const FactorUpdateJob* job,
    ThreadWorkspace* workspace,  # out: the block
    Py_ssize_t* panel_index,     # in, out: advanced past the block
    Py_ssize_t end_panel,
) noexcept nogil:
    """Return False if the partition has no more panels, or the task must stop."""
    if panel_index[0] >= end_panel or poll_interrupts(&job.state.team, workspace.thread_index):
        return False
    cdef Py_ssize_t block_panels = get_next_tile_size(end_panel - panel_index[0], job.state.block_panels)
    cdef Py_ssize_t first_row = panel_index[0] * PANEL_ROWS
    begin_block(workspace, first_row, min(block_panels * PANEL_ROWS, job.factor.row_count - first_row))
    panel_index[0] += block_panels
    return True
