/* Row-major matrix products on a Fortran BLAS whose entry points are handed over at run time.
 *
 * Nothing is linked: the Python side takes the pointers from SciPy, and holds that BLAS to one
 * thread for as long as our own threads call it (fastlik/_bindings/blas.pxi).
 */
#ifndef FASTLIK_BLAS_H
#define FASTLIK_BLAS_H

#include <stdbool.h>
#include <stdint.h>

/* C = alpha op(A) op(B) + beta C, where op(A) is m x k, op(B) is k x n and C is m x n.
 * Each `ld` is the distance in elements between the rows of a matrix as it is stored. Every size
 * and `ld` must fit an `int`, which is BLAS's limit. With beta = 0, C is not read. */
typedef struct {
    bool is_double; /* float64 matrices; otherwise float32 */
    bool transpose_a, transpose_b;
    int64_t m, n, k;
    double alpha, beta;
    const void *a, *b;
    void *c;
    int64_t lda, ldb, ldc;
} fl_gemm_args;

/* Must come before the first `fl_gemm`. */
void fl_blas_install(void *sgemm, void *dgemm);

/* Safe to call from many threads at once. */
void fl_gemm(const fl_gemm_args *args);

#endif
