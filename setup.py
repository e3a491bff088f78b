"""Build the extensions. Everything else about the package is in pyproject.toml.

A C file that includes simd/simd.h, directly or not, is compiled once per instruction set and float
type; the others once, for the baseline CPU. CC, CFLAGS and LDFLAGS are honoured, and
FASTLIK_OPENMP=0 builds without threads.
"""

import os
import platform
import re
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# The same sets as in src_c/simd/targets.h.
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]
ISA_FLAGS = {"x86_64": {"avx512": AVX512, "avx2": AVX2}, "aarch64": {"neon": []}}
ISA_FLAGS["arm64"] = ISA_FLAGS["aarch64"]

# -std=c11 alone would turn FMA contraction off. Nothing reads errno or the exception flags, and
# saying so lets loops with a square root or a comparison be vectorised.
C_FLAGS = ["-std=c11", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"]
C_FLAGS += ["-fno-wrapv", "-fvisibility=hidden", "-Wall", "-Wextra"]
# GCC leaves this scheduler off on x86. It interleaves the exps of a group of vectors.
GCC_KERNEL_FLAGS = ["-fschedule-insns", "-fsched-pressure"]
# Copying a fresh struct's fields as one vector stalls until their stores have retired.
C_FLAGS += ["-fno-tree-slp-vectorize"]
DEBUG_FLAGS = [] if "-g" in os.environ.get("CFLAGS", "").split() else ["-g0"]

C_SOURCES = sorted(Path("src_c").rglob("*.c"))
HEADERS = sorted(Path("src_c").rglob("*.h"))
SIMD = Path("src_c/simd/simd.h")


def included_by(source: Path) -> set[Path]:
    """The file and the headers of ours that it includes. simd.h names its own by macro."""
    found, pending = set(), [source]
    while pending:
        found.add(path := pending.pop())
        names = re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
        paths = {folder / name for name in names for folder in (Path("src_c"), path.parent)}
        if path == SIMD:
            paths |= set(SIMD.parent.glob("*.h"))
        pending += (paths & set(HEADERS)) - found
    return found


def target_architecture() -> str:
    architecture = sysconfig.get_platform().rsplit("-", 1)[-1]
    if platform.system() != "Darwin":
        return architecture
    # python.org's Python would compile for two architectures at once, but their flags differ.
    return os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}").split()[-1]


class BuildVariants(build_ext):
    def build_extension(self, extension: Extension) -> None:
        holds_the_c = extension.name == core.name
        isas = {**ISA_FLAGS.get(target_architecture(), {}), "generic": []}
        openmp = self.openmp_flags() if holds_the_c else []
        kernel_flags = C_FLAGS if self.is_clang() else C_FLAGS + GCC_KERNEL_FLAGS
        jobs = [(Path(source), "binding", ["-O2"]) for source in extension.sources]
        for source in C_SOURCES if holds_the_c else []:
            if SIMD not in included_by(source):
                jobs.append((source, "openmp" if openmp else "serial", C_FLAGS + openmp))
                continue
            for isa, flags in isas.items():
                for bits in (32, 64):
                    macros = [f"-DFL_ISA={isa}", f"-DFL_REAL_BITS={bits}"]
                    jobs.append((source, f"{isa}_f{bits}", kernel_flags + flags + macros))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda job: self.compile_object(extension, *job), jobs))
        self.compiler.link_shared_object(
            objects, self.get_ext_fullpath(extension.name), libraries=["m"], extra_postargs=openmp
        )

    def compile_object(
        self, extension: Extension, source: Path, variant: str, flags: list[str]
    ) -> str:
        # Objects are named after their sources, so each variant needs its own directory.
        directory = str(Path(self.build_temp, variant))
        target = Path(self.compiler.object_filenames([str(source)], output_dir=directory)[0])
        newest = max(path.stat().st_mtime for path in [Path(__file__), *included_by(source)])
        if self.force or not target.exists() or target.stat().st_mtime < newest:
            self.compiler.compile(
                [str(source)],
                output_dir=directory,
                macros=extension.define_macros,
                include_dirs=extension.include_dirs,
                extra_postargs=flags + DEBUG_FLAGS,
            )
        return str(target)

    def openmp_flags(self) -> list[str]:
        if os.environ.get("FASTLIK_OPENMP") == "0":
            return []
        program = "#include <omp.h>\nint main(void) { return omp_get_max_threads(); }\n"
        with tempfile.TemporaryDirectory() as directory:
            probe, flags = Path(directory, "probe.c"), ["-fopenmp"]
            probe.write_text(program)
            try:
                objects = self.compiler.compile([str(probe)], directory, extra_postargs=flags)
                self.compiler.link_shared_object(objects, "probe", directory, extra_postargs=flags)
            except (CompileError, LinkError):
                self.warn("this compiler has no OpenMP, so fastlik will run on one thread")
                return []
        return flags

    def is_clang(self) -> bool:
        """Asked of the compiler, since a Mac's `gcc` is Clang."""
        command = [*self.compiler.compiler_so, "-dM", "-E", "-x", "c", os.devnull]
        return b"__clang__" in subprocess.check_output(command, stderr=subprocess.DEVNULL)


core = Extension(
    "fastlik._core",
    ["fastlik/_core.pyx"],
    include_dirs=["src_c", np.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
    depends=[str(path) for path in C_SOURCES + HEADERS],
)
cython_api = Extension("fastlik.cython_api", ["fastlik/cython_api.pyx"], include_dirs=["src_c"])
setup(
    ext_modules=cythonize([core, cython_api], build_dir="build"),
    cmdclass={"build_ext": BuildVariants},
)
