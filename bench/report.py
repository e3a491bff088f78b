"""A case's timings side by side, the table of them, and the targets they are held to."""

import math
import statistics
from dataclasses import dataclass
from typing import Self

from bench.cases import Case
from bench.peers import PEERS
from bench.store import COPIES, FASTLIK, NO_FORM, WRONG, Store
from bench.timing import format_seconds, markdown_table, verdict

ABSENT = "absent"
NEAR_LIMIT = 1.2  # a case this close to a copy of its bytes has met its target
_TRUSTED_LIMIT = 5e-4  # seconds; a shorter copy is slowed by Python and by waking its threads


@dataclass
class Row:
    """Seconds for each contestant, or a word that says why there are none."""

    case: Case
    ours: float | str
    peers: dict[str, float | str]
    limit: float | str
    saved: set[str]  # who was timed in an earlier run

    @classmethod
    def read(cls, store: Store, case: Case, peers: list[str], run: str) -> Self:
        names = [FASTLIK, *(peer for peer in peers if PEERS[peer].installed), *COPIES]
        timings = {name: store.get(case, name) for name in names}
        seconds = {name: timing.seconds for name, timing in timings.items()}
        return cls(
            case,
            ours=seconds[FASTLIK],
            peers={peer: seconds.get(peer, ABSENT) for peer in peers},
            limit=min((seconds[name] for name in COPIES), key=_or_infinity),
            saved={name for name, timing in timings.items() if timing.run != run},
        )

    @property
    def fastest(self) -> str:
        return min(self.peers, key=lambda peer: _or_infinity(self.peers[peer]))

    def speedup(self, peer: str | None = None) -> float:
        """Return a peer's time over ours, by default the fastest's; 0 if either has none."""
        theirs = self.peers[peer or self.fastest]
        return 0 if isinstance(theirs, str) else theirs / _or_infinity(self.ours)

    @property
    def over_limit(self) -> float:
        return math.inf if isinstance(self.limit, str) else _or_infinity(self.ours) / self.limit

    @property
    def at_limit(self) -> bool:
        return self.over_limit <= NEAR_LIMIT and self.limit >= _TRUSTED_LIMIT


def _or_infinity(seconds: float | str) -> float:
    return math.inf if isinstance(seconds, str) else seconds


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        def cell(name: str, seconds: float | str) -> str:
            if isinstance(seconds, str):
                return seconds
            text = format_seconds(seconds) + "'" * (name in row.saved)
            return f"**{text}**" if name == row.fastest else text

        return [
            str(row.case),
            f"{row.speedup():.1f}x",
            cell(FASTLIK, row.ours),
            *(cell(*peer) for peer in row.peers.items()),
            cell(COPIES[0], row.limit),
            f"{row.over_limit:.2f}",
        ]

    peers = [PEERS[peer].title for peer in rows[0].peers]
    header = ["Case", "Speed-up", "fastlik", *peers, "Copy", "Ours / copy"]
    return markdown_table(header, map(cells, rows))


def legend(rows: list[Row]) -> str:
    lines = [
        "Median time per call, allocation included. The speed-up is over the fastest peer (bold).",
        "Copy is the time to move the same bytes into new arrays, on one thread or all.",
        f"Under {format_seconds(_TRUSTED_LIMIT)} it is partly overhead, and no limit.",
        f'"{NO_FORM}": the peer has no form of the case. "{ABSENT}": it is not installed.',
    ]
    if any(WRONG in (row.ours, *row.peers.values()) for row in rows):
        lines.append(f'"{WRONG}": it raised an error or disagreed with NumPy, and was not timed.')
    if any(row.saved for row in rows):
        lines.append("A time marked ' was saved by an earlier run, not taken side by side.")
    return "\n".join(lines)


def geometric_mean(rows: list[Row], peer: str | None = None) -> float:
    """Return the geometric mean of the speed-ups, which is 0 if any case has none."""
    speedups = [row.speedup(peer) for row in rows]
    return statistics.geometric_mean(speedups) if all(speedups) else 0


def mean_target(rows: list[Row], factor: float) -> str:
    mean = geometric_mean(rows)
    measured = f"{mean:.2f}x over {len(rows)} cases"
    return verdict(f"geometric mean at least {factor}x the fastest peer", measured, mean >= factor)


def floor_target(rows: list[Row], factor: float) -> str:
    under = [row for row in rows if row.speedup() < factor]
    short = [row for row in under if not row.at_limit]
    worst = min(short or rows, key=Row.speedup)
    measured = (
        f"{len(short)} short, {len(under) - len(short)} at the limit; "
        f"worst {worst.speedup():.2f}x ({worst.case})"
    )
    target = f"no case under {factor}x, unless within {NEAR_LIMIT}x of the copy"
    return verdict(target, measured, not short)
