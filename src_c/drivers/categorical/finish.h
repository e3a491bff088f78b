/* From each record's sums to its result, and to the factors that outputs.h needs.
 *
 * With x the logits, p their softmax, t the target row, w the class weights, s the smoothing and K
 * classes, the smoothed target is q = (1 - s) t + s sum(t) / K, and
 *
 *   loss = -sum w q log p = sum w q (c - x) + A log1p(OTHERS / PIVOT),    A = sum w q,
 *
 * where c is the logit whose exp is PIVOT (see exps.h). Every term is at least 0, so nothing
 * cancels. In the code, `gap` is the first sum and `total` is A. */
#ifndef FL_CATEGORICAL_FINISH_H
#define FL_CATEGORICAL_FINISH_H

#include "drivers/categorical/exp_sums.h"
#include "drivers/categorical/record_inputs.h"
#include "simd/log.h"

#define SUMS_AT(kind) v_load(t->sums.of[kind] + r)
#define SET_FACTOR(kind, value) v_store(t->factors.of[kind] + r, value)

/* `value`, or NaN if the record's logits include +inf or NaN, or are all -inf. */
FL_INLINE vreal if_defined(vreal value, vreal sum) {
    return v_select(v_less(V_ZERO, sum) & v_less(sum, v_splat(INFINITY)), value, v_splat(NAN));
}

static inline void store_results(const categorical_plan *plan, const record_tile *t) {
    if (!plan->operand[RESULTS].data) return;
    fl_box box;
    box_of_records(&box, plan, t, RESULTS);
    store_box(&box, t->result);
}

static inline void finish_normalizer(const categorical_plan *plan, record_tile *t) {
    const categorical_goal goal = plan->goal;
    for (int r = 0, count = t->set.count; r < count; r += LANES) {
        vreal pivot = SUMS_AT(PIVOT), others = SUMS_AT(OTHERS), sum = pivot + others;
        if (goal == SOFTMAX) {
            vdivisor divisor = v_divisor(if_defined(sum, sum));
            SET_FACTOR(DIVISOR_FIRST, divisor.first);
            SET_FACTOR(DIVISOR_SECOND, divisor.second);
            continue;
        }
        vreal log_sum = v_log1p_given(others / pivot, pivot / sum);
        if (goal == LOG_SOFTMAX) {
            SET_FACTOR(LARGEST, SUMS_AT(MAX));
            SET_FACTOR(LOG_SUM, if_defined(log_sum, sum));
        } else {
            vreal total =
                v_select(v_equal(sum, V_ZERO), v_splat(-INFINITY), SUMS_AT(MAX) + log_sum);
            v_store(t->result + r, v_select(v_equal(sum, v_splat(INFINITY)), sum, total));
        }
    }
    store_results(plan, t);
}

typedef struct {
    bool weighs_classes, smooths, rows_are_normalized, has_gradient;
    real smoothing, unsmoothed, classes, mean_class_weight, gradient_factor;
} loss_settings;

/* `ordinary` means that sums_are_ordinary held, so the special cases can be left out. It changes no
 * result. */
