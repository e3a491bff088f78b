"""The limit of memory-bound work: moving the same bytes, with no arithmetic."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import fastlik as fl
from bench.agreement import parts
from bench.case import Call, Contestant

_POOL = ThreadPoolExecutor()


def copies(ours: Contestant, arrays_read: Callable[[Any], Iterable]) -> dict[str, Contestant]:
    """Return contestants that move the bytes that `ours` does, on one thread and on all."""

    def copy(threads: int | None, spec: Any, inputs: Any) -> Call:
        read = sum(getattr(array, "nbytes", 0) for array in arrays_read(inputs))
        written = [part.nbytes for part in parts(ours(spec, inputs)()) if getattr(part, "ndim", 0)]
        return copy_call(read, written, threads or fl.get_num_threads())

    return {"Copy": partial(copy, 1), "Threaded copy": partial(copy, None)}


def copy_call(bytes_read: int, bytes_written: list[int], threads: int) -> Call:
    """Return a call that copies into new arrays of the results' sizes, and reads what is left."""
    left = max(0, bytes_read - sum(bytes_written))
    *sources, unread = (np.ones(size, np.uint8) for size in (*bytes_written, left))

    def share(array: np.ndarray, thread: int) -> np.ndarray:
        return array[len(array) * thread // threads : len(array) * (thread + 1) // threads]

    def work(results: list[np.ndarray], thread: int) -> None:
        for copy, source in zip(results, sources, strict=True):
            np.copyto(share(copy, thread), share(source, thread))
        if left:
            share(unread, thread).max(initial=0)

    def call() -> object:
        results = [np.empty_like(source) for source in sources]
        helpers = [_POOL.submit(work, results, thread) for thread in range(1, threads)]
        work(results, 0)
        for helper in helpers:
            helper.result()
        return results

    return call
