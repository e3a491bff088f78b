/* Which instruction set is in use. */
#include "runtime/dispatch.h"

#include <string.h>

#include "runtime/parallel.h"

#define ISA_NAME(isa, unused) #isa,
#define ISA_RUNS(isa, unused) FL_CPU_RUNS_##isa,

static const char *const names[] = {FL_EACH_ISA(ISA_NAME, 0)};
enum { ISA_COUNT = sizeof names / sizeof *names };

_Atomic int fl_isa_index = ISA_COUNT - 1;

static bool cpu_runs(int isa) {
    const bool runs[] = {FL_EACH_ISA(ISA_RUNS, 0)};
    return runs[isa];
}

const char *fl_available_isa(int index) {
    for (int isa = 0; isa < ISA_COUNT; isa++)
        if (cpu_runs(isa) && index-- == 0) return names[isa];
    return NULL;
}

const char *fl_current_isa(void) { return names[fl_isa_index]; }

bool fl_select_isa(const char *name) {
    for (int isa = 0; isa < ISA_COUNT; isa++) {
        if (strcmp(name, names[isa]) == 0 && cpu_runs(isa)) {
            fl_isa_index = isa;
            return true;
        }
    }
    return false;
}

void fl_initialize(int cpu_limit) {
    fl_select_isa(fl_available_isa(0));
    fl_initialize_threads(cpu_limit);
}
