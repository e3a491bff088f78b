# The trainer's C objects. fastlik.train checks the arguments, and keeps each call short.

cdef extern from "runtime/parallel.h" nogil:
    int fl_thread_limit()


cdef extern from "train/train.h" nogil:
    const double FL_MIN_LOG_SIGMA

    ctypedef struct fl_records:
        const char *data
        fl_dtype dtype
        int64_t row_stride, column_stride
        const int64_t *rows
        int64_t count

    ctypedef enum fl_activation:
        FL_RELU, FL_TANH

    ctypedef struct fl_network:
        fl_dtype dtype
        fl_activation activation
        int depth
        const int64_t *widths
        void *parameters
        const double *centre
        const double *scale

    ctypedef enum fl_train_status:
        FL_TRAIN_OK, FL_TRAIN_NO_MEMORY, FL_TRAIN_BAD_INPUT, FL_TRAIN_LOSS_FAILED

    ctypedef struct fl_results:
        void *output
        const void *d_output
        void *d_input

    ctypedef struct fl_outputs:
        int64_t first, count, width, stride
        void *output
        void *gradient

    ctypedef fl_train_status fl_loss_function(void *context, const fl_outputs *outputs) noexcept

    ctypedef struct fl_targets:
        void *target
        void *weight
        void *losses
        bint scales_by_sigma

    ctypedef enum fl_optimizer:
        FL_ADAM, FL_SGD, FL_SUM_GRADIENTS

    ctypedef struct fl_training_options:
        fl_optimizer optimizer
        int64_t batch_size
        double weight_decay
        int threads
        void *first_moments
        void *second_moments

    ctypedef struct fl_trainer:
        pass

    ctypedef struct fl_run:
        fl_records records
        const double *learning_rates
        fl_loss_function *loss
        void *context
        bint loss_needs_caller

    void fl_add_statistics(const fl_records *, const double *weight, double *table, int64_t columns)
    int64_t fl_row_length(fl_dtype dtype, int64_t width)
    bint fl_needs_blas(const fl_network *, int64_t records)
    fl_train_status fl_apply_network(
        const fl_network *, const fl_records *, const fl_results *, int threads
    )
    fl_train_status fl_categorical_loss(void *context, const fl_outputs *outputs)
    fl_train_status fl_half_squared_error(void *context, const fl_outputs *outputs)
    fl_train_status fl_heteroscedastic_loss(void *context, const fl_outputs *outputs)
    fl_trainer *fl_new_trainer(const fl_network *, const fl_training_options *)
    void fl_free_trainer(fl_trainer *)
    fl_train_status fl_train(fl_trainer *, const fl_run *)


MIN_LOG_SIGMA = FL_MIN_LOG_SIGMA


class NonFiniteInput(ValueError):
    """Some input is not finite, before or after scaling. The caller finds out which."""


cdef int raise_train_status(fl_train_status status) except -1:
    if status == FL_TRAIN_NO_MEMORY:
        raise MemoryError("no memory for the network's scratch")
    if status == FL_TRAIN_BAD_INPUT:
        raise NonFiniteInput
    return 0


