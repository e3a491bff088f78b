"""A suite's rows as Markdown, for the terminal and for docs/performance.md."""

import math
import operator
import re
import statistics
from collections.abc import Iterable
from pathlib import Path

from bench.case import FASTLIK, LIMITS, NO_FORM, Row
from bench.suites import Suite

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def format_seconds(seconds: float) -> str:
    """Return three significant digits and a unit, such as "12.3 us"."""
    for unit, size in (("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def mean_of(figures: Iterable[float]) -> float:
    """Return the geometric mean of those that are not NaN."""
    known = [figure for figure in figures if not math.isnan(figure)]
    return statistics.geometric_mean(known) if known else math.nan


def _cells(row: Row) -> dict[str, str]:
    cells = {"Case": row.name}
    if row.lead() > 0:
        cells["Lead"] = f"{row.lead():.2f}x"
    for name, time in row.times.items():
        if name not in LIMITS:
            text = time if isinstance(time, str) else format_seconds(time)
            cells[name] = f"**{text}**" if name == row.fastest_peer else text
    if row.over_limit > 0:
        cells["Limit"] = format_seconds(row.seconds(*LIMITS))
        cells["Over limit"] = f"{row.over_limit:.2f}"
    return cells | {name: score.text for name, score in row.scores.items()}


def table(rows: list[Row]) -> str:
    """Return a table that also lines up as plain text: first column left, the others right."""
    cells = list(map(_cells, rows))
    header = list(dict.fromkeys(name for row in sorted(cells, key=len)[::-1] for name in row))
    lines = [header, *([row.get(name, NO_FORM) for name in header] for row in cells)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        "| " + " | ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) + " |"
        for line in lines
    )


def report(suite: Suite, rows: list[Row], source: str, for_page: bool) -> str:
    """Return the table and its summary. Only the terminal's says which targets were met."""
    is_cut = suite.rows_on_page is not None
    rows = sorted(rows, key=lambda row: row.lead() if row.lead() > 0 else 0) if is_cut else rows
    lines = [f"- Cases: {len(rows)}"] * is_cut
    for target in suite.targets:
        if (figure := target.measure(rows)) is None:
            continue
        if not for_page:
            side = "most" if target.meets is operator.le else "least"
            verdict = "met" if target.meets(figure, target.bound) else "MISSED"
            lines.append(f"- {target.what}: {figure:.3g} (at {side} {target.bound:g}: {verdict})")
        elif is_cut or target.combine is statistics.geometric_mean:  # not to be read off the table
            lines.append(f"- {target.what}: {figure:.3g}")
    if not for_page and (mean := mean_of(row.seconds(FASTLIK) for row in rows)) > 0:
        lines.append(f"- Geometric mean of fastlik's times: {format_seconds(mean)}")
    shown = rows[: suite.rows_on_page] if for_page else rows
    return "\n\n".join(filter(None, [shown and table(shown), "\n".join(lines), source]))


def write_section(name: str, text: str, page: Path = PAGE) -> None:
    """Replace what stands between the suite's markers, adding them at the end if it has none."""
    start, end = f"<!-- bench {name} -->", "<!-- end -->"
    old = page.read_text()
    old += "" if start in old else f"\n{start}\n{end}\n"
    section = f"{start}\n\n{text}\n\n{end}"
    page.write_text(re.sub(f"{start}.*?{end}", lambda _: section, old, flags=re.DOTALL))
