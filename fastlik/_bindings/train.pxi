# Runs of training steps. fastlik.train checks the arguments, and keeps each call short.
# Uses: declarations, blas, likelihoods, records, network

cdef extern from "train/steps.h" nogil:
    const double FL_MIN_LOG_SCALE

    ctypedef struct fl_outputs:
        int64_t first, count, width, stride
        void *output
        void *gradient

    ctypedef fl_train_status fl_loss_function(void *context, const fl_outputs *outputs) noexcept

    ctypedef struct fl_targets:
        void *target
        void *weight
        void *losses
        int likelihood
        double option[FL_MAX_OPTIONS]
        int64_t columns
        bint weighs_by_scale

    ctypedef enum fl_optimizer:
        FL_ADAM, FL_SGD, FL_SUM_GRADIENTS

    ctypedef struct fl_training_options:
        fl_optimizer optimizer
        int64_t batch_size
        int threads
        int64_t bias_only
        void *first_moments
        void *second_moments

    ctypedef struct fl_trainer:
        pass

    ctypedef struct fl_run:
        fl_records records
        const double *learning_rates
        double weight_decay
        const double *input_decays
        fl_loss_function *loss
        void *context
        double gradient_limit
        const void *weight
        bint loss_needs_caller

    fl_train_status fl_categorical_loss(void *context, const fl_outputs *outputs)
    fl_train_status fl_elementwise_loss(void *context, const fl_outputs *outputs)
    fl_trainer *fl_new_trainer(const fl_network *, const fl_training_options *)
    void fl_free_trainer(fl_trainer *)
    fl_train_status fl_train(fl_trainer *, const fl_run *)


MIN_LOG_SCALE = FL_MIN_LOG_SCALE


cdef class CompiledLoss:
    """An elementwise likelihood, as train/losses.h describes it; or for None, the Categorical."""

    cdef fl_loss_function *function
    cdef fl_targets targets

    def __init__(self, Description likelihood, options=None, bint weighs_by_scale=False):
        self.function = fl_categorical_loss
        if likelihood is not None:
            self.function, self.targets.likelihood = fl_elementwise_loss, likelihood.number
        self.targets.weighs_by_scale = weighs_by_scale
        set_options(self.targets.option, options)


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
    cdef int64_t batch_size
    cdef ndarray second_moments
    cdef readonly ndarray first_moments

    def __cinit__(
        self, Network network not None, str optimizer, int64_t batch_size, int threads,
        int64_t bias_only=0,
    ):
        self.network, self.batch_size = network, batch_size
        self.first_moments = aligned_zeros(network.parameters.size, network.dtype)
        if optimizer == "adam":
            self.second_moments = aligned_zeros(network.parameters.size, network.dtype)
        cdef fl_training_options options = fl_training_options(
            {"adam": FL_ADAM, "sgd": FL_SGD, "sum": FL_SUM_GRADIENTS}[optimizer], batch_size,
            threads, bias_only, data_or_null(self.first_moments), data_or_null(self.second_moments),
        )
        self.trainer = fl_new_trainer(&network.network, &options)
        if self.trainer == NULL:
            raise MemoryError(f"no memory for the scratch of a batch of {batch_size} records")

    def __dealloc__(self):
        fl_free_trainer(self.trainer)

    def run(
        self, ndarray x not None, ndarray rows not None, loss, ndarray target not None,
        ndarray weight, const double[::1] learning_rates not None,
        double gradient_limit=np.inf, double weight_decay=0, ndarray input_decays=None,
    ):
        """Take a step per batch of `x[rows]`, and return the weighted losses, a row per record.

        `target` and `weight` line up with `rows`. `loss` is a function like a likelihood's
        `loss_and_grad`, or a `CompiledLoss`. Such a loss takes a vector of labels,
        or else a matrix of real numbers, and gives a loss for each.

        Each gradient of an output is clipped to `gradient_limit`, before it is weighted.
        `input_decays` is float64: a decay for each input, in place of `weight_decay` in the first
        layer.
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
        run.weight_decay = weight_decay
        run.input_decays = <const double *>data_or_null(input_decays)
        run.gradient_limit, run.weight = gradient_limit, data_or_null(weight)
        run.loss_needs_caller = callable(loss)
        is_matrix = not run.loss_needs_caller and target.ndim == 2
        losses = np.empty((run.records.count, target.shape[1] if is_matrix else 1), dtype)

        if run.loss_needs_caller:
            python_loss = PythonLoss()
            python_loss.function, python_loss.target = loss, target
            python_loss.weight, python_loss.losses = weight, losses
            run.loss, run.context = call_python_loss, <void *>python_loss
        else:
            target = np.ascontiguousarray(target, dtype if is_matrix else np.int64)
            targets = (<CompiledLoss?>loss).targets
            targets.target, targets.weight = data_or_null(target), data_or_null(weight)
            targets.losses, targets.columns = data_or_null(losses), losses.shape[1]
            run.loss, run.context = (<CompiledLoss>loss).function, &targets
        guard = hold_blas_if(fl_needs_blas(&self.network.network, self.batch_size))
        with nogil:
            status = fl_train(self.trainer, &run)
        release_blas(guard)
        if status == FL_TRAIN_LOSS_FAILED:
            raise python_loss.error
        raise_train_status(status)
        return losses
