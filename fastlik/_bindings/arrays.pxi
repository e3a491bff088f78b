# NumPy arrays on their way to and from C: types and layout.
# Uses: declarations

cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from cpython.pystate cimport PyThreadState
from libc.string cimport memset
from numpy cimport ndarray

import numpy as np

from fastlik import _errors, _inputs

cnp.import_array()


cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *state)

# Shapes and strides are handed to C without a copy.
if sizeof(cnp.npy_intp) != sizeof(int64_t):
    raise ImportError("fastlik needs a 64-bit Python")

cdef enum:
    NOT_NUMERIC = -1
    TINY_CALL = 4096  # elements: below this, handing the GIL over costs more than the work

cdef object FLOAT32 = np.dtype(np.float32)
cdef object FLOAT64 = np.dtype(np.float64)
cdef object bfloat16_class = None  # ml_dtypes's, once seen; new-style dtypes share one number


cdef inline int dtype_of(ndarray array) noexcept:
    """The array's `fl_dtype`, or NOT_NUMERIC. A bfloat16 array must have been through `numeric`."""
    cdef int number = cnp.PyArray_TYPE(array), size, first
    if number == cnp.NPY_FLOAT32:
        return FL_FLOAT32
    if number == cnp.NPY_FLOAT64:
        return FL_FLOAT64
    if cnp.PyTypeNum_ISINTEGER(number) or number == cnp.NPY_BOOL:
        size = cnp.PyArray_ITEMSIZE(array)
        first = FL_INT8 if cnp.PyTypeNum_ISSIGNED(number) else FL_UINT8
        return first + (size > 1) + (size > 2) + (size > 4)
    if number == cnp.NPY_FLOAT16:
        return FL_FLOAT16
    return FL_BFLOAT16 if type(array.descr) is bfloat16_class else NOT_NUMERIC


cdef inline bint is_float(ndarray array) noexcept:
    return 0 <= dtype_of(array) <= <int>FL_FLOAT64


cdef inline fl_dtype computing_type_for(fl_dtype dtype) noexcept:
    return FL_FLOAT32 if dtype <= FL_FLOAT32 else FL_FLOAT64


cdef inline fl_dtype computing_type_of(ndarray array) noexcept:
    return computing_type_for(<fl_dtype>dtype_of(array))


cdef inline object numpy_dtype(fl_dtype computing_type):
    return FLOAT32 if computing_type == FL_FLOAT32 else FLOAT64


cdef inline tuple shape_of(ndarray array):
    return (<object>array).shape


cdef inline ndarray numeric(value, str name):
    """`value` as an array of a type that the kernels read, in the caller's memory if possible."""
    global bfloat16_class
    cdef ndarray array = value if cnp.PyArray_CheckExact(value) else _inputs.to_array(value, name)
    if dtype_of(array) == NOT_NUMERIC:
        if array.dtype.name != "bfloat16" or array.itemsize != 2:
            raise _errors.bad_dtype(name, value, array)
        bfloat16_class = type(array.descr)
    return array


cdef inline bint is_native(ndarray array) noexcept:
    return cnp.PyArray_ISBEHAVED_RO(array)


cdef inline ndarray native(ndarray array):
    """The array, or a copy if it is misaligned or byte-swapped."""
    if array is None or is_native(array):
        return array
    return array.astype(array.dtype.newbyteorder("="))


cdef inline fl_array c_array(ndarray array, const int64_t *strides=NULL) noexcept:
    """A native array, with its own strides unless others are given."""
    cdef fl_array result
    result.data = cnp.PyArray_DATA(array)
    result.strides = strides if strides else <const int64_t *>cnp.PyArray_STRIDES(array)
    result.dtype = <fl_dtype>dtype_of(array)
    return result


cdef inline bint has_shape(ndarray array, int rank, const cnp.npy_intp *shape) noexcept:
    cdef int i
    if array.ndim != rank:
        return False
    for i in range(rank):
        if array.shape[i] != shape[i]:
            return False
    return True


cdef inline bint broadcast(
    ndarray array, int first_axis, int rank, const cnp.npy_intp *shape, int64_t *strides
) noexcept:
    """Lay the array's axes over `shape` from `first_axis` on. False if they do not fit there."""
    cdef int i
    if first_axis < 0 or first_axis + array.ndim > rank:
        return False
    for i in range(rank):
        strides[i] = 0
    for i in range(array.ndim):
        if array.shape[i] != 1:
            if array.shape[i] != shape[first_axis + i]:
                return False
            strides[first_axis + i] = array.strides[i]
    return True


cdef inline void insert_axes(
    const int64_t *strides, uint64_t axes, int rank, int64_t *widened
) noexcept:
    """Give strides over the records a 0 for each class axis. The two may be the same array."""
    cdef int i, source = 0
    for i in range(rank):
        source += not (axes >> i & 1)
    for i in reversed(range(rank)):
        if axes >> i & 1:
            widened[i] = 0
        else:
            source -= 1
            widened[i] = strides[source]


cdef inline int axis_index(axis, int rank, str name) except -1:
    cdef Py_ssize_t index
    try:
        index = axis
    except TypeError:
        raise TypeError(f"axis is {axis!r}: pass an integer") from None
    except OverflowError:
        index = rank
    if not -rank <= index < rank:
        raise np.exceptions.AxisError(axis, rank, name)
    return index + rank if index < 0 else index


cdef inline object gradient_dtype(ndarray argument, fl_dtype computing_type):
    return argument.descr if is_float(argument) else numpy_dtype(computing_type)


cdef inline PyThreadState *release_gil_unless_tiny(int64_t elements) noexcept:
    return NULL if elements < TINY_CALL else PyEval_SaveThread()


cdef inline void retake_gil(PyThreadState *state) noexcept:
    if state:
        PyEval_RestoreThread(state)
