# A dense network's parameters, and passes through a stack of networks.
# Uses: declarations, results, blas, records

cdef extern from "runtime/parallel.h" nogil:
    int fl_thread_limit()


cdef extern from "train/network.h" nogil:
    ctypedef enum fl_activation:
        FL_RELU, FL_TANH

    ctypedef struct fl_network:
        fl_dtype dtype
        fl_activation activation
        int depth
        const int64_t *widths
        void *parameters
        fl_scaling scaling

    ctypedef enum fl_train_status:
        FL_TRAIN_OK, FL_TRAIN_NO_MEMORY, FL_TRAIN_BAD_INPUT, FL_TRAIN_LOSS_FAILED

    ctypedef struct fl_stack:
        fl_network network
        int64_t members
        void **parameters
        void **transposed
        bint refuses_overflow

    ctypedef struct fl_gradients:
        fl_records records
        void *tape
        const void *d_outputs
        const double *shares
        double *d_x

    int64_t fl_row_length(fl_dtype dtype, int64_t width)
    int64_t fl_tape_length(const fl_network *)
    int64_t fl_transposed_length(const fl_network *)
    void fl_transpose_weights(const fl_network *, void *transposed)
    bint fl_needs_blas(const fl_network *, int64_t records)
    fl_train_status fl_apply_stack(
        const fl_stack *, const fl_records *, void *outputs, void *tape, int threads
    )
    fl_train_status fl_backpropagate(const fl_stack *, const fl_gradients *, int threads)


cdef int raise_train_status(fl_train_status status) except -1:
    if status == FL_TRAIN_NO_MEMORY:
        raise MemoryError("no memory for the network's scratch")
    if status == FL_TRAIN_BAD_INPUT:
        raise NonFiniteInput
    return 0


cdef ndarray aligned_zeros(size, dtype):
    cdef ndarray padded = np.zeros(size + 64 // dtype.itemsize, dtype)
    start = (-<size_t>cnp.PyArray_DATA(padded) % 64) // dtype.itemsize
    return padded[start:start + size]


cdef class Network:
    """Dense layers that act on what `scale_records` makes of x. Parameters start at zero."""

    cdef fl_network network
    cdef ndarray width_array, own_fences
    cdef readonly tuple widths
    cdef readonly str activation
    cdef readonly object dtype
    cdef readonly ndarray centre, scale, fences, parameters

    def __cinit__(self, widths, str activation, dtype, centre, scale, fences=None):
        self.widths, self.activation, self.dtype = tuple(widths), activation, np.dtype(dtype)
        if max(self.widths) >= 2**31:  # BLAS's limit, and sizes in bytes must not overflow
            raise MemoryError(f"no memory for layers of widths {self.widths}")
        self.width_array = np.array(widths, np.int64)
        self.centre = np.ascontiguousarray(centre, np.float64).reshape(self.widths[0])
        self.scale = np.ascontiguousarray(scale, np.float64).reshape(self.widths[0])
        if fences is not None:
            self.fences = np.ascontiguousarray(fences, np.float64).reshape(2, self.widths[0])
            self.own_fences = self.fences.astype(self.dtype)
        self.network.dtype = FL_FLOAT32 if self.dtype == np.float32 else FL_FLOAT64
        self.network.activation = FL_RELU if activation == "relu" else FL_TANH
        self.network.depth = len(self.widths) - 1
        self.network.widths = <const int64_t *>cnp.PyArray_DATA(self.width_array)
        self.network.scaling = scaling_of(self.centre, self.scale, self.own_fences)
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

    def set_layers(self, layers):
        for view, layer in zip(self.layers(), layers, strict=True):
            view[...] = layer


cdef ndarray addresses(arrays):
    return np.array([<size_t>cnp.PyArray_DATA(array) for array in arrays], np.uintp)


cdef class Stack:
    """Networks that differ only in their parameters, applied together.

    Results have an entry per network on their first axis, and then one per record.
    """

    cdef fl_stack stack
    cdef ndarray parameter_addresses, transposed_addresses
    cdef list transposed
    cdef readonly tuple networks
    cdef readonly int64_t tape_length

    def __cinit__(self, networks, bint refuses_overflow=False):
        self.networks = tuple(networks)
        self.parameter_addresses = addresses([each.parameters for each in self.networks])
        self.stack.network = (<Network?>self.networks[0]).network
        self.stack.refuses_overflow = refuses_overflow
        self.stack.members = len(self.networks)
        self.stack.parameters = <void **>cnp.PyArray_DATA(self.parameter_addresses)
        self.tape_length = fl_tape_length(&self.stack.network)

    def new_tape(self, int64_t records):
        """Room for `apply` to keep what `backpropagate` needs."""
        return empty(3, [self.stack.members, records, self.tape_length], self.stack.network.dtype)

    def apply(self, ndarray x not None, ndarray rows=None, int threads=0, ndarray tape=None):
        """The outputs for `x[rows]`, or for all of `x`."""
        cdef const fl_network *network = &self.stack.network
        cdef fl_records records
        cdef fl_train_status status
        _owners = select_records(x, rows, &records)
        cdef ndarray outputs = empty(
            3, [self.stack.members, records.count, network.widths[network.depth]], network.dtype
        )
        cdef void *output_data = data_or_null(outputs)
        cdef void *tape_data = data_or_null(tape)
        guard = hold_blas_if(fl_needs_blas(network, records.count))
        with nogil:
            status = fl_apply_stack(
                &self.stack, &records, output_data, tape_data, threads or fl_thread_limit()
            )
        release_blas(guard)
        raise_train_status(status)
        return outputs

    cdef transpose(self):
        cdef Network each
        transposed = []
        for each in self.networks:
            transposed.append(aligned_zeros(fl_transposed_length(&each.network), each.dtype))
            fl_transpose_weights(&each.network, data_or_null(transposed[len(transposed) - 1]))
        found = addresses(transposed)
        if self.transposed is None:  # or another thread has just done it
            self.transposed, self.transposed_addresses = transposed, found
            self.stack.transposed = <void **>cnp.PyArray_DATA(found)

    def backpropagate(
        self, ndarray x not None, ndarray tape not None, d_outputs, ndarray shares, ndarray d_x
    ):
        """Write the records' gradient, summed over the networks, given that of the outputs.

        `shares`, if given, weigh each network's part in each record. `d_x` is dense and float64.
        The first call copies the weights, which must not change after it.
        """
        cdef const fl_network *network = &self.stack.network
        cdef fl_train_status status
        if self.transposed is None:
            self.transpose()
        d_outputs = cnp.PyArray_FROM_OTF(
            d_outputs, tape.dtype.num, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
        )
        if shares is not None:
            shares = cnp.PyArray_FROM_OTF(shares, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
        cdef fl_records records
        _owners = select_records(x, None, &records)
        cdef fl_gradients gradients = fl_gradients(
            records, data_or_null(tape), data_or_null(d_outputs),
            <const double *>data_or_null(shares), <double *>data_or_null(d_x),
        )
        guard = hold_blas_if(fl_needs_blas(network, records.count))
        with nogil:
            status = fl_backpropagate(&self.stack, &gradients, fl_thread_limit())
        release_blas(guard)
        raise_train_status(status)
