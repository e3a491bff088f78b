from typing import Any, Literal, SupportsIndex, TypeAlias, overload

from numpy.typing import ArrayLike, NDArray

_Array: TypeAlias = NDArray[Any]
_Axes: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
_Reduced: TypeAlias = Literal["mean", "sum"]
_OutPair: TypeAlias = tuple[_Array | None, _Array | None]

@overload
def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: SupportsIndex = -1,
    reduction: _Reduced = "mean",
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: SupportsIndex | None = -100,
) -> float: ...
@overload
def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: SupportsIndex = -1,
    reduction: Literal["none"],
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: SupportsIndex | None = -100,
) -> _Array: ...
@overload
def cross_entropy_and_grad(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: SupportsIndex = -1,
    reduction: _Reduced = "mean",
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: SupportsIndex | None = -100,
    out: _Array | None = None,
) -> tuple[float, _Array]: ...
@overload
def cross_entropy_and_grad(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: SupportsIndex = -1,
    reduction: Literal["none"],
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: SupportsIndex | None = -100,
    out: _Array | None = None,
) -> tuple[_Array, _Array]: ...
@overload
def gaussian_nll(
    mean: ArrayLike,
    target: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    var: ArrayLike | None = None,
    log_sigma: ArrayLike | None = None,
    log_var: ArrayLike | None = None,
    reduction: _Reduced = "mean",
    sample_weight: ArrayLike | None = None,
) -> float: ...
@overload
def gaussian_nll(
    mean: ArrayLike,
    target: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    var: ArrayLike | None = None,
    log_sigma: ArrayLike | None = None,
    log_var: ArrayLike | None = None,
    reduction: Literal["none"],
    sample_weight: ArrayLike | None = None,
) -> _Array: ...
@overload
def gaussian_nll_and_grad(
    mean: ArrayLike,
    target: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    var: ArrayLike | None = None,
    log_sigma: ArrayLike | None = None,
    log_var: ArrayLike | None = None,
    reduction: _Reduced = "mean",
    sample_weight: ArrayLike | None = None,
    out: _OutPair | None = None,
) -> tuple[float, _Array, _Array]: ...
@overload
def gaussian_nll_and_grad(
    mean: ArrayLike,
    target: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    var: ArrayLike | None = None,
    log_sigma: ArrayLike | None = None,
    log_var: ArrayLike | None = None,
    reduction: Literal["none"],
    sample_weight: ArrayLike | None = None,
    out: _OutPair | None = None,
) -> tuple[_Array, _Array, _Array]: ...
def softmax(x: ArrayLike, axis: _Axes = -1, *, out: _Array | None = None) -> _Array: ...
def log_softmax(x: ArrayLike, axis: _Axes = -1, *, out: _Array | None = None) -> _Array: ...
def logsumexp(x: ArrayLike, axis: _Axes = None, *, keepdims: bool = False) -> Any: ...

# runtime.pxi
def initialize(cpu_limit: int) -> None: ...
def available_isas() -> list[str]: ...
def current_isa() -> str: ...
def select_isa(name: str) -> None: ...
def has_openmp() -> bool: ...
def set_num_threads(count: int) -> None: ...
def get_num_threads() -> int: ...
def forbid_threads() -> None: ...
def set_stall_guard(enabled: bool) -> None: ...
def vector_math(name: str, x: _Array) -> _Array: ...

# blas.pxi
def install_blas(sgemm: object, dgemm: object) -> None: ...
