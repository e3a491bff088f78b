"""The one generator of awkward arrays: given values, laid out in memory in any legal way."""

import ctypes
import mmap

import numpy as np

from .oracle import BF16, F16, F32, F64

COMPUTING_TYPES = [F32, F64]
FLOAT_TYPES = [F32, F64, F16, BF16]
INTEGER_TYPES = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
SCALE_FORMS = ["sigma", "var", "log_sigma", "log_var"]
REDUCTIONS = ["mean", "sum", "none"]

# Shapes of target, mean and scale: one for each way in which gradients are summed over blocks.
LARGE_BROADCASTS = [
    ((200_003,), (200_003,), ()),
    ((50_001, 3), (50_001, 3), (3,)),
    ((50_001, 3), (3,), (50_001, 1)),
    ((301, 500), (301, 1), (500,)),
    ((3, 50_001), (50_001,), (3, 1)),
    ((2, 70_001), (), (70_001,)),
    ((4, 5, 64, 65), (4, 5, 64, 65), (1, 5, 1, 1)),
    ((40, 50, 60), (40, 1, 60), (50, 1)),
]

# Keyword arguments of `lay_out`. `steps` counts from the innermost axis in memory.
LAYOUTS = {
    "c": {},
    "fortran": {"order": "F"},
    "padded": {"padding": 3},
    "padded_fortran": {"order": "F", "padding": 1},
    "strided": {"steps": (2,)},
    "every_other_row": {"steps": (1, 2)},
    "reversed": {"steps": (-1, -1, -1, -1)},
    "reversed_rows": {"steps": (1, -1)},
    "misaligned": {"shift": 1},
    "byte_swapped": {"swapped": True},
}


def _guarded(size, side):
    """`size` bytes whose "start" or "end" touches a page that can be neither read nor written."""
    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), np.uint8)
    for guard in (pages[:page], pages[-page:]):
        if ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page), 0):
            raise OSError("mprotect failed")
    start = page if side == "start" else pages.size - page - size
    # Through a memoryview, so that a view's `base` is these bytes and not the guards too.
    return np.frombuffer(memoryview(pages[start : start + size]), np.uint8)


def lay_out(values, *, order="C", steps=(), padding=0, shift=0, swapped=False, guard=None):
    """A copy of `values` in a buffer whose other bytes read as NaN or as the label -1.

    `order` is "C", "F", or the axes from innermost to outermost. `padding` elements follow each
    run of an axis. `shift` bytes precede the data. `guard` is "start" or "end": see `_guarded`.
    """
    values = np.asarray(values)
    dtype = values.dtype.newbyteorder() if swapped and values.dtype != BF16 else values.dtype
    if isinstance(order, str):
        order = range(values.ndim)[:: -1 if order == "C" else 1]
    strides, stride, offset, size = [0] * values.ndim, dtype.itemsize, shift, shift + dtype.itemsize
    for depth, axis in enumerate(order):
        step = steps[depth] if depth < len(steps) else 1
        length = max(values.shape[axis], 1)
        span = (length - 1) * abs(step) * stride
        strides[axis] = step * stride
        offset += span if step < 0 else 0
        size += span
        stride *= length * abs(step) + padding
    buffer = np.empty(size, np.uint8) if guard is None else _guarded(size, guard)
    buffer.fill(0xFF)
    array = np.ndarray(values.shape, dtype, buffer, offset, strides)
    array[...] = values
    return array


def awkward(values, random, *, writable=False):
    """`values` in a layout drawn from a `random.Random`.

    Unless `writable`, it may be read-only, byte-swapped, or repeat one slice with a zero stride.
    """
    values = np.asarray(values)
    kind = random.randrange(10)
    if kind < 4:
        return lay_out(values)
    if kind == 4:
        return lay_out(values, order="F")
    array = lay_out(
        values,
        order=random.sample(range(values.ndim), values.ndim) if kind % 2 else "C",
        steps=[random.choice([1, 1, 1, 1, -1, 2, -2, 3]) for _ in values.shape],
        padding=random.choice([0, 0, 1, 5]),
        shift=random.choice([0, 0, 0, 0, 1, 8, 24]),
        swapped=not writable and random.randrange(8) == 7,
    )
    if not writable and array.ndim and random.randrange(6) == 5:
        first = (slice(None),) * random.randrange(array.ndim) + (slice(1),)
        return np.broadcast_to(array[first], array.shape)
    array.flags.writeable = writable or random.randrange(2) == 0
    return array


def normal(shape, dtype=F32, spread=3.0, seed=0):
    return np.asarray(spread * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def positive(shape, dtype=F64, seed=1):
    """Values in [0.25, 2): fit for weights, soft targets and every form of scale."""
    return np.asarray(np.random.default_rng(seed).uniform(0.25, 2, shape)).astype(dtype)


def labels_for(logits, axis=-1, seed=2):
    shape = list(logits.shape)
    classes = shape.pop(axis)
    return np.asarray(np.random.default_rng(seed).integers(classes, size=shape))
