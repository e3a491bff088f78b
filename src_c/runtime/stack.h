/* Kernels keep their plans on the stack, and a caller's thread may have as little as 32 KB. */
#ifndef FL_RUNTIME_STACK_H
#define FL_RUNTIME_STACK_H

#include "fastlik.h"

#define FL_KERNEL_STACK (64 << 10) /* bytes: enough for any kernel that calls no other */

typedef fl_status fl_entry(const void *problem, double *result);

/* Calls `entry`: here if this thread has `bytes` of stack left, and if not on a new thread. */
fl_status fl_call_with_stack(int64_t bytes, fl_entry *entry, const void *problem, double *result);

#endif
