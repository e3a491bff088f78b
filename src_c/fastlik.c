/* fastlik.h's kernels, each forwarded to the copy for the instruction set and computing type. */
#include <string.h>

#include "drivers/tables.h"
#include "likelihoods/list.h"
#include "runtime/dispatch.h"
#include "runtime/system.h"

FL_DEFINE_DISPATCH(fl_categorical_table, fl_categorical)
FL_DEFINE_DISPATCH(fl_categorical_curvature_table, fl_categorical_curvature)
FL_DEFINE_DISPATCH(fl_vector_math_table, fl_math)

#define DEFINE_DISPATCH(id) FL_DEFINE_DISPATCH(fl_compiled_likelihood, fl_##id)
#define LIST_DISPATCH(id) fl_##id,
FL_EACH_LIKELIHOOD(DEFINE_DISPATCH)
static const fl_compiled_likelihood *(*const likelihoods[])(fl_dtype computing_type) = {
    FL_EACH_LIKELIHOOD(LIST_DISPATCH)};
enum { LIKELIHOOD_COUNT = sizeof likelihoods / sizeof *likelihoods };

const fl_likelihood *fl_describe_likelihood(int number) {
    if (number < 0 || number >= LIKELIHOOD_COUNT) return NULL;
    return &likelihoods[number](FL_FLOAT32)->description;
}

int fl_find_likelihood(const char *id) {
    for (int number = 0; number < LIKELIHOOD_COUNT; number++) {
        const fl_compiled_likelihood *each = likelihoods[number](FL_FLOAT32);
        if (each->nll && strcmp(each->description.id, id) == 0) return number;
    }
    return -1;
}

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

static fl_status elementwise_nll(const void *given, double *loss) {
    const fl_elementwise_problem *problem = given;
    return likelihoods[problem->likelihood](problem->batch.computing_type)->nll(problem, loss);
}

fl_status fl_elementwise_nll(const fl_elementwise_problem *problem, double *loss) {
    return fl_call_with_stack(FL_KERNEL_STACK, elementwise_nll, problem, loss);
}

static fl_status boost_elementwise(const void *given, double *loss) {
    const fl_boosting_round *round = given;
    return likelihoods[round->likelihood](round->computing_type)->boost(round, loss);
}

fl_status fl_boost_elementwise(const fl_boosting_round *round, double *loss) {
    return fl_call_with_stack(FL_KERNEL_STACK, boost_elementwise, round, loss);
}

static fl_status boost_cross_entropy(const void *given, double *loss) {
    const fl_boosting_round *round = given;
    return fl_categorical_curvature(round->computing_type)->boost(round, loss);
}

fl_status fl_boost_cross_entropy(const fl_boosting_round *round, double *loss) {
    return fl_call_with_stack(FL_KERNEL_STACK * 3 / 2, boost_cross_entropy, round, loss);
}

void fl_vector_math(fl_math_function function, fl_dtype dtype, const void *x, void *out,
                    int64_t count) {
    fl_math(dtype)->apply(function, x, out, count);
}
