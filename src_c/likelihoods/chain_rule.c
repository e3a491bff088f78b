/* Not a likelihood, but it has the form of one. It takes each element's own gradient (the
 * parameter) through an upstream gradient (the target), and gives 0 where that is 0.
 *
 * The result may overwrite the parameter. The loss is 0 if every upstream gradient is finite. */
#include "likelihoods/define.h"

FL_INLINE element_prologue pass_on(vreal own, formula_mode mode) {
    (void)mode;
    return (element_prologue){.value = {own}};
}

FL_INLINE element_terms multiply(vreal upstream, const vreal *others, const vreal *own,
                                 formula_mode mode) {
    (void)others, (void)mode;
    return (element_terms){.loss = upstream - upstream,
                           .gradient = {v_times_unless_zero(upstream, own[0])}};
}

DEFINE_KERNELS(FOR_LOSSES, chain_rule, FL_ANY_NUMBER, 1,
               (.prologue = pass_on, .prologue_values = 1, .terms = multiply), PARAMETER(gradient));
