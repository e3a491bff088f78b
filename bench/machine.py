"""What the machine can tell us: its description, and a call's peak memory."""

import ctypes
import gc
import os
import platform
import re
import sys
from pathlib import Path

from threadpoolctl import threadpool_info

import fastlik as fl
from bench.case import Call

_LIBRARIES = ("numpy", "scipy", "sklearn", "torch", "jax", "numba", "lightgbm", "xgboost")


def _proc_field(file: str, name: str) -> str:
    text = Path("/proc", file).read_text() if sys.platform == "linux" else ""
    found = re.search(rf"^{name}\s*:\s*(.+)$", text, re.MULTILINE)
    return found[1] if found else ""


def hardware() -> str:
    cpu = _proc_field("cpuinfo", "model name") or platform.machine()
    return "{}, {threads} threads, {isa}, {}".format(cpu, platform.system(), **fl.info())


def libraries() -> set[str]:
    """Return the versions of the libraries loaded so far, and the BLAS kernels that they chose."""
    return {f"{n} {sys.modules[n].__version__}" for n in _LIBRARIES if n in sys.modules} | {
        f"{pool['internal_api']} on {pool.get('architecture', 'its default kernel')}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }


def others_cpu_seconds() -> float:
    """Return the CPU time used so far outside this process and its children (Linux only)."""
    if sys.platform != "linux":
        return 0
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def peak_memory(call: Call) -> int:
    """Return the bytes by which `call` raises resident memory at its peak, results included.

    This sees every allocator, C's and PyTorch's too. It needs Linux and glibc.
    """
    gc.collect()
    # Or the call could reuse freed pages unseen.
    fl.release_memory()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _proc_field("self/status", "VmHWM")
    result = call()
    after = _proc_field("self/status", "VmHWM")
    del result
    return 1024 * (int(after.removesuffix("kB")) - int(before.removesuffix("kB")))
