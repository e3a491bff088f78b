"""How Numba's compiled code reaches fastlik.cython_api.

The functions are called by symbol name, not by address, so that a caller can be cached on disk.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from fastlik import cython_api
from fastlik._extras import require

numba = require("numba", "numba")
llvm = require("llvmlite.binding", "numba")
ir = require("llvmlite.ir", "numba")
types, extending, cgutils = numba.types, numba.extending, numba.core.cgutils

Call = Callable[[tuple[Any, ...]], tuple[int, float]]

REALS = (types.float32, types.float64)  # in the order of Cython's `floating`
VALUE = "value"

# How each argument is passed: by value; as a pointer and so many strides; or, for a nested tuple,
# as a pointer to a struct. These follow cython_api.pxd.
OPTIONS = (1, 1, VALUE, 1, VALUE, VALUE, VALUE)
LAYOUTS: dict[str, tuple[Any, ...]] = {
    "cross_entropy": (VALUE, VALUE, 2, 1, 2, OPTIONS, 0),
    "soft_cross_entropy": (VALUE, VALUE, 2, 2, 2, OPTIONS, 0),
    "nll": (VALUE, VALUE, 1, 1, 1, 1, 1, 1, 1, OPTIONS, 0),
    "softmax": (VALUE, VALUE, 2, 2),
    "log_softmax": (VALUE, VALUE, 2, 2),
    "logsumexp": (VALUE, VALUE, 2, 1),
}


def _symbol(name: str, real: Any) -> str:
    return f"fastlik_{name}_{real}"


def _address(name: str, real: Any) -> int:
    fused_name = f"__pyx_fuse_{REALS.index(real)}{name}"
    return int(extending.get_cython_function_address(cython_api.__name__, fused_name))


for _name in LAYOUTS:
    for _real in REALS:
        llvm.add_symbol(_symbol(_name, _real), _address(_name, _real))


def _pointer_and_strides(context: Any, builder: Any, kind: Any, value: Any, rank: int) -> list[Any]:
    """None is NULL, and a number is put on the stack. Missing and unit axes get stride 0.

    An empty array is NULL too: its stride may be 0, which would stand for one element.
    """
    zero = cgutils.intp_t(0)
    if kind == types.none:
        return [cgutils.voidptr_t(None), *[zero] * rank]
    if not isinstance(kind, types.Array):
        slot = cgutils.alloca_once_value(builder, value)
        return [builder.bitcast(slot, cgutils.voidptr_t), *[zero] * rank]
    array = context.make_array(kind)(context, builder, value)
    itemsize = cgutils.intp_t(kind.dtype.bitwidth // 8)
    address = builder.ptrtoint(array.data, cgutils.intp_t)
    strides = [zero] * (rank - kind.ndim)
    for axis in range(kind.ndim):
        is_unit = builder.icmp_signed(
            "==", builder.extract_value(array.shape, axis), cgutils.intp_t(1)
        )
        stride = builder.select(is_unit, zero, builder.extract_value(array.strides, axis))
        strides.append(builder.sdiv(stride, itemsize))
        # A stride that is not whole elements shows up as a misaligned pointer, which is refused.
        address = builder.or_(address, builder.urem(stride, itemsize))
    address = builder.select(cgutils.is_null(builder, array.nitems), zero, address)
    return [builder.inttoptr(address, cgutils.voidptr_t), *strides]


def _flatten(
    context: Any, builder: Any, kinds: Any, values: Any, layout: Sequence[Any]
) -> list[Any]:
    flat = []
    for kind, value, how in zip(kinds, cgutils.unpack_tuple(builder, values), layout, strict=True):
        if how == VALUE:
            flat.append(value)
        elif isinstance(how, tuple):
            fields = _flatten(context, builder, kind, value, how)
            struct = cgutils.make_anonymous_struct(builder, fields)
            flat.append(cgutils.alloca_once_value(builder, struct))
        else:
            flat += _pointer_and_strides(context, builder, kind, value, how)
    return flat


def _to_ctypes(values: Sequence[Any], layout: Sequence[Any], arrays: list[Any]) -> list[Any]:
    """As `_flatten`, for the interpreter. `arrays` receives what the pointers point into."""
    flat: list[Any] = []
    for value, how in zip(values, layout, strict=True):
        if how == VALUE:
            flat.append(np.ctypeslib.as_ctypes_type(np.asarray(value).dtype)(value))
        elif isinstance(how, tuple):
            fields = _to_ctypes(value, how, arrays)
            members = [(f"field{i}", type(field)) for i, field in enumerate(fields)]
            struct = type("Struct", (ctypes.Structure,), {"_fields_": members})
            flat.append(ctypes.byref(struct(*fields)))
        else:
            arrays.append(array := np.empty(0) if value is None else np.asarray(value))
            address, strides = array.ctypes.data, [0] * (how - array.ndim)
            for length, stride in zip(array.shape, array.strides, strict=True):
                whole, rest = divmod(0 if length == 1 else stride, array.itemsize)
                address, strides = address | rest, [*strides, whole]
            flat.append(ctypes.c_void_p(address if array.size else 0))
            flat += map(ctypes.c_ssize_t, strides)
    return flat


def _interpreted_call(name: str, arguments: tuple[Any, ...]) -> tuple[int, float]:
    arrays: list[Any] = []
    real = numba.from_dtype(np.asarray(arguments[2]).dtype)
    function = ctypes.CFUNCTYPE(ctypes.c_int)(_address(name, real))
    status = function(*_to_ctypes(arguments, LAYOUTS[name], arrays))
    return status, float("nan") if arrays[-1].ndim else arrays[-1].item()


def caller(name: str) -> Call:
    """A function for compiled code, which takes the C function's arguments as one tuple.

    It returns the status, and the last argument's value after the call if that is a number.
    """
    if numba.config.DISABLE_JIT:
        return partial(_interpreted_call, name)

    def call(_: Any, arguments: Any) -> Any:
        real = getattr(arguments[2], "dtype", arguments[2])
        has_result = arguments[-1] in REALS
        result = arguments[-1] if has_result else types.float64

        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            flat = _flatten(context, builder, arguments, given[0], LAYOUTS[name])
            function = cgutils.get_or_insert_function(
                builder.module,
                ir.FunctionType(cgutils.int32_t, [value.type for value in flat]),
                _symbol(name, real),
            )
            status = builder.sext(builder.call(function, flat), cgutils.intp_t)
            value = context.get_constant(result, float("nan"))
            if has_result:
                slot = flat[-1 - LAYOUTS[name][-1]]
                value = builder.load(builder.bitcast(slot, value.type.as_pointer()))
            return context.make_tuple(builder, signature.return_type, [status, value])

        return types.Tuple([types.intp, result])(arguments), generate

    call.__name__ = call.__qualname__ = f"call_{name}"
    return cast(Call, extending.intrinsic(call))
