"""Child processes for measurements, which end when their parent does."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")

_SPAWN = multiprocessing.get_context("spawn")


def in_new_process(function: Callable[[], Result], cpus: int | None = None) -> Result:
    """Return `function()` from a fresh interpreter, confined to `cpus` CPUs (Linux only).

    Every library sizes its pool from the affinity it starts with, which is JAX's only setting.
    """
    with ProcessPoolExecutor(1, _SPAWN, _end_with_parent) as pool:
        if cpus is None:
            return pool.submit(function).result()
        with confined(cpus):
            future = pool.submit(function)  # starts the child, which inherits the affinity
        return future.result()


@contextmanager
def confined(cpus: int) -> Iterator[None]:
    """Confine this thread, and what it starts, to its first `cpus` CPUs."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cpus])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextmanager
def busy_neighbours(count: int) -> Iterator[None]:
    """Keep `count` other processes spinning."""
    started = _SPAWN.Barrier(count + 1)
    neighbours = [_SPAWN.Process(target=_spin, args=(started.wait,)) for _ in range(count)]
    for neighbour in neighbours:
        neighbour.start()
    try:
        started.wait()
        yield
    finally:
        for neighbour in neighbours:
            neighbour.terminate()
            neighbour.join()


def _spin(announce: Callable[[], object]) -> None:
    _end_with_parent()
    announce()
    while True:
        pass


def _end_with_parent() -> None:
    def watch() -> None:
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
