"""What a benchmark case is, how it is spelled, and the headline table of cases."""

import dataclasses
from dataclasses import dataclass
from typing import Literal, Self, get_args

Function = Literal[
    "cross_entropy_and_grad",
    "cross_entropy",
    "gaussian_nll_and_grad",
    "gaussian_nll",
    "softmax",
    "log_softmax",
    "logsumexp",
]
Dtype = Literal["float32", "float64", "float16", "bfloat16"]
Scale = Literal["log_sigma", "log_var", "sigma", "var"]
Broadcast = Literal["full", "scalar", "row", "column"]  # one value per element, in all, per ...


@dataclass(frozen=True)
class Case:
    """One call to time, spelled like "softmax 8x21x256x256 float32 axis=1 layout=F"."""

    function: Function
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

    scale: Scale = "log_sigma"
    scale_per: Broadcast = "full"
    mean_per: Broadcast = "full"

    api: Literal["numpy", "torch"] = "numpy"  # "torch" goes through fastlik.torch and autograd
    threads: int | None = None  # for every contestant; None is all
    isa: str | None = None  # for fastlik only: the peers keep their best

    @property
    def family(self) -> str:
        """The function's name without "_and_grad"."""
        return self.function.removesuffix("_and_grad")

    @property
    def grad(self) -> bool:
        return self.function.endswith("_and_grad")

    @property
    def options(self) -> dict[str, object]:
        """The fields after `dtype` that are off their defaults."""
        return {
            field.name: value
            for field in dataclasses.fields(self)[3:]
            if (value := getattr(self, field.name)) != field.default
        }

    @property
    def plain(self) -> bool:
        """Whether the call takes no options and broadcasts nothing."""
        return self.options.keys() <= {"layout", "logits", "api", "threads", "isa"}

    def __str__(self) -> str:
        options = (
            key if value is True else f"{key}={value}" for key, value in self.options.items()
        )
        return " ".join([self.function, "x".join(map(str, self.shape)), self.dtype, *options])

    @classmethod
    def parse(cls, text: str) -> Self:
        """Undo `str`."""
        function, shape, dtype, *words = text.split()
        values = {"function": function, "shape": parse_shape(shape), "dtype": dtype}
        for word in words:
            key, _, value = word.partition("=")
            number = value.removeprefix("-").isdigit()
            values[key] = int(value) if number else {"": True, "None": None}.get(value, value)
        return cls(**values)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            choices, value = get_args(field.type), getattr(self, field.name)
            if choices and isinstance(choices[0], str) and value not in choices:
                raise ValueError(f"{field.name} must be one of {choices}, not {value!r}")


def parse_shape(text: str) -> tuple[int, ...]:
    """Turn "32x10" into `(32, 10)`."""
    return tuple(int(length) for length in text.split("x"))


HEADLINE_SHAPES = (
    (32, 10),
    (256, 10),
    (60_000, 10),
    (1_000_000, 3),
    (4_096, 100),
    (256, 1_000),
    (8_192, 1_000),
    (512, 50_257),
    (1, 128_256),
    (64,),
    (4_096,),
    (100_000,),
    (10_000_000,),
)
HEADLINE_DTYPES = ("float32", "float64")


def loss_and_grad_case(shape: tuple[int, ...], dtype: Dtype) -> Case:
    """Return the Gaussian case for a single length, and the cross-entropy for any other shape."""
    function = "gaussian_nll_and_grad" if len(shape) == 1 else "cross_entropy_and_grad"
    return Case(function, shape, dtype)