cdef inline void *data_or_null(ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef bint view_as_records(ndarray x, fl_records *records) noexcept:
    """False if C cannot read `x` where it lies, as a matrix with a row per record."""
    if dtype_of(x) < FL_FLOAT32 or not is_native(x):
        return False
    records.dtype = <fl_dtype>dtype_of(x)

    cdef int64_t columns = 1
    cdef int axis
    records.column_stride = cnp.PyArray_ITEMSIZE(x)
    for axis in range(x.ndim - 1, 0, -1):
        if x.shape[axis] == 1:
            continue
        if columns == 1:
            records.column_stride = x.strides[axis]
        elif x.strides[axis] != columns * records.column_stride:
            return False
        columns *= x.shape[axis]
    records.data = <const char *>cnp.PyArray_DATA(x)
    records.row_stride = x.strides[0]
    records.rows = NULL
    records.count = x.shape[0]
    return True


def reads_in_place(ndarray x not None):
    """If false, the records of `x` that a call uses are first copied, as float64."""
    cdef fl_records records
    return view_as_records(x, &records)


cdef object select_records(ndarray x, ndarray rows, fl_records *records):
    """Describe `x[rows]`, or all of `x`. Returns the arrays that must be kept alive."""
    if not view_as_records(x, records):
        x = np.array(x if rows is None else x[rows], np.float64, order="C")
        view_as_records(x, records)
    elif rows is not None:
        rows = np.ascontiguousarray(rows, np.int64)
        records.rows = <const int64_t *>cnp.PyArray_DATA(rows)
        records.count = rows.shape[0]
    return x, rows


def add_statistics(
    ndarray x not None, ndarray rows, ndarray weight, double[:, ::1] table not None
):
    """Update `table`, the column statistics that train.h describes, from `x[rows]`."""
    cdef fl_records records
    _owners = select_records(x, rows, &records)
    cdef const double *weight_data = <const double *>data_or_null(weight)
    with nogil:
        fl_add_statistics(&records, weight_data, &table[0, 0], table.shape[1])


cdef ndarray aligned_zeros(size, dtype):
    cdef ndarray padded = np.zeros(size + 64 // dtype.itemsize, dtype)
    start = (-<size_t>cnp.PyArray_DATA(padded) % 64) // dtype.itemsize
    return padded[start:start + size]


cdef class Network:
    """Dense layers that act on `(x - centre) * scale`. Their parameters start at zero."""

    cdef fl_network network
    cdef ndarray width_array
    cdef readonly tuple widths
    cdef readonly str activation
    cdef readonly object dtype
    cdef readonly ndarray centre, scale, parameters

    def __cinit__(self, widths, str activation, dtype, centre, scale):
        self.widths, self.activation, self.dtype = tuple(widths), activation, np.dtype(dtype)
        self.width_array = np.array(widths, np.int64)
        self.centre = np.ascontiguousarray(centre, np.float64).reshape(self.widths[0])
        self.scale = np.ascontiguousarray(scale, np.float64).reshape(self.widths[0])
        self.network.dtype = FL_FLOAT32 if self.dtype == np.float32 else FL_FLOAT64
        self.network.activation = FL_RELU if activation == "relu" else FL_TANH
        self.network.depth = len(self.widths) - 1
        self.network.widths = <const int64_t *>cnp.PyArray_DATA(self.width_array)
        self.network.centre = <const double *>cnp.PyArray_DATA(self.centre)
        self.network.scale = <const double *>cnp.PyArray_DATA(self.scale)
        size = sum([rows * length for rows, length, _ in self.layout()])
        self.parameters = aligned_zeros(size, self.dtype)
        self.network.parameters = cnp.PyArray_DATA(self.parameters)

    cdef list layout(self):
        return [
            (inputs + 1, fl_row_length(self.network.dtype, outputs), outputs)
            for inputs, outputs in zip(self.widths, self.widths[1:])
        ]

    def layers(self, flat=None):
        """Views of the parameters, or of an array like them: each layer's weights, then bias."""
        flat = self.parameters if flat is None else flat
        views = []
        for rows, length, outputs in self.layout():
            views.append(flat[:rows * length].reshape(rows, length)[:, :outputs])
            flat = flat[rows * length:]
        return views

    def __reduce__(self):
        arguments = self.widths, self.activation, self.dtype, self.centre, self.scale
        return Network, arguments, self.layers()

    def __setstate__(self, layers):
        self.set_layers(layers)

    def set_layers(self, layers):
        for view, layer in zip(self.layers(), layers, strict=True):
            view[...] = layer

    def needs_blas(self, int64_t records):
        return fl_needs_blas(&self.network, records)

    def apply(
        self, ndarray x not None, ndarray rows=None, ndarray d_output=None,
        int threads=0,
    ):
        """The outputs for `x[rows]`; or, given their gradient, that of the scaled inputs."""
        cdef fl_records records
        cdef fl_results results = fl_results(NULL, NULL, NULL)
        cdef fl_train_status status
        _owners = select_records(x, rows, &records)
        cdef cnp.npy_intp[2] shape = [
            records.count, self.network.widths[self.network.depth if d_output is None else 0]
        ]
        cdef ndarray result = empty(2, shape, self.network.dtype)
        if d_output is None:
            results.output = cnp.PyArray_DATA(result)
        else:
            d_output = np.ascontiguousarray(d_output, self.dtype)
            results.d_output = cnp.PyArray_DATA(d_output)
            results.d_input = cnp.PyArray_DATA(result)
        with nogil:
            status = fl_apply_network(
                &self.network, &records, &results, threads or fl_thread_limit()
            )
        raise_train_status(status)
        return result


cdef class PythonLoss:
    """A run's context when its loss is a Python function. Carries any exception out past C."""

    cdef object function, target, weight, losses, error

    cdef take(self, const fl_outputs *outputs):
        cdef cnp.npy_intp[2] shape = [outputs.count, outputs.stride]
        cdef int type_number = self.losses.dtype.num
        output = cnp.PyArray_SimpleNewFromData(2, shape, type_number, outputs.output)
        gradient = cnp.PyArray_SimpleNewFromData(2, shape, type_number, outputs.gradient)
        output, gradient = output[:, :outputs.width], gradient[:, :outputs.width]
        batch = slice(outputs.first, outputs.first + outputs.count)
        # A copy, because the function may keep its argument for longer than the scratch lives.
        losses, d_output = self.function(output.copy(), self.target[batch])
        if self.weight is not None:
            losses, d_output = losses * self.weight[batch], d_output * self.weight[batch, None]
        self.losses[batch, 0] = losses
        gradient[...] = d_output


cdef fl_train_status call_python_loss(void *context, const fl_outputs *outputs) noexcept with gil:
    try:
        (<PythonLoss>context).take(outputs)
    except BaseException as error:
        (<PythonLoss>context).error = error
        return FL_TRAIN_LOSS_FAILED
    return FL_TRAIN_OK


cdef class Trainer:
    """An optimiser's state and one batch's scratch.

    `optimizer` is "adam", "sgd", or "sum", which only adds up gradients in `first_moments`.
    """

    cdef fl_trainer *trainer
    cdef Network network
    cdef ndarray second_moments
    cdef readonly ndarray first_moments

    def __cinit__(
        self, Network network not None, str optimizer, int64_t batch_size, double weight_decay,
        int threads,
    ):
        self.network = network
        self.first_moments = aligned_zeros(network.parameters.size, network.dtype)
        if optimizer == "adam":
            self.second_moments = aligned_zeros(network.parameters.size, network.dtype)
        cdef fl_training_options options = fl_training_options(
            {"adam": FL_ADAM, "sgd": FL_SGD, "sum": FL_SUM_GRADIENTS}[optimizer], batch_size,
            weight_decay, threads, data_or_null(self.first_moments),
            data_or_null(self.second_moments),
        )
        self.trainer = fl_new_trainer(&network.network, &options)
        if self.trainer == NULL:
            raise MemoryError(f"no memory for the scratch of a batch of {batch_size} records")

    def __dealloc__(self):
        fl_free_trainer(self.trainer)

    def run(
        self, ndarray x not None, ndarray rows not None, loss, ndarray target not None,
        ndarray weight, const double[::1] learning_rates not None,
    ):
        """Take a step per batch of `x[rows]`, and return the weighted losses, a row per record.

        `target` and `weight` line up with `rows`. `loss` is a function like a likelihood's
        `loss_and_grad`, or "categorical", "squared_error", "heteroscedastic" or "beta_nll".
        """
        cdef fl_run run
        cdef fl_targets targets
        cdef fl_train_status status
        cdef PythonLoss python_loss = None
        _owners = select_records(x, rows, &run.records)
        dtype = self.network.dtype
        if weight is not None:
            weight = np.ascontiguousarray(weight, dtype)
        run.learning_rates = &learning_rates[0]
        run.loss_needs_caller = callable(loss)
        is_gaussian = not run.loss_needs_caller and loss != "categorical"
        losses = np.empty((run.records.count, target.shape[1] if is_gaussian else 1), dtype)

        if run.loss_needs_caller:
            python_loss = PythonLoss()
            python_loss.function, python_loss.target = loss, target
            python_loss.weight, python_loss.losses = weight, losses
            run.loss, run.context = call_python_loss, <void *>python_loss
        else:
            target = np.ascontiguousarray(target, dtype if is_gaussian else np.int64)
            targets = fl_targets(
                data_or_null(target), data_or_null(weight), data_or_null(losses), loss == "beta_nll"
            )
            run.context = &targets
            if not is_gaussian:
                run.loss = fl_categorical_loss
            elif loss == "squared_error":
                run.loss = fl_half_squared_error
            else:
                run.loss = fl_heteroscedastic_loss
        with nogil:
            status = fl_train(self.trainer, &run)
        if status == FL_TRAIN_LOSS_FAILED:
            raise python_loss.error
        raise_train_status(status)
        return losses
