/* Each thread's tile buffers. */
#ifndef FL_RUNTIME_SCRATCH_H
#define FL_RUNTIME_SCRATCH_H

#define FL_SCRATCH_BYTES (3 << 20)

/* This thread's block, page-aligned, kept until the thread ends; only the pages that a kernel has
 * used are resident. Any kernel call overwrites it. NULL if it cannot be allocated, which never
 * happens in a task of a parallel loop whose caller has its own. */
void *fl_scratch(void);

#endif
