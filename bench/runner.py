"""The options and steps that the headline table and the sweep share."""

import argparse
import os
import re
import sys
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from pathlib import Path
from unittest import mock

from bench.cases import Case
from bench.measure import Plan, run_session
from bench.peers import PEERS
from bench.processes import in_new_process
from bench.report import Row, legend, table
from bench.store import COPIES, FASTLIK, WRONG, Store
from bench.timing import RESULTS, describe_machine

# What holds NumPy, PyTorch and JAX to an instruction set, as on a CPU that has no better one.
PEER_ISA_SETTINGS = {
    "avx2": {
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "ATEN_CPU_CAPABILITY": "avx2",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    }
}


def make_parser(
    prog: str, description: str, peers: list[str], turn_ms: float
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog, description=description)
    add = parser.add_argument
    add("--case", nargs="+", type=Case.parse, help="run these cases, spelled as in a report")
    add("--match", type=re.compile, default="", help="keep the cases that match this regex")
    add("--peers", nargs="+", choices=PEERS, default=peers, help="numpy always runs")
    add("--turn-ms", type=float, default=turn_ms, help="the length of a contestant's turn")
    add("--results", type=Path, default=RESULTS, help="the folder for timings and reports")
    add(
        "--peers-share-isa",
        action="store_true",
        help="where fastlik is held to AVX2, hold the peers to it too",
    )
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--reuse", action="store_true", help="time fastlik, and only peers with no saved timing")
    mode("--resume", action="store_true", help="time only what has no saved timing")
    mode("--check", action="store_true", help="compile and compare, but time nothing")
    return parser


def run(cases: list[Case], options: argparse.Namespace) -> list[Row]:
    """Measure the cases as `options` say. With `--check`, exit instead of returning."""
    cases = [
        replace(case, isa=case.isa or os.environ.get("FASTLIK_ISA"))
        for case in dict.fromkeys(options.case or cases)
    ]
    cases = [case for case in cases if options.match.search(str(case))]
    if not cases:
        sys.exit("no case matches")
    peers = [name for name in PEERS if name == "numpy" or name in options.peers]
    everybody = [FASTLIK, *(name for name in peers if PEERS[name].installed), *COPIES]
    store, run_name = Store(options.results), datetime.now(UTC).isoformat()

    def is_due(case: Case, name: str) -> bool:
        saved = store.get(case, name)
        if saved is None or saved.seconds == WRONG:
            return True
        return name == FASTLIK if options.reuse else not options.resume

    due = {case: [name for name in everybody if is_due(case, name)] for case in cases}
    failed = False

    def conditions(case: Case) -> tuple[int | None, str | None]:
        return case.threads, case.isa if options.peers_share_isa else None

    for threads, isa in dict.fromkeys(conditions(case) for case in cases if due[case]):
        group = {case: names for case, names in due.items() if conditions(case) == (threads, isa)}
        plan = Plan(group, options.results, run_name, options.turn_ms / 1000, options.check)
        with mock.patch.dict(os.environ, PEER_ISA_SETTINGS.get(isa, {})):
            failed |= in_new_process(partial(run_session, plan), cpus=threads) != 0
    if options.check:
        sys.exit(failed)
    store = Store(options.results)
    return [Row.read(store, case, peers, run_name) for case in cases]


def publish(name: str, rows: list[Row], targets: list[str], folder: Path) -> None:
    """Print the report and save it. Exit with an error if fastlik gave a wrong answer."""
    libraries = {PEERS[peer].library for peer in rows[0].peers if PEERS[peer].installed}
    distributions = metadata.packages_distributions()
    used = [distributions[library][0] for library in sorted(libraries - sys.modules.keys())]
    sections = [table(rows), legend(rows), describe_machine(*used), "Targets:", "\n".join(targets)]
    report = "\n\n".join(sections) + "\n"
    path = folder / f"{name}.md"
    path.write_text(report)
    print(f"\n{report}\nSaved in {path}")
    if any(row.ours == WRONG for row in rows):
        sys.exit("fastlik failed, or disagreed with NumPy")
