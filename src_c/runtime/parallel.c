/* The parallel loop on OpenMP, and the policy for when to use it.
 *
 * The stall guard. Another pool that spins while idle (OpenBLAS's, between two matmuls), or another
 * process, can keep a worker off its core for milliseconds, and OpenMP waits for every worker. So
 * each parallel run is timed against what one thread would have taken, and the difference goes into
 * an account. While the account is overdrawn, loops run serially and a small share of their time
 * pays it back. That bounds what threads can cost: the share, plus a stall. */
#define _POSIX_C_SOURCE 200809L
#include "runtime/parallel.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "fastlik.h"
#include "runtime/scratch.h"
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
#define SHORT_LOOP 5e4
#define LONG_LOOP 2e6          /* a stall delays this little, since tasks go to whoever runs */
#define MAX_CREDIT_IN_LOOPS 30 /* the less a loop can gain, the sooner it should give up */
#define MAX_CREDIT 8e6
#define GOOD_RUN_IN_LOOPS 20
#define SHARE_OF_A_FIRST_DEBT 0.05
#define MAX_DEBT 1e7 /* a suspended process is no sign of contention */
#define REPAID_BY_SERIAL_TIME 0.05
#define REPAID_BY_ANY_TIME 0.01 /* so that old trouble is forgotten */

static atomic_int requested_threads; /* 0 for the default */
static atomic_int usable_cpus;
static int cpu_quota;
static atomic_bool threads_forbidden, guard_disabled;

/* Whoever holds this flag owns the account and the shares. */
static atomic_flag in_use = ATOMIC_FLAG_INIT;
static double balance, balance_time;
static int threads_started;
static struct {
    _Alignas(128) _Atomic int64_t next;
    int64_t end;
    int64_t tasks_done; /* by the thread that starts on this share */
    double busy_time;
} shares[MAX_THREADS];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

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
    pthread_atfork(NULL, NULL, fl_forbid_threads);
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
    double start = now();
    int64_t done = drain(loop, thread, 0);
    for (int i = 1; i < loop->threads; i++)
        done += drain(loop, (thread + i) % loop->threads, loop->reserved);
    shares[thread].tasks_done = done;
    shares[thread].busy_time = now() - start;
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

static bool threads_should_pay(double nanoseconds, double since_last_loop) {
    if (guard_disabled || nanoseconds >= LONG_LOOP) return true;
    /* Amid other work a short loop gains little, and finds the workers asleep or displaced. */
    if (nanoseconds < SHORT_LOOP && since_last_loop > 3 * nanoseconds + 1e4) return false;
    return balance + nanoseconds * REPAID_BY_SERIAL_TIME >= 0;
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

    double start = now(), gain;
    if (balance < 0) balance = fmin(0, balance + (start - balance_time) * REPAID_BY_ANY_TIME);
    if (threads_should_pay(nanoseconds, start - balance_time)) {
        int64_t reserved = (int64_t)(NANOSECONDS_NOT_WORTH_TAKING / nanoseconds * (double)count);
        double serial_time =
            run_in_parallel((parallel_loop){task, context, threads, reserved, float_mode()}, count);
        balance_time = now();
        gain = serial_time - (balance_time - start);
        if (threads > threads_started) { /* starting a thread is slow, but only once */
            threads_started = threads;
            gain = 0;
        }
        /* After a good run, one stall is more likely a hiccup than a rival: try again soon. */
        if (balance > GOOD_RUN_IN_LOOPS * nanoseconds && balance + gain < 0)
            gain = (balance + gain) * SHARE_OF_A_FIRST_DEBT - balance;
        if (balance + gain < 0) count_usable_cpus(); /* the affinity may have shrunk */
    } else {
        run_serially(count, task, context);
        balance_time = now();
        gain = fmin((balance_time - start) * REPAID_BY_SERIAL_TIME, fmax(-balance, 0));
    }
    balance =
        fmax(-MAX_DEBT, fmin(balance + gain, fmin(MAX_CREDIT_IN_LOOPS * nanoseconds, MAX_CREDIT)));
    atomic_flag_clear(&in_use);
}
