/* The parallel loop, on OpenMP. runtime/stall_guard.h decides when threads are worth using. */
#include "runtime/parallel.h"

#include <stdatomic.h>

#include "runtime/stall_guard.h"
#include "runtime/system.h"
#include "simd/float_mode.h"

#ifdef _OPENMP
#include <omp.h>
#define OPENMP(directive) _Pragma(#directive)
#else
#define OPENMP(directive)
#define omp_get_max_threads() 1
#define omp_get_num_procs() 1
#define omp_get_thread_num() 0
#define omp_in_parallel() 0
#endif

#define MAX_THREADS 256

/* Times are in nanoseconds. */
#define NANOSECONDS_PER_THREAD 2500.0 /* less work than this does not repay a fork and join */
/* Moving the last of a share's data to another core takes longer than waiting for its thread. */
#define NANOSECONDS_NOT_WORTH_TAKING 12000.0

static atomic_int requested_threads; /* 0 for the default */
static atomic_int usable_cpus;
static int cpu_quota;
static atomic_bool threads_forbidden, guard_disabled;

/* Whoever holds this flag owns the account and the shares. */
static atomic_flag in_use = ATOMIC_FLAG_INIT;
static fl_account account;
static struct {
    _Alignas(128) _Atomic int64_t next;
    int64_t end;
    int64_t tasks_done; /* by the thread that starts on this share */
    double busy_time;
} shares[MAX_THREADS];

static void count_usable_cpus(void) {
    int cpus = omp_get_num_procs();
    usable_cpus = cpu_quota > 0 && cpu_quota < cpus ? cpu_quota : cpus;
}

void fl_forbid_threads(void) { threads_forbidden = true; }
void fl_set_stall_guard(bool enabled) { guard_disabled = !enabled; }
void fl_set_num_threads(int count) { requested_threads = count; }

void fl_initialize_threads(int cpu_limit) {
    cpu_quota = cpu_limit;
    count_usable_cpus();
    fl_after_fork(fl_forbid_threads);
}

bool fl_has_openmp(void) {
#ifdef _OPENMP
    return true;
#else
    return false;
#endif
}

int fl_thread_limit(void) {
    if (threads_forbidden || !fl_has_openmp()) return 1;
    int count = requested_threads;
    if (count == 0) {
        /* This follows OMP_NUM_THREADS and threadpoolctl. */
        count = omp_get_max_threads();
        if (count > usable_cpus) count = usable_cpus;
    }
    return count < MAX_THREADS ? count : MAX_THREADS;
}

int fl_get_num_threads(void) {
    count_usable_cpus();
    return fl_thread_limit();
}

static void run_serially(int64_t count, fl_task *task, void *context) {
    for (int64_t index = 0; index < count; index++) task(context, index);
}

typedef struct {
    fl_task *task;
    void *context;
    int threads;
    int64_t reserved;    /* the last tasks of a share, which are left to its own thread */
    unsigned float_mode; /* the caller's, so that no result depends on which thread made it */
} parallel_loop;

static int64_t drain(const parallel_loop *loop, int share, int64_t left_over) {
    int64_t end = shares[share].end, done = 0;
    for (int64_t index;
         shares[share].next < end - left_over && (index = shares[share].next++) < end; done++)
        loop->task(loop->context, index);
    return done;
}

static void work(const parallel_loop *loop, int thread) {
    if (thread > 0 && !fl_scratch()) return; /* the others take this share */
    const unsigned own_mode = float_mode();
    set_float_mode(loop->float_mode);
    double start = fl_now();
    int64_t done = drain(loop, thread, 0);
    for (int i = 1; i < loop->threads; i++)
        done += drain(loop, (thread + i) % loop->threads, loop->reserved);
    shares[thread].tasks_done = done;
    shares[thread].busy_time = fl_now() - start;
    set_float_mode(own_mode);
}

/* Returns the time that one thread would have taken, judged by the least disturbed one. */
static double run_in_parallel(parallel_loop loop, int64_t count) {
    const int threads = loop.threads;
    for (int i = 0; i < threads; i++) {
        atomic_store_explicit(&shares[i].next, fl_part_start(count, threads, i),
                              memory_order_relaxed);
        shares[i].end = fl_part_start(count, threads, i + 1);
        shares[i].tasks_done = 0;
    }
    OPENMP(omp parallel num_threads(threads) firstprivate(loop))
    work(&loop, omp_get_thread_num());
    /* OpenMP may have started fewer threads than were asked for. */
    for (int i = 1; i < threads; i++) drain(&loop, i, 0);

    int best = 0;
    for (int i = 1; i < threads; i++)
        if (shares[i].tasks_done > shares[best].tasks_done) best = i;
    return shares[best].busy_time / (double)shares[best].tasks_done * (double)count;
}

void fl_parallel_for(int64_t count, double nanoseconds, fl_task *task, void *context) {
    double useful = nanoseconds / NANOSECONDS_PER_THREAD;
    if (useful > (double)count) useful = (double)count;
    int threads = useful < 2 || omp_in_parallel() ? 1 : fl_thread_limit();
    if (threads == 1 || atomic_flag_test_and_set(&in_use)) {
        run_serially(count, task, context);
        return;
    }
    if (threads > useful) threads = (int)useful;

    fl_loop_times times = {.estimate = nanoseconds, .start = fl_now(), .threads = 1};
    if (guard_disabled || fl_threads_should_pay(account, nanoseconds, times.start)) {
        int64_t reserved = (int64_t)(NANOSECONDS_NOT_WORTH_TAKING / nanoseconds * (double)count);
        times.threads = threads;
        times.serial_time =
            run_in_parallel((parallel_loop){task, context, threads, reserved, float_mode()}, count);
    } else {
        run_serially(count, task, context);
    }
    times.end = fl_now();
    account = fl_account_after(account, times);
    if (times.threads > 1 && account.balance < 0)
        count_usable_cpus(); /* the affinity may have shrunk */
    atomic_flag_clear(&in_use);
}
