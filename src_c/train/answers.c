#include "train/answer_kernels.h"

#include "runtime/dispatch.h"

FL_DEFINE_DISPATCH(fl_reduction_kernels, reduction_kernels)
FL_DEFINE_DISPATCH(fl_mixture_kernels, mixture_kernels)

void fl_find_largest(fl_dtype dtype, const void *rows, int64_t count, int64_t width,
                     int64_t *positions) {
    reduction_kernels(dtype)->find_largest(rows, count, width, positions);
}

void fl_take_moment(fl_dtype dtype, const void *stack, int64_t members, int64_t length,
                    fl_moment moment, void *result) {
    reduction_kernels(dtype)->take_moment(stack, members, length, moment, result);
}

bool fl_summarize_gaussians(const fl_gaussians *gaussians, fl_mixture_summary summary, double z,
                            double *result) {
    return mixture_kernels(FL_FLOAT64)->summarize(gaussians, summary, z, result);
}

void fl_score_gaussians(const fl_gaussians *gaussians, const double *target,
                        double *log_likelihoods, void *d_outputs) {
    mixture_kernels(FL_FLOAT64)->score(gaussians, target, log_likelihoods, d_outputs);
}
