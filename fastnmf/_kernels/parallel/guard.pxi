# The guard against CPU oversubscription. A thread that loses its core delays the end of a parallel region by
# a whole time slice. When that recurs, the caller runs the tasks serially for a while. No result depends on
# the thread that runs a task.

cdef const double STALL_SECONDS = 5e-4  # below a scheduler's time slice, and above the latency of a wake-up
cdef const double MEASUREMENT_SECONDS = 0.25  # CPU times are read this long after a possible stall
cdef const double SERIAL_TIME_RATIO = 10  # so that probing for free cores wastes about a tenth of the time
cdef const double MAX_SERIAL_SECONDS = 0.1
# Old stalls expire: the overhead is capped, and a fast region subtracts its weighted gain and a constant.
cdef const double MAX_OVERHEAD_SECONDS = 0.01
cdef const double GAIN_WEIGHT = 2
cdef const double OVERHEAD_DECAY_SECONDS = 2e-5

cdef struct OversubscriptionGuard:
    double overhead_seconds  # what parallel regions have recently cost over serial execution
    double serial_deadline
    double measurement_deadline  # CPU times cost system calls, so a sequence of short regions skips them


cdef void record_parallel_overhead(
    OversubscriptionGuard* guard,
    double start_time,
    double end_time,
    double busy_seconds,  # the CPU time of the tasks; read only if start_time < measurement_deadline
) noexcept nogil:
    cdef double overhead = end_time - start_time - busy_seconds
    if start_time < guard.measurement_deadline:
        if overhead > STALL_SECONDS and guard.overhead_seconds > STALL_SECONDS:  # one stall is not evidence
            guard.serial_deadline = end_time + min(
                SERIAL_TIME_RATIO * (guard.overhead_seconds + overhead), MAX_SERIAL_SECONDS
            )
        if overhead <= 0:
            overhead = GAIN_WEIGHT * overhead - OVERHEAD_DECAY_SECONDS
        guard.overhead_seconds = min(max(0.0, guard.overhead_seconds + overhead), MAX_OVERHEAD_SECONDS)
    if end_time - start_time > STALL_SECONDS:
        guard.measurement_deadline = end_time + MEASUREMENT_SECONDS
