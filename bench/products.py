"""Bare matrix products, which are the limit of a network or a linear layer; and a table of cases
against their peers and that limit."""

import statistics
from itertools import pairwise

import numpy as np

from bench.report import NEAR_LIMIT, Row
from bench.timing import Call, format_seconds, markdown_table, verdict
from bench.trainer_cases import Case

BLOCK_RECORDS = 2048  # enough for BLAS's full speed, and few enough to stay in cache
LEAD = 2


def network_products(case: Case) -> Call:
    """NumPy's, on clean input and into arrays made beforehand, with nothing between them."""
    is_fit = case.method == "fit"
    blocks = -(-case.records // BLOCK_RECORDS)
    rows = case.records // blocks
    repeats = case.members * blocks * (case.epochs if is_fit else 1)
    products = []
    for index, (inputs, outputs) in enumerate(pairwise(case.widths)):
        x, w, z = (
            np.zeros(shape, case.dtype) + 0  # or every page would be the one page of zeros
            for shape in ((rows, inputs), (inputs, outputs), (rows, outputs))
        )
        products.append((x, w, z))
        if is_fit:
            products.append((x.T, z, w))
        if case.method == "input_gradient" or (is_fit and index > 0):
            products.append((z, w.T, x))

    def call() -> None:
        for a, b, out in products * repeats:
            np.dot(a, b, out)

    return call


def leaderboard(rows: list[Row]) -> str:
    """The rows, worst first, and their verdict. A row's limit is its bare products."""

    def cell(seconds: float | str) -> str:
        return seconds if isinstance(seconds, str) else format_seconds(seconds)

    rows = sorted((row for row in rows if row.speedup()), key=Row.speedup)
    table = markdown_table(
        ["Case", "Lead", "fastlik", *rows[0].peers, "Products", "Ours / products"],
        (
            [
                row.case,
                f"{row.speedup():.2f}x",
                *map(cell, (row.ours, *row.peers.values(), row.limit)),
                f"{row.over_limit:.2f}",
            ]
            for row in rows
        ),
    )
    under = [row for row in rows if row.speedup() < LEAD]
    short = [row for row in under if not row.at_limit]
    mean = statistics.geometric_mean(row.speedup() for row in rows)
    target = f"{LEAD}x the fastest peer, or within {NEAR_LIMIT}x of the bare products"
    measured = (
        f"{len(short)} of {len(rows)} short, {len(under) - len(short)} at the limit; "
        f"geometric mean {mean:.2f}x"
    )
    return f"{table}\n\n{verdict(target, measured, not short)}"
