"""Differential fuzzer: `python -m tests.kernels.fuzz --cases 1000000 --seed 0`.

A case depends only on the seed and its number, so `--first N --cases 1` repeats case N.
Cases take turns over the instruction sets that this CPU has.
"""

import argparse
import random
import sys

import pytest

import fastlik as fl

from .cases import FAMILIES
from .checks import check


def draw_call(seed, number):
    source = random.Random(seed << 40 | number)
    return source.choice(FAMILIES)(source)


def disagreements(seed, numbers):
    """Run these cases, and yield a line for each that fails."""
    info = fl.info()
    try:
        for number in numbers:
            isa = info["available_isas"][number % len(info["available_isas"])]
            fl._core.select_isa(isa)
            call = draw_call(seed, number)
            try:
                check(call.name, *call.args, **call.options)
            except (Exception, pytest.fail.Exception) as error:
                yield f"case {number} on {isa}: {call}: {type(error).__name__}: {error}"
    finally:
        fl._core.select_isa(info["isa"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0)
    args = parser.parse_args()
    failures = 0
    for line in disagreements(args.seed, range(args.first, args.first + args.cases)):
        failures += 1
        print(line, flush=True)
    print(f"{args.cases} cases from seed {args.seed}: {failures} disagreements")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
