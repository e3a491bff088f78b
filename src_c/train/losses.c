/* The built-in likelihoods: each describes a block of outputs to the public loss kernel. */
#include <string.h>

#include "runtime/dispatch.h"
#include "train/output_rules.h"

FL_DEFINE_DISPATCH(fl_output_rules, output_rules)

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

fl_train_status fl_elementwise_loss(void *context, const fl_outputs *o) {
    const fl_targets *targets = context;
    const int64_t size = fl_itemsize(o->dtype), columns = targets->columns;
    const int64_t shape[] = {o->count, columns}, strides[] = {o->stride * size, size};
    const int64_t per_record[] = {size, 0}, per_target[] = {columns * size, size};
    const int64_t broadcast[] = {0, 0};
    double zero = 0, loss;
    fl_elementwise_problem problem = {
        .likelihood = targets->likelihood,
        .batch = describe(targets, o, shape, per_record, per_target),
        .target = rows_of(targets->target, per_target, o->dtype, o),
    };
    memcpy(problem.option, targets->option, sizeof problem.option);
    for (int64_t p = 0, at = 0; p < FL_MAX_PARAMETERS; p++, at += columns) {
        problem.parameter[p] = (fl_array){&zero, broadcast, FL_FLOAT64};
        if (at >= o->width) continue;
        problem.parameter[p] = (fl_array){(char *)o->output + at * size, strides, o->dtype};
        problem.gradient[p] = (fl_array){(char *)o->gradient + at * size, strides, o->dtype};
    }
    if (columns < o->width) output_rules(o->dtype)->raise_to_floor(o, columns);
    const fl_status status = fl_elementwise_nll(&problem, &loss);
    if (targets->weighs_by_scale) output_rules(o->dtype)->weigh_by_scale(o, columns);
    return translate(status);
}
