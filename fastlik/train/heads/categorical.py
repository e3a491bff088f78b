"""The head for labels: the outputs are logits, one per class seen in `fit`."""

import math
from collections import defaultdict
from typing import Any, Self

import numpy as np

from fastlik import _core
from fastlik.train.data.records import Array, as_exact_records, check_finite, weighted_mean
from fastlik.train.heads.base import Head, Loss, Saved

FEW_CLASSES = 20  # with more, fractional labels that seldom repeat are taken for measurements


def as_labels(y: Any, name: str) -> Array:
    labels = as_exact_records(y, name)
    if labels.shape[1:] not in ((), (1,)):
        is_binary = labels.dtype.kind in "biuf" and ((labels == 0) | (labels == 1)).all()
        mend = (
            f"for one-hot rows, pass {name}.argmax(axis=1)"
            if is_binary and labels.ndim == 2 and (labels.sum(axis=1) == 1).all()
            else "for several labels per record, fit a model to each column"
        )
        raise ValueError(
            f"{name} must hold one label per record, but has shape {labels.shape}: {mend}"
        )
    labels = labels if labels.ndim == 1 else labels[:, 0]
    if not labels.dtype.isnative:
        return labels.astype(labels.dtype.newbyteorder())
    return labels.astype(object) if labels.dtype.kind == "T" else labels  # NumPy's own strings


def check_present(labels: Array, name: str) -> None:
    if labels.dtype.kind == "f":
        check_finite(labels, name)
    elif labels.dtype.kind in "OMm":
        for position, label in enumerate(labels):
            if is_missing(label):
                raise ValueError(f"{name}[{position}] is {label}, a missing label (None or NaN)")


def distinct(labels: Array) -> Array:
    seen: dict[Any, int] = defaultdict(int)
    try:
        _core.index_labels(labels, seen)
        if any(map(is_missing, seen)):
            check_present(labels, "y")
        return np.unique(np.fromiter(seen, labels.dtype, len(seen)))
    except TypeError as error:
        raise TypeError(f"y's labels must be of one type that sorts: {error}") from None


def is_missing(label: Any) -> bool:
    """NaN differs from itself, and pandas's NA will not say."""
    equal = label == label
    is_equal = equal is True or equal is np.True_
    return label is None or not is_equal or label in (math.inf, -math.inf)


class CategoricalHead(Head):
    def __init__(self, classes: Array) -> None:
        self.classes = classes
        self.n_outputs = len(classes)
        self.index = {label: index for index, label in enumerate(classes.tolist())}
        self.are_indices = classes.dtype == np.int64 and list(self.index) == [*range(len(classes))]

    @classmethod
    def make(cls, likelihood: Any, y: Any, weight: Array | None) -> Self:
        labels = as_labels(y, "y")
        classes = distinct(labels)
        is_fractional = classes.dtype.kind == "f" and (classes % 1).any()
        if is_fractional and len(classes) > max(FEW_CLASSES, len(labels) // 2):
            raise ValueError(
                f"y holds {len(classes)} different fractions in {len(labels)} records, which looks "
                "continuous and not like labels: use fl.Gaussian()"
            )
        return cls(classes)

    @classmethod
    def restore(cls, likelihood: Any, saved: Saved) -> Self:
        classes = saved("classes")
        if classes.ndim != 1 or not np.array_equal(classes, np.unique(classes)):
            raise ValueError("its classes are not a sorted list")
        return cls(classes.astype(object) if saved("are_objects") else classes)

    def encode(self, y: Any, name: str = "y") -> Array:
        labels = as_labels(y, name)
        if labels.dtype.kind == self.classes.dtype.kind in "Mm":  # times, perhaps in other units
            same_units = labels.astype(self.classes.dtype)
            labels = same_units if (same_units == labels).all() else labels
        try:
            return _core.index_labels(labels, self.index)
        except (KeyError, TypeError):
            check_present(labels, name)
        known = list(self.index)
        first = next(i for i, label in enumerate(labels.tolist()) if label not in known)
        raise ValueError(
            f"{name}[{first}] is {labels.item(first)!r}, a label never seen in fit: the "
            f"classes are {np.array2string(self.classes, separator=', ', threshold=20)}"
        )

    def loss(self, *, plain: bool) -> Loss:
        return _core.CompiledLoss(None)

    def log_likelihoods(self, outputs: Array, target: Array) -> Array:
        labels = target[None].repeat(len(outputs), 0)
        return np.negative(_core.cross_entropy(outputs, labels, reduction="none"), dtype=np.float64)

    def log_likelihoods_and_gradients(self, outputs: Array, target: Array) -> tuple[Array, Array]:
        labels = target[None].repeat(len(outputs), 0)
        losses, d_outputs = _core.cross_entropy_and_grad(outputs, labels, reduction="none")
        return np.negative(losses, dtype=np.float64), d_outputs

    def probabilities(self, outputs: Array) -> Array:
        return _core.mean_of_members(_core.softmax(outputs, out=outputs))

    def spread(self, outputs: Array) -> Array:
        return _core.deviation_of_members(_core.softmax(outputs, out=outputs))

    def predict(self, outputs: Array) -> Array:
        # A lone network's largest logit is its largest probability.
        index = _core.find_largest(outputs[0] if len(outputs) == 1 else self.probabilities(outputs))
        return index if self.are_indices else self.classes.take(index)

    def errors(self, prediction: Array, y: Any, weight: Array | None) -> dict[str, float]:
        return {"error_rate": weighted_mean(prediction != as_labels(y, "y"), weight)}

    def state(self) -> dict[str, Array]:
        classes, are_objects = self.classes, self.classes.dtype == object
        if are_objects and all(map(np.isscalar, classes)):
            plain = np.array(classes.tolist())  # a file cannot hold objects
            classes = plain if plain.tolist() == classes.tolist() else classes
        return {"classes": classes, "are_objects": np.array(are_objects)}
