/* A block of records and classes, as the passes see it, and how it gets there and back.
 *
 * A block is a few strips, each a contiguous run of reals. With lanes along classes, a strip is one
 * record. With lanes across records it is LANES records, interleaved (see transpose.h). The passes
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

/* The slack is for transposes, and keeps the buffers from sharing cache sets. */
typedef real block_buffer[BUFFER_ELEMENTS + LANES * LANES + IN_REALS(320)];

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

/* Describes an operand's part of the block as `m`. That is the array itself, if it can be, and then
 * the result is true. Otherwise it is a packed copy of `box` in `buffer`, yet to be made. */
static inline bool find_matrix(const block *b, int operand, real *buffer, fl_box *box, matrix *m) {
    const categorical_plan *plan = b->plan;
    bool by_record = !b->across || plan->by_record[operand];
    if (by_record) {
        fl_box_init(box, plan->operand, &plan->classes, &b->class_tile, operand);
    } else {
        fl_box_init(box, plan->operand, &plan->records, b->record_tile, operand);
    }
    bool runs_are_packed = fl_box_is_packed(box, REAL_DTYPE);
    int64_t run = box->elements;
    if (by_record) {
        fl_box_extend(box, &plan->records, b->record_tile, operand);
    } else {
        fl_box_extend(box, &plan->classes, &b->class_tile, operand);
    }

    *m = (matrix){buffer, run, b->records, b->classes, by_record};
    if (fl_box_is_packed(box, REAL_DTYPE)) {
        m->data = (real *)box->data;
    } else if (runs_are_packed && box->rank == 2 && box->axis[0].size == run) {
        m->data = (real *)box->data;
        m->pitch = box->axis[1].stride / (int64_t)sizeof(real);
    }
    return m->data != buffer;
}

static inline strips load_strips(const block *b, int operand) {
    real *own = operand == ROWS ? b->buffers->rows : b->buffers->values;
    /* With lanes along classes, the logits leave `values` to their exps. */
    real *packed = b->across || operand == LOGITS ? b->buffers->staging : own;
    fl_box box;
    matrix m;
    if (!find_matrix(b, operand, packed, &box, &m)) load_box(&box, m.data);
    if (!b->across) return (strips){m.data, m.pitch};
    matrix_to_strips(&m, own);
    return (strips){own, b->strip_length};
}

/* With lanes across records, this is where the logits are. */
static inline strips buffered_strips(const block *b) {
    return (strips){b->buffers->values, round_up_to_lanes(b->strip_length)};
}

typedef struct {
    strips strips; /* what the passes write */
    bool is_direct;
    matrix matrix;
    fl_box box;
} block_output;

static inline void open_output(const block *b, block_output *out) {
    real *buffer = b->across || b->plan->buffers_exps ? b->buffers->staging : b->buffers->values;
    out->is_direct = find_matrix(b, OUT, buffer, &out->box, &out->matrix);
    out->strips = b->across ? buffered_strips(b) : (strips){out->matrix.data, out->matrix.pitch};
}

static inline void close_output(const block *b, const block_output *out) {
    if (b->across) strips_to_matrix(&out->matrix, out->strips.data);
    if (!out->is_direct) store_box(&out->box, out->matrix.data);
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
