"""Draw one call of a kernel, for Hypothesis and for the fuzzer.

Every choice of structure comes from a `random.Random`, so that Hypothesis can supply one that
shrinks; the bulk of the values comes from a NumPy generator seeded by it.
"""

import math
from typing import NamedTuple

import numpy as np

from .arrays import FLOAT_TYPES, INTEGER_TYPES, REDUCTIONS, SCALE_FORMS, awkward
from .likelihoods import LIKELIHOODS
from .oracle import F16, F32, F64, FINFO, computing_type, float_type

EDGES = [1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 100, 129]


class Call(NamedTuple):
    name: str
    args: tuple
    options: dict

    def __repr__(self):
        def brief(a):
            if isinstance(a, np.ndarray):
                return f"<{a.dtype} {a.shape} strides {a.strides}>"
            return f"({', '.join(map(brief, a))})" if isinstance(a, tuple) else repr(a)

        options = (f"{key}={brief(value)}" for key, value in self.options.items())
        return f"{self.name}({', '.join([*map(brief, self.args), *options])})"


class _Draw:
    def __init__(self, random):
        self.random, self.choice = random, random.choice
        self.rng = np.random.default_rng(random.getrandbits(32))

    def one_in(self, n):
        return self.random.randrange(n) == n - 1

    def float_type(self):
        return self.choice([F32, F64, *FLOAT_TYPES])

    def awkward(self, values, dtype, **options):
        return awkward(np.asarray(values).astype(dtype), self.random, **options)

    def shape(self, least_rank):
        """Mostly a few hundred elements; now and then enough for several tiles and threads."""
        rank = max(least_rank, self.choice([1, 2, 2, 2, 2, 3, 3, 4, 5, 0]))
        room = 300_000 if self.one_in(300) else 20_000 if self.one_in(20) else 500
        shape = []
        for _ in range(rank):
            anything = self.one_in(4 if room <= 500 else 2)
            length = self.random.randint(1, room) if anything else self.choice(EDGES)
            shape.append(min(length, room, 4 if rank > 2 and self.one_in(2) else room))
            room //= shape[-1]
        self.random.shuffle(shape)
        if shape and self.one_in(50):
            shape[self.random.randrange(rank)] = 0
        return tuple(shape)

    def sprinkle(self, values, specials):
        """Overwrite a few elements, or most, with one of `specials`."""
        share = self.choice([1 / max(values.size, 1), 0.1, 0.5, 0.95])
        values[self.rng.random(values.shape) < share] = self.choice(specials)

    def reals(self, shape, dtype):
        values = np.array(self.rng.standard_normal(shape))
        values *= self.choice([1, 3, 3, 10, 40, 300, 1e-3])
        if self.one_in(6):
            values.round(out=values)  # ties
        if self.one_in(6):
            values += self.choice([-100, 100, 1e4, -1e4, -25, 40, -180, 498])
        if self.one_in(4):
            subnormal, huge = (
                3 * float(FINFO[dtype].smallest_subnormal),
                6e4 if dtype == F16 else 1e30,
            )
            self.sprinkle(values, [np.nan, np.inf, -np.inf, 0.0, -0.0, subnormal, huge, -huge])
        return values

    def logits(self, shape, in_place):
        dtype = self.float_type()
        values = self.reals(shape, dtype)
        if self.one_in(5):
            self.sprinkle(values, [-np.inf])
        if not in_place and self.one_in(30):
            return self.awkward(np.nan_to_num(values).clip(-99, 99), self.choice(INTEGER_TYPES[:4]))
        return self.awkward(values, dtype, writable=in_place)

    def weights(self, shape, signed=False):
        values = np.array(self.rng.uniform(-3 if signed else 0.1, 3, shape))
        if self.one_in(2):
            self.sprinkle(values, [0.0])
        return self.awkward(values, self.choice([F64, F32, F64, F32, F16, np.int64, np.bool_]))

    def loss_options(self, loss_shape):
        options = {"reduction": self.choice(REDUCTIONS)}
        if self.one_in(2):
            shape = loss_shape[: len(loss_shape) - self.choice([0, 0, 1, 2])]
            options["sample_weight"] = self.weights(shape, signed=options["reduction"] != "mean")
        return options

    def out_like(self, argument, computing):
        dtype = float_type(argument, computing)
        return self.awkward(np.full(np.shape(argument), 7.0), dtype, writable=True)

    def labels(self, shape, classes, options):
        dtype = np.dtype(self.choice([np.int64, np.int64, *INTEGER_TYPES, F32, F64]))
        lowest, highest = -(2**24), 2**24
        if dtype.kind != "f":
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        labels = np.array(self.rng.integers(min(classes, highest), size=shape), dtype)
        if self.one_in(4):
            options["ignore_index"] = self.choice([None, 0, -1, 255, classes - 1, classes])
        ignored = options.get("ignore_index", -100)
        if ignored is not None and lowest <= ignored <= highest and self.one_in(2):
            self.sprinkle(labels, [ignored])
        if self.one_in(20):
            extremes = [-1, classes, lowest, highest, 2**32, 2**32 - 100, -(2**32) - 100]
            extremes = [label for label in extremes if lowest <= label <= highest]
            self.sprinkle(labels, extremes + ([0.5, 1e30, np.inf] if dtype.kind == "f" else []))
        return self.awkward(labels, dtype)

    def soft_target(self, shape):
        values = self.rng.uniform(0.01, self.choice([1, 5]), shape)
        if self.one_in(2):
            self.sprinkle(values, [0.0])
        if len(shape) == 1:  # or a lone row of zeros would read as labels
            values[0] = 0.375
        if len(shape) > 1 and self.one_in(5):
            return self.awkward(values, self.choice([*INTEGER_TYPES, np.bool_]))
        if self.one_in(10):
            self.sprinkle(values, [np.nan, np.nan, -1.0, np.inf])
        return self.awkward(values, self.float_type())

    def broadcastable(self, shape):
        if self.one_in(2):
            shape = tuple(1 if self.one_in(2) else length for length in shape)
            return shape[self.random.randint(0, len(shape)) :] if self.one_in(2) else shape
        return shape


