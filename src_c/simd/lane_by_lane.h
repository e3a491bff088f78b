/* The part of the vocabulary that 128-bit instruction sets do one lane at a time. */
#ifndef FL_SIMD_LANE_BY_LANE_H
#define FL_SIMD_LANE_BY_LANE_H

#include "lane_masks.h"

#define LOOK_UP_BITS 0

FL_INLINE vreal v_select(vmask mask, vreal a, vreal b) {
    return (vreal)((mask & (vbits)a) | (~mask & (vbits)b));
}

FL_INLINE vreal v_load_partial(const real *p, int count) {
    vreal v = {0};
    FL_UNROLL
    for (int i = 0; i < LANES - 1; i++)
        if (i < count) v[i] = p[i];
    return v;
}

FL_INLINE void v_store_partial(real *p, vreal v, int count) {
    FL_UNROLL
    for (int i = 0; i < LANES - 1; i++)
        if (i < count) p[i] = v[i];
}

FL_INLINE void v_store_streaming(real *p, vreal v) { v_store(p, v); }

FL_INLINE vreal v_permute(vreal v, vbits lanes) {
    vreal moved = v;
    for (int i = 0; i < LANES; i++) moved[i] = v[lanes[i] % LANES];
    return moved;
}

#endif
