"""The benchmarks run, and their contestants agree. Nothing here depends on a speed."""

import itertools
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from bench import agreement, report
from bench.cases import Case
from bench.inputs import make_inputs
from bench.limit import copy_call
from bench.peers import PEERS, Peer, with_fastlik
from bench.store import COPIES, FASTLIK, Store, Timing
from bench.sweep import draw_cases
from bench.timing import peak_memory, race

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and affinity")


def draw(count, largest_bytes=2e4, api="numpy"):
    return list(itertools.islice(draw_cases(0, largest_bytes, api), count))


def run_module(command, *arguments):
    words = [sys.executable, "-m", *command.split(), *arguments]
    return subprocess.check_output(words, cwd=Path(__file__).parents[1], text=True)


def table_rows(output):
    lines = [line.strip("|").split("|") for line in output.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("name", "api", "count"),
    [
        *((name, "numpy", 120) for name in ("numpy", "onehot", "scipy", "sklearn", "torch")),
        ("jax", "numpy", 12),
        ("torch", "torch", 40),
    ],
)
def test_peer_agrees_with_fastlik(name, api, count):
    pytest.importorskip(PEERS[name].library)
    compared = 0
    for case in draw(count, api=api):
        inputs = make_inputs(case)
        if call := PEERS[name].prepare(case, inputs):
            ours, theirs = map(agreement.sample, (with_fastlik.public_call(case, inputs)(), call()))
            assert agreement.disagreement(theirs, ours, case.dtype) is None, str(case)
            compared += 1
    assert compared


@pytest.mark.parametrize("wrong", [[1.01, 2, -np.inf], [1, np.nan, -np.inf], [1, 2, 0], [1, 2]])
def test_a_wrong_result_is_noticed(wrong):
    right = agreement.sample((0.5, [1, 2, -np.inf]))
    assert agreement.disagreement(right, right, "float32") is None
    assert agreement.disagreement(agreement.sample((0.5, wrong)), right, "float32")


def test_the_sweep_draws_every_choice_and_spells_it_back():
    cases = draw(1000, 3e8) + draw(10, api="torch")
    assert [Case.parse(str(case)) for case in cases] == cases
    for field in fields(Case):
        choices = (False, True) if field.type is bool else get_args(field.type)
        if all(isinstance(choice, str | bool) for choice in choices):
            assert {getattr(case, field.name) for case in cases} >= set(choices), field.name


def test_a_misspelled_case_is_refused():
    with pytest.raises(ValueError, match="layout must be one of"):
        Case.parse("softmax 3x4 float32 layout=G")


def test_the_copy_fills_every_byte():
    copies = copy_call(bytes_read=1000, bytes_written=[101, 7], threads=3)()
    assert [copy.sum() for copy in copies] == [101, 7]


def test_report_shows_absent_peers_and_saved_timings(tmp_path, monkeypatch):
    monkeypatch.setitem(PEERS, "jax", Peer("jax.jit", "not_installed", ""))
    case = Case("softmax", (3, 4))
    forced = replace(case, isa="generic")
    store = Store(tmp_path)
    for name, seconds in {"numpy": 8.0, "scipy": 4.0, **dict.fromkeys(COPIES, 1.0)}.items():
        store.add(case, name, Timing(seconds, "earlier"))
    store.add(forced, FASTLIK, Timing(2.0, "now"))

    row = report.Row.read(Store(tmp_path), forced, ["numpy", "scipy", "jax"], "now")
    [cells] = table_rows(report.table([row]))
    assert list(cells.values())[1:] == ["2.0x", "2 s", "8 s'", "**4 s'**", "absent", "1 s'", "2.00"]
    assert "MISSED" in report.mean_target([row], 5)
    assert "MISSED" in report.floor_target([row], 2.5)
    assert "MISSED" not in report.floor_target([replace(row, limit=1.9)], 2.5)


def test_race_takes_turns():
    order = []
    contestants = {name: lambda name=name: order.append(name) for name in "ab"}
    assert list(race(contestants, rounds=2, seconds=0, warm_up=False)) == ["a", "b"]
    assert [name for name, _ in itertools.groupby(order)] == list("abab")


@linux_only
def test_peak_memory_sees_a_temporary():
    assert peak_memory(lambda: np.ones(5_000_000).sum()) == pytest.approx(40e6, rel=0.15)


def test_headline_runs_and_reuses_the_peers_timings(tmp_path):
    command = "bench --shapes 32x10 64 --dtypes float32 --peers onehot --turn-ms 1 --results"
    first = table_rows(run_module(command, tmp_path))
    again = table_rows(run_module(command, tmp_path, "--reuse"))
    assert [row["NumPy one-hot"] == "-" for row in first] == [False, True]
    assert [row["NumPy"].strip("*") + "'" for row in first] == [
        r["NumPy"].strip("*") for r in again
    ]
    assert not any("'" in row["fastlik"] for row in again)
    assert (tmp_path / "headline.png").read_bytes().startswith(b"\x89PNG")


@linux_only
def test_sweep_runs_worst_first(tmp_path):
    output = run_module("bench.sweep --cases 6 --max-mb 0.01 --peers scipy --results", tmp_path)
    speedups = [float(row["Speed-up"].rstrip("x")) for row in table_rows(output)]
    assert len(speedups) == 6
    assert speedups == sorted(speedups)


def test_loop_runs():
    output = run_module("bench.loop --shapes 64x10 --seconds 0 --first numpy")
    assert [row["Logits"] for row in table_rows(output)] == ["64 x 10"]


@linux_only
def test_memory_runs():
    assert len(table_rows(run_module("bench.memory --mb 0.05 --match .out$"))) == 3


@linux_only
def test_cores_runs():
    output = run_module(
        "bench.cores --seconds 0 --settings confined busy --case", "softmax 4x10 float32"
    )
    assert [row["CPUs"] for row in table_rows(output)] == ["confined", "busy"]


def test_the_package_compares_itself_with_numpy():
    output = run_module("fastlik")
    assert "isa: " in output
    assert output.count(" us") == 12
