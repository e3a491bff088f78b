/* The plan for an elementwise problem, and how a tile's operands get to the kernel and back. */
#ifndef FL_ELEMENTWISE_TILE_H
#define FL_ELEMENTWISE_TILE_H

#include "arrays/transfer.h"
#include "arrays/weights.h"
#include "drivers/elementwise.h"
#include "runtime/system.h"

typedef enum { UNWANTED, STORED, TOTALLED, GROUPED } gradient_role;

typedef struct {
    fl_array operand[OPERAND_COUNT];
    elementwise_kernel *kernel;
    const double *option;
    int parameters;
    int last; /* the last parameter's operand */
    double cost;
    bool streams, totals_loss;
    bool last_repeats; /* the last parameter is the same from one tile to the next */
    double weight_factor;
    real gradient_factor;
    gradient_role role[FL_MAX_PARAMETERS];
    int64_t group_tiles, parts;
    int64_t part_elements; /* room for one gradient of one part in `part_sums` */
    double *part_sums;
    fl_grid grid; /* its first_axes are those that GROUPED gradients are summed over */
} elementwise_plan;

/* Enough to tell apart the boxes of one operand. */
typedef struct {
    const char *data;
    int64_t elements, run;
} box_identity;

typedef struct {
    /* The padding keeps the buffers from sharing cache sets. */
    FL_ALIGNED real buffer[OPERAND_COUNT][MAX_TILE + 5 * 64 / sizeof(real)];
    FL_ALIGNED double group_sums[FL_MAX_PARAMETERS][MAX_TILE];
    FL_ALIGNED double wide_weights[MAX_TILE];
    int64_t group_elements; /* how many of the group_sums have been started */
    prologue_cache cache;
    box_identity last_box[LOSSES]; /* a broadcast input is often the same in the next tile */
} workspace;
_Static_assert(sizeof(workspace) <= FL_SCRATCH_BYTES, "the scratch block is too small");

static inline workspace *fresh_workspace(void) {
    workspace *work = fl_scratch();
    work->group_elements = 0;
    for (int k = 0; k < LOSSES; k++) work->last_box[k].data = NULL;
    return work;
}

static inline bool is_new_box(box_identity *last, const fl_box *box) {
    box_identity now = {box->data, box->elements, box->rank > 1 ? box->axis[0].size : 0};
    if (box->rank == 1) now.run = box->axis[0].stride;
    bool is_new = now.data != last->data || now.elements != last->elements || now.run != last->run;
    *last = now;
    return is_new;
}

static inline vector_access access_to_operand(const elementwise_plan *plan, int operand,
                                              int64_t stride) {
    fl_dtype dtype = plan->operand[operand].dtype;
    if (operand == WEIGHT && weights_need_narrowing(dtype, plan->weight_factor))
        return NO_VECTOR_ACCESS;
    return access_for(dtype, stride);
}

/* The box where it lies. That is of use only if it has vector access. */
FL_INLINE void in_place(const elementwise_plan *plan, int operand, const fl_box *box,
                        tile_array *array) {
    array->data = box->data;
    array->stride = box->rank ? box->axis[0].stride : fl_itemsize(box->dtype);
    array->access =
        box->rank > 1 ? NO_VECTOR_ACCESS : access_to_operand(plan, operand, array->stride);
}

FL_INLINE void in_buffer(real *buffer, int64_t stride, tile_array *array) {
    array->data = (char *)buffer;
    array->stride = stride;
    array->access = PACKED;
}

FL_INLINE void open_input(const elementwise_plan *plan, int operand, fl_box *box, workspace *work,
                          tile_array *array) {
    bool is_uniform = box->rank == 1 && box->axis[0].stride == 0;
    if (is_uniform) box->elements = box->axis[0].size = fl_min(box->elements, UNIFORM_LENGTH);
    bool is_new = is_new_box(&work->last_box[operand], box);
    if (is_new && operand == plan->last) work->cache.state = CACHE_EMPTY;

    in_place(plan, operand, box, array);
    bool fills_cache = operand == plan->last && plan->last_repeats;
    if (array->access == PACKED || (array->access != NO_VECTOR_ACCESS && !fills_cache)) return;
    if (is_new && operand == WEIGHT)
        load_weights(box, plan->weight_factor, work->wide_weights, work->buffer[operand]);
    else if (is_new)
        load_box(box, work->buffer[operand]);
    in_buffer(work->buffer[operand], is_uniform ? 0 : sizeof(real), array);
}

