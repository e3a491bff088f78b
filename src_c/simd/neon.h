/* AArch64 NEON. simd.h describes the vocabulary. */
#include <arm_neon.h>

#define FL_VECTOR_BYTES 16
#define FL_VECTOR_REGISTERS 32
#include "lane_by_lane.h"

#define INTRINSIC(name) BY_PRECISION(name##q_f32, name##q_f64)

FL_INLINE bool v_any(vmask mask) { return vmaxvq_u32((uint32x4_t)mask) != 0; }
FL_INLINE vreal v_max(vreal a, vreal b) { return INTRINSIC(vmax)(a, b); }
FL_INLINE vreal v_min(vreal a, vreal b) { return INTRINSIC(vmin)(a, b); }
FL_INLINE vreal v_sqrt(vreal a) { return INTRINSIC(vsqrt)(a); }

#define HAS_FMA 1
FL_INLINE vreal v_fused(vreal a, vreal b, vreal c) { return INTRINSIC(vfma)(c, a, b); }

#if FL_REAL_BITS == 32
FL_INLINE vdouble v_widen(vreal v, int half) {
    return half ? vcvt_high_f64_f32(v) : vcvt_f64_f32(vget_low_f32(v));
}

FL_INLINE vbits v_load_uint16(const uint16_t *p) { return vmovl_u16(vld1_u16(p)); }
FL_INLINE void v_store_uint16(uint16_t *p, vbits v) { vst1_u16(p, vmovn_u32(v)); }

FL_INLINE vreal v_load_float16(const uint16_t *p) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
}

FL_INLINE void v_store_float16(uint16_t *p, vreal v) {
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(v)));
}
#endif
