#define _GNU_SOURCE
#include "runtime/system.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

double fl_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

void fl_after_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }

/* ---- Scratch ---- */

static pthread_key_t key;
static bool has_key;

__attribute__((constructor)) static void create_key(void) {
    has_key = pthread_key_create(&key, free) == 0;
}

void *fl_scratch(void) {
    if (!has_key) return NULL;
    void *block = pthread_getspecific(key);
    if (block) return block;
    block = aligned_alloc(4096, FL_SCRATCH_BYTES);
    if (pthread_setspecific(key, block) == 0) return block;
    free(block);
    return NULL;
}

/* ---- Pages ---- */

#define HUGE_PAGE ((uintptr_t)2 << 20)
#define LARGE_BLOCK (4 << 20)

void fl_prefer_huge_pages(void *data, int64_t bytes) {
    if (!data || bytes < LARGE_BLOCK) return;
#ifdef MADV_HUGEPAGE
    uintptr_t begin = ((uintptr_t)data + HUGE_PAGE - 1) & -HUGE_PAGE;
    uintptr_t end = ((uintptr_t)data + (uintptr_t)bytes) & -HUGE_PAGE;
    madvise((void *)begin, end - begin, MADV_HUGEPAGE);
#endif
}

void *fl_allocate_pages(int64_t bytes) {
    void *block = aligned_alloc(64, (size_t)(bytes / 64 + 1) * 64);
    fl_prefer_huge_pages(block, bytes);
    return block;
}

bool fl_offer_pages(void *data, int64_t bytes) {
    return madvise(data, (size_t)bytes, MADV_FREE) == 0;
}

static bool is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

bool fl_memory_is_limited(void) { return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA); }

void fl_trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* ---- The stack ---- */

#define NEW_STACK (2 << 20)

/* The lowest address of this thread's stack, or 1 if the system will not say. */
static uintptr_t find_stack_end(void) {
#ifdef __APPLE__
    return (uintptr_t)pthread_get_stackaddr_np(pthread_self()) -
           pthread_get_stacksize_np(pthread_self());
#else
    pthread_attr_t attributes;
    void *end;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 1;
    pthread_attr_getstack(&attributes, &end, &size);
    pthread_attr_destroy(&attributes);
    return (uintptr_t)end;
#endif
}

typedef struct {
    fl_entry *entry;
    const void *problem;
    double *result;
    fl_status status;
} call;

static void *make_call(void *context) {
    call *c = context;
    c->status = c->entry(c->problem, c->result);
    return NULL;
}

static fl_status call_on_new_thread(call c) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, NEW_STACK);
    if (pthread_create(&thread, &attributes, make_call, &c) == 0) pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return c.status;
}

fl_status fl_call_with_stack(int64_t bytes, fl_entry *entry, const void *problem, double *result) {
    static _Thread_local uintptr_t end;
    if (!end) end = find_stack_end();
    if ((uintptr_t)__builtin_frame_address(0) - end >= (uintptr_t)bytes)
        return entry(problem, result);
    return call_on_new_thread((call){entry, problem, result, FL_NO_MEMORY});
}
