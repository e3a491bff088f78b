/* Huge pages for large blocks that are written once and soon freed. With small pages, the faults
 * on such a block take longer than a kernel's whole pass over it. */
#ifndef FL_RUNTIME_PAGES_H
#define FL_RUNTIME_PAGES_H

#include <stdbool.h>
#include <stdint.h>

/* A hint, for memory not yet written. Does nothing to a small block, or outside Linux. */
void fl_prefer_huge_pages(void *data, int64_t bytes);

/* Starts on a cache line. Release it with `free`. */
void *fl_allocate_pages(int64_t bytes);

/* Whether address space that is merely reserved counts against a limit of this process's. */
bool fl_memory_is_limited(void);

/* Has the C library give its own freed memory back to the system, where it can. */
void fl_trim_heap(void);

#endif
