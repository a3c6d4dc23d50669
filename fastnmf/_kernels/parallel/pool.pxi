# The threads of one calling thread. Concurrent fits have separate pools, as they have separate OpenMP teams.
# All compiled modules share the pool through a capsule, so its layout must not depend on the target.

cdef struct ThreadPool:
    long process_id  # of the process in which the workers exist
    bint uses_openmp, uses_guard
    bint is_running  # a region that an interrupt handler starts inside another one runs serially
    int thread_count  # the caller and its workers, or the size of the last OpenMP team
    Worker* first_worker
    Worker* last_worker
    OversubscriptionGuard guard
    double parallel_seconds


cdef void destroy_thread_pool(capsule) noexcept:
    cdef ThreadPool* pool = <ThreadPool*>PyCapsule_GetPointer(capsule, "fastnmf.ThreadPool")
    if pool.process_id == get_process_id():
        terminate_workers(pool.first_worker)
    free(pool)


cdef ThreadPool* get_thread_pool() except NULL:
    """Return the calling thread's pool, which lives until that thread ends."""
    cdef ThreadPool* pool
    capsule = getattr(threads.thread_local, "pool", None)
    if capsule is not None:
        return <ThreadPool*>PyCapsule_GetPointer(capsule, "fastnmf.ThreadPool")
    pool = <ThreadPool*>calloc(1, sizeof(ThreadPool))
    if pool == NULL:
        raise MemoryError
    threads.thread_local.pool = PyCapsule_New(
        pool, "fastnmf.ThreadPool", <PyCapsule_Destructor>destroy_thread_pool
    )
    pool.process_id = get_process_id()
    pool.uses_openmp = HAS_OPENMP and threads.allows_openmp
    pool.uses_guard = threads.guards_oversubscription
    pool.thread_count = 1
    return pool


cdef void reserve_workers(ThreadPool* pool, int thread_count) except *:
    """Grow the pool to `thread_count` threads. If the system refuses some, the others run their tasks."""
    cdef Worker* worker
    if pool.uses_openmp or pool.is_running or pool.thread_count >= thread_count:
        return
    with threads.unpin_thread():  # a new thread inherits its creator's affinity
        while pool.thread_count < thread_count:
            worker = start_worker(pool.thread_count)
            if worker == NULL:
                break
            if pool.last_worker == NULL:
                pool.first_worker = worker
            else:
                pool.last_worker.next = worker
            pool.last_worker = worker
            pool.thread_count += 1


def get_parallel_seconds():
    """Return the wall time that the calling thread has spent in regions of several tasks and threads."""
    return get_thread_pool().parallel_seconds


def get_openmp_thread_count():
    """Return the number of threads that OpenMP would use now, or 0 in a build without OpenMP."""
    return omp_get_max_threads()
