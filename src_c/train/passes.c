/* Passes through a workspace, and how their work is shared out. */
#include "runtime/blas.h"
#include "runtime/dispatch.h"
#include "runtime/parallel.h"
#include "train/workspace.h"

FL_DEFINE_DISPATCH(fl_dense_kernels, dense_kernels)

#define PANEL_BYTES 256         /* the widest register tile */
#define ROW_GROUP 24            /* a whole number of tiles of any height */
#define BLOCK_BYTES (900 << 10) /* of one layer's input, which is read once for each panel */
#define MAX_BLOCK_ROWS 264
#define CACHED_WEIGHT_BYTES (256 << 10)
#define NANOSECONDS_PER_FMA 0.13 /* of a whole vector */
#define FMAS_PER_INPUT 1         /* in the time that it takes to load one */
#define FMAS_PER_RECORD 20
#define BLAS_MIN_SIDE 32
#define BLAS_MIN_WORK 1e6

/* ---- Planning ---- */

static int64_t count_weights(const fl_network *network) {
    int64_t count = 0;
    for (int i = 0; i < network->depth; i++) count += network->widths[i] * network->widths[i + 1];
    return count;
}

double fl_nanoseconds_per_record(const fl_network *network) {
    const int64_t lanes = dense_kernels(network->dtype)->lanes, *widths = network->widths;
    int64_t fmas = FMAS_PER_RECORD + FMAS_PER_INPUT * widths[0];
    for (int i = 0; i < network->depth; i++)
        fmas += (widths[i] + 1) * fl_ceil_div(widths[i + 1], lanes);
    return NANOSECONDS_PER_FMA * (double)fmas;
}

/* With 256- and 512-bit vectors our own product is the faster at every size. Elsewhere BLAS may
 * know of units that we do not, such as AVX without FMA, SVE or Apple's matrix unit. */
bool fl_needs_blas(const fl_network *network, int64_t records) {
    return dense_kernels(FL_FLOAT32)->lanes <= 4 && records >= BLAS_MIN_SIDE &&
           (double)records * (double)count_weights(network) >= BLAS_MIN_WORK;
}

int64_t fl_count_blocks(const fl_network *network, int64_t rows, int threads) {
    int64_t widest = 1;
    for (int i = 0; i < network->depth; i++)
        if (network->widths[i] > widest) widest = network->widths[i];
    int64_t groups = fl_ceil_div(BLOCK_BYTES, ROW_GROUP * widest * fl_itemsize(network->dtype));
    return threads * fl_ceil_div(rows, threads * fl_min(ROW_GROUP * (groups + 1), MAX_BLOCK_ROWS));
}

/* Each thread that takes rows reads all the weights. If those are many and the rows are few, it is
 * better that threads share the columns. */
int fl_row_threads(const fl_network *network, int64_t rows, int threads) {
    bool is_cached = count_weights(network) * fl_itemsize(network->dtype) <= CACHED_WEIGHT_BYTES;
    int64_t useful = rows / (is_cached ? ROW_GROUP / 2 : ROW_GROUP);
    return useful < 2 ? 1 : (int)fl_min(useful, threads);
}

/* ---- Products ---- */

static void multiply_here(const fl_workspace *work, fl_product *p) {
    if (work->uses_blas && fl_min(p->m, fl_min(p->n, p->k)) >= BLAS_MIN_SIDE) {
        const bool transposed = p->a_column_stride != 1;
        fl_gemm(&(fl_gemm_args){.is_double = work->network.dtype == FL_FLOAT64,
                                .transpose_a = transposed,
                                .m = p->m,
                                .n = p->n,
                                .k = p->k,
                                .alpha = 1,
                                .beta = p->adds_to_c,
                                .a = p->a,
                                .b = p->b,
                                .c = p->c,
                                .lda = transposed ? p->a_column_stride : p->a_row_stride,
                                .ldb = p->b_stride,
                                .ldc = p->c_stride});
        if (p->finish == FL_FINISH_AS_IS) return;
        p->k = 0; /* only the finish is left */
        p->adds_to_c = true;
    }
    work->dense->multiply(p);
}

typedef struct {
    const fl_workspace *work;
    const fl_product *product;
    int64_t panel, panels, parts;
} column_job;

