#define _GNU_SOURCE
#include "runtime/stack.h"

#include <pthread.h>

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
