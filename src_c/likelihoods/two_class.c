/* Two classes from one logit z, with label smoothing and class weights. With p = 1 / (1 + exp(-z))
 * and q = 1 - p, and with a the smoothed target times the class weights:
 *
 *   loss = -a0 log q - a1 log p,    gradient = a0 p - a1 q,    curvature = (a0 + a1) p q
 *
 * Both p and q come from exp(-|z|), so that the smaller keeps its digits. */
#include "likelihoods/define.h"

/* Each option is a pair: its value for the label 0, and for the label 1. */
enum { A0 = 0, A1 = 2, CLASS_WEIGHT = 4 };
enum { LOGIT, ODDS };

FL_INLINE vreal by_label(vreal label, formula_mode mode, int option) {
    return v_select(v_equal(label, v_splat(1)), v_splat(mode.option[option + 1]),
                    v_splat(mode.option[option]));
}

FL_INLINE element_prologue find_odds(vreal z, formula_mode mode) {
    (void)mode;
    return (element_prologue){.value = {z, v_exp_nonpositive(-v_abs(z))}};
}

FL_INLINE element_terms logistic(vreal label, const vreal *others, const vreal *prologue,
                                 formula_mode mode) {
    (void)others;
    const vreal a0 = by_label(label, mode, A0), a1 = by_label(label, mode, A1), mass = a0 + a1;
    const vreal z = prologue[LOGIT], odds = prologue[ODDS];
    const vmask favours_zero = v_less(z, V_ZERO);
    vreal larger = 1 / (1 + odds), smaller = odds * larger;
    vreal p = v_select(favours_zero, smaller, larger), q = v_select(favours_zero, larger, smaller);
    vreal of_gap = v_times_unless_zero(v_select(favours_zero, a1, a0), v_abs(z));
    /* As for any row of logits that holds +inf. */
    of_gap = v_select(v_equal(z, v_splat(INFINITY)), v_splat(NAN), of_gap);
    return (element_terms){.loss = of_gap + mass * (mode.needs_loss ? v_log1p(odds) : odds),
                           .gradient = {a0 * p - a1 * q},
                           .curvature = {mass * smaller * larger}};
}

FL_INLINE vreal class_weight(vreal label, formula_mode mode) {
    return by_label(label, mode, CLASS_WEIGHT);
}

DEFINE_KERNELS(FOR_BOOSTERS, two_class, FL_ZERO_OR_ONE, 1,
               (.prologue = find_odds, .prologue_values = 2, .terms = logistic,
                .weight_in_mean = class_weight, .least_curvature = HESSIAN_FLOOR),
               PARAMETER(logit));
