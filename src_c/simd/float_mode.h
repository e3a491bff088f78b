/* A thread's floating-point mode: its rounding, and whether it flushes subnormals. */
#ifndef FL_SIMD_FLOAT_MODE_H
#define FL_SIMD_FLOAT_MODE_H

#if defined(__x86_64__)
#include <xmmintrin.h>
#define FLUSH_TO_ZERO _MM_FLUSH_ZERO_ON
static inline unsigned float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(unsigned mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
#define FLUSH_TO_ZERO 0 /* subnormals cost no extra time here */
static inline unsigned float_mode(void) {
    unsigned long long control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return (unsigned)control;
}
static inline void set_float_mode(unsigned mode) {
    if (mode != float_mode()) /* a write stalls the pipeline */
        __asm__ volatile("msr fpcr, %0" : : "r"((unsigned long long)mode) : "memory");
}
#else
#define FLUSH_TO_ZERO 0
static inline unsigned float_mode(void) { return 0; }
static inline void set_float_mode(unsigned mode) { (void)mode; }
#endif

/* Subnormal results cost many x86 CPUs a hundred cycles each. Between these two calls, on this
 * thread, they are 0 instead.
 *
 * Start no parallel loop between them. A new thread would keep the mode for life, and other
 * libraries share OpenMP's threads. */
static inline unsigned begin_flush_to_zero(void) {
    unsigned mode = float_mode();
    set_float_mode(mode | FLUSH_TO_ZERO);
    return mode;
}

static inline void end_flush_to_zero(unsigned mode) { set_float_mode(mode); }

#endif
