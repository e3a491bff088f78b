"""scikit-learn's Cython multinomial loss, called beneath its Python wrapper."""

import numpy as np
from sklearn._loss._loss import CyHalfMultinomialLoss

import fastlik as fl
from bench.cases import Case
from bench.inputs import Inputs, computing_dtype
from bench.peers import formulas
from bench.timing import Call

_WORTH_THREADS = 1_000  # elements


def cython_loss(case: Case, inputs: Inputs) -> Call | None:
    labelled = case.family == "cross_entropy" and case.target == "labels" and not case.smoothing
    rows_of_classes = len(case.shape) == 2 and case.axis in (1, -1)
    if not (labelled and rows_of_classes and case.dtype == computing_dtype(case)):
        return None
    logits, kernel = inputs["logits"], CyHalfMultinomialLoss()
    threads = fl.get_num_threads() if logits.size > _WORTH_THREADS else 1
    labels = formulas.safe_labels(np, case, inputs["target"])
    float_labels = labels.astype(case.dtype)

    # Its one weight per record carries all of ours and the mean's 1 / n, prepared untimed.
    weights = formulas.record_weights(case, inputs)
    share = 1 / formulas.denominator(np, case, inputs, weights)
    weights = np.full(len(labels), share if weights is None else weights * share, case.dtype)
    if case.class_weight:
        weights *= inputs["class_weight"][labels]
    grad, reduced = case.grad, case.reduction != "none"

    def call() -> object:
        losses = np.empty_like(float_labels)
        if not grad:
            kernel.loss(float_labels, logits, weights, losses, threads)
            return losses.sum() if reduced else losses
        d_logits = np.empty_like(logits)
        kernel.loss_gradient(float_labels, logits, weights, losses, d_logits, threads)
        return losses.sum() if reduced else losses, d_logits

    return call
