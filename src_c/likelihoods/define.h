/* What a likelihood's file includes. After its formula (drivers/formula.h) it says
 *
 *   DEFINE_LIKELIHOOD(id, the target's domain, cost, (the formula's fields), PARAMETER(name), ...)
 *
 * `cost` is the rough time per element, in units of a kernel that takes one exp. It decides when to
 * use threads and which loops to compile, and changes no result. */
#ifndef FL_LIKELIHOODS_DEFINE_H
#define FL_LIKELIHOODS_DEFINE_H

#include "drivers/curvature.h"
#include "drivers/elementwise.h"
#include "drivers/tables.h"
#include "simd/gamma.h"

#define PARAMETER(name) {#name, FL_ANY_NUMBER}
#define COSTLY 3

enum { FOR_LOSSES = 1, FOR_BOOSTERS = 2 };

#define DEFINE_LIKELIHOOD(...) DEFINE_KERNELS(FOR_LOSSES | FOR_BOOSTERS, __VA_ARGS__)

#define UNWRAP(...) __VA_ARGS__
#define COUNT_PARAMETERS(...) (int)(sizeof((fl_parameter[]){__VA_ARGS__}) / sizeof(fl_parameter))

/* As DEFINE_LIKELIHOOD, for only some of the drivers. */
#define DEFINE_KERNELS(uses, id, domain, cost, fields, ...)                                        \
    FL_INLINE formula id##_formula(void) {                                                         \
        return (formula){UNWRAP fields, .parameters = COUNT_PARAMETERS(__VA_ARGS__),               \
                         .target = domain, .is_costly = cost >= COSTLY};                           \
    }                                                                                              \
    static fl_status id##_tile(const elementwise_tile *tile, const double *option, fl_sum *sums) { \
        return elementwise_loop(tile, id##_formula(), mode_with_options(option), sums);            \
    }                                                                                              \
    static fl_status id##_nll(const fl_elementwise_problem *problem, double *loss) {               \
        return run_elementwise(problem, id##_tile, COUNT_PARAMETERS(__VA_ARGS__), cost, loss);     \
    }                                                                                              \
    static fl_status id##_records(const void *round, int64_t begin, int64_t end, fl_sum *sums) {   \
        return curvature_loop(round, id##_formula(), begin, end, sums);                            \
    }                                                                                              \
    static fl_status id##_boost(const fl_boosting_round *round, double *loss) {                    \
        return run_round(round, id##_records, cost, loss);                                         \
    }                                                                                              \
    const fl_compiled_likelihood FL_VARIANT(fl_##id) = {                                           \
        {#id, domain, COUNT_PARAMETERS(__VA_ARGS__), {__VA_ARGS__}},                               \
        (uses) & FOR_LOSSES ? id##_nll : NULL,                                                     \
        (uses) & FOR_BOOSTERS ? id##_boost : NULL}

#endif
