"""Loss and gradient against NumPy, SciPy, scikit-learn, PyTorch and JAX: a table and a chart.

The first run with torch.compile spends some minutes compiling; PyTorch caches the result.
"""

from typing import get_args

import fastlik as fl
from bench import chart, runner
from bench.cases import HEADLINE_DTYPES, HEADLINE_SHAPES, Dtype, loss_and_grad_case, parse_shape
from bench.peers import PEERS
from bench.report import Row, floor_target, mean_target
from bench.timing import describe_cpu, verdict


def targets(rows: list[Row]) -> list[str]:
    info = fl.info()
    if info["isa"] == "avx2" and "avx512" in info["available_isas"]:
        return [mean_target(rows, 3)]  # the peers keep their AVX-512
    lines = [mean_target(rows, 5), mean_target(rows, 7), floor_target(rows, 2.5)]
    for row in rows:
        if row.case.shape == (32, 10):
            ratio = row.speedup("numpy")
            lines.append(verdict(f"{row.case} over 10x NumPy", f"{ratio:.1f}x", ratio > 10))
    return lines


def main() -> None:
    parser = runner.make_parser("python -m bench", __doc__, peers=list(PEERS), turn_ms=60)
    parser.add_argument(
        "--shapes",
        nargs="+",
        type=parse_shape,
        default=HEADLINE_SHAPES,
        help="ROWSxCLASSES for the cross-entropy, or one length for the Gaussian",
    )
    parser.add_argument("--dtypes", nargs="+", choices=get_args(Dtype), default=HEADLINE_DTYPES)
    options = parser.parse_args()

    cases = [
        loss_and_grad_case(shape, dtype) for dtype in options.dtypes for shape in options.shapes
    ]
    rows = runner.run(cases, options)
    machine = "{}, {threads} threads, {isa}".format(describe_cpu(), **fl.info())
    chart.draw(rows, machine, options.results / "headline.png")
    runner.publish("headline", rows, targets(rows), options.results)


if __name__ == "__main__":
    main()
