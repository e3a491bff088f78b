"""Our threads beside other pools and other processes. Means count the stalls."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean, median

import numpy as np

import fastlik as fl
from bench.agreement import agrees_with
from bench.case import FASTLIK, Call, Case, Setting
from bench.kernels import kernel_case
from bench.kernels.with_fastlik import public_call
from bench.suites import sized, suite
from bench.suites.kernels import spelled
from bench.targets import least_lead
from fastlik.__main__ import numpy_cross_entropy_and_grad

IN_CACHE = (
    "cross_entropy_and_grad 60000x10 float32",
    "cross_entropy_and_grad 4096x100 float32",
    "cross_entropy_and_grad 256x1000 float64",
    "cross_entropy 2048x1000 float32",
    "softmax 1x262144 float64",
    "gaussian_nll_and_grad 200000 float64 scale=var",
)
SETTINGS = {
    "on idle cores": Setting(),
    "started on one CPU": Setting(cpus=1),
    "moved to one CPU after import": Setting(narrowed=True),
    "beside a busy process per CPU": Setting(busy=True),
}
ROWS = 64, 1_024, 8_192, 512, 4_096, 256, 2_048, 8_192
CLASSES = 10, 10, 10, 100, 100, 1_000, 1_000, 4_000


@suite(
    *(least_lead(s, 1.7 if "idle" in s else 0.77, where=s) for s in SETTINGS),
    turn_ms=200,
    rows_on_page=0,
)
def cores(options: Namespace) -> Iterator[Case]:
    """The default number of threads against one, on idle cores and where threads cannot help."""
    for label, setting in SETTINGS.items():
        for text in IN_CACHE:
            yield kernel_case(
                spelled(text, options),
                contestants={FASTLIK: public_call, "One thread": public_call},
                before_turn=lambda name: fl.set_num_threads(None if name == FASTLIK else 1),
                statistic=median if "idle" in label else fmean,
                setting=setting,
                note=label,
            )


def _layer(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    (rows, features, classes), rng = shape, np.random.default_rng(0)
    x, w = (rng.standard_normal(s, np.float32) for s in ((rows, features), (features, classes)))
    return x, w / features**0.5, rng.integers(classes, size=rows)


def _step(loss_and_grad: Callable, _shape: tuple[int, ...], layer: tuple) -> Call:
    x, w, labels = layer
    return lambda: x.T @ loss_and_grad(x @ w, labels)[1]


@suite(least_lead("over the same step in NumPy", 1), turn_ms=200)
def loop(options: Namespace) -> Iterator[Case]:
    """`X @ W`, the loss and gradient, and `X.T @ g`: BLAS's threads and ours take turns."""
    numpy = partial(_step, numpy_cross_entropy_and_grad)
    for first in "numpy", "torch":  # PyTorch brings its own OpenMP settings
        for rows, classes in zip(ROWS, CLASSES, strict=True):
            yield Case(
                sized((rows, 128, classes), options),
                _layer,
                {FASTLIK: partial(_step, fl.cross_entropy_and_grad), "NumPy": numpy},
                agrees_with(numpy, "float32"),
                setting=Setting(import_first=first),
                statistic=fmean,
                note=f"{first} imported first",
            )
