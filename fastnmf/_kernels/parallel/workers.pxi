# Worker threads for builds without OpenMP, and for forked children, where GNU OpenMP would deadlock.
# Each worker has a mailbox. The owner revokes work that a worker has not started, so a worker that is asleep
# or has no core delays nothing.

cdef extern from "parallel/platform.h" nogil:
    const bint HAS_OPENMP
    int omp_get_max_threads()
    int64_t load_atomically(int64_t* address)
    int64_t exchange_atomically(int64_t* address, int64_t value)
    int64_t fetch_and_add(int64_t* address, int64_t value)
    bint compare_and_swap(int64_t* address, int64_t expected, int64_t value)
    void pause_cpu()
    void yield_thread()
    long get_process_id()
    double get_wall_time()
    double get_thread_cpu_time()

cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock lock)
    int PyThread_acquire_lock(PyThread_type_lock lock, int wait)
    void PyThread_release_lock(PyThread_type_lock lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)

cdef const double SPIN_SECONDS = 2e-3  # longer than the Python code between two parallel regions of a fit

cdef enum:
    PAUSES_PER_YIELD = 128  # a few microseconds

cdef enum:  # states of a mailbox
    WORKER_IDLE  # the worker spins
    WORKER_SLEEPING  # the worker waits on `wake_lock`
    WORK_POSTED
    WORK_RUNNING
    WORK_AWAITED  # running, and the owner waits on `completion_lock`
    WORKER_TERMINATED  # the worker frees itself

ctypedef void (*WorkFunction)(void* argument, int thread_index) noexcept nogil

cdef struct Worker:
    int64_t state  # atomic
    WorkFunction function  # written by the owner before it posts
    void* argument
    int thread_index
    PyThread_type_lock wake_lock, completion_lock  # binary semaphores: held, except to signal
    Worker* next
    char[2 * CACHE_LINE_BYTES] padding  # keeps the next allocation off the cache lines of the mailbox


cdef void wait_for_state_change(
    Worker* worker, int64_t state, int64_t blocked_state, PyThread_type_lock lock
) noexcept nogil:
    """Spin while the mailbox is in `state`. After SPIN_SECONDS, enter `blocked_state` and wait on `lock`."""
    cdef double deadline = 0
    cdef int64_t pause_count = 0
    while load_atomically(&worker.state) == state:
        pause_cpu()
        pause_count += 1
        if pause_count % PAUSES_PER_YIELD:
            continue
        if deadline == 0:
            deadline = get_wall_time() + SPIN_SECONDS
        elif get_wall_time() > deadline:
            if compare_and_swap(&worker.state, state, blocked_state):
                PyThread_acquire_lock(lock, True)
            return
        yield_thread()


cdef void run_worker(void* worker_address) noexcept nogil:
    cdef Worker* worker = <Worker*>worker_address
    while True:
        wait_for_state_change(worker, WORKER_IDLE, WORKER_SLEEPING, worker.wake_lock)
        if compare_and_swap(&worker.state, WORK_POSTED, WORK_RUNNING):
            worker.function(worker.argument, worker.thread_index)
            if exchange_atomically(&worker.state, WORKER_IDLE) == WORK_AWAITED:
                PyThread_release_lock(worker.completion_lock)
        elif load_atomically(&worker.state) == WORKER_TERMINATED:
            free_worker(worker)
            return


cdef void free_worker(Worker* worker) noexcept nogil:
    if worker.wake_lock != NULL:
        PyThread_free_lock(worker.wake_lock)
    if worker.completion_lock != NULL:
        PyThread_free_lock(worker.completion_lock)
    free(worker)


cdef Worker* start_worker(int thread_index) noexcept:
    """Return a new worker, or NULL if the system has no memory or thread for it."""
    cdef Worker* worker = <Worker*>calloc(1, sizeof(Worker))
    if worker == NULL:
        return NULL
    worker.thread_index = thread_index
    worker.wake_lock = PyThread_allocate_lock()
    worker.completion_lock = PyThread_allocate_lock()
    if worker.wake_lock != NULL and worker.completion_lock != NULL:
        PyThread_acquire_lock(worker.wake_lock, True)
        PyThread_acquire_lock(worker.completion_lock, True)
        if PyThread_start_new_thread(run_worker, worker) != <unsigned long>-1:
            return worker
    free_worker(worker)
    return NULL


cdef inline void signal_worker(Worker* worker, int64_t state) noexcept nogil:
    if exchange_atomically(&worker.state, state) == WORKER_SLEEPING:
        PyThread_release_lock(worker.wake_lock)


cdef void terminate_workers(Worker* worker) noexcept nogil:
    """End the idle workers of the list that starts at `worker`."""
    cdef Worker* next_worker
    while worker != NULL:
        next_worker = worker.next
        signal_worker(worker, WORKER_TERMINATED)
        worker = next_worker


cdef void run_on_workers(
    Worker* first_worker,  # a list in order of thread_index, from 1 on
    int thread_count,
    WorkFunction function,
    void* argument,
) noexcept nogil:
    """Call function(argument, 0), and the same on each worker below `thread_count` that starts in time."""
    cdef Worker* worker = first_worker
    while worker != NULL and worker.thread_index < thread_count:
        worker.function = function
        worker.argument = argument
        signal_worker(worker, WORK_POSTED)
        worker = worker.next
    function(argument, 0)
    worker = first_worker
    while worker != NULL and worker.thread_index < thread_count:
        if not compare_and_swap(&worker.state, WORK_POSTED, WORKER_IDLE):
            wait_for_state_change(worker, WORK_RUNNING, WORK_AWAITED, worker.completion_lock)
        worker = worker.next
