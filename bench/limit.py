"""The limit of memory-bound work: moving the same bytes, with no arithmetic."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.timing import Call

_POOL = ThreadPoolExecutor()


def copy_call(bytes_read: int, bytes_written: list[int], threads: int) -> Call:
    """Return a call that copies into new arrays of the results' sizes, and reads what is left."""
    left = max(0, bytes_read - sum(bytes_written))
    *sources, unread = (np.ones(size, np.uint8) for size in (*bytes_written, left))

    def share(array: np.ndarray, thread: int) -> np.ndarray:
        return array[len(array) * thread // threads : len(array) * (thread + 1) // threads]

    def work(copies: list[np.ndarray], thread: int) -> None:
        for copy, source in zip(copies, sources, strict=True):
            np.copyto(share(copy, thread), share(source, thread))
        if left:
            share(unread, thread).max(initial=0)

    def call() -> object:
        copies = [np.empty_like(source) for source in sources]
        helpers = [_POOL.submit(work, copies, thread) for thread in range(1, threads)]
        work(copies, 0)
        for helper in helpers:
            helper.result()
        return copies

    return call
