/* A dense layer's matrix products. */
#ifndef FL_TRAIN_DENSE_H
#define FL_TRAIN_DENSE_H

#include "train/steps.h"

#define FL_MOMENTUM 0.9
#define FL_SQUARES_MOMENTUM 0.999

/* An optimiser's step on a block of parameters. With g the gradient times `gradient_scale`, and w
 * first multiplied by 1 - learning_rate decay, or by 0 if that is less:
 *   FL_SGD    m = 0.9 m + g;                                 w -= rate m
 *   FL_ADAM   m = 0.9 m + 0.1 g;  v = 0.999 v + 0.001 g^2;   w -= rate m / (sqrt(v) + epsilon) */
typedef struct {
    fl_optimizer optimizer;
    double gradient_scale, learning_rate, decay, rate, epsilon;
    const double *row_decays; /* optional: one for each row, in place of `decay` */
    void *parameters, *first_moments, *second_moments; /* all valid, whether used or not */
    int64_t stride;
    int64_t weight_rows; /* any row after these holds biases, which do not shrink */
} fl_update;

/* What becomes of each element x of a product. The slopes multiply x by the activation function's
 * derivative, found from the value that the function gave. */
typedef enum {
    FL_FINISH_AS_IS,
    FL_FINISH_RELU,
    FL_FINISH_TANH,
    FL_FINISH_RELU_SLOPE,
    FL_FINISH_TANH_SLOPE,
    FL_FINISH_UPDATE, /* x is a gradient, to be spent and not stored; C is only scratch */
} fl_finish;

#define FL_NARROW_SHARE 4

/* C = finish(A B), for A of m x k and B of k x n. Strides count elements. A may have any, so it may
 * be a transpose. Rows of B and C are contiguous, and n is a whole number of vectors. Or the
 * product is narrow: n is at most a vector's FL_NARROW_SHARE-th part, A's rows are contiguous, and
 * there is no finish. */
typedef struct {
    int64_t m, n, k;
    const void *a, *b;
    void *c;
    int64_t a_row_stride, a_column_stride, b_stride, c_stride;
    bool adds_to_c; /* C = finish(C + A B) */
    fl_finish finish;
    const void *activations; /* for the slopes; laid out as C is */
    const fl_update *update;
} fl_product;

typedef struct {
    int lanes;
    /* An element's bits do not depend on m, nor on n unless the product is narrow. */
    void (*multiply)(const fl_product *product);
    /* Reads whole vectors of `from`, and writes whole squares of vectors, padded with zeros. */
    void (*transpose)(const void *from, int64_t from_stride, void *to, int64_t to_stride,
                      int64_t rows, int64_t columns);
} fl_dense_kernels;

#endif
