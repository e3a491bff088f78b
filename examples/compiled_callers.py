"""Call the kernels a row at a time from Cython and from Numba.

Run with `python -m examples.compiled_callers`. It needs Cython, setuptools and a C compiler.
"""

import importlib.util
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
from Cython.Build import cythonize
from setuptools import Distribution, Extension

import fastlik as fl


def build(source: Path, include_dirs: Sequence[str] = ()) -> ModuleType:
    """Compile a `.pyx` file against the fastlik in use, and import it."""
    flags = ["-O2", "-g0", *["-fopenmp"] * fl.info()["openmp"]]
    extension = Extension(
        source.stem,
        [str(source)],
        list(include_dirs),
        extra_compile_args=flags,
        extra_link_args=flags,
    )
    with tempfile.TemporaryDirectory() as directory:
        holds_fastlik = str(Path(fl.__file__).parents[1])
        modules = cythonize(
            extension, build_dir=directory, include_path=[holds_fastlik], quiet=True
        )
        command = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
        command.build_lib = command.build_temp = directory
        command.ensure_finalized()
        command.run()
        spec = importlib.util.spec_from_file_location(source.stem, *command.get_outputs())
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def main() -> None:
    import numba

    import fastlik.numba as fln

    @numba.njit(parallel=True)
    def total_loss(logits: np.ndarray, labels: np.ndarray, gradient: np.ndarray) -> float:
        total, worst = 0.0, 0
        for row in numba.prange(len(logits)):
            status, loss = fln.cross_entropy(logits[row], labels[row], out=gradient[row])
            total += loss
            worst = max(worst, status)
        fln.check(worst)
        return total

    rng = np.random.default_rng(0)
    logits, labels = rng.standard_normal((500, 1000), np.float32), rng.integers(1000, size=500)
    gradient = np.empty_like(logits)
    extension = build(Path(__file__).with_name("row_losses.pyx"))
    print(f"Python {fl.cross_entropy(logits, labels, reduction='sum'):.2f}")
    print(f"Cython {extension.total_loss(logits, labels, gradient):.2f}")
    print(f"Numba  {total_loss(logits, labels, gradient):.2f}")


if __name__ == "__main__":
    main()
