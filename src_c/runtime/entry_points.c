/* fastlik.h's kernels, each forwarded to the copy for the instruction set and computing type. */
#include "kernels/tables.h"
#include "runtime/dispatch.h"

FL_DEFINE_DISPATCH(fl_categorical_table, fl_categorical)
FL_DEFINE_DISPATCH(fl_gaussian_table, fl_gaussian)
FL_DEFINE_DISPATCH(fl_vector_math_table, fl_math)

fl_status fl_cross_entropy(const fl_cross_entropy_problem *problem, double *loss) {
    return fl_categorical(problem->batch.computing_type)->cross_entropy(problem, loss);
}

fl_status fl_cross_entropy_weight(const fl_cross_entropy_problem *problem, double *total_weight) {
    return fl_categorical(problem->batch.computing_type)
        ->cross_entropy_weight(problem, total_weight);
}

fl_status fl_normalize(const fl_normalize_problem *problem) {
    return fl_categorical(problem->computing_type)->normalize(problem);
}

fl_status fl_gaussian_nll(const fl_elementwise_problem *problem, const fl_gaussian_options *options,
                          double *loss) {
    return fl_gaussian(problem->batch.computing_type)->nll(problem, options, loss);
}

void fl_vector_math(fl_math_function function, fl_dtype dtype, const void *x, void *out,
                    int64_t count) {
    fl_math(dtype)->apply(function, x, out, count);
}
