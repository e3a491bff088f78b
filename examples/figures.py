"""The command line and the drawing that the trainer's examples share."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastlik._extras import require


def parse_arguments(description: str | None, data: str | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", nargs="?", help=data)
    parser.add_argument("--figure", metavar="PNG", help="also draw the result (needs matplotlib)")
    return parser.parse_args()


@contextmanager
def panels(path: str, count: int = 1, **options: Any) -> Iterator[Any]:
    """Give a row of axes to draw on, and then save them."""
    figure = require("matplotlib.figure", "plot").Figure(
        (max(5, 3.4 * count), 3), layout="constrained"
    )
    yield figure.subplots(1, count, **options)
    figure.savefig(path, dpi=80)
