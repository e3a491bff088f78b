"""Running a function in a fresh interpreter, under a case's setting."""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.case import Call, Setting

# What holds NumPy, PyTorch and JAX to AVX2, as on a CPU that has nothing better.
_PEERS_ON_AVX2 = {
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
_SPIN = "import os\nprint(flush=True)\nwhile os.getppid() == {}: pass"  # ends with its parent


def in_new_process(function: Call, setting: Setting, peers_share_isa: bool) -> Any:
    environment = os.environ | ({"FASTLIK_ISA": setting.isa} if setting.isa else {})
    if peers_share_isa and environment.get("FASTLIK_ISA") == "avx2":
        environment |= _PEERS_ON_AVX2
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0) if setting.busy else ():
            spin = [sys.executable, "-c", _SPIN.format(os.getpid())]
            neighbour = stack.enter_context(subprocess.Popen(spin, stdout=subprocess.PIPE))
            stack.callback(neighbour.kill)
            neighbour.stdout.readline()
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "job")
        # Pickled twice, since loading the function imports libraries, and the setting comes first.
        file.write_bytes(pickle.dumps((setting, pickle.dumps(function))))
        command = [sys.executable, "-m", __name__, file]
        subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
        return pickle.loads(file.read_bytes())


def _confine(cpus: int | None) -> None:
    if cpus:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cpus])


def _run_job(file: Path) -> None:
    setting, pickled = pickle.loads(file.read_bytes())
    _confine(setting.cpus)
    if find_spec(setting.import_first):
        import_module(setting.import_first)
    import_module("fastlik")
    _confine(1 if setting.narrowed else None)
    file.write_bytes(pickle.dumps(pickle.loads(pickled)()))


if __name__ == "__main__":
    _run_job(Path(sys.argv[1]))
