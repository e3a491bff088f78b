"""Time fastlik beside its peers, or score its models, and print a table for each suite."""

import argparse
import re
import shlex
import sys
import time
from pathlib import Path

from bench import harness, machine, report
from bench.case import WRONG
from bench.suites import all_suites


def make_parser() -> argparse.ArgumentParser:
    suites = sorted(all_suites().items())
    listed = (f"  {name:15} {s.cases.__doc__.splitlines()[0]}" for name, s in suites)
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog="\n".join(["suites:", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suite", nargs="?", default="headline", choices=all_suites(), metavar="SUITE")
    add("--match", type=re.compile, default="", help="keep the cases that match this regex")
    add("--peers", nargs="*", help="keep the peers whose names start so; with none, fastlik alone")
    add("--peers-share-isa", action="store_true", help="hold the peers to AVX2 where fastlik is")
    add("--turn-ms", type=float, help="the length of a contestant's turn")
    add("--case", nargs="+", help="headline: time these kernel calls, spelled as in a table")
    add("--seed", type=int, default=0, help="sweeps: a seed's first cases are always the same")
    add("--cases", type=int, help="sweeps: how many to draw")
    add("--scale", type=float, default=1, help="sweeps: multiply the largest size by this")
    add("--data", type=Path, default=Path(), help="the folder that holds the data sets")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--write", action="store_true", help="rewrite the suite's table in docs/performance.md")
    mode("--check", action="store_true", help="compile and compare, but time nothing")
    mode("--tiny", action="store_true", help="shrink the inputs, to see that the suite runs")
    return parser


def main() -> None:
    options = make_parser().parse_args()
    suite = all_suites()[options.suite]
    start, others = time.monotonic(), machine.others_cpu_seconds()
    rows, libraries = harness.measure(options.suite, options)
    seconds, others = time.monotonic() - start, max(0, machine.others_cpu_seconds() - others)
    if not rows:
        sys.exit("no case matches, or there is no data set for it under --data")
    words = ("DATA" if Path(word) == options.data else word for word in sys.argv[1:])
    command = shlex.join(["python", "-m", "bench", *(word for word in words if word != "--write")])
    source = f"`{command}` on {machine.hardware()}, with {', '.join(sorted(libraries))}."
    print(report.report(suite, rows, source, for_page=False))
    # A busy neighbour stalls the peers' thread pools far more than ours, and inflates the lead.
    print(f"It took {seconds:.0f} s, while other processes used {others / seconds:.0%} of a CPU.")
    if any(WRONG in row.times.values() for row in rows):
        sys.exit(f'"{WRONG}" marks what raised an error or gave a wrong result')
    if options.write:
        report.write_section(options.suite, report.report(suite, rows, source, for_page=True))
        if suite.chart:
            suite.chart(rows)


if __name__ == "__main__":
    main()
