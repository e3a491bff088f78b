/* All that depends on the operating system. */
#ifndef FL_RUNTIME_SYSTEM_H
#define FL_RUNTIME_SYSTEM_H

#include "fastlik.h"

/* In nanoseconds, on a clock that never goes back. */
double fl_now(void);

void fl_after_fork(void (*in_child)(void));

/* ---- Scratch: each thread's tile buffers ---- */

#define FL_SCRATCH_BYTES (3 << 20)

/* This thread's block, page-aligned, kept until the thread ends; only the pages that a kernel has
 * used are resident. Any kernel call overwrites it. NULL if it cannot be allocated, which never
 * happens in a task of a parallel loop whose caller has its own. */
void *fl_scratch(void);

/* ---- Pages ----
 * With small pages, faulting a large block in takes longer than a kernel's whole pass over it. */

/* Asks for huge pages, for memory not yet written. Does nothing to a small block, or outside Linux.
 */
void fl_prefer_huge_pages(void *data, int64_t bytes);

/* Starts on a cache line. Release it with `free`. */
void *fl_allocate_pages(int64_t bytes);

/* Lets the system take these whole pages back whenever it needs them. They then read as zeros. */
bool fl_offer_pages(void *data, int64_t bytes);

/* Whether address space that is merely reserved counts against a limit of this process's. */
bool fl_memory_is_limited(void);

/* Has the C library give its own freed memory back to the system, where it can. */
void fl_trim_heap(void);

/* ---- The stack ----
 * Kernels keep their plans on it, and a caller's thread may have as little as 32 KB. */

#define FL_KERNEL_STACK (64 << 10) /* bytes: enough for any kernel that calls no other */

typedef fl_status fl_entry(const void *problem, double *result);

/* Calls `entry`: here if this thread has `bytes` of stack left, and if not on a new thread. */
fl_status fl_call_with_stack(int64_t bytes, fl_entry *entry, const void *problem, double *result);

#endif
