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
#include "simd/shuffle.h"

typedef struct {
    real *data;
    int64_t pitch;
} strips;

/* The padding keeps the buffers from sharing cache sets. */
typedef real block_buffer[BUFFER_ELEMENTS + IN_REALS(1344)];

typedef struct {
    FL_ALIGNED block_buffer values, rows, staging;
} block_buffers;

typedef struct {
    const categorical_plan *plan;
    const fl_tile *record_tile;
    fl_tile class_tile;
    block_buffers *buffers;
    bool across;
    int records, strip_count;
    int64_t classes, strip_length;
    const real *class_weight;  /* from the block's first class on, or NULL */
    const real *record_weight; /* if not NULL, the sums pass over strips where this is 0 */
    strips logits, rows;
} block;

static inline void locate_block(block *b, const categorical_plan *plan, const fl_tile *record_tile,
                                const real *record_weight, int64_t segment,
                                block_buffers *buffers) {
    b->plan = plan;
    b->record_tile = record_tile;
    b->buffers = buffers;
    fl_grid_locate(&plan->classes, segment, &b->class_tile);
    b->across = plan->across;
    b->records = (int)record_tile->elements;
    b->classes = b->class_tile.elements;
    b->strip_count = b->across ? (b->records + LANES - 1) / LANES : b->records;
    b->strip_length = b->across ? b->classes * LANES : b->classes;
    b->record_weight = plan->loss && !b->across ? record_weight : NULL;
    const real *class_weight = plan->loss ? plan->loss->class_weight : NULL;
    b->class_weight = class_weight ? class_weight + b->class_tile.start : NULL;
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
    const fl_tile *tiles[] = {b->record_tile, &b->class_tile};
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

/* Between a matrix and strips whose lanes run across records. */
FL_INLINE void interleave(const block *b, const block_matrix *found, real *data, bool to_strips) {
    const matrix m = found->matrix;
    if (found->by_record) {
        column_vectors classes = {data, LANES, b->strip_length, true};
        if (to_strips)
            rows_to_columns(&m, &classes);
        else
            columns_to_rows(&classes, &m);
        return;
    }
    for (int64_t k = 0; k < m.rows; k++) {
        real *records = m.data + k * m.pitch, *vectors = data + k * LANES;
        EACH_VECTOR(at, count, m.columns, {
            if (to_strips)
                v_store(vectors + at * m.rows, v_load_first(records + at, count));
            else
                v_store_first(records + at, v_load(vectors + at * m.rows), count);
        });
    }
}

static inline strips load_strips(const block *b, int operand) {
    real *own = operand == ROWS ? b->buffers->rows : b->buffers->values;
    /* With lanes along classes, the logits leave `values` to their exps. */
    block_matrix found;
    find_matrix(b, operand, b->across || operand == LOGITS ? b->buffers->staging : own, &found);
    if (!found.is_direct) load_box(&found.box, found.matrix.data);
    if (!b->across) return (strips){found.matrix.data, found.matrix.pitch};
    interleave(b, &found, own, true);
    return (strips){own, b->strip_length};
}

/* With lanes across records, this is where the logits are. */
static inline strips buffered_strips(const block *b) {
    return (strips){b->buffers->values, round_up_to_lanes(b->strip_length)};
}

typedef struct {
    strips strips; /* what the passes write */
    block_matrix home;
} block_output;

static inline void open_output(const block *b, block_output *out) {
    find_matrix(b, OUT, b->plan->buffers_exps ? b->buffers->staging : b->buffers->values,
                &out->home);
    out->strips =
        b->across ? buffered_strips(b) : (strips){out->home.matrix.data, out->home.matrix.pitch};
}

static inline void close_output(const block *b, const block_output *out) {
    if (b->across) interleave(b, &out->home, out->strips.data, false);
    if (!out->home.is_direct) store_box(&out->home.box, out->home.matrix.data);
}

/* One value per record, spread over the lanes of a strip. */
FL_INLINE vreal spread(const block *b, const real *values, int strip) {
    return b->across ? v_load(values + strip * LANES) : v_splat(values[strip]);
}

FL_INLINE vreal class_weights_at(const block *b, int64_t at, int count) {
    if (!b->class_weight) return v_fill_rest(v_splat(1), count, V_ZERO);
    return b->across ? v_splat(b->class_weight[(uint64_t)at / LANES])
                     : v_load_first(b->class_weight + at, count);
}

/* Room for one vector per strip. */
typedef real strip_vectors[MAX_RECORDS_ALONG * LANES];

/* Where a pass puts each strip's vector, for `collect` to make one value per record of them. */
FL_INLINE real *collecting_point(const block *b, real *values, real *spare) {
    return b->across ? values : spare;
}

FL_INLINE void fold_strips(const real *vectors, int records, real *values, fold_operation how) {
    for (int first = 0; first < records; first += LANES, vectors += LANES * LANES) {
        int last = records - first - 1;
        if (last == 0) {
            v_store(values + first, v_fold(v_load(vectors), how));
            break;
        }
        vreal v[LANES];
        FL_UNROLL
        for (int i = 0; i < LANES; i++) v[i] = v_load(vectors + (i < last ? i : last) * LANES);
        v_store(values + first, v_fold_each(v, how));
    }
}

FL_NOINLINE void sum_strips(const real *vectors, int records, real *values) {
    fold_strips(vectors, records, values, FOLD_SUM);
}

FL_INLINE void collect(const block *b, real *values, const real *spare, fold_operation how) {
    if (b->across) return;
    if (how == FOLD_SUM)
        sum_strips(spare, b->records, values);
    else
        fold_strips(spare, b->records, values, how);
}

/* Walks an operand's next block while a pass walks this one, so that memory is busy meanwhile. */
typedef struct {
    uintptr_t block, vector; /* not pointers: they may leave the array */
    int64_t strip_step, vector_step;
} prefetcher;

FL_INLINE prefetcher start_prefetch(const block *b, int operand) {
    const categorical_plan *plan = b->plan;
    if (!plan->prefetches || !plan->operand[operand].data)
        return (prefetcher){.block = (uintptr_t)b};
    prefetch_steps steps = plan->prefetch[operand];
    int64_t offset = b->record_tile->offset[operand] + b->class_tile.offset[operand] + steps.block;
    return (prefetcher){(uintptr_t)plan->operand[operand].data + (uintptr_t)offset, 0, steps.strip,
                        steps.vector};
}

FL_INLINE void prefetch_strip(prefetcher *p, int strip) {
    p->vector = p->block + (uintptr_t)(strip * p->strip_step);
}

FL_INLINE void prefetch_next_vector(prefetcher *p) {
    __builtin_prefetch((const void *)p->vector, 0, 3);
    p->vector += (uintptr_t)p->vector_step;
}

#endif
