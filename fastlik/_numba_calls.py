"""How Numba's compiled code reaches fastlik.cython_api.

The functions are called by symbol name, not by address, so that a caller can be cached on disk.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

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
    "gaussian_nll": (VALUE, VALUE, 1, 1, 1, 1, 1, OPTIONS, 0),
    "softmax": (VALUE, VALUE, 2, 2),
    "log_softmax": (VALUE, VALUE, 2, 2),
    "logsumexp": (VALUE, VALUE, 2, 1),
}


def _symbol(name: str, real: Any) -> str:
    return f"fastlik_{name}_{real}"


for _name in LAYOUTS:
    for _index, _real in enumerate(REALS):
        llvm.add_symbol(
            _symbol(_name, _real),
            extending.get_cython_function_address(
                cython_api.__name__, f"__pyx_fuse_{_index}{_name}"
            ),
        )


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


def caller(name: str) -> Call:
    """A function for compiled code, which takes the C function's arguments as one tuple.

    It returns the status, and the last argument's value after the call if that is a number.
    """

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
