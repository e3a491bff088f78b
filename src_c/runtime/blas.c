#include "blas.h"

#define FORTRAN_GEMM(name, type)                                                                   \
    void (*name)(const char *transa, const char *transb, const int *m, const int *n, const int *k, \
                 const type *alpha, const type *a, const int *lda, const type *b, const int *ldb,  \
                 const type *beta, type *c, const int *ldc)

static FORTRAN_GEMM(installed_sgemm, float);
static FORTRAN_GEMM(installed_dgemm, double);

void fl_blas_install(void *sgemm, void *dgemm) {
    installed_sgemm = (FORTRAN_GEMM(, float))sgemm;
    installed_dgemm = (FORTRAN_GEMM(, double))dgemm;
}

/* BLAS rejects a leading dimension below the row length, or below 1, even for a matrix of one row
 * or none, whose row stride means nothing and which NumPy may report as anything. */
static int leading_dimension(int64_t ld, int64_t rows, int64_t columns) {
    if (columns == 0) return 1;
    return (int)(rows <= 1 ? columns : ld);
}

void fl_gemm(const fl_gemm_args *g) {
    const int m = (int)g->m, n = (int)g->n, k = (int)g->k;
    const int lda =
        g->transpose_a ? leading_dimension(g->lda, k, m) : leading_dimension(g->lda, m, k);
    const int ldb =
        g->transpose_b ? leading_dimension(g->ldb, n, k) : leading_dimension(g->ldb, k, n);
    const int ldc = leading_dimension(g->ldc, m, n);
    const char *op_a = g->transpose_a ? "T" : "N", *op_b = g->transpose_b ? "T" : "N";

    /* A row-major matrix is its column-major transpose, and C' = op(B)' op(A)'. */
    if (g->is_double) {
        installed_dgemm(op_b, op_a, &n, &m, &k, &g->alpha, g->b, &ldb, g->a, &lda, &g->beta, g->c,
                        &ldc);
    } else {
        const float alpha = (float)g->alpha, beta = (float)g->beta;
        installed_sgemm(op_b, op_a, &n, &m, &k, &alpha, g->b, &ldb, g->a, &lda, &beta, g->c, &ldc);
    }
}
