/* Two classes from one score z. With p = 1 / (1 + exp(-z)) and q = 1 - p, and with a the smoothed
 * target times the class weights:
 *
 *   loss = -a0 log q - a1 log p,    gradient = a0 p - a1 q,    Hessian = (a0 + a1) p q
 *
 * Both p and q come from exp(-|z|), so that the smaller keeps its digits. */
#include "boosting/kernels/round.h"
#include "simd/exp.h"
#include "simd/log.h"

typedef struct {
    fl_boosting_round round;
    real class_weight[2];
    real target[2][2]; /* a, for each label */
} binary_job;

FL_INLINE vreal by_label(vmask is_one, real if_zero, real if_one) {
    return v_select(is_one, v_splat(if_one), v_splat(if_zero));
}

FL_INLINE record_terms logistic(const vreal *scores, vreal label, const void *constants,
                                bool differentiates) {
    const binary_job *job = constants;
    const vmask is_one = v_equal(label, v_splat(1));
    vreal a0 = by_label(is_one, job->target[0][0], job->target[1][0]);
    vreal a1 = by_label(is_one, job->target[0][1], job->target[1][1]);
    vreal z = scores[0], size = v_abs(z), odds = v_exp_nonpositive(-size), mass = a0 + a1;
    vmask favours_zero = v_less(z, V_ZERO);
    vreal larger = 1 / (1 + odds), smaller = odds * larger;
    vreal p = v_select(favours_zero, smaller, larger), q = v_select(favours_zero, larger, smaller);
    vreal of_gap = v_times_unless_zero(v_select(favours_zero, a1, a0), size);
    /* As for any row of logits that holds +inf. */
    of_gap = v_select(v_equal(z, v_splat(INFINITY)), v_splat(NAN), of_gap);
    return (record_terms){
        .loss = of_gap + mass * (differentiates ? odds : v_log1p(odds)),
        .weight_in_mean = by_label(is_one, job->class_weight[0], job->class_weight[1]),
        .gradient = {a0 * p - a1 * q},
        .hessian = {mass * smaller * larger},
        .bad_label = v_nonzero(label) & v_not_equal(label, v_splat(1)),
    };
}

static fl_status sweep(const void *context, int64_t begin, int64_t end, fl_sum *sums) {
    const binary_job job = *(const binary_job *)context;
    const record_likelihood likelihood = {logistic, &job, .outputs = 1, .floors_hessian = true};
    return sweep_records(job.round, likelihood, begin, end, sums);
}

static fl_status run(const fl_boosting_round *round, const fl_boosting_classes *classes,
                     double *loss) {
    binary_job job = {.round = *round};
    const double shared = classes->label_smoothing / 2;
    for (int k = 0; k < 2; k++) {
        job.class_weight[k] = classes->class_weight ? ((const real *)classes->class_weight)[k] : 1;
        for (int label = 0; label < 2; label++)
            job.target[label][k] = (real)(job.class_weight[k] * (k == label ? 1 - shared : shared));
    }
    return run_round(round, sweep, &job, loss);
}

const fl_boosting_classes_table FL_VARIANT(fl_boosting_binary) = {run};
