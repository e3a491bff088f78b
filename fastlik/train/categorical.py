"""The categorical likelihood: the outputs are logits, one per class seen in `fit`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlik import _core
from fastlik.train.head import Head, Loss, Saved
from fastlik.train.records import Array, as_records, check_finite

FEW_CLASSES = 20  # with more, fractional labels that seldom repeat are taken for measurements


@dataclass(frozen=True)
class Categorical:
    """Each record has one label: a number, a bool or a string."""

    def make_head(self, y: Any, weight: Array | None) -> "CategoricalHead":
        labels = as_labels(y, "y")
        try:
            classes = distinct(labels)
        except TypeError as error:
            raise TypeError(f"y's labels must be of one type that sorts: {error}") from None
        is_fractional = classes.dtype.kind == "f" and (classes % 1).any()
        if is_fractional and len(classes) > max(FEW_CLASSES, len(labels) // 2):
            raise ValueError(
                f"y holds {len(classes)} different fractions in {len(labels)} records, which looks "
                "continuous and not like labels: use fl.Gaussian()"
            )
        return CategoricalHead(classes)

    def restore_head(self, saved: Saved) -> "CategoricalHead":
        classes = saved("classes")
        if classes.ndim != 1 or not np.array_equal(classes, np.unique(classes)):
            raise ValueError("its classes are not a sorted list")
        return CategoricalHead(classes.astype(object) if saved("are_objects") else classes)


def as_labels(y: Any, name: str) -> Array:
    labels = as_records(y, name)
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} must hold one label per record, but has shape {labels.shape}: "
            f"for one-hot rows, pass {name}.argmax(axis=1)"
        )
    labels = labels.reshape(-1)
    if labels.dtype.kind == "f":
        check_finite(labels, name)
    elif labels.dtype == object:
        for position, label in enumerate(labels):
            if is_missing(label):
                raise ValueError(f"{name}[{position}] is {label}, a missing label (None or NaN)")
    return labels


def are_indices(labels: Array, limit: int) -> bool:
    """The usual labels, 0 to K - 1, need no sorting or searching."""
    is_integer = labels.dtype.kind in "iu" and len(labels) > 0
    return is_integer and bool(labels.min() >= 0 and int(labels.max()) < limit)


def distinct(labels: Array) -> Array:
    if not are_indices(labels, len(labels)):
        return np.unique(labels)
    return np.flatnonzero(np.bincount(labels.astype(np.intp, copy=False))).astype(labels.dtype)


def is_missing(label: Any) -> bool:
    """NaN differs from itself, and pandas's NA will not say."""
    equal = label == label
    return label is None or not (equal is True or equal is np.True_)


class CategoricalHead(Head):
    def __init__(self, classes: Array) -> None:
        self.classes = classes
        self.n_outputs = len(classes)
        self.is_identity = are_indices(classes, len(classes))

    def encode(self, y: Any, name: str = "y") -> Array:
        labels = as_labels(y, name)
        if self.is_identity and are_indices(labels, self.n_outputs):
            return labels.astype(np.intp, copy=False)
        try:
            index = np.minimum(np.searchsorted(self.classes, labels), self.n_outputs - 1)
            unseen = self.classes[index] != labels
        except TypeError:  # they do not even compare with the classes
            unseen = ~np.isin(labels.astype(object), self.classes.astype(object))
        if unseen.any():
            first = int(np.argmax(unseen))
            raise ValueError(
                f"{name}[{first}] is {labels.item(first)!r}, a label never seen in fit: the "
                f"classes are {np.array2string(self.classes, separator=', ', threshold=20)}"
            )
        return index

    def loss(self, *, plain: bool) -> Loss:
        return "categorical"

    def log_likelihood(self, output: Array, target: Array) -> Array:
        return -_core.cross_entropy(output, target, reduction="none").astype(np.float64)

    def gradient(self, output: Array, target: Array) -> Array:
        return _core.cross_entropy_and_grad(output, target, reduction="sum")[1]

    def expectation(self, output: Array) -> Array:
        return _core.softmax(output, out=output)

    def decide(self, expectation: Array) -> Array:
        return np.asarray(self.classes.take(expectation.argmax(1)))

    def predict(self, output: Array) -> Array:
        return self.decide(output)  # the largest logit is the largest probability

    def errors(self, prediction: Array, y: Any) -> dict[str, float]:
        return {"error_rate": float(np.mean(prediction != np.ravel(y)))}

    def state(self) -> dict[str, Array]:
        are_objects = self.classes.dtype == object
        classes = np.array(self.classes.tolist()) if are_objects else self.classes
        if classes.dtype == object or classes.tolist() != self.classes.tolist():
            raise TypeError("only number or string labels can be saved: pickle the model instead")
        return {"classes": classes, "are_objects": np.array(are_objects)}