FL_INLINE void finish_loss_vector(categorical_goal goal, bool ordinary, loss_settings settings,
                                  record_tile *t, int r) {
    const vreal one = v_splat(1), pivot = SUMS_AT(PIVOT), others = SUMS_AT(OTHERS);
    const vreal sum = ordinary ? pivot + others : if_defined(pivot + others, pivot + others);
    const vreal inverse = 1 / sum, others_share = others * inverse;
    const vreal weighted_mass =
        goal == ROWS_LOSS || settings.weighs_classes ? SUMS_AT(WEIGHTED_MASS) : one;

    vreal odds = others / pivot, pivot_share = pivot * inverse, label_gap = V_ZERO;
    if (goal == SMOOTHED_LOSS) label_gap = SUMS_AT(MAX) - SUMS_AT(LABEL_LOGIT);
    if (goal == LABEL_LOSS && !ordinary) {
        /* Where the label's e is too small to divide by, take the loss as log(S) - log(e), which is
         * log1p(S - 1) + (SHIFT - x - EXP_LIFT ln 2) for the label's logit x. */
        vmask remote = is_remote(pivot, sum);
        odds = v_select(remote, sum - 1, odds);
        pivot_share = v_select(remote, inverse, pivot_share);
        label_gap = v_keep(remote, SUMS_AT(SHIFT) - SUMS_AT(LABEL_LOGIT) - EXP_LIFT * LN2);
    }
    vreal gap =
        goal == ROWS_LOSS ? SUMS_AT(TARGET_GAP) : v_times_unless_zero(weighted_mass, label_gap);
    vreal total = weighted_mass, uniform = V_ZERO, uniform_total = V_ZERO;
    if (goal != LABEL_LOSS && settings.smooths) {
        vreal mass = goal == ROWS_LOSS && !settings.rows_are_normalized ? SUMS_AT(MASS) : one;
        vreal smoothed_mass = settings.smoothing * mass;
        gap = v_times_unless_zero(v_splat(settings.unsmoothed), gap) +
              smoothed_mass * SUMS_AT(UNIFORM_GAP);
        uniform = smoothed_mass / settings.classes;
        uniform_total = smoothed_mass * settings.mean_class_weight;
        total = settings.unsmoothed * weighted_mass + uniform_total;
    }
    const vreal weight = weights_at(t, r);
    vreal loss = total * v_log1p_given(odds, pivot_share) + (ordinary ? NOTHING : gap);
    v_store(t->result + r, v_times_unless_zero(weight, loss));
    if (!settings.has_gradient) return;

    const vmask live = v_nonzero(weight) & v_nonzero(v_splat(settings.gradient_factor));
    const vreal scale = weight * settings.gradient_factor * (goal == LABEL_LOSS ? total : one);
    SET_FACTOR(INVERSE, v_keep(live, inverse));
    SET_FACTOR(SCALE, scale);
    if (goal == LABEL_LOSS) {
        SET_FACTOR(LABEL_GRADIENT, v_keep(live, -scale * others_share));
        return;
    }
    SET_FACTOR(TOTAL, total);
    SET_FACTOR(UNIFORM, uniform);
    if (goal == ROWS_LOSS) {
        SET_FACTOR(MAJORITY, v_select(v_less(others, pivot), pivot, v_splat(NAN)));
        SET_FACTOR(MINORITY_SHARE, total * others_share);
        return;
    }
    /* If the label has the largest logit, p - 1 can cancel, so use the equal -OTHERS / S. */
    vreal p = v_exp_lifted(SUMS_AT(LABEL_LOGIT) - SUMS_AT(SHIFT)) / sum;
    vreal excess = v_select(v_equal(label_gap, V_ZERO), -others_share, p - 1);
    vreal smoothed = uniform_total * p - weighted_mass * uniform;
    SET_FACTOR(LABEL_GRADIENT,
               v_keep(live, scale * (settings.unsmoothed * weighted_mass * excess + smoothed)));
}

FL_INLINE void finish_losses(categorical_goal goal, bool ordinary, loss_settings settings,
                             record_tile *t) {
    for (int r = 0, count = t->set.count; r < count; r += LANES)
        finish_loss_vector(goal, ordinary, settings, t, r);
}

/* Returns the tile's weighted loss. */
FL_NOINLINE double finish_loss(const categorical_plan *plan, record_tile *t, bool ordinary) {
    const fl_cross_entropy_problem *problem = plan->loss;
    const loss_settings settings = {
        .weighs_classes = problem->class_weight,
        .smooths = problem->label_smoothing != 0,
        .rows_are_normalized = problem->rows_are_normalized,
        .has_gradient = plan->operand[OUT].data,
        .smoothing = (real)problem->label_smoothing,
        .unsmoothed = (real)(1 - problem->label_smoothing),
        .classes = (real)plan->classes.elements,
        .mean_class_weight = (real)plan->mean_class_weight,
        .gradient_factor = plan->gradient_factor,
    };
    if (plan->goal == LABEL_LOSS)
        WITH_CONSTANT_FLAG(constant, ordinary, finish_losses(LABEL_LOSS, constant, settings, t));
    else if (plan->goal == SMOOTHED_LOSS)
        finish_losses(SMOOTHED_LOSS, false, settings, t);
    else
        finish_losses(ROWS_LOSS, false, settings, t);
    store_results(plan, t);
    return sum_reals(t->result, t->set.count);
}

#endif
