"""The linear cross-entropy. Shapes are rows x features x classes."""

from argparse import Namespace
from collections.abc import Iterator

from bench.case import Case
from bench.linear import CHUNKED, Spec, linear_case, with_fastlik
from bench.suites import Dice, sized, suite, sweep
from bench.suites.memory import scratch
from bench.targets import at_most, least_lead, mean_lead, none_under

HEADS = [Spec((rows, features, 50_257)) for features in (768, 64) for rows in (1_024, 4_096)]
HEADS.append(Spec((1_024, 768, 50_257), "bfloat16"))
WIDE = "x768x.*float32"


@suite(
    least_lead("over JAX with 768 features", 1, "JAX", where=WIDE),
    least_lead("over PyTorch's best on the same", 1.8, "PyTorch", *CHUNKED, where=WIDE),
    at_most("Time over the bare products on the same", lambda row: row.over_limit, 1.25, WIDE),
    least_lead("with 64 features, where the loss dominates", 2, where="x64x"),
    at_most("Most scratch, in MB", lambda row: row.score("Scratch"), 128, "float32"),
    turn_ms=10,
)
def linear(options: Namespace) -> Iterator[Case]:
    """A language model's head: the loss and both gradients, and our scratch memory."""
    for spec in HEADS:
        spec = spec._replace(shape=sized(spec.shape, options))
        yield linear_case(spec, scores=lambda *given: scratch(with_fastlik(*given)), turns=2)


@sweep(mean_lead(2), none_under(2), count=40, largest=2e9, turn_ms=10, on_request=list(CHUNKED))
def linear_sweep(dice: Dice, most_flops: float) -> Case:
    """Drawn shapes, types and layouts, with and without the gradients and a bias."""
    features = dice.choice((3, 16, 33, 64, 100, 256, 1_000))
    classes = dice.choice((2, 5, 17, 100, 1_001, 5_000, 32_000, 262_144 // (1 + features // 64)))
    rows = dice.log_uniform(most_flops / (6 * (features + 50) * (classes + 50)))
    dtype, order = dice.weighted(float32=4, float64=1, bfloat16=1), dice.weighted(C=3, F=1)
    spec = Spec((rows, features, classes), dtype, dice.chance(0.6), dice.chance(0.4), order)
    return linear_case(spec, turns=2)
