/* fastlik.h's kernels, each forwarded to the copy for the instruction set and computing type. */
#include <stddef.h>

#include "kernels/tables.h"
#include "runtime/dispatch.h"
#include "runtime/stack.h"

FL_DEFINE_DISPATCH(fl_categorical_table, fl_categorical)
FL_DEFINE_DISPATCH(fl_gaussian_table, fl_gaussian)
FL_DEFINE_DISPATCH(fl_chain_rule_table, fl_chain_rule)
FL_DEFINE_DISPATCH(fl_vector_math_table, fl_math)

static fl_status cross_entropy(const void *given, double *loss) {
    const fl_cross_entropy_problem *problem = given;
    return fl_categorical(problem->batch.computing_type)->cross_entropy(problem, loss);
}

fl_status fl_cross_entropy(const fl_cross_entropy_problem *problem, double *loss) {
    return fl_call_with_stack(FL_KERNEL_STACK, cross_entropy, problem, loss);
}

static fl_status cross_entropy_weight(const void *given, double *total) {
    const fl_cross_entropy_problem *problem = given;
    return fl_categorical(problem->batch.computing_type)->cross_entropy_weight(problem, total);
}

fl_status fl_cross_entropy_weight(const fl_cross_entropy_problem *problem, double *total_weight) {
    return fl_call_with_stack(FL_KERNEL_STACK, cross_entropy_weight, problem, total_weight);
}

static fl_status normalize(const void *given, double *unused) {
    (void)unused;
    const fl_normalize_problem *problem = given;
    return fl_categorical(problem->computing_type)->normalize(problem);
}

fl_status fl_normalize(const fl_normalize_problem *problem) {
    return fl_call_with_stack(FL_KERNEL_STACK, normalize, problem, NULL);
}

typedef struct {
    const fl_elementwise_problem *problem;
    const fl_gaussian_options *options;
} gaussian_call;

static fl_status gaussian_nll(const void *given, double *loss) {
    const gaussian_call *call = given;
    return fl_gaussian(call->problem->batch.computing_type)
        ->nll(call->problem, call->options, loss);
}

fl_status fl_gaussian_nll(const fl_elementwise_problem *problem, const fl_gaussian_options *options,
                          double *loss) {
    return fl_call_with_stack(FL_KERNEL_STACK, gaussian_nll, &(gaussian_call){problem, options},
                              loss);
}

static fl_status chain_rule(const void *given, double *total) {
    const fl_elementwise_problem *problem = given;
    return fl_chain_rule(problem->batch.computing_type)->apply(problem, total);
}

fl_status fl_apply_chain_rule(const fl_elementwise_problem *problem, double *total) {
    return fl_call_with_stack(FL_KERNEL_STACK, chain_rule, problem, total);
}

void fl_vector_math(fl_math_function function, fl_dtype dtype, const void *x, void *out,
                    int64_t count) {
    fl_math(dtype)->apply(function, x, out, count);
}
