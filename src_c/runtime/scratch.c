#include "runtime/scratch.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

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
