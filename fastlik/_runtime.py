"""The instruction set, threads and memory: what they are at import, and how users change them."""

import contextlib
import itertools
import math
import operator
import os
from typing import Any

from fastlik import _core

__version__ = "0.1.0"

_FORKED_WITHOUT_EXEC = 0x40  # in the flags of /proc/self/stat
MOST_KEPT_BYTES = 2**30


def set_num_threads(n: int | None) -> None:
    """Use up to `n` threads in fastlik alone. `None` restores the default."""
    if n is not None:
        if isinstance(n, bool) or not hasattr(n, "__index__"):
            raise TypeError(f"the number of threads is {n!r}: pass an integer, or None")
        if n < 1:
            raise ValueError(f"the number of threads is {n}: pass at least 1, or None")
    _core.set_num_threads(0 if n is None else min(operator.index(n), 2**30))


def get_num_threads() -> int:
    """The most threads that a call will use."""
    return _core.get_num_threads()


def info() -> dict[str, Any]:
    """The version, the instruction sets in use and available, the threads, and OpenMP support."""
    return {
        "version": __version__,
        "isa": _core.current_isa(),
        "available_isas": _core.available_isas(),
        "threads": get_num_threads(),
        "openmp": _core.has_openmp(),
    }


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return file.read()
    return ""


def cpu_quota(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int:
    """The tightest quota on this process's control group or one above it, in CPUs; 0 if none."""
    quotas = []
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            roots, names = [""], ["cpu.max"]
        elif "cpu" in controllers.split(",") and os.access(mount, os.R_OK):
            # The folder's name may list the controllers in any order, or only some of them.
            roots = [root for root in os.listdir(mount) if "cpu" in root.split(",")]
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        parts = path.rstrip("/").split("/")
        for root, depth in itertools.product(roots, range(len(parts))):
            group = os.path.join(mount, root, *parts[: depth + 1])
            match " ".join(_read(os.path.join(group, name)) for name in names).split():
                case [quota, period] if quota.isdigit():
                    quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=0)


def _most_kept_bytes() -> int:
    """None where Linux counts reserved addresses against every process's allocations."""
    if _read("/proc/sys/vm/overcommit_memory").strip() == "2":
        return 0
    return min(MOST_KEPT_BYTES, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8)


def _is_forked() -> bool:
    """Whether fastlik is being imported in a forked child.

    If another library used libgomp in the parent, it would wait here for threads that are gone.
    """
    status = _read("/proc/self/stat").rpartition(")")[2].split()
    return bool(status and int(status[6]) & _FORKED_WITHOUT_EXEC)


def _start() -> None:
    _core.initialize(cpu_quota())
    _core.limit_kept_bytes(_most_kept_bytes())
    if _is_forked():
        _core.forbid_threads()
    isa = os.environ.get("FASTLIK_ISA")
    if isa and isa not in _core.available_isas():
        raise ImportError(
            f"FASTLIK_ISA is {isa!r}, which this CPU cannot run: "
            f"unset it, or choose from {', '.join(_core.available_isas())}"
        )
    if isa:
        _core.select_isa(isa)


_start()
