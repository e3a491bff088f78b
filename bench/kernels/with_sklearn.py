"""scikit-learn's Cython multinomial loss, called beneath its Python wrapper."""

import numpy as np
from sklearn._loss._loss import CyHalfMultinomialLoss

import fastlik as fl
from bench.case import Call
from bench.kernels import formulas
from bench.kernels.inputs import Inputs
from bench.kernels.spec import Spec

_WORTH_THREADS = 1_000  # elements


def cython_loss(spec: Spec, inputs: Inputs) -> Call | None:
    labelled = spec.family == "cross_entropy" and spec.target == "labels" and not spec.smoothing
    rows_of_classes = len(spec.shape) == 2 and spec.axis in (1, -1)
    if not (labelled and rows_of_classes and spec.dtype == spec.computing_dtype):
        return None
    logits, kernel = inputs["logits"], CyHalfMultinomialLoss()
    threads = fl.get_num_threads() if logits.size > _WORTH_THREADS else 1
    labels = formulas.safe_labels(np, spec, inputs["target"])
    float_labels = labels.astype(spec.dtype)

    # Its one weight per record carries all of ours and the mean's 1 / n, prepared untimed.
    weights = formulas.record_weights(spec, inputs)
    share = 1 / formulas.denominator(np, spec, inputs, weights)
    weights = np.full(len(labels), share if weights is None else weights * share, spec.dtype)
    if spec.class_weight:
        weights *= inputs["class_weight"][labels]
    grad, reduced = spec.grad, spec.reduction != "none"

    def call() -> object:
        losses = np.empty_like(float_labels)
        if not grad:
            kernel.loss(float_labels, logits, weights, losses, threads)
            return losses.sum() if reduced else losses
        d_logits = np.empty_like(logits)
        kernel.loss_gradient(float_labels, logits, weights, losses, d_logits, threads)
        return losses.sum() if reduced else losses, d_logits

    return call
