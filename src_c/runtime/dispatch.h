/* Choosing, at run time, among a kernel file's copies for each instruction set and float type.
 *
 * A kernel file defines `const some_table FL_VARIANT(name) = {...}`. Baseline code that says
 * FL_DEFINE_DISPATCH(some_table, name) then gets the right copy from `name(computing_type)`. */
#ifndef FL_RUNTIME_DISPATCH_H
#define FL_RUNTIME_DISPATCH_H

#include "fastlik.h"
#include "simd/targets.h"

extern _Atomic int fl_isa_index; /* a position in FL_EACH_ISA */

#define FL_DECLARE_VARIANTS(isa, type, name)                                                       \
    extern const type name##_##isa##_f32, name##_##isa##_f64;
#define FL_LIST_VARIANTS(isa, name) {&name##_##isa##_f32, &name##_##isa##_f64},

#define FL_DEFINE_DISPATCH(type, name)                                                             \
    FL_EACH_ISA(FL_DECLARE_VARIANTS, type, name)                                                   \
    static inline const type *name(fl_dtype computing_type) {                                      \
        static const type *const variants[][2] = {FL_EACH_ISA(FL_LIST_VARIANTS, name)};            \
        return variants[fl_isa_index][computing_type == FL_FLOAT64];                               \
    }

#endif
