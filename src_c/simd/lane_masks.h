/* The masked part of the vocabulary, for instruction sets whose masks are ordinary vectors. */
#ifndef FL_SIMD_LANE_MASKS_H
#define FL_SIMD_LANE_MASKS_H

#include "types.h"

typedef vbits vmask;

FL_INLINE vmask v_less(vreal a, vreal b) { return (vmask)(a < b); }
FL_INLINE vmask v_not_less(vreal a, vreal b) { return ~v_less(a, b); }
FL_INLINE vmask v_equal(vreal a, vreal b) { return (vmask)(a == b); }
FL_INLINE vmask v_not_equal(vreal a, vreal b) { return (vmask)(a != b); }
FL_INLINE vreal v_keep(vmask mask, vreal a) { return (vreal)(mask & (vbits)a); }
FL_INLINE vreal v_add_where(vmask mask, vreal a, vreal b) { return a + v_keep(mask, b); }

FL_INLINE vmask v_first_lanes(int count) {
    return v_less((vreal){EACH_LANE(LANE_ITSELF, 0)}, v_splat((real)count));
}

FL_INLINE void v_store_alternate(real *p, vreal v) {
    FL_UNROLL
    for (int i = 0; i < LANES; i++) p[2 * i] = v[i];
}

#define LDEXP_READS_N 0
FL_INLINE vreal v_ldexp(vreal x, vreal n, vbits exponent) {
    (void)n;
    return x * (vreal)(exponent << MANTISSA_BITS);
}

#endif
