from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Signature
from typing import Any, Literal, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlik._domains import Domain

_Array: TypeAlias = NDArray[Any]
_Axes: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
_Reduced: TypeAlias = Literal["mean", "sum"]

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
def softmax(x: ArrayLike, axis: _Axes = -1, *, out: _Array | None = None) -> _Array: ...
def log_softmax(x: ArrayLike, axis: _Axes = -1, *, out: _Array | None = None) -> _Array: ...
def logsumexp(x: ArrayLike, axis: _Axes = None, *, keepdims: bool = False) -> Any: ...

# likelihoods.pxi and functions.pxi
class Description:
    id: str
    number: int
    parameters: tuple[str, ...]
    parameter_domains: tuple[Domain, ...]
    target_domain: Domain
    def __init__(self, id: str) -> None: ...

def make_function(
    name: str,
    signature: Signature,
    docstring: str,
    forms: Sequence[Description],
    with_gradient: bool,
) -> Any: ...

# results.pxi
HUGE_RESULT_BYTES: int

def release_memory() -> None: ...
def limit_kept_bytes(limit: int) -> None: ...
def result_block(size: int) -> _Array: ...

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
def with_serial_blas(function: Callable[..., Any], *arguments: Any) -> Any: ...

# train.pxi
MIN_LOG_SCALE: float

class CompiledLoss:
    def __init__(
        self,
        likelihood: Description | None,
        options: Sequence[float] | None = None,
        weighs_by_scale: bool = False,
    ) -> None: ...

class NonFiniteInput(ValueError): ...

class Network:
    widths: tuple[int, ...]
    activation: str
    dtype: np.dtype[Any]
    centre: _Array
    scale: _Array
    fences: _Array | None
    parameters: _Array
    def __init__(
        self,
        widths: Sequence[int],
        activation: str,
        dtype: str,
        centre: _Array,
        scale: _Array,
        fences: _Array | None = None,
    ) -> None: ...
    def layers(self, flat: _Array | None = None) -> list[_Array]: ...
    def set_layers(self, layers: Sequence[_Array]) -> None: ...

class Stack:
    networks: tuple[Network, ...]
    tape_length: int
    def __init__(self, networks: Iterable[Network], refuses_overflow: bool = False) -> None: ...
    def new_tape(self, records: int) -> _Array: ...
    def apply(
        self, x: _Array, rows: _Array | None = None, threads: int = 0, tape: _Array | None = None
    ) -> _Array: ...
    def backpropagate(
        self, x: _Array, tape: _Array, d_outputs: _Array, shares: _Array | None, d_x: _Array
    ) -> None: ...

class Gaussians:
    def __init__(
        self,
        centre: _Array,
        scale: _Array,
        low: _Array,
        high: _Array,
        shift: _Array,
        is_scalar: bool,
    ) -> None: ...
    def mean(self, outputs: _Array) -> _Array: ...
    def spread(self, outputs: _Array) -> _Array: ...
    def sigma(self, outputs: _Array) -> _Array: ...
    def quantile(self, outputs: _Array, z: float) -> _Array: ...
    def score(self, outputs: _Array, target: _Array, with_gradient: bool) -> tuple[_Array, Any]: ...

class Trainer:
    first_moments: _Array
    def __init__(
        self, network: Network, optimizer: str, batch_size: int, threads: int, bias_only: int = 0
    ) -> None: ...
    def run(
        self,
        x: _Array,
        rows: _Array,
        loss: CompiledLoss | Callable[[_Array, _Array], tuple[_Array, _Array]],
        target: _Array,
        weight: _Array | None,
        learning_rates: _Array,
        gradient_limit: float = ...,
        weight_decay: float = 0,
        input_decays: _Array | None = None,
    ) -> _Array: ...

def find_largest(rows: _Array) -> _Array: ...
def mean_of_members(stack: _Array) -> _Array: ...
def deviation_of_members(stack: _Array) -> _Array: ...
def index_labels(labels: _Array, index: Mapping[Any, int]) -> _Array: ...
def scale_records(
    x: _Array, centre: _Array, scale: _Array, fences: _Array | None = None
) -> _Array: ...
def reads_in_place(x: _Array) -> bool: ...
def add_statistics(
    x: _Array, rows: _Array | None, weight: _Array | None, table: _Array
) -> None: ...
@overload
def linear_cross_entropy(
    hidden: ArrayLike,
    weight: ArrayLike,
    target: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    reduction: _Reduced = "mean",
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: SupportsIndex | None = -100,
) -> float: ...
@overload
def linear_cross_entropy(
    hidden: ArrayLike,
    weight: ArrayLike,
    target: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    reduction: Literal["none"],
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: SupportsIndex | None = -100,
) -> _Array: ...
@overload
def linear_cross_entropy_and_grad(
    hidden: ArrayLike,
    weight: ArrayLike,
    target: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    reduction: _Reduced = "mean",
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: SupportsIndex | None = -100,
) -> tuple[float, _Array, _Array, _Array | None]: ...
@overload
def linear_cross_entropy_and_grad(
    hidden: ArrayLike,
    weight: ArrayLike,
    target: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    reduction: Literal["none"],
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: SupportsIndex | None = -100,
) -> tuple[_Array, _Array, _Array, _Array | None]: ...
def tensor_cross_entropy(
    logits: Any,
    target: Any,
    class_weight: Any,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    loss: Any,
    gradient: Any,
    upstream: Any,
) -> bool: ...
def tensor_elementwise(
    likelihood: Description,
    parameters: Sequence[Any],
    target: Any,
    weight: Any,
    reduction: str,
    options: Sequence[float] | None,
    loss: Any,
    gradients: Sequence[Any],
    upstream: Any,
) -> bool: ...
def tensor_linear_cross_entropy(
    hidden: Any,
    weight: Any,
    bias: Any,
    target: Any,
    class_weight: Any,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    loss: Any,
    d_hidden: Any,
    d_weight: Any,
    d_bias: Any,
    upstream: Any,
) -> bool: ...
def tensor_multiply_factors(factors: Any, scale: float, d_weight: Any) -> None: ...
def tensor_chain_rule(
    upstream: Any, gradients: Sequence[Any], results: Sequence[Any]
) -> bool | None: ...
def tensor_total_weight(
    labels: Any, class_weight: Any, classes: int, ignore_index: int
) -> float | None: ...
def prefer_huge_pages(tensor: Any) -> None: ...
def as_numeric(value: ArrayLike, name: str) -> _Array: ...
@overload
def boost_cross_entropy(
    scores: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    differentiates: Literal[True],
    classes: int,
    class_weight: _Array | None,
    label_smoothing: float,
    hessian_factor: float,
) -> tuple[_Array, _Array]: ...
@overload
def boost_cross_entropy(
    scores: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    differentiates: Literal[False],
    classes: int,
    class_weight: _Array | None,
    label_smoothing: float,
    hessian_factor: float,
) -> float: ...
@overload
def boost_elementwise(
    scores: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    differentiates: Literal[True],
    likelihood: Description,
    options: tuple[float, ...] | None,
    start: tuple[float, ...],
) -> tuple[_Array, _Array]: ...
@overload
def boost_elementwise(
    scores: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    differentiates: Literal[False],
    likelihood: Description,
    options: tuple[float, ...] | None,
    start: tuple[float, ...],
) -> float: ...
