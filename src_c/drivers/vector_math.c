/* exp, log and log1p over an array, for measuring their error. */
#include "drivers/tables.h"
#include "simd/exp.h"
#include "simd/log.h"

static vreal evaluate(fl_math_function function, vreal x) {
    switch (function) {
    case FL_EXP: return v_exp(x);
    case FL_EXP_NONPOSITIVE: return v_exp_nonpositive(x);
    case FL_LOG: return v_log(x);
    default: return v_log1p(x);
    }
}

static void apply(fl_math_function function, const void *x, void *out, int64_t length) {
    EACH_VECTOR(at, count, length, {
        vreal result = evaluate(function, v_load_first((const real *)x + at, count));
        v_store_first((real *)out + at, result, count);
    });
}

const fl_vector_math_table FL_VARIANT(fl_math) = {apply};
