/* A Gaussian from two scores, the mean and log sigma of the standardised target. Their Fisher
 * information is 1 / sigma^2 and 2. */
#include "kernels/gaussian.h"
#include "boosting/kernels/round.h"

typedef struct {
    fl_boosting_round round;
    real offset, inverse_unit;
} gaussian_job;

FL_INLINE record_terms standardised(const vreal *scores, vreal target, const void *constants,
                                    bool differentiates) {
    (void)differentiates;
    const gaussian_job *job = constants;
    const gaussian_constants form = {.form = FL_LOG_SIGMA};
    const element_prologue scale = prepare_scale(scores[SCALE], &form, true);
    const element_terms terms =
        gaussian((target - job->offset) * job->inverse_unit, scores, scale.value, &form, true);
    vreal inverse = scale.value[INVERSE] * scale.value[INVERSE_LIFT];
    return (record_terms){
        .loss = terms.loss,
        .weight_in_mean = v_splat(1),
        .gradient = {terms.gradient[MEAN], terms.gradient[SCALE]},
        .hessian = {inverse * inverse, v_splat(2)},
        .bad_label = v_first_lanes(0),
    };
}

static fl_status sweep(const void *context, int64_t begin, int64_t end, fl_sum *sums) {
    const gaussian_job job = *(const gaussian_job *)context;
    const record_likelihood likelihood = {standardised, &job, .outputs = 2};
    return sweep_records(job.round, likelihood, begin, end, sums);
}

static fl_status run(const fl_boosting_round *round, double offset, double unit, double *loss) {
    const gaussian_job job = {*round, (real)offset, (real)(1 / unit)};
    fl_status status = run_round(round, sweep, &job, loss);
    if (status == FL_OK) *loss += log(unit) + HALF_LOG_2_PI;
    return status;
}

const fl_boosting_gaussian_table FL_VARIANT(fl_boosting_gaussian) = {run};
