/* What the parallel region needs of the compiler and the operating system: atomics, clocks and OpenMP. */
#include <time.h>
#ifdef _WIN32
#include <process.h>
__declspec(dllimport) int __stdcall SwitchToThread(void);  /* <windows.h> would define common names */
#define yield_thread() SwitchToThread()
#define get_process_id() _getpid()
#else
#include <sched.h>
#include <unistd.h>
#define yield_thread() sched_yield()
#define get_process_id() getpid()
#endif

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 0
#endif

#define load_atomically(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define exchange_atomically(address, value) __atomic_exchange_n(address, value, __ATOMIC_ACQ_REL)
#define fetch_and_add(address, value) __atomic_fetch_add(address, value, __ATOMIC_ACQ_REL)
#define compare_and_swap(address, expected, value) __sync_bool_compare_and_swap(address, expected, value)

#if defined(__x86_64__)
#define pause_cpu() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define pause_cpu() __asm__ volatile("isb")
#else
#define pause_cpu() ((void)0)
#endif

static inline double get_wall_time(void) {
    struct timespec now;
#ifdef CLOCK_MONOTONIC
    clock_gettime(CLOCK_MONOTONIC, &now);
#else
    timespec_get(&now, TIME_UTC);
#endif
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* This thread's CPU time in seconds, where the system reports it. Unlike the wall time, it is a system call. */
static inline double get_thread_cpu_time(void) {
#ifdef CLOCK_THREAD_CPUTIME_ID
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
#else
    return get_wall_time();
#endif
}
