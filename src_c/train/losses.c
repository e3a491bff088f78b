/* The built-in likelihoods: each describes a block of outputs to the public loss kernel. */
#include <stddef.h>

#include "runtime/dispatch.h"
#include "train/kernels/heteroscedastic.h"

FL_DEFINE_DISPATCH(fl_heteroscedastic_kernels, heteroscedastic_kernels)

/* The targets have been checked, so a kernel can fail only for lack of memory. */
static fl_train_status translate(fl_status status) {
    return status == FL_OK ? FL_TRAIN_OK : FL_TRAIN_NO_MEMORY;
}

/* The rows of a run's array that go with these outputs. */
static fl_array rows_of(void *data, const int64_t *strides, fl_dtype dtype, const fl_outputs *o) {
    return (fl_array){data ? (char *)data + o->first * strides[0] : NULL, strides, dtype};
}

static fl_batch describe(const fl_targets *targets, const fl_outputs *o, const int64_t *shape,
                         const int64_t *weight_strides, const int64_t *loss_strides) {
    return (fl_batch){.rank = 2,
                      .shape = shape,
                      .computing_type = o->dtype,
                      .sample_weight = rows_of(targets->weight, weight_strides, o->dtype, o),
                      .losses = rows_of(targets->losses, loss_strides, o->dtype, o),
                      .gradient_scale = 1};
}

fl_train_status fl_categorical_loss(void *context, const fl_outputs *o) {
    const fl_targets *targets = context;
    const int64_t size = fl_itemsize(o->dtype), shape[] = {o->count, o->width};
    const int64_t strides[] = {o->stride * size, size}, per_record[] = {size, 0};
    const int64_t per_label[] = {sizeof(int64_t), 0};
    const fl_cross_entropy_problem problem = {
        .batch = describe(targets, o, shape, per_record, per_record),
        .class_axis = 1,
        .logits = {o->output, strides, o->dtype},
        .target = rows_of(targets->target, per_label, FL_INT64, o),
        .gradient = {o->gradient, strides, o->dtype},
    };
    double loss;
    return translate(fl_cross_entropy(&problem, &loss));
}

static fl_train_status gaussian_loss(const fl_targets *targets, const fl_outputs *o,
                                     bool has_sigmas) {
    const int64_t size = fl_itemsize(o->dtype), columns = has_sigmas ? o->width / 2 : o->width;
    const int64_t shape[] = {o->count, columns}, strides[] = {o->stride * size, size};
    const int64_t per_record[] = {size, 0}, per_target[] = {columns * size, size};
    const int64_t broadcast[] = {0, 0};
    double zero = 0;
    fl_elementwise_problem problem = {
        .likelihood = fl_find_likelihood("gaussian"),
        .option = {!has_sigmas},
        .batch = describe(targets, o, shape, per_record, per_target),
        .target = rows_of(targets->target, per_target, o->dtype, o),
        .parameter = {{o->output, strides, o->dtype}, {&zero, broadcast, FL_FLOAT64}},
        .gradient = {{o->gradient, strides, o->dtype}},
    };
    if (has_sigmas) {
        problem.parameter[1] = (fl_array){(char *)o->output + columns * size, strides, o->dtype};
        problem.gradient[1] = (fl_array){(char *)o->gradient + columns * size, strides, o->dtype};
    }
    double loss;
    return translate(fl_elementwise_nll(&problem, &loss));
}

fl_train_status fl_squared_error_loss(void *context, const fl_outputs *o) {
    return gaussian_loss(context, o, false);
}

fl_train_status fl_heteroscedastic_loss(void *context, const fl_outputs *o) {
    heteroscedastic_kernels(o->dtype)->raise_sigmas_to_floor(o);
    return gaussian_loss(context, o, true);
}

fl_train_status fl_beta_nll_loss(void *context, const fl_outputs *o) {
    const fl_train_status status = fl_heteroscedastic_loss(context, o);
    heteroscedastic_kernels(o->dtype)->scale_gradient_by_sigma(o);
    return status;
}
