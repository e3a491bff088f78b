/* A block of records and classes (see plan.h), in the layout that the passes over it read.
 *
 * A block is stored as strips, each a contiguous array of reals. With lanes along classes, a strip
 * is one record. With lanes across records it is LANES records, with one vector per class. The
 * passes are the same code for both, except where they broadcast a per-record value to a strip's
 * lanes or reduce those lanes to per-record values. */
#ifndef FL_CATEGORICAL_BLOCK_H
#define FL_CATEGORICAL_BLOCK_H

#include "arrays/transpose.h"
#include "drivers/categorical/plan.h"

/* The padding keeps arrays from sharing cache sets. */
typedef real record_values[MAX_RECORDS + IN_REALS(64)];
typedef real block_buffer[BUFFER_ELEMENTS + IN_REALS(1344)];

typedef struct {
    FL_ALIGNED block_buffer values, rows, staging;
    record_values label_lanes;
} block_buffers;

typedef struct {
    real *data;
    int64_t pitch;
} strips;

#define STRIP(strips, s) ((strips).data + (s) * (strips).pitch)

/* The records of a tile. */
typedef struct {
    fl_tile tile;
    int count;
    const real *weight;   /* 0 for a skipped record; NULL if every weight is 1 */
    const int64_t *label; /* in range even for a skipped record; NULL without labels */
} record_set;

/* Passes take this by value, so that the compiler knows that their stores cannot change it. */
typedef struct {
    const categorical_plan *plan;
    const fl_tile *record_tile, *class_tile;
    block_buffers *buffers;
    bool across, logits_by_record;
    int records, strip_count;
    int64_t first_class, classes, strip_length;
    const real *class_weight; /* from the block's first class on, or NULL */
    const real *record_weight;
    const int64_t *label;
    const real *label_lanes; /* label_in_block, if lanes run across records */
    matrix logit_matrix;     /* this or `logits` may have no data: see load_logits */
    strips logits, rows;
} block;

/* The label relative to the block's first class; at least `classes` if it is in another block. */
FL_INLINE uint64_t label_in_block(const block *b, int64_t record) {
    return (uint64_t)(b->label[record] - b->first_class);
}

/* Unrolled, because the bodies are so short that loop overhead would match them. */
#define EACH_RECORD(r, b) FL_UNROLL_BY_4 for (int64_t r = 0; r < (b)->records; r++)

/* Fills in `class_tile`, which must outlive the block. */
static inline void locate_block(block *b, const categorical_plan *plan, const record_set *set,
                                int64_t segment, fl_tile *class_tile, block_buffers *buffers) {
    fl_grid_locate(&plan->classes, segment, class_tile);
    b->plan = plan;
    b->record_tile = &set->tile;
    b->class_tile = class_tile;
    b->buffers = buffers;
    b->across = plan->across;
    b->logits_by_record = !plan->across || plan->by_record[LOGITS];
    b->records = set->count;
    b->strip_count = b->across ? (b->records + LANES - 1) / LANES : b->records;
    b->first_class = class_tile->start;
    b->classes = class_tile->elements;
    b->strip_length = b->classes * (b->across ? LANES : 1);
    const real *class_weight = plan->loss ? plan->loss->class_weight : NULL;
    b->class_weight = class_weight ? class_weight + b->first_class : NULL;
    b->record_weight = set->weight;
    b->label = set->label;
    b->label_lanes = buffers->label_lanes;
    /* A label too large to be exact as a real still matches none of the block's classes. */
    for (int r = 0; b->across && b->label && r < b->records; r++)
        buffers->label_lanes[r] = (real)(int32_t)label_in_block(b, r);
}

/* ---- For the passes ---- */

/* One value per record, spread over the lanes of a strip. */
FL_INLINE vreal spread(const block *b, const real *values, int64_t strip) {
    return b->across ? v_load(values + strip * LANES) : v_splat(values[strip]);
}

FL_INLINE vreal class_weights_at(const block *b, int64_t at, int count) {
    if (!b->class_weight) return v_fill_rest(v_splat(1), count, V_ZERO);
    return b->across ? v_splat(b->class_weight[(uint64_t)at / LANES])
                     : v_load_first(b->class_weight + at, count);
}

FL_INLINE bool is_skipped(const block *b, int64_t strip) {
    return !b->across && b->record_weight && b->record_weight[strip] == 0;
}

/* Which of the LANES records from `first` on exist and are not skipped. */
FL_INLINE vmask counted_records(const block *b, int first) {
    vmask exist = v_first_lanes((int)fl_min(b->records - first, LANES));
    return b->record_weight ? exist & v_nonzero(v_load(b->record_weight + first)) : exist;
}

FL_INLINE void fill_records(real *values, int count, real value) {
    for (int r = 0; r < count; r += LANES) v_store(values + r, v_splat(value));
}

/* Runs the statement with `name` set to the number of vectors in a strip, less one. For strips of
 * up to three vectors it is a compile-time constant, which removes the loop overhead. */
#define WITH_LEADING_VECTORS(name, length, ...)                                                    \
    do {                                                                                           \
        if ((length) > 3 * LANES)                                                                  \
            WITH_CONSTANT(int64_t, name, ((length) - 1) / LANES, __VA_ARGS__)                      \
        else if ((length) > 2 * LANES)                                                             \
            WITH_CONSTANT(int64_t, name, 2, __VA_ARGS__)                                           \
        else if ((length) > LANES)                                                                 \
            WITH_CONSTANT(int64_t, name, 1, __VA_ARGS__)                                           \
        else                                                                                       \
            WITH_CONSTANT(int64_t, name, 0, __VA_ARGS__)                                           \
    } while (0)

#endif
