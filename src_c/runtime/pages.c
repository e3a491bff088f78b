#define _DEFAULT_SOURCE
#include "runtime/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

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