static void multiply_columns(void *context, int64_t part) {
    const column_job *job = context;
    const int64_t begin = job->panel * fl_part_start(job->panels, job->parts, part);
    const int64_t end = job->panel * fl_part_start(job->panels, job->parts, part + 1);
    fl_product p = *job->product;
    p.n = fl_min(end, p.n) - begin;
    p.b = fl_element(job->work, p.b, 0, 0, begin);
    p.c = fl_element(job->work, p.c, 0, 0, begin);
    if (p.activations) p.activations = fl_element(job->work, p.activations, 0, 0, begin);
    multiply_here(job->work, &p);
}

/* The last layer of a prediction, if it has few outputs and enough inputs to repay adding up lanes.
 * A training step would gain little, since its other products keep their idle lanes. */
static bool is_narrow(const fl_workspace *work, const fl_product *p) {
    const int64_t lanes = work->dense->lanes;
    return !work->last->d_output && p->finish == FL_FINISH_AS_IS &&
           p->n * FL_NARROW_SHARE <= lanes && 2 * p->n * (p->k + 4 * lanes) <= lanes * p->k;
}

void fl_multiply(const fl_workspace *work, fl_product product, int threads) {
    if (!is_narrow(work, &product)) product.n = fl_round_up(product.n, work->dense->lanes);
    if (threads == 1 || product.n * work->itemsize <= PANEL_BYTES) {
        multiply_here(work, &product);
        return;
    }
    const int64_t panel = PANEL_BYTES / work->itemsize, panels = fl_ceil_div(product.n, panel);
    column_job job = {work, &product, panel, panels, fl_min(panels, threads)};
    /* Fetching a vector of B takes as long as a few FMAs. */
    const double vectors = (double)((product.m + 3) * product.k * product.n / work->dense->lanes);
    fl_parallel_for(job.parts, NANOSECONDS_PER_FMA * vectors, multiply_columns, &job);
}

/* ---- Passes ---- */

static void append_ones(const fl_workspace *work, const fl_layer *layer, fl_rows rows) {
    char *one = fl_element(work, layer->input, layer->input_stride, rows.first, layer->inputs);
    const int64_t stride = layer->input_stride;
    if (work->network.dtype == FL_FLOAT32)
        for (int64_t row = 0; row < rows.count; row++) ((float *)one)[row * stride] = 1;
    else
        for (int64_t row = 0; row < rows.count; row++) ((double *)one)[row * stride] = 1;
}

bool fl_load_inputs(const fl_workspace *work, fl_rows rows, const fl_records *records,
                    int64_t first_record) {
    const fl_layer *first = work->layers;
    return work->features->load(&work->network.scaling, records, first_record, rows.count,
                                fl_element(work, first->input, first->input_stride, rows.first, 0),
                                first->input_stride);
}

void fl_forward(const fl_workspace *work, fl_rows rows) {
    const fl_finish finish = work->network.activation == FL_RELU ? FL_FINISH_RELU : FL_FINISH_TANH;
    for (const fl_layer *layer = work->layers; layer <= work->last; layer++) {
        append_ones(work, layer, rows);
        fl_product product = {
            .m = rows.count,
            .n = layer->outputs,
            .k = layer->inputs + 1,
            .a = fl_element(work, layer->input, layer->input_stride, rows.first, 0),
            .b = layer->weights,
            .c = fl_element(work, layer->output, layer->output_stride, rows.first, 0),
            .a_row_stride = layer->input_stride,
            .a_column_stride = 1,
            .b_stride = layer->output_stride,
            .c_stride = layer->output_stride,
            .finish = layer == work->last ? FL_FINISH_AS_IS : finish,
        };
        fl_multiply(work, product, rows.threads);
    }
}

void fl_backward(const fl_workspace *work, fl_rows rows, bool adds) {
    const fl_finish finish =
        work->network.activation == FL_RELU ? FL_FINISH_RELU_SLOPE : FL_FINISH_TANH_SLOPE;
    for (int i = work->network.depth - 1; i >= 0 && work->layers[i].d_input; i--) {
        const fl_layer *layer = &work->layers[i];
        fl_product product = {
            .m = rows.count,
            .n = layer->inputs,
            .k = layer->outputs,
            .a = fl_element(work, layer->d_output, layer->output_stride, rows.first, 0),
            .b = layer->transposed,
            .c = fl_element(work, layer->d_input, layer->input_stride, rows.first, 0),
            .a_row_stride = layer->output_stride,
            .a_column_stride = 1,
            .b_stride = layer->input_stride,
            .c_stride = layer->input_stride,
            .adds_to_c = adds && i == 0,
            .finish = i == 0 ? FL_FINISH_AS_IS : finish,
            .activations = fl_element(work, layer->input, layer->input_stride, rows.first, 0),
        };
        fl_multiply(work, product, rows.threads);
    }
}