def cross_entropy_call(random):
    draw = _Draw(random)
    shape = list(draw.shape(least_rank=1))
    axis = draw.choice([-1, random.randrange(-len(shape), len(shape))])
    classes = shape[axis] = max(shape[axis], 1)
    records = tuple(np.delete(shape, axis).tolist())
    out = draw.choice(["new", "no gradient", "new", "given", "logits"])
    logits = draw.logits(tuple(shape), in_place=out == "logits")
    options = {"axis": axis, **draw.loss_options(records)}
    if classes > 1 and draw.one_in(3):
        target = draw.soft_target(logits.shape)
    else:
        target = draw.labels(records, classes, options)
    if draw.one_in(3):
        options["class_weight"] = draw.weights((classes,))
    if draw.one_in(3):
        options["label_smoothing"] = draw.choice([0.1, 0.5, 1.0, 1e-6, 0.999])
    if out in ("given", "logits"):
        options["out"] = logits if out == "logits" else draw.out_like(logits, F64)
    name = "cross_entropy" if out == "no gradient" else "cross_entropy_and_grad"
    return Call(name, (logits, target), options)


def softmax_call(random):
    draw = _Draw(random)
    name = draw.choice(["softmax", "log_softmax", "logsumexp"])
    shape = draw.shape(least_rank=1)
    rank = len(shape)
    several = tuple(random.sample(range(rank), random.randint(1, rank)))
    options = {"axis": draw.choice([-1, random.randrange(-rank, rank), None, several])}
    out = "new" if name == "logsumexp" else draw.choice(["new", "given", "x"])
    x = draw.logits(shape, in_place=out == "x")
    if name == "logsumexp":
        options["keepdims"] = draw.one_in(2)
    elif out != "new":
        options["out"] = x if out == "x" else draw.out_like(x, F64)
    return Call(name, (x,), options)


def gaussian_call(random):
    draw = _Draw(random)
    shape, form, usual = draw.shape(least_rank=0), draw.choice(SCALE_FORMS), draw.float_type()
    mean_type, target_type, scale_type = (
        draw.float_type() if draw.one_in(6) else usual for _ in range(3)
    )
    mean = draw.awkward(draw.reals(draw.broadcastable(shape), mean_type), mean_type)
    target = draw.awkward(draw.reals(shape, target_type), target_type)
    if draw.one_in(20):
        target = draw.awkward(draw.rng.integers(100, size=shape), draw.choice(INTEGER_TYPES))

    tiny, largest = float(FINFO[scale_type].tiny), float(FINFO[scale_type].max)
    spread = draw.choice([0.1, 1, 5, math.log(largest) / 3])
    scale = np.array(draw.rng.uniform(-spread, spread, draw.broadcastable(shape)))
    extremes = [np.nan, np.inf, 100.0, -100.0, 800.0, -800.0]
    if not form.startswith("log"):
        np.exp(scale, out=scale)
        extremes = [np.nan, np.inf, tiny, tiny / 64, largest, 0.0, -1.0]
    if draw.one_in(6):
        draw.sprinkle(scale, extremes)
    scale = draw.awkward(scale, scale_type)

    if draw.one_in(15):
        mean = draw.choice([0, 0.5, -2.25])
    if draw.one_in(10):
        scale = draw.choice([1, 0.375, 2.5])
    options = {form: scale, **draw.loss_options(shape)}
    if draw.one_in(4):
        return Call("gaussian_nll", (mean, target), options)
    if draw.one_in(3):
        computing = computing_type(mean, target, scale)
        options["out"] = (draw.out_like(mean, computing), draw.out_like(scale, computing))
    return Call("gaussian_nll_and_grad", (mean, target), options)


def elementwise_call(random):
    """Any likelihood, on the values that its entry lists."""
    draw = _Draw(random)
    likelihood, shape, usual = draw.choice(LIKELIHOODS), draw.shape(least_rank=0), draw.float_type()
    shapes = [draw.broadcastable(shape) for _ in likelihood.parameters]
    given = likelihood.draw(shape, *shapes, seed=random.getrandbits(32))
    if draw.one_in(6):
        draw.sprinkle(given["target"], [np.nan, *likelihood.entry.bad_targets])
    given = {
        name: draw.awkward(values, draw.float_type() if draw.one_in(6) else usual)
        for name, values in given.items()
    }
    options = given | draw.loss_options(shape)
    if draw.one_in(4):
        return Call(f"{likelihood}_nll", (), options)
    if draw.one_in(3):
        options["out"] = tuple(draw.out_like(given[name], F64) for name in likelihood.parameters)
    return Call(f"{likelihood}_nll_and_grad", (), options)


FAMILIES = [cross_entropy_call, gaussian_call, elementwise_call, softmax_call]
