"""Every timing taken, as JSON lines. A run that is cut short keeps the cases it finished."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bench.cases import Case

FASTLIK = "fastlik"
COPIES = ("copy", "threaded copy")

# What stands in place of seconds.
NO_FORM = "-"
WRONG = "wrong"


class Timing(NamedTuple):
    seconds: float | str
    run: str


class Store:
    """The latest timing of each contestant on each case."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "timings.jsonl"
        self._path.touch()
        records = map(json.loads, self._path.read_text().splitlines())
        self._latest = {(case, name): Timing(*timing) for case, name, *timing in records}

    def get(self, case: Case, contestant: str) -> Timing | None:
        return self._latest.get(self._key(case, contestant))

    def add(self, case: Case, contestant: str, timing: Timing) -> None:
        key = self._key(case, contestant)
        self._latest[key] = timing
        with self._path.open("a") as file:
            print(json.dumps([*key, *timing]), file=file)

    @staticmethod
    def _key(case: Case, contestant: str) -> tuple[str, str]:
        return str(case if contestant == FASTLIK else replace(case, isa=None)), contestant
