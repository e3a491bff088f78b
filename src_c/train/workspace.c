/* Where a network's matrices lie. */
#include "train/workspace.h"

#include <string.h>

#include "runtime/dispatch.h"

FL_DEFINE_DISPATCH(fl_dense_kernels, dense_kernels)
FL_DEFINE_DISPATCH(fl_feature_kernels, feature_kernels)

#define LINE_BYTES 64

int64_t fl_row_length(fl_dtype dtype, int64_t width) {
    const int itemsize = fl_itemsize(dtype);
    int64_t lines = fl_ceil_div((width + 1) * itemsize, LINE_BYTES);
    if (lines % 8 == 0) lines++; /* or a column would fall in only a few of the cache's sets */
    return lines * LINE_BYTES / itemsize;
}

/* Hands out consecutive matrices from `base`, or just adds up their sizes if that is NULL. */
typedef struct {
    char *base;
    int64_t used, itemsize;
} arena;

static char *take(arena *from, int64_t rows, int64_t stride) {
    char *matrix = from->base ? from->base + from->used : NULL;
    from->used += rows * stride * from->itemsize;
    return matrix;
}

static int64_t lay_out(const fl_network *network, int64_t rows, fl_gradient_reach reach,
                       fl_workspace *work) {
    const int itemsize = fl_itemsize(network->dtype);
    const int64_t header = sizeof(fl_workspace) + network->depth * sizeof(fl_layer);
    arena scratch = {(char *)work, fl_round_up(header, LINE_BYTES), itemsize};

    fl_layer layer = {.outputs = network->widths[0]};
    layer.output_stride = fl_row_length(network->dtype, layer.outputs);
    layer.output = take(&scratch, rows, layer.output_stride);
    if (reach == FL_GRADIENT_OF_INPUTS) layer.d_output = take(&scratch, rows, layer.output_stride);
    for (int i = 0; i < network->depth; i++) {
        layer = (fl_layer){.inputs = layer.outputs,
                           .outputs = network->widths[i + 1],
                           .input_stride = layer.output_stride,
                           .output_stride = fl_row_length(network->dtype, network->widths[i + 1]),
                           .input = layer.output,
                           .d_input = layer.d_output};
        layer.output = take(&scratch, rows, layer.output_stride);
        if (reach != FL_NO_GRADIENT) layer.d_output = take(&scratch, rows, layer.output_stride);
        if (work) work->layers[i] = layer;
    }
    return scratch.used;
}

int64_t fl_workspace_bytes(const fl_network *network, int64_t rows, fl_gradient_reach reach) {
    return lay_out(network, rows, reach, NULL);
}

fl_workspace *fl_start_workspace(void *memory, const fl_network *network, int64_t rows,
                                 fl_gradient_reach reach) {
    fl_workspace *work = memory;
    *work = (fl_workspace){.network = *network,
                           .dense = dense_kernels(network->dtype),
                           .features = feature_kernels(network->dtype),
                           .itemsize = fl_itemsize(network->dtype),
                           .last = &work->layers[network->depth - 1]};
    lay_out(network, rows, reach, work);
    /* A loss writes only the true outputs' gradients, and the padding's must be 0. */
    if (reach == FL_GRADIENT_OF_WEIGHTS)
        memset(work->last->d_output, 0, rows * work->last->output_stride * work->itemsize);
    return work;
}

void fl_use_weights(fl_workspace *work, void *parameters, void *transposed) {
    arena weights = {parameters, 0, work->itemsize}, transposes = {transposed, 0, work->itemsize};
    for (fl_layer *layer = work->layers; layer <= work->last; layer++) {
        layer->weights = take(&weights, layer->inputs + 1, layer->output_stride);
        if (layer->d_input)
            layer->transposed = take(&transposes, layer->output_stride, layer->input_stride);
    }
}

fl_network fl_upper_layers(const fl_network *network) {
    const int64_t *widths = network->widths;
    const int64_t length = (widths[0] + 1) * fl_row_length(network->dtype, widths[1]);
    return (fl_network){.dtype = network->dtype,
                        .depth = network->depth - 1,
                        .widths = widths + 1,
                        .parameters =
                            (char *)network->parameters + length * fl_itemsize(network->dtype)};
}

int64_t fl_transposed_length(const fl_network *network) {
    int64_t length = 0;
    for (int i = 0; i < network->depth; i++)
        length += fl_row_length(network->dtype, network->widths[i]) *
                  fl_row_length(network->dtype, network->widths[i + 1]);
    return length;
}

void fl_transpose_weights(const fl_network *network, void *transposed) {
    const fl_dtype dtype = network->dtype;
    arena transposes = {transposed, 0, fl_itemsize(dtype)};
    for (fl_network rest = *network; rest.depth > 0; rest = fl_upper_layers(&rest)) {
        const int64_t inputs = rest.widths[0], input_stride = fl_row_length(dtype, inputs);
        const int64_t outputs = rest.widths[1], output_stride = fl_row_length(dtype, outputs);
        dense_kernels(dtype)->transpose(rest.parameters, output_stride,
                                        take(&transposes, output_stride, input_stride),
                                        input_stride, inputs, outputs);
    }
}
