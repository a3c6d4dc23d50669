# What the threads of one computation share: their count, and a flag that interrupts them.

cdef const double POLL_INTERVAL_SECONDS = 0.05  # responsive to Ctrl-C, yet rarely takes the GIL

cdef struct ThreadTeam:
    int thread_count  # threads that run tasks; call `attach_team` after raising it
    int max_thread_count  # what the user allows
    bint is_stopped  # tasks return early, and the caller raises the handler's error
    double next_poll_time
    Py_ssize_t iteration_count  # passed to the iteration callback
    PyObject* interrupt_handler
    ThreadPool* pool  # NULL while thread_count is 1


@cython.final
@cython.internal
cdef class InterruptHandler:
    """Holds the iteration callback, and carries an exception out of a nogil computation."""

    cdef object iteration_callback, error

    cdef void raise_pending_error(self) except *:
        error, self.error = self.error, None
        if error is not None:
            raise error


cdef ThreadTeam make_thread_team(int thread_count, InterruptHandler handler) except *:
    """The caller keeps `handler` alive, and calls its `raise_pending_error` after each computation."""
    cdef ThreadTeam team = ThreadTeam(
        thread_count=thread_count, max_thread_count=thread_count, is_stopped=False,
        next_poll_time=get_wall_time() + POLL_INTERVAL_SECONDS, iteration_count=0,
        interrupt_handler=<PyObject*>handler, pool=NULL,
    )
    attach_team(&team)
    return team


cdef void attach_team(ThreadTeam* team) except *:
    """Prepare `team` for a computation on the calling thread."""
    team.is_stopped = False
    if team.thread_count > 1:
        team.pool = get_thread_pool()
        reserve_workers(team.pool, team.thread_count)


cdef void stop_with_error(ThreadTeam* team, error) noexcept:
    (<InterruptHandler>team.interrupt_handler).error = error
    team.is_stopped = True


cdef void run_interrupt_handler(ThreadTeam* team) noexcept with gil:
    cdef InterruptHandler handler = <InterruptHandler>team.interrupt_handler
    cdef uint64_t float_mode = get_float_mode()
    set_float_mode(float_mode & ~<uint64_t>FLUSH_TO_ZERO)
    try:
        PyErr_CheckSignals()
        if handler.iteration_callback is not None:
            handler.iteration_callback(team.iteration_count)
    except BaseException as error:
        stop_with_error(team, error)
    set_float_mode(float_mode)


cdef bint poll_interrupts(ThreadTeam* team, int thread_index) noexcept nogil:
    """Return whether the task must stop. Only thread 0, the caller's, can handle signals."""
    if thread_index == 0 and not team.is_stopped and get_wall_time() > team.next_poll_time:
        run_interrupt_handler(team)
        team.next_poll_time = get_wall_time() + POLL_INTERVAL_SECONDS
    return team.is_stopped
