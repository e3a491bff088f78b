/* When a loop should use its threads. These are pure functions, and times are in nanoseconds.
 *
 * Another pool that spins while idle (OpenBLAS's, between two matmuls), or another process, can
 * keep a worker off its core for milliseconds, and OpenMP waits for every worker. So each parallel
 * loop is timed against what one thread would have taken, and the difference goes into an account.
 * While the account is overdrawn, loops run serially and a small share of their time pays it back.
 * Threads can thus cost no more than that share, plus one stall. */
#ifndef FL_RUNTIME_STALL_GUARD_H
#define FL_RUNTIME_STALL_GUARD_H

#include <math.h>
#include <stdbool.h>

#define SHORT_LOOP 5e4
#define LONG_LOOP 2e6          /* a stall delays this little, since tasks go to whoever runs */
#define MAX_CREDIT_IN_LOOPS 30 /* the less a loop can gain, the sooner it should give up */
#define MAX_CREDIT 8e6
#define GOOD_RUN_IN_LOOPS 20
#define SHARE_OF_A_FIRST_DEBT 0.05
#define MAX_DEBT 1e7 /* a suspended process is no sign of contention */
#define REPAID_BY_SERIAL_TIME 0.05
#define REPAID_BY_ANY_TIME 0.01 /* so that old trouble is forgotten */

/* All zeros at first. */
typedef struct {
    double balance;
    double time; /* when the last loop ended */
    int threads_started;
} fl_account;

typedef struct {
    double estimate; /* the caller's, for one thread */
    double start, end;
    int threads;
    double serial_time; /* of a parallel loop: what one thread would have taken, as measured */
} fl_loop_times;

static inline double fl_balance_at(fl_account account, double now) {
    if (account.balance >= 0) return account.balance;
    return fmin(0, account.balance + (now - account.time) * REPAID_BY_ANY_TIME);
}

static inline bool fl_threads_should_pay(fl_account account, double estimate, double now) {
    if (estimate >= LONG_LOOP) return true;
    /* Amid other work a short loop gains little, and finds the workers asleep or displaced. */
    if (estimate < SHORT_LOOP && now - account.time > 3 * estimate + 1e4) return false;
    return fl_balance_at(account, now) + estimate * REPAID_BY_SERIAL_TIME >= 0;
}

static inline fl_account fl_account_after(fl_account account, fl_loop_times loop) {
    const double before = fl_balance_at(account, loop.start), taken = loop.end - loop.start;
    double balance = before;
    if (loop.threads == 1) {
        balance += fmin(taken * REPAID_BY_SERIAL_TIME, fmax(-before, 0));
    } else if (loop.threads > account.threads_started) { /* starting one is slow, but only once */
        account.threads_started = loop.threads;
    } else {
        balance += loop.serial_time - taken;
        /* After a good run, one stall is more likely a hiccup than a rival: try again soon. */
        if (balance < 0 && before > GOOD_RUN_IN_LOOPS * loop.estimate)
            balance *= SHARE_OF_A_FIRST_DEBT;
    }
    const double most = fmin(MAX_CREDIT_IN_LOOPS * loop.estimate, MAX_CREDIT);
    return (fl_account){fmax(-MAX_DEBT, fmin(balance, most)), loop.end, account.threads_started};
}

#endif
