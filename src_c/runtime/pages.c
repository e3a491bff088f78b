#define _DEFAULT_SOURCE
#include "runtime/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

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