FL_INLINE void open_output(const elementwise_plan *plan, int operand, const fl_box *box,
                           workspace *work, tile_array *array) {
    bool is_grouped = operand >= GRADIENT && plan->role[operand - GRADIENT] == GROUPED;
    in_place(plan, operand, box, array);
    if (is_grouped || array->access == NO_VECTOR_ACCESS)
        in_buffer(work->buffer[operand], sizeof(real), array);
    else if (array->access == PACKED && plan->streams && (uintptr_t)array->data % 64 == 0)
        array->access = STREAMED;
}

static inline void close_output(const elementwise_plan *plan, int operand, const fl_tile *tile,
                                workspace *work) {
    const real *restrict values = work->buffer[operand];
    if (operand >= GRADIENT && plan->role[operand - GRADIENT] == GROUPED) {
        double *restrict sums = work->group_sums[operand - GRADIENT];
        const int64_t count = tile->elements, started = fl_min(work->group_elements, count);
        for (int64_t i = 0; i < started; i++) sums[i] += values[i];
        for (int64_t i = started; i < count; i++) sums[i] = values[i];
        return;
    }
    fl_box box;
    fl_box_init(&box, plan->operand, &plan->grid, tile, operand);
    store_box(&box, values);
}

FL_INLINE tile_kind kind_of_tile(const elementwise_plan *plan, const tile_array *array) {
    bool packed = true, trains = plan->totals_loss && !array[WEIGHT].data && !array[LOSSES].data;
    EACH_IN_GROUP(k, OPERAND_COUNT) packed &= array[k].access == PACKED;
    EACH_PARAMETER(p, *plan) trains &= array[GRADIENT + p].data != NULL;
    return !packed ? ANY_TILE : trains ? PACKED_TRAINING : PACKED_TILE;
}

static inline fl_status run_tile(const elementwise_plan *plan, const fl_tile *tile, workspace *work,
                                 fl_sum *sums) {
    elementwise_tile view;
    tile_array *array = view.array;
    EACH_IN_GROUP(k, OPERAND_COUNT) {
        gradient_role role = k >= GRADIENT ? plan->role[k - GRADIENT] : STORED;
        if (!plan->operand[k].data || role == UNWANTED || role == TOTALLED) {
            in_buffer(NULL, 0, &array[k]);
            continue;
        }
        fl_box box;
        fl_box_init(&box, plan->operand, &plan->grid, tile, k);
        if (k < LOSSES)
            open_input(plan, k, &box, work, &array[k]);
        else
            open_output(plan, k, &box, work, &array[k]);
    }

    view.length = tile->elements;
    view.totals_loss = plan->totals_loss;
    view.gradient_factor = plan->gradient_factor;
    view.kind = kind_of_tile(plan, array);
    view.has_gradients = false;
    EACH_PARAMETER(p, *plan) {
        view.has_gradients |= plan->role[p] != UNWANTED;
        view.totals_gradient[p] = plan->role[p] == TOTALLED;
    }
    view.cache = plan->last_repeats || array[plan->last].stride == 0 ? &work->cache : NULL;
    const fl_status status = plan->kernel(&view, plan->option, sums);
    if (status != FL_OK) return status;

    FL_UNROLL
    for (int k = LOSSES; k < OPERAND_COUNT; k++)
        if (array[k].data == (char *)work->buffer[k]) close_output(plan, k, tile, work);
    work->group_elements = fl_max(work->group_elements, tile->elements);
    return FL_OK;
}

#endif
