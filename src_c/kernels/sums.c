#include "kernels/sums.h"

#include "simd/accumulate.h"

double sum_reals(const real *values, int64_t length) {
    if (length == 1) return values[0];
    fl_sum total = {0};
    wide_sum sum = {0};
#if FL_REAL_BITS == 32
    EACH_VECTOR_IN_CHUNKS(at, count, length, WIDE_SUM_CHUNK, wide_sum_settle(&sum, &total),
                          wide_sum_add(&sum, v_load_first(values + at, count)));
#else
    /* A total weight's error passes into every gradient, so it must stay near one ULP. */
    lane_sum lanes = {0};
    EACH_VECTOR_IN_CHUNKS(at, count, length, 4, lane_sum_settle(&lanes),
                          lanes.recent += v_load_first(values + at, count));
    wide_sum_add(&sum, lane_sum_value(lanes));
#endif
    wide_sum_settle(&sum, &total);
    return fl_sum_value(total);
}

#if FL_REAL_BITS == 64
/* (outer, length, inner) -> (outer, inner) */
static void sum_middle_axis(double *values, int64_t outer, int64_t length, int64_t inner) {
    for (int64_t i = 0; i < outer; i++) {
        const double *terms = values + i * length * inner;
        if (inner > 1) {
            EACH_VECTOR(at, count, inner, {
                vreal sum = V_ZERO;
                for (int64_t j = 0; j < length; j++)
                    sum += v_load_first(terms + j * inner + at, count);
                v_store_first(values + i * inner + at, sum, count);
            });
        } else if (length > 16) {
            values[i] = sum_doubles(terms, length);
        } else {
            double sum = terms[0];
            for (int64_t j = 1; j < length; j++) sum += terms[j];
            values[i] = sum;
        }
    }
}

void sum_along_axes(double *values, fl_tile *tile, int rank, uint64_t axes) {
    int64_t inner = 1;
    for (int i = 0; i < rank; i++) {
        if ((axes >> i & 1) && tile->extent[i] > 1) {
            tile->elements /= tile->extent[i];
            sum_middle_axis(values, tile->elements / inner, tile->extent[i], inner);
            tile->extent[i] = 1;
        }
        inner *= tile->extent[i];
    }
}
#endif
