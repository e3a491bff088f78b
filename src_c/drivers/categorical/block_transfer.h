/* Loading a block's operands into strips (see block.h), and storing its output to the array. */
#ifndef FL_CATEGORICAL_BLOCK_TRANSFER_H
#define FL_CATEGORICAL_BLOCK_TRANSFER_H

#include "arrays/transfer.h"
#include "drivers/categorical/block.h"

/* One operand's elements in the block, as a matrix of reals whose rows are records if `by_record`,
 * and otherwise classes. It is the array itself if `is_direct`, or else a packed copy of `box`. */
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

/* A matrix with one row per class, in any layout that arrays/access.h can load as vectors. */
typedef struct {
    char *data;
    vector_access access;
    int64_t pitch, stride; /* in bytes, between classes and between records */
} class_rows;

FL_INLINE void interleave_classes(const block *b, class_rows m, int64_t first, int classes,
                                  real *data, bool to_strips) {
    const int64_t all_classes = b->classes, all_records = b->records;
    EACH_VECTOR(at, count, all_records, {
        char *records = as_base(m.data + first * m.pitch + at * m.stride);
        real *vectors = as_base(data + first * LANES + at * all_classes);
        EACH_IN_GROUP(k, classes) {
            char *row = records + k * m.pitch;
            real *vector = vectors + k * LANES;
            /* Rows this short end before the CPU's own prefetcher has started on them. */
            if (first + 8 + classes <= all_classes) __builtin_prefetch(row + 8 * m.pitch);
            if (to_strips)
                v_store(vector, count == LANES ? v_load_whole(m.access, row, 0)
                                               : v_load_by(m.access, row, count));
            else if (count == LANES)
                v_store_whole(m.access, row, 0, v_load(vector));
            else
                v_store_by(m.access, row, v_load(vector), count);
        }
    });
}

FL_INLINE void interleave_rows(const block *b, class_rows m, real *data, bool to_strips) {
    WITH_CONSTANT_ACCESS(m.access, access, {
        m.access = access == STREAMED ? PACKED : access;
        /* A few classes at a time, so that both sides move whole cache lines. */
        int64_t k = 0;
        for (; k + 4 <= b->classes; k += 4) interleave_classes(b, m, k, 4, data, to_strips);
        for (; k < b->classes; k++) interleave_classes(b, m, k, 1, data, to_strips);
    });
}

FL_NOINLINE void load_class_rows(const block *b, class_rows m, real *data) {
    interleave_rows(b, m, data, true);
}

FL_NOINLINE void store_class_rows(const block *b, class_rows m, real *data) {
    interleave_rows(b, m, data, false);
}

/* Whether a column-major operand can be converted directly to or from strips, with no packed copy
 * in between. False if it needs no conversion. */
static inline bool find_class_rows(const block *b, int operand, class_rows *found) {
    const categorical_plan *plan = b->plan;
    if (!b->across || plan->by_record[operand] || plan->classes.rank > 1) return false;
    fl_box box;
    fl_box_init(&box, plan->operand, &plan->records, b->record_tile, operand);
    if (box.rank != 1) return false;
    *found = (class_rows){box.data + b->class_tile->offset[operand],
                          access_for(box.dtype, box.axis[0].stride),
                          plan->classes.axis[0].stride[operand], box.axis[0].stride};
    return found->access != PACKED && found->access != NO_VECTOR_ACCESS;
}

/* Copies a matrix to or from strips whose lanes run across records. */
FL_INLINE void interleave(const block *b, matrix m, bool by_record, real *data, bool to_strips) {
    const column_vectors classes = {data, LANES, b->strip_length, true};
    const class_rows rows = {(char *)m.data, PACKED, m.pitch * (int64_t)sizeof(real), sizeof(real)};
    if (by_record && to_strips)
        rows_to_columns(&m, &classes);
    else if (by_record)
        columns_to_rows(&classes, &m);
    else
        (to_strips ? load_class_rows : store_class_rows)(b, rows, data);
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

/* Returns the matrix that the strips were made from. Its data is NULL if they were converted
 * directly from the array. */
static inline matrix load_strips(const block *b, int operand, strips *loaded) {
    class_rows rows;
    if (!find_class_rows(b, operand, &rows)) {
        const matrix m = load_matrix(b, operand);
        *loaded = as_strips(b, operand, m);
        return m;
    }
    *loaded = (strips){strip_buffer(b, operand), b->strip_length};
    load_class_rows(b, rows, loaded->data);
    return (matrix){0};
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
    class_rows rows;
    if (find_class_rows(b, OUT, &rows)) {
        store_class_rows(b, rows, out->strips.data);
        return;
    }
    if (b->across) interleave(b, home->matrix, home->by_record, out->strips.data, false);
    if (!home->is_direct) store_box(&home->box, home->matrix.data);
    if (out->streams) stream_reals((real *)home->box.data, home->matrix.data, home->box.elements);
}

#endif
