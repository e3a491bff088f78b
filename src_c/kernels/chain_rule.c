/* Each element's gradients times its upstream gradient, as a formula for the elementwise driver. */
#include "kernels/elementwise.h"
#include "kernels/tables.h"

FL_INLINE element_prologue pass_on(vreal last, const void *constants, bool careful) {
    (void)constants, (void)careful;
    return (element_prologue){{last}, v_first_lanes(0)};
}

FL_INLINE element_terms multiply(vreal upstream, const vreal *others, const vreal *last,
                                 const void *constants, bool careful) {
    (void)constants, (void)careful;
    return (element_terms){
        upstream - upstream,
        {v_times_unless_zero(upstream, others[0]), v_times_unless_zero(upstream, last[0])}};
}

static bool kernel(const elementwise_tile *tile, const void *options, fl_sum *sums) {
    (void)options;
    return elementwise_loop(tile, (elementwise_likelihood){pass_on, multiply, NULL, NULL}, sums);
}

static fl_status apply(const fl_elementwise_problem *problem, double *total) {
    return run_elementwise(problem, kernel, NULL, FL_BAD_SAMPLE_WEIGHT, total);
}

const fl_chain_rule_table FL_VARIANT(fl_chain_rule) = {apply};
