# The library's one parallel region. Threads take tasks from a shared counter, on OpenMP or on the workers.

# Runs task `task_index` of a job. `thread_index` is below the team's `thread_count`, and 0 is the caller's.
ctypedef void (*Task)(void* job, int task_index, int thread_index) noexcept nogil

cdef struct TaskQueue:
    Task task
    void* job
    int task_count
    bint measures_cpu_time
    int64_t next_task_index  # atomic
    int64_t busy_nanoseconds  # atomic: the CPU time of all tasks, if `measures_cpu_time`


cdef void drain_task_queue(void* queue_address, int thread_index) noexcept nogil:
    """Run tasks until none is left. Subnormal numbers are flushed to zero: multiplicative updates produce
    many, and each costs about a hundred cycles."""
    cdef TaskQueue* queue = <TaskQueue*>queue_address
    cdef int64_t task_index = fetch_and_add(&queue.next_task_index, 1)
    if task_index >= queue.task_count:
        return
    cdef double start_time = get_thread_cpu_time() if queue.measures_cpu_time else 0
    cdef uint64_t float_mode = get_float_mode()
    set_float_mode(float_mode | FLUSH_TO_ZERO)
    while task_index < queue.task_count:
        queue.task(queue.job, task_index, thread_index)
        task_index = fetch_and_add(&queue.next_task_index, 1)
    set_float_mode(float_mode)
    if queue.measures_cpu_time:
        fetch_and_add(&queue.busy_nanoseconds, <int64_t>(1e9 * (get_thread_cpu_time() - start_time)))


cdef void run_on_openmp(const ThreadTeam* team, TaskQueue* queue) noexcept nogil:
    """GNU OpenMP ends and restarts threads when the team's size changes, so keep a larger allowed size."""
    cdef ThreadPool* pool = team.pool
    if not team.thread_count <= pool.thread_count <= team.max_thread_count:
        pool.thread_count = team.thread_count
    with parallel(num_threads=pool.thread_count):
        if threadid() < team.thread_count:
            drain_task_queue(queue, threadid())


cdef void run_tasks(ThreadTeam* team, Task task, void* job, int task_count) noexcept nogil:
    """Call task(job, task_index, thread_index) for each task_index in range(task_count), in any order."""
    cdef TaskQueue queue = TaskQueue(
        task=task, job=job, task_count=task_count, measures_cpu_time=False, next_task_index=0,
        busy_nanoseconds=0,
    )
    cdef ThreadPool* pool = team.pool
    if team.thread_count <= 1 or task_count <= 1 or pool.is_running:
        drain_task_queue(&queue, 0)
        return
    cdef double start_time = get_wall_time()
    if start_time < pool.guard.serial_deadline:
        drain_task_queue(&queue, 0)
        pool.parallel_seconds += get_wall_time() - start_time
        return
    queue.measures_cpu_time = start_time < pool.guard.measurement_deadline
    pool.is_running = True
    if pool.uses_openmp:
        run_on_openmp(team, &queue)
    else:
        run_on_workers(pool.first_worker, min(team.thread_count, task_count), drain_task_queue, &queue)
    pool.is_running = False
    cdef double end_time = get_wall_time()
    pool.parallel_seconds += end_time - start_time
    if pool.uses_guard:
        record_parallel_overhead(&pool.guard, start_time, end_time, 1e-9 * queue.busy_nanoseconds)
