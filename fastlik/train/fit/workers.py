"""Running Python tasks side by side, on threads that never outlive the call."""

import _thread
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat


def run_side_by_side(
    task: Callable[[int], None], count: int, threads: int, stop: threading.Event
) -> None:
    """Run `task(0)` to `task(count - 1)` on this thread and up to `threads - 1` more.

    The first error, Ctrl-C included, sets `stop` for the tasks to see, and is raised once they have
    all ended.
    """
    indices, errors = iter(range(count)), list[BaseException]()

    def work(busy: threading.Lock) -> None:
        try:
            for index in indices:
                if stop.is_set():
                    break
                task(index)
        except BaseException as error:
            errors.append(error)
            stop.set()
        busy.release()

    own, *locks = [threading.Lock() for _ in range(min(count, threads))]
    for lock in (own, *locks):
        lock.acquire()
    started: list[int] = []
    try:
        # Unlike a pool or a `threading.Thread`, these start and are counted in one step that Ctrl-C
        # cannot split, and they do not keep a daemon caller's process from ending.
        with suppress(RuntimeError):  # no more threads can be had, so fewer share the work
            started.extend(map(_thread.start_new_thread, repeat(work), zip(locks)))
        work(own)
    except BaseException as error:
        errors.append(error)
    while started:
        try:
            if errors:
                stop.set()
            with locks[len(started) - 1]:
                started.pop()
        except BaseException as error:
            errors.append(error)
    if errors:
        raise errors[0]
