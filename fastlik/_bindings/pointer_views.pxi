# Memory that a compiled caller describes by pointer and strides, and what can be checked about it.
# Uses: declarations, strides, views


cdef extern from * nogil:
    bint __builtin_mul_overflow(int64_t a, int64_t b, int64_t *product)

cdef int64_t MAX_SPAN = <int64_t>1 << 57  # in elements; sums of spans in bytes cannot overflow


cdef inline bint product_fits(int64_t a, int64_t b) noexcept nogil:
    cdef int64_t product
    return not __builtin_mul_overflow(a, b, &product) and -MAX_SPAN < product < MAX_SPAN


cdef inline Status describe(
    View *view, const void *data, fl_dtype dtype, bint required,
    int64_t rows, int64_t row_stride, int64_t columns=1, int64_t column_stride=0,
) noexcept nogil:
    """A matrix, or a vector as its one column. An absent or empty view covers no bytes."""
    start_view(view, data, dtype, 2)
    view.shape[0], view.shape[1] = rows, columns
    view.strides[0] = view.strides[1] = view.bounds.low = view.bounds.high = 0
    if rows < 0 or columns < 0:
        return BAD_SIZE
    if rows == 0 or columns == 0:
        return OK
    if not data:
        return BAD_POINTER if required else OK
    cdef int64_t itemsize = fl_itemsize(dtype)
    if <intptr_t>data & (itemsize - 1):
        return BAD_POINTER
    if not (
        product_fits(rows, columns)
        and product_fits(rows - 1, row_stride)
        and product_fits(columns - 1, column_stride)
    ):
        return BAD_SIZE
    view.strides[0] = row_stride * itemsize if rows > 1 else 0
    view.strides[1] = column_stride * itemsize if columns > 1 else 0
    view.bounds = bounds_of(data, 2, view.shape, view.strides, itemsize)
    return OK


cdef inline bint has_elements(const View *view) noexcept nogil:
    return view.bounds.high != 0


cdef inline int64_t width_in_period(const View *view, int64_t period) noexcept nogil:
    cdef int64_t width = fl_itemsize(view.array.dtype)
    cdef int axis
    for axis in range(2):
        if view.strides[axis] % period:
            width += (view.shape[axis] - 1) * llabs(view.strides[axis])
    return width


cdef bint interleave(const View *a, const View *b) noexcept nogil:
    """Whether the two keep to separate parts of every period, for some stride of `a` as the period.

    That covers different columns, or ranges of columns, of one table.
    """
    cdef int64_t period, gap
    cdef int axis
    for axis in range(2):
        period = llabs(a.strides[axis])
        if period:
            gap = ((b.bounds.low - a.bounds.low) % period + period) % period
            if width_in_period(a, period) <= gap <= period - width_in_period(b, period):
                return True
    return False


cdef inline bint holds_byte(const View *out, intptr_t address) noexcept nogil:
    """For a view that does not overlap itself."""
    cdef int64_t down = llabs(out.strides[0]), across = llabs(out.strides[1])
    cdef int inner = across < down
    cdef int64_t offset = address - out.bounds.low, step = min(down, across)
    if not out.bounds.low <= address < out.bounds.high:
        return False
    if down or across:
        offset %= max(down, across)
    if step and offset < out.shape[inner] * step:
        offset %= step
    return offset < fl_itemsize(out.array.dtype)


cdef bint share_an_element(const View *out, const View *other) noexcept nogil:
    cdef int64_t row, column, last_byte = fl_itemsize(other.array.dtype) - 1
    cdef intptr_t address
    for row in range(other.shape[0]):
        for column in range(other.shape[1]):
            address = (
                <intptr_t>other.array.data + row * other.strides[0] + column * other.strides[1]
            )
            if holds_byte(out, address) or holds_byte(out, address + last_byte):
                return True
    return False


cdef inline bint overlaps(const View *out, const View *other) noexcept nogil:
    """The quick tests first: only unusual layouts are compared element by element."""
    return (
        bounds_meet(out.bounds, other.bounds)
        and not (interleave(out, other) or interleave(other, out))
        and share_an_element(out, other)
    )


cdef inline bint is_same_view(const View *a, const View *b) noexcept nogil:
    return a.array.data == b.array.data and step_alike(2, a.shape, a.strides, b.strides)


cdef inline Status check_outputs(
    const View *views, int outputs, int count, bint may_be_in_place
) noexcept nogil:
    """The outputs come first in `views`. In place, the first output is the first input."""
    cdef int i, j
    for i in range(outputs):
        if not has_elements(&views[i]):
            continue
        if axes_collide(2, views[i].shape, views[i].strides, fl_itemsize(views[i].array.dtype)):
            return OVERLAP
        for j in range(i + 1, count):
            if may_be_in_place and i == 0 and j == outputs and is_same_view(&views[i], &views[j]):
                continue
            if overlaps(&views[i], &views[j]):
                return OVERLAP
    return OK
