# Python numbers as arrays, the computing type that arguments share, and packed copies in that type.
# Uses: declarations, arrays, results

from cpython.float cimport PyFloat_CheckExact
from cpython.long cimport PyLong_CheckExact


cdef inline bint is_python_number(value) noexcept:
    return PyFloat_CheckExact(value) or PyLong_CheckExact(value)


cdef inline ndarray operand(value, str name, int *widest):
    """As `numeric`. `widest` follows the widest float type; Python numbers do not count."""
    cdef ndarray array
    if is_python_number(value):
        array = empty(0, NULL, FL_FLOAT64)
        try:
            (<double *>array.data)[0] = value
        except OverflowError:
            raise ValueError(f"{name} is an integer too large for float64: rescale it") from None
        return array
    array = numeric(value, name)
    if is_float(array):
        widest[0] = max(widest[0], dtype_of(array))
    return array


cdef inline fl_dtype computing_type_of_widest(int widest) noexcept:
    return FL_FLOAT64 if widest == NOT_NUMERIC else computing_type_for(<fl_dtype>widest)


cdef inline double float_at(ndarray packed, Py_ssize_t index) noexcept:
    if dtype_of(packed) == FL_FLOAT32:
        return (<float *>packed.data)[index]
    return (<double *>packed.data)[index]


cdef ndarray packed_floats(ndarray vector, fl_dtype dtype):
    """A 1-D array as contiguous float32 or float64. Overflow gives infinity, with no warning."""
    cdef fl_dtype exact = dtype if dtype_of(vector) == <int>dtype else FL_FLOAT64
    if dtype_of(vector) != <int>exact or not cnp.PyArray_ISCARRAY_RO(vector):
        vector = vector.astype(numpy_dtype(exact))
    if exact == dtype:
        return vector
    cdef ndarray narrowed = empty(1, vector.shape, dtype)
    cdef const double *source = <const double *>vector.data
    cdef float *destination = <float *>narrowed.data
    cdef Py_ssize_t i
    for i in range(vector.shape[0]):
        destination[i] = <float>source[i]
    return narrowed
