# The arguments that every loss has: `reduction` and `sample_weight`.
# Uses: declarations, views, arrays

cdef enum reduction_kind:
    MEAN
    SUM
    NONE


cdef struct batch_views:
    View sample_weight, losses


cdef inline int reduction_kind_of(reduction) except -1:
    if isinstance(reduction, str):
        if reduction == "mean":
            return MEAN
        if reduction == "sum":
            return SUM
        if reduction == "none":
            return NONE
    raise ValueError(f'reduction is {reduction!r}: pass "mean", "sum" or "none"')


cdef inline void start_batch(
    fl_batch *batch, ndarray shaped, fl_dtype computing_type, int reduction
) noexcept:
    batch.rank = shaped.ndim
    batch.shape = <const int64_t *>shaped.shape
    batch.computing_type = computing_type
    batch.sample_weight.data = NULL
    batch.losses.data = NULL
    batch.mean = reduction == MEAN
    batch.gradient_scale = 1


cdef inline int loss_shape(
    const fl_batch *batch, uint64_t class_axes, cnp.npy_intp *shape
) noexcept:
    """Returns its rank."""
    cdef int i, rank = 0
    for i in range(batch.rank):
        if not class_axes >> i & 1:
            shape[rank] = batch.shape[i]
            rank += 1
    return rank


cdef int set_sample_weight(
    fl_batch *batch, ndarray weight, uint64_t class_axes, batch_views *views
) except -1:
    """`weight` is native, and it and `views` outlive the batch."""
    cdef cnp.npy_intp shape[FL_MAX_RANK]
    cdef int64_t *strides = views.sample_weight.strides
    cdef int rank = loss_shape(batch, class_axes, shape)
    if not broadcast(weight, 0, rank, shape, strides):
        raise ValueError(
            f"sample_weight has shape {shape_of(weight)}: it must line up with the leading axes "
            f"of the loss, whose shape is {tuple([shape[i] for i in range(rank)])}"
        )
    insert_axes(strides, class_axes, batch.rank, strides)
    batch.sample_weight = c_array(weight, strides)
    return 0


cdef inline void set_losses(
    fl_batch *batch, ndarray losses, uint64_t class_axes, batch_views *views
) noexcept:
    insert_axes(<const int64_t *>losses.strides, class_axes, batch.rank, views.losses.strides)
    batch.losses = c_array(losses, views.losses.strides)


cdef inline int check_batch_status(
    fl_status status, ndarray sample_weight, const fl_batch *batch=NULL
) except -1:
    """Raise for the failures that any kernel can have."""
    if status == FL_NO_MEMORY:
        raise MemoryError("fastlik could not allocate its scratch memory")
    if status == FL_BAD_SAMPLE_WEIGHT:
        raise _errors.bad_sample_weight(
            sample_weight, batch.mean, numpy_dtype(batch.computing_type)
        )
    return 0
