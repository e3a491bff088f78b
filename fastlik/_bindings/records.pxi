# The trainer's view of the caller's arrays.
# Uses: declarations, arrays, results

cdef extern from "train/records.h" nogil:
    ctypedef struct fl_records:
        const char *data
        fl_dtype dtype
        int64_t row_stride, column_stride
        const int64_t *rows
        int64_t count

    ctypedef struct fl_scaling:
        int64_t width
        const double *centre
        const double *scale
        const void *low
        const void *high

    void fl_add_statistics(const fl_records *, const double *weight, double *table, int64_t columns)
    bint fl_scale_records(const fl_scaling *, const fl_records *, double *result)


class NonFiniteInput(ValueError):
    """Some input is not finite, before or after scaling. The caller finds out which."""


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


cdef fl_scaling scaling_of(ndarray centre, ndarray scale, ndarray fences) noexcept:
    """All are contiguous. `fences` is None, or has a row of low ones and a row of high ones."""
    cdef fl_scaling scaling
    scaling.width = centre.shape[0]
    scaling.centre = <const double *>data_or_null(centre)
    scaling.scale = <const double *>data_or_null(scale)
    scaling.low = scaling.high = data_or_null(fences)
    if fences is not None:
        scaling.high = cnp.PyArray_GETPTR1(fences, 1)
    return scaling


def scale_records(
    ndarray x not None, ndarray centre not None, ndarray scale not None, ndarray fences=None
):
    """`(x - centre) * scale`, squashed past any fences: float64, with a flat row per record."""
    cdef fl_records records
    _owners = select_records(x, None, &records)
    cdef fl_scaling scaling = scaling_of(centre, scale, fences)
    cdef ndarray result = empty(2, [records.count, scaling.width], FL_FLOAT64)
    if not fl_scale_records(&scaling, &records, <double *>cnp.PyArray_DATA(result)):
        raise NonFiniteInput
    return result
