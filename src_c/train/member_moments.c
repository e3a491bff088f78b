/* The largest of a record's outputs, and moments over the members. */
#include "simd/shuffle.h"
#include "train/answer_kernels.h"

typedef struct {
    const real *rows;
    int64_t width;
    int64_t *positions;
} largest_job;

/* Lanes run across records, after a transpose. */
static void find_largest_in_span(void *context, int64_t begin, int64_t end) {
    const largest_job *job = context;
    const int64_t width = job->width;
    for (int64_t row = begin; row < end; row += LANES) {
        const int rows = (int)fl_min(LANES, end - row);
        vreal largest = v_splat(-INFINITY), position = V_ZERO; /* the bits of an integer */
        EACH_VECTOR(at, count, width, {
            const real *corner = job->rows + row * width + at;
            vreal square[LANES];
            FL_UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = i < rows ? v_load_first(corner + i * width, count) : V_ZERO;
            v_transpose(square, LANES);
            for (int i = 0; i < count; i++) {
                const vbits here = (vbits){0} + (real_bits)(at + i);
                position = v_select(v_less(largest, square[i]), (vreal)here, position);
                largest = v_max(largest, square[i]);
            }
        });
        for (int i = 0; i < rows; i++) job->positions[row + i] = (int64_t)((vbits)position)[i];
    }
}

static void find_largest(const void *rows, int64_t count, int64_t width, int64_t *positions) {
    for_spans(count, 1.5 * (double)fl_ceil_div(width, LANES), find_largest_in_span,
              &(largest_job){rows, width, positions});
}

typedef struct {
    const real *stack;
    int64_t members, length;
    fl_moment moment;
    real *result;
} moment_job;

static void take_moment_in_span(void *context, int64_t begin, int64_t end) {
    const moment_job job = *(const moment_job *)context;
    const real members = (real)job.members;
    EACH_VECTOR(at, count, end - begin, {
        const real *first = job.stack + begin + at;
        vreal result = V_ZERO, squares = V_ZERO;
        for (int64_t m = 0; m < job.members; m++)
            result += v_load_first(first + m * job.length, count);
        result /= members;
        if (job.moment == FL_DEVIATION) {
            for (int64_t m = 0; m < job.members; m++) {
                const vreal offset = v_load_first(first + m * job.length, count) - result;
                squares += offset * offset;
            }
            result = v_sqrt(squares / members);
        }
        v_store_first(job.result + begin + at, result, count);
    });
}

static void take_moment(const void *stack, int64_t members, int64_t length, fl_moment moment,
                        void *result) {
    for_spans(length, (double)(members + 1) / LANES, take_moment_in_span,
              &(moment_job){stack, members, length, moment, result});
}

const fl_reduction_kernels FL_VARIANT(reduction_kernels) = {find_largest, take_moment};
