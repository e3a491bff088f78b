"""The models' methods, beside the same networks in NumPy, JAX, PyTorch and scikit-learn."""

import math
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np

from bench.case import Case, Judge
from bench.models import Spec, model_case
from bench.models.spec import Form, Labels
from bench.suites import Dice, sized, suite, sweep
from bench.targets import least_lead, mean_lead, none_under

# Each with its target over JAX.
FITS = {
    Spec("fit", (8, 50, 2), 8192, batch_size=32, epochs=5): 2,
    Spec("fit", (54, 128, 128, 7), 25_600, batch_size=256, epochs=3): 2,
    Spec("fit", (784, 256, 10), 12_800, batch_size=128, epochs=3): 1.5,
    Spec("fit", (784, 1024, 1024, 10), 5120, batch_size=512, epochs=2): 1.2,
}
HIDDEN = (), (16,), (50,), (64, 64), (64, 64), (256,), (100, 100, 100), (512, 512)


def _has_learned(_spec: Spec, inputs: tuple) -> Judge:
    x, y = inputs[0]
    return lambda model: (
        None if np.mean(model.method("predict")(x) == y) > 0.7 else "it is unfitted"
    )


@suite(
    *(least_lead(f"over JAX on {s}", bound, "JAX", where=str(s)) for s, bound in FITS.items()),
    least_lead(
        "over the others, but for the widest", 3, "PyTorch", "scikit-learn", where="^(?!.*1024)"
    ),
)
def fit(options: Namespace) -> Iterator[Case]:
    """A whole `fit` with Adam, set-up included and compilation not, divided by its steps."""
    for spec in list(FITS)[: 1 if options.tiny else None]:
        steps = spec.epochs * spec.records // spec.batch_size
        yield model_case(spec, judge=_has_learned, per=steps)


@suite(none_under(2), turn_ms=30)
def predict(options: Namespace) -> Iterator[Case]:
    """`predict_proba`, from a NumPy array to a NumPy array."""
    for spec in FITS:
        for records in sized((1, 10_000), options):
            yield model_case(Spec("predict_proba", sized(spec.widths, options), records))


@sweep(mean_lead(2), none_under(2), count=60, largest=5e9)
def trainer_sweep(dice: Dice, most_flops: float) -> Case:
    """Drawn calls of the methods and the estimators, whose one peer is scikit-learn's."""
    is_estimator = dice.chance(0.15)
    likelihood = dice.weighted(categorical=2, gaussian=1, heteroscedastic=not is_estimator)
    has_labels = likelihood == "categorical"
    members = dice.choice((2, 5)) if dice.chance(0.25) and not is_estimator else 1
    methods = {"fit": 2, "predict": 1.5, "predict_proba": has_labels}
    if not is_estimator:
        methods |= {"log_likelihood": 1, "input_gradient": 1, "spread": members > 1}
        methods |= dict.fromkeys(("predict_sigma", "predict_interval"), not has_labels)
    outputs = dice.choice((2, 3, 10, 33, 100) if has_labels else (1, 1, 2, 4, 17))
    outputs *= 2 if likelihood == "heteroscedastic" else 1
    spec = Spec(
        dice.weighted(**methods),
        (dice.choice((1, 4, 13, 54, 200, 784, 3_000)), *dice.choice(HIDDEN), outputs),
        records=1,
        likelihood=likelihood,
        activation=dice.weighted(relu=3, tanh=1),
        dtype=dice.weighted(float32=3, float64=1),
        form=dice.choice(get_args(Form)),
        labels=dice.choice(("indices", *get_args(Labels))) if has_labels else "indices",
        members=members,
        is_estimator=is_estimator,
    )
    return model_case(_with_size(spec, most_flops, dice), turns=2)


def _with_size(spec: Spec, most_flops: float, dice: Dice) -> Spec:
    # Reading a value, or finishing a unit, takes as long as some tens of multiplications.
    flops = 2 * spec.members * (spec.weights + 50 * sum(spec.widths))
    if spec.method != "fit":
        return replace(spec, records=dice.log_uniform(most_flops / flops))
    batch_size, epochs = dice.choice((32, 64, 256)), dice.choice((1, 3, 10))
    step_flops = max(3 * flops * (batch_size + 30), 1e7)  # a peer's step is never quick
    least = math.ceil(2 * spec.targets / batch_size)  # or labels look continuous
    batches = max(least, dice.log_uniform(most_flops / step_flops / epochs))
    return replace(spec, records=batches * batch_size, batch_size=batch_size, epochs=epochs)
