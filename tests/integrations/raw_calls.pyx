# cython: language_level=3
"""cython_api's functions with nothing checked on the way.

An array is a tuple of its address and strides. `real` is any float32 or float64 array.
"""

from cython cimport floating
from libc.stdint cimport int64_t

from fastlik cimport cython_api as fl


cdef struct Array:
    void *data
    Py_ssize_t down, across


cdef Array at(tuple array) except *:
    return Array(<void *><size_t>array[0], array[1], array[-1])


cdef fl.Options *fill(fl.Options *options, dict given) except? NULL:
    if not given:
        return NULL
    options[0] = fl.default_options()
    for name, value in given.items():
        array = at(value if isinstance(value, tuple) else (0, 0))
        if name == "sample_weight":
            options.sample_weight, options.sample_weight_stride = <double *>array.data, array.down
        elif name == "class_weight":
            options.class_weight, options.class_weight_stride = <double *>array.data, array.down
        elif name == "losses":
            options.losses, options.losses_stride = <double *>array.data, array.down
        elif name == "reduction":
            options.reduction = <fl.Reduction><int>value
        elif name == "label_smoothing":
            options.label_smoothing = value
        else:
            options.ignores_label, options.ignore_index = value is not None, value or 0
    return options


def cross_entropy(
    floating[:] real, Py_ssize_t rows, Py_ssize_t classes, logits, target, gradient, **given
):
    cdef fl.Options options
    cdef Array x = at(logits), y = at(target), out = at(gradient)
    cdef double loss
    cdef int status
    if len(target) == 2:
        status = fl.cross_entropy(
            rows, classes, <floating *>x.data, x.down, x.across, <int64_t *>y.data, y.down,
            <floating *>out.data, out.down, out.across, fill(&options, given), &loss,
        )
    else:
        status = fl.soft_cross_entropy(
            rows, classes, <floating *>x.data, x.down, x.across,
            <floating *>y.data, y.down, y.across,
            <floating *>out.data, out.down, out.across, fill(&options, given), &loss,
        )
    return status, loss


def gaussian_nll(
    floating[:] real, Py_ssize_t size, int form, mean, target, scale, d_mean, d_scale, **given
):
    cdef fl.Options options
    cdef Array m = at(mean), y = at(target), s = at(scale), dm = at(d_mean), ds = at(d_scale)
    cdef double loss
    cdef int status = fl.gaussian_nll(
        size, <fl.ScaleForm>form, <floating *>m.data, m.down, <floating *>y.data, y.down,
        <floating *>s.data, s.down, <floating *>dm.data, dm.down, <floating *>ds.data, ds.down,
        fill(&options, given), &loss,
    )
    return status, loss


def normalize(floating[:] real, name, Py_ssize_t rows, Py_ssize_t classes, x, out):
    cdef Array a = at(x), b = at(out)
    cdef floating *source = <floating *>a.data
    cdef floating *to = <floating *>b.data
    if name == "softmax":
        return <int>fl.softmax(rows, classes, source, a.down, a.across, to, b.down, b.across)
    if name == "log_softmax":
        return <int>fl.log_softmax(rows, classes, source, a.down, a.across, to, b.down, b.across)
    return <int>fl.logsumexp(rows, classes, source, a.down, a.across, to, b.down)


def with_null_outputs():
    """A caller that wants only the validation."""
    cdef double[2] logits = [0, 1]
    cdef int64_t label = 2
    return <int>fl.cross_entropy(1, 2, &logits[0], 0, 1, &label, 0, NULL, 0, 0, NULL, NULL)
