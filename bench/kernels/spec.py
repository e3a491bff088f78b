"""One call of a kernel, and how it is spelled."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, get_args

from bench.kernels.likelihoods import LIKELIHOODS

Dtype = Literal["float32", "float64", "float16", "bfloat16"]
Scale = Literal["log_sigma", "log_var", "sigma", "var"]
Broadcast = Literal["full", "scalar", "row", "column"]  # one value per element, in all, per ...


@dataclass(frozen=True)
class Spec:
    """One call to time, spelled like "softmax 8x21x256x256 float32 axis=1 layout=F"."""

    function: str
    shape: tuple[int, ...]
    dtype: Dtype = "float32"
    # "sliced" is x[:, :-1], "stepped" x[..., ::2], "columns" mean and scale side by side.
    layout: Literal["C", "F", "sliced", "stepped", "columns"] = "C"
    reduction: Literal["mean", "sum", "none"] = "mean"
    sample_weight: bool = False
    out: bool = False  # allocated inside the timed call, in the input's layout

    axis: int | None = -1
    logits: Literal["normal", "spread", "masked"] = "normal"
    target: Literal["labels", "soft"] = "labels"
    class_weight: bool = False
    smoothing: bool = False
    ignored: bool = False

    scale: Scale = "log_sigma"  # the Gaussian's
    mean_per: Broadcast = "full"  # for the first parameter
    scale_per: Broadcast = "full"  # for the others

    api: Literal["numpy", "torch"] = "numpy"  # "torch" goes through fastlik.torch and autograd
    threads: int | None = None  # for every contestant; None is all
    isa: str | None = None  # for fastlik only: the peers keep their best

    # Cached, since a peer reads these inside the timed call.
    @cached_property
    def family(self) -> str:
        """The function's name without "_and_grad"."""
        return self.function.removesuffix("_and_grad")

    @cached_property
    def grad(self) -> bool:
        return self.function.endswith("_and_grad")

    @cached_property
    def elementwise(self) -> bool:
        return self.family in LIKELIHOODS

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names of the inputs that the loss has gradients for."""
        names = LIKELIHOODS[self.family].parameters if self.elementwise else ["logits"]
        return tuple(self.scale if name == "log_sigma" else name for name in names)

    @cached_property
    def computing_dtype(self) -> str:
        return "float64" if self.dtype == "float64" else "float32"

    @cached_property
    def options(self) -> dict[str, object]:
        """The fields after `dtype` that are off their defaults."""
        return {
            field.name: value
            for field in dataclasses.fields(self)[3:]
            if (value := getattr(self, field.name)) != field.default
        }

    def __str__(self) -> str:
        options = (
            key if value is True else f"{key}={value}" for key, value in self.options.items()
        )
        return " ".join([self.function, "x".join(map(str, self.shape)), self.dtype, *options])

    @classmethod
    def parse(cls, text: str) -> Self:
        """Undo `str`."""
        function, shape, dtype, *words = text.split()
        values = {}
        for word in words:
            key, _, value = word.partition("=")
            number = value.removeprefix("-").isdigit()
            values[key] = int(value) if number else {"": True, "None": None}.get(value, value)
        return cls(function, tuple(map(int, shape.split("x"))), dtype, **values)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            choices, value = get_args(field.type), getattr(self, field.name)
            if choices and isinstance(choices[0], str) and value not in choices:
                raise ValueError(f"{field.name} must be one of {choices}, not {value!r}")
