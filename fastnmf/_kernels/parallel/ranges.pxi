# Parallel loops over a range of items, for the memory-bound work between the passes over X.

cdef enum:
    MIN_RANGE_VALUES = 1 << 15  # in a partition: some microseconds of work, to amortize its scheduling
    MAX_RANGE_PARTITIONS = 256
    MIN_TASKS_PER_THREAD = 4  # balances the load of tasks of unequal duration

# Processes items [begin, end), which are partition `partition_index` of the job.
ctypedef void (*RangeTask)(void* job, Py_ssize_t begin, Py_ssize_t end, int partition_index) noexcept nogil

cdef struct RangeLoop:
    RangeTask task
    void* job
    Py_ssize_t item_count
    int partition_count


cdef inline int count_range_partitions(Py_ssize_t item_count, Py_ssize_t value_count) noexcept nogil:
    """The count is independent of the threads, and so are sums that are reduced in partition order."""
    return max(1, min(item_count, value_count // MIN_RANGE_VALUES, <Py_ssize_t>MAX_RANGE_PARTITIONS))


cdef void run_range_task(void* loop_address, int partition_index, int thread_index) noexcept nogil:
    """These tasks convert users' values, so they keep subnormal numbers. The caller restores the mode."""
    cdef const RangeLoop* loop = <RangeLoop*>loop_address
    set_float_mode(get_float_mode() & ~<uint64_t>FLUSH_TO_ZERO)
    loop.task(
        loop.job, loop.item_count * partition_index // loop.partition_count,
        loop.item_count * (partition_index + 1) // loop.partition_count, partition_index,
    )


cdef void run_ranges(
    ThreadTeam* team, RangeTask task, void* job, Py_ssize_t item_count, int partition_count
) noexcept nogil:
    """Split range(item_count) into `partition_count` equal partitions, and call `task` for each."""
    cdef RangeLoop loop = RangeLoop(task, job, item_count, partition_count)
    run_tasks(team, run_range_task, &loop, partition_count)


cdef void run_ranges_without_gil(
    int thread_count, RangeTask task, void* job, Py_ssize_t item_count, int partition_count
) except *:
    """`run_ranges` for a caller that holds the GIL and has no team."""
    cdef InterruptHandler interrupt_handler = InterruptHandler()
    cdef ThreadTeam team = make_thread_team(thread_count if partition_count > 1 else 1, interrupt_handler)
    with nogil:
        run_ranges(&team, task, job, item_count, partition_count)
    PyErr_CheckSignals()
