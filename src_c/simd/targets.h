/* The instruction sets of this architecture, best first. setup.py holds their compiler flags. */
#ifndef FL_SIMD_TARGETS_H
#define FL_SIMD_TARGETS_H

#if defined(__x86_64__)
#define FL_EACH_ISA(X, ...) X(avx512, __VA_ARGS__) X(avx2, __VA_ARGS__) X(generic, __VA_ARGS__)
/* Every CPU with AVX2 and FMA has F16C too. */
#define FL_CPU_RUNS_avx2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define FL_CPU_RUNS_avx512                                                                         \
    (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&                    \
     __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
#elif defined(__aarch64__)
#define FL_EACH_ISA(X, ...) X(neon, __VA_ARGS__) X(generic, __VA_ARGS__)
#define FL_CPU_RUNS_neon 1
#else
#define FL_EACH_ISA(X, ...) X(generic, __VA_ARGS__)
#endif

#define FL_CPU_RUNS_generic 1

#endif
