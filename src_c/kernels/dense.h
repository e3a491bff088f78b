/* A dense layer's matrix products. */
#ifndef FL_KERNELS_DENSE_H
#define FL_KERNELS_DENSE_H

#include <stdbool.h>
#include <stdint.h>

/* What becomes of each element x of a product. The slopes multiply x by the activation function's
 * derivative, found from the value that the function gave. */
typedef enum {
    FL_FINISH_AS_IS,
    FL_FINISH_RELU,
    FL_FINISH_TANH,
    FL_FINISH_RELU_SLOPE,
    FL_FINISH_TANH_SLOPE,
} fl_finish;

/* C = finish(A B), for A of m x k and B of k x n. Strides count elements. A may have any, so it may
 * be a transpose. Rows of B and C are contiguous, and n is a whole number of vectors. */
typedef struct {
    int64_t m, n, k;
    const void *a, *b;
    void *c;
    int64_t a_row_stride, a_column_stride, b_stride, c_stride;
    bool adds_to_c; /* C = finish(C + A B) */
    fl_finish finish;
    const void *activations; /* for the slopes; laid out as C is */
} fl_product;

typedef struct {
    int lanes;
    /* Each element is summed in order of k, so its bits do not depend on m or n. */
    void (*multiply)(const fl_product *product);
    /* Reads whole vectors of `from`, and writes whole squares of vectors, padded with zeros. */
    void (*transpose)(const void *from, int64_t from_stride, void *to, int64_t to_stride,
                      int64_t rows, int64_t columns);
} fl_dense_kernels;

#endif
