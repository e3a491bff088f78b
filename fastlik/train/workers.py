"""Running Python tasks side by side, on threads that never outlive the call."""

import _thread
import threading
from collections.abc import Callable
from contextlib import suppress


def run_side_by_side(
    task: Callable[[int], None], count: int, threads: int, stop: threading.Event
) -> None:
    """Run `task(0)` to `task(count - 1)` on this thread and up to `threads - 1` more.

    The first error, Ctrl-C included, sets `stop` for the tasks to see, and is raised once they have
    all ended.
    """
    indices, errors = iter(range(count)), list[BaseException]()

    def work(busy: threading.Lock) -> None:
        with busy:
            try:
                for index in indices:
                    if stop.is_set():
                        break
                    task(index)
            except BaseException as error:
                errors.append(error)
                stop.set()

    locks = [threading.Lock() for _ in range(min(count, threads))]
    try:
        # Unlike a pool or a `threading.Thread`, such a thread starts in one step that Ctrl-C cannot
        # split, and does not keep a daemon caller's process from ending.
        with suppress(RuntimeError):  # no more threads can be had, so fewer share the work
            for lock in locks[1:]:
                _thread.start_new_thread(work, (lock,))
        work(locks[0])
    except BaseException as error:
        errors.append(error)
    while locks:
        try:
            if errors:
                stop.set()
            with locks[-1]:
                locks.pop()
        except BaseException as error:
            errors.append(error)
    if errors:
        raise errors[0]
