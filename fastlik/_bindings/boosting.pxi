# src_c/boosting/boosting.h, for fastlik.boosting, which has checked the arrays' shapes.

cdef extern from "boosting/boosting.h" nogil:
    ctypedef struct fl_boosting_round:
        int64_t records, outputs
        fl_dtype dtype
        bint by_record
        const void *scores
        const float *target
        const float *weight
        float *gradient
        float *hessian

    ctypedef struct fl_boosting_classes:
        const void *class_weight
        double label_smoothing
        const float *on_label
        const float *on_every_class
        float hessian_factor

    fl_status fl_boost_cross_entropy(
        const fl_boosting_round *round, const fl_boosting_classes *classes, double *loss
    )
    fl_status fl_boost_gaussian(
        const fl_boosting_round *round, float offset, float unit, double *loss
    )


cdef inline ndarray packed_as(ndarray array, fl_dtype dtype):
    """The array if it is native, of that type, and in C or Fortran order; or else such a copy."""
    if dtype_of(array) == <int>dtype and is_native(array) and cnp.PyArray_ISONESEGMENT(array):
        return array
    return array.astype(numpy_dtype(dtype), "C")


cdef tuple start_round(
    fl_boosting_round *problem, ndarray scores, ndarray y, ndarray weight, bint keeps_order
):
    """Returns the gradient, the Hessian, and the other arrays that `problem` points into."""
    problem.dtype = computing_type_of(numeric(scores, "scores"))
    scores, y = packed_as(scores, problem.dtype), packed_as(numeric(y, "y"), FL_FLOAT32)
    if weight is not None:
        weight = packed_as(numeric(weight, "sample_weight"), FL_FLOAT32)
    problem.records = scores.shape[0]
    problem.outputs = scores.shape[1] if scores.ndim == 2 else 1
    problem.by_record = cnp.PyArray_IS_C_CONTIGUOUS(scores)
    cdef cnp.npy_intp[2] transposed = [problem.outputs, problem.records]
    cdef ndarray gradient = (
        empty_like(scores, FLOAT32) if keeps_order
        else cnp.PyArray_Transpose(empty(2, transposed, FL_FLOAT32), NULL)
    )
    cdef ndarray hessian = empty_like(gradient, FLOAT32)
    problem.scores, problem.target = scores.data, <float *>y.data
    problem.weight = NULL if weight is None else <float *>weight.data
    problem.gradient, problem.hessian = <float *>gradient.data, <float *>hessian.data
    return gradient, hessian, scores, y, weight


def boost_cross_entropy(
    ndarray scores not None, ndarray y not None, ndarray weight, ndarray class_weight,
    double label_smoothing, ndarray on_label not None, ndarray on_every_class not None,
    float hessian_factor,
):
    """`(loss, gradient, hessian)`. `on_label` and `on_every_class` are contiguous float32."""
    cdef fl_boosting_round problem
    cdef fl_boosting_classes classes
    gradient, hessian, scores, y, weight = start_round(&problem, scores, y, weight, True)
    classes.class_weight = NULL
    if class_weight is not None:
        class_weight = packed_as(class_weight, problem.dtype)
        classes.class_weight = class_weight.data
    classes.label_smoothing, classes.hessian_factor = label_smoothing, hessian_factor
    classes.on_label, classes.on_every_class = <float *>on_label.data, <float *>on_every_class.data

    cdef double loss
    cdef PyThreadState *state = release_gil_unless_tiny(cnp.PyArray_SIZE(scores))
    cdef fl_status status = fl_boost_cross_entropy(&problem, &classes, &loss)
    retake_gil(state)
    check_round(status, weight)
    if status == FL_BAD_CLASS_WEIGHT:
        raise _errors.bad_class_weight(class_weight, scores.dtype)
    if status != FL_OK:
        raise _errors.bad_label(y, len(on_label), None, weight)
    return loss, gradient, hessian


def boost_gaussian(
    ndarray scores not None, ndarray y not None, ndarray weight, float offset, float unit
):
    """`(loss, gradient, hessian)`."""
    cdef fl_boosting_round problem
    gradient, hessian, scores, y, weight = start_round(&problem, scores, y, weight, False)
    cdef double loss
    cdef PyThreadState *state = release_gil_unless_tiny(problem.records)
    cdef fl_status status = fl_boost_gaussian(&problem, offset, unit, &loss)
    retake_gil(state)
    check_round(status, weight)
    return loss, gradient, hessian


cdef int check_round(fl_status status, ndarray weight) except -1:
    cdef fl_batch summed
    summed.mean, summed.computing_type = False, FL_FLOAT32
    return check_batch_status(status, weight, &summed)
