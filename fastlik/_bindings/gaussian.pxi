# The Gaussian negative log likelihood.

# In the order of fl_scale_form.
cdef tuple GAUSSIAN_NAMES = tuple(
    [("mean", scale) for scale in ("sigma", "var", "log_sigma", "log_var")]
)
cdef object explain_bad_scale = _errors.bad_scale


cdef object run_gaussian(
    mean, target, sigma, var, log_sigma, log_var, reduction, sample_weight, bint with_gradient, out
):
    cdef int count = (
        (sigma is not None) + (var is not None) + (log_sigma is not None) + (log_var is not None)
    )
    if count != 1:
        raise TypeError(
            f"{count} scales were given: pass exactly one of sigma, var, log_sigma and log_var"
        )
    cdef fl_gaussian_options options
    memset(&options, 0, sizeof(options))
    if sigma is not None:
        options.form, scale = FL_SIGMA, sigma
    elif var is not None:
        options.form, scale = FL_VAR, var
    elif log_sigma is not None:
        options.form, scale = FL_LOG_SIGMA, log_sigma
    else:
        options.form, scale = FL_LOG_VAR, log_var
    return run_elementwise(
        <elementwise_kernel>fl_gaussian_nll, &options, explain_bad_scale,
        GAUSSIAN_NAMES[<int>options.form], mean, scale, target, reduction, sample_weight,
        with_gradient, out,
    )


def gaussian_nll(
    mean, target, *, sigma=None, var=None, log_sigma=None, log_var=None, reduction="mean",
    sample_weight=None,
):
    """The negative log density of `target` under a Gaussian, `log(2 pi) / 2` included.

    Parameters
    ----------
    mean : array_like
        Broadcasts to `target`.
    target : array_like
        Each element has its own loss.
    sigma, var, log_sigma, log_var : array_like
        The scale, in exactly one of these forms. Broadcasts to `target`.
    reduction : "mean", "sum" or "none"
        The mean is over elements, and divides by the total weight.
    sample_weight : array_like, optional
        Lines up with the leading axes of `target`. An element of weight 0 is skipped.

    Returns
    -------
    float, or for "none" an array of weighted losses
    """
    return run_gaussian(
        mean, target, sigma, var, log_sigma, log_var, reduction, sample_weight, False, None
    )


def gaussian_nll_and_grad(
    mean, target, *, sigma=None, var=None, log_sigma=None, log_var=None, reduction="mean",
    sample_weight=None, out=None,
):
    """`(loss, d_mean, d_scale)`: `gaussian_nll` and its gradients, in one pass.

    `d_scale` is with respect to the form of scale that was given. Each gradient has its argument's
    shape and float type; under "none" it is that of the losses' sum. `out` is a pair of arrays
    that receive them.
    """
    return run_gaussian(
        mean, target, sigma, var, log_sigma, log_var, reduction, sample_weight, True, out
    )
