/* `real` and its vectors. The including header has defined FL_VECTOR_BYTES. */
#ifndef FL_SIMD_TYPES_H
#define FL_SIMD_TYPES_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if FL_REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
#define BY_PRECISION(float32, float64) float32
#else
typedef double real;
typedef uint64_t real_bits;
#define BY_PRECISION(float32, float64) float64
#endif

#define REAL_DTYPE BY_PRECISION(FL_FLOAT32, FL_FLOAT64)
#define REAL_MAX BY_PRECISION(FLT_MAX, DBL_MAX)
#define REAL_MIN BY_PRECISION(FLT_MIN, DBL_MIN)
#define REAL_TRUE_MIN BY_PRECISION(FLT_TRUE_MIN, DBL_TRUE_MIN)
#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)

#define LANES (FL_VECTOR_BYTES * 8 / FL_REAL_BITS)
#define DOUBLE_LANES (FL_VECTOR_BYTES / 8)

typedef real vreal __attribute__((vector_size(FL_VECTOR_BYTES)));
typedef real_bits vbits __attribute__((vector_size(FL_VECTOR_BYTES)));
typedef double vdouble __attribute__((vector_size(FL_VECTOR_BYTES)));

#define FL_INLINE static inline __attribute__((always_inline))
#define FL_NOINLINE static __attribute__((noinline, unused))
#define FL_ALIGNED _Alignas(64)
/* Before a loop with a short constant count, so that its arrays stay in registers. */
#if defined(__clang__)
#define FL_UNROLL _Pragma("clang loop unroll(full)")
#else
#define FL_UNROLL _Pragma("GCC unroll 32")
#endif
#define FL_UNROLL_BY_4 _Pragma("GCC unroll 4")

/* The same pointer. Without this, GCC keeps each address that an unrolled loop derives from it in
 * a variable of its own, on the stack. */
FL_INLINE void *as_base(const void *p) {
    __asm__("" : "+r"(p));
    return (void *)p;
}

/* Subtracting +0 keeps the sign of -0, so compilers drop it. */
FL_INLINE vreal v_splat(real x) { return x - (vreal){0}; }

FL_INLINE vreal v_load(const real *p) {
    vreal v;
    memcpy(&v, p, sizeof v);
    return v;
}

FL_INLINE void v_store(real *p, vreal v) {
    typedef vreal unaligned __attribute__((aligned(sizeof(real))));
    *(unaligned *)p = v; /* unlike memcpy, this cannot alias the caller's pointers and counts */
}

/* F(0, x), F(1, x), ... for each lane. */
#define LANES_2(F, x, i) F(i, x), F((i + 1), x)
#define LANES_4(F, x, i) LANES_2(F, x, i), LANES_2(F, x, (i + 2))
#define LANES_8(F, x, i) LANES_4(F, x, i), LANES_4(F, x, (i + 4))
#if LANES == 16
#define EACH_LANE(F, x) LANES_8(F, x, 0), LANES_8(F, x, 8)
#elif LANES == 8
#define EACH_LANE(F, x) LANES_8(F, x, 0)
#elif LANES == 4
#define EACH_LANE(F, x) LANES_4(F, x, 0)
#else
#define EACH_LANE(F, x) LANES_2(F, x, 0)
#endif

#define LANE_ITSELF(lane, unused) lane
#define LANE_NUMBERS ((vbits){EACH_LANE(LANE_ITSELF, 0)})

#endif
