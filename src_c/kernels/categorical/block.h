/* A block of records and classes, as the passes see it, and how it gets there and back.
 *
 * A block is a few strips, each a contiguous run of reals. With lanes along classes, a strip is one
 * record. With lanes across records it is LANES records, with one vector per class. The passes
 * are the same for both: only spreading a record's value over a strip's lanes, and collecting the
 * lanes again, differ. */
#ifndef FL_CATEGORICAL_BLOCK_H
#define FL_CATEGORICAL_BLOCK_H

#include "kernels/categorical/plan.h"
#include "kernels/transfer.h"
#include "kernels/transpose.h"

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
    const int64_t *label; /* a class, even for a skipped record; NULL if there are none */
} record_set;

/* Passes take a copy, so that the compiler knows that no store changes it. */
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
    matrix logit_matrix;
    strips logits, rows;
} block;

/* Counted from the block's first class; at least `classes` if it is in another block. */
FL_INLINE uint64_t label_in_block(const block *b, int64_t record) {
    return (uint64_t)(b->label[record] - b->first_class);
}

/* For short scalar work, whose loop would otherwise cost as much as its body. */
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
    /* One too large to be exact is still not one of the block's classes. */
    for (int r = 0; b->across && b->label && r < b->records; r++)
        buffers->label_lanes[r] = (real)(int32_t)label_in_block(b, r);
}

/* An operand's part of the block, as a matrix of reals whose rows are records if `by_record`, and
 * otherwise classes. It is the array itself if that is possible, or else a packed copy of `box`. */
typedef struct {
    matrix matrix;
    bool by_record, is_direct;
    fl_box box;
} block_matrix;

static inline void find_matrix(const block *b, int operand, real *buffer, block_matrix *found) {
    const categorical_plan *plan = b->plan;
    fl_box *box = &found->box;
    found->by_record = !b->across || plan->by_record[operand];
    const fl_grid *grids[] = {&plan->records, &plan->classes};
    const fl_tile *tiles[] = {b->record_tile, b->class_tile};
    const int inner = found->by_record, outer = !inner;
    fl_box_init(box, plan->operand, grids[inner], tiles[inner], operand);
    bool rows_are_packed = fl_box_is_packed(box, REAL_DTYPE);
    int64_t columns = box->elements;
    fl_box_extend(box, grids[outer], tiles[outer], operand);

    bool has_pitch = rows_are_packed && box->rank == 2 && box->axis[0].size == columns;
    found->is_direct = has_pitch || fl_box_is_packed(box, REAL_DTYPE);
    found->matrix = (matrix){found->is_direct ? (real *)box->data : buffer,
                             has_pitch ? box->axis[1].stride / (int64_t)sizeof(real) : columns,
                             tiles[outer]->elements, columns};
}

FL_INLINE void interleave_classes(matrix m, int64_t first, int classes, real *data,
                                  bool to_strips) {
    EACH_VECTOR(at, count, m.columns, {
        real *records = as_base(m.data + first * m.pitch + at);
        real *vectors = as_base(data + first * LANES + at * m.rows);
        EACH_IN_GROUP(k, classes) {
            /* Rows this short end before the CPU's own prefetcher has started on them. */
            if (first + 8 + classes <= m.rows) __builtin_prefetch(records + (k + 8) * m.pitch);
            if (to_strips)
                v_store(vectors + k * LANES, v_load_first(records + k * m.pitch, count));
            else
                v_store_first(records + k * m.pitch, v_load(vectors + k * LANES), count);
        }
    });
}

/* Between a matrix and strips whose lanes run across records. */
FL_INLINE void interleave(const block *b, matrix m, bool by_record, real *data, bool to_strips) {
    if (by_record) {
        column_vectors classes = {data, LANES, b->strip_length, true};
        if (to_strips)
            rows_to_columns(&m, &classes);
        else
            columns_to_rows(&classes, &m);
        return;
    }
    /* A few classes at a time, so that both sides move whole cache lines. */
    int64_t k = 0;
    for (; k + 4 <= m.rows; k += 4) interleave_classes(m, k, 4, data, to_strips);
    for (; k < m.rows; k++) interleave_classes(m, k, 1, data, to_strips);
}

static inline real *strip_buffer(const block *b, int operand) {
    return operand == ROWS ? b->buffers->rows : b->buffers->values;
}

static inline matrix load_matrix(const block *b, int operand) {
    block_matrix found;
    find_matrix(b, operand, b->across ? b->buffers->staging : strip_buffer(b, operand), &found);
    if (!found.is_direct) load_box(&found.box, found.matrix.data);
    return found.matrix;
}

static inline strips as_strips(const block *b, int operand, matrix loaded) {
    if (!b->across) return (strips){loaded.data, loaded.pitch};
    interleave(b, loaded, b->plan->by_record[operand], strip_buffer(b, operand), true);
    return (strips){strip_buffer(b, operand), b->strip_length};
}

typedef struct {
    strips strips; /* what the last pass writes; it may be what that pass reads */
    block_matrix home;
    bool streams;
} block_output;

static inline void open_output(const block *b, block_output *out) {
    real *buffer = b->across ? b->buffers->staging : b->buffers->values;
    find_matrix(b, OUT, buffer, &out->home);
    out->streams = b->plan->streams && fl_box_is_packed(&out->home.box, REAL_DTYPE);
    if (out->streams) out->home.matrix.data = buffer;
    out->strips = b->across ? (strips){b->buffers->values, b->strip_length}
                            : (strips){out->home.matrix.data, out->home.matrix.pitch};
}

static inline void close_output(const block *b, const block_output *out) {
    const block_matrix *home = &out->home;
    if (b->across) interleave(b, home->matrix, home->by_record, out->strips.data, false);
    if (!home->is_direct) store_box(&home->box, home->matrix.data);
    if (out->streams) stream_reals((real *)home->box.data, home->matrix.data, home->box.elements);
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

/* Runs the statement with `name` the number of a strip's vectors before its last. The compiler
 * knows that number where a loop would cost more than its body. */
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
