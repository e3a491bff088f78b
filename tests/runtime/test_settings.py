"""The thread count, the choice of instruction set, and what an import does to the process."""

import ctypes
import os
import platform
import sys

import numpy as np
import pytest
import threadpoolctl

import fastlik as fl

from .process import output_of, python

ISAS = ["avx512", "avx2", "neon", "generic"]
THREADS = "import fastlik as fl; print(fl.get_num_threads())"
needs_openmp = pytest.mark.skipif(not fl.info()["openmp"], reason="built without OpenMP")


def test_info():
    info = fl.info()
    assert set(info) == {"version", "isa", "available_isas", "threads", "openmp"}
    assert info["version"] == fl.__version__
    assert info["threads"] == fl.get_num_threads() >= 1
    assert {info["isa"], "generic"} <= set(info["available_isas"]) <= set(ISAS)


def test_the_widest_instruction_set_is_the_default():
    widest = min(fl.info()["available_isas"], key=ISAS.index)
    assert output_of("import fastlik as fl; print(fl.info()['isa'])") == widest


@pytest.mark.parametrize("name", [*ISAS, "sse9"])
def test_forcing_an_instruction_set(name):
    finished = python("-c", "import fastlik as fl; print(fl.info()['isa'])", FASTLIK_ISA=name)
    if name in fl.info()["available_isas"]:
        assert finished.stdout.strip() == name
    else:
        assert finished.returncode == 1
        complaint = finished.stderr.splitlines()[-1]
        assert all(word in complaint for word in ("FASTLIK_ISA", name, "generic"))


def test_the_isa_fixture_switches(isa):
    assert fl.info()["isa"] == isa


@needs_openmp
def test_setting_threads_and_restoring_the_default(set_threads):
    default, others = fl.get_num_threads(), threadpoolctl.threadpool_info()
    for threads in (1, 7, np.int64(3)):
        set_threads(threads)
        fl.softmax(np.zeros((1000, 1000), np.float32))
        assert fl.get_num_threads() == fl.info()["threads"] == threads
        assert threadpoolctl.threadpool_info() == others
    set_threads(None)
    assert fl.get_num_threads() == default


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_a_bad_thread_count(set_threads, threads):
    before = fl.get_num_threads()
    with pytest.raises((ValueError, TypeError)):
        set_threads(threads)
    assert fl.get_num_threads() == before


def test_the_default_respects_omp_num_threads():
    assert output_of(THREADS, OMP_NUM_THREADS="1") == "1"


def test_the_default_respects_threadpoolctl():
    with threadpoolctl.threadpool_limits(1):
        assert fl.get_num_threads() == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_the_default_respects_affinity():
    confine = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert output_of(confine + THREADS) == "1"


@needs_openmp
@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_large_calls_use_the_threads_and_small_ones_do_not():
    code = """
        import os, numpy as np, fastlik as fl
        fl._core.set_stall_guard(False)
        fl.set_num_threads(3)
        before = len(os.listdir("/proc/self/task"))
        for shape in (32, 10), (2000, 1000):
            fl.softmax(np.zeros(shape))
            print(len(os.listdir("/proc/self/task")) - before)
    """
    assert output_of(code).split() == ["0", "2"]


def test_import_loads_nothing_heavier_than_numpy():
    code = """
        import sys, numpy
        before = set(sys.modules)
        import fastlik as fl
        fl.cross_entropy_and_grad([[0.0, 1.0]], [0])
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    loaded = {name for name in output_of(code).split() if "cython" not in name}
    assert loaded <= {"fastlik", "numpy"}


def test_the_floating_point_mode_is_left_alone(isa):
    x = np.float32([[0, -100, np.nan, np.inf]] * 50_000)
    with np.errstate(all="raise"):
        fl.cross_entropy_and_grad(x, np.zeros(len(x), int))
        fl.gaussian_nll_and_grad(x, x, log_sigma=x)
    assert (np.float32([2.0**-126]) / np.float32(2)).view(np.uint32) == 2**22


def test_running_the_package_prints_info_and_a_comparison():
    finished = python("-m", "fastlik")
    assert finished.returncode == 0, finished.stderr
    assert fl.__version__ in finished.stdout
    assert "numpy" in finished.stdout.lower()


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 0),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "400000 100000"}, 1),
        (
            "3:memory:/a\n2:cpu:/a",
            {"cpu/a/cpu.cfs_quota_us": "30", "cpu/a/cpu.cfs_period_us": "10"},
            3,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 0),
        (
            "2:cpuacct,cpu:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "20", "cpu,cpuacct/cpu.cfs_period_us": "10"},
            2,
        ),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "20", "cpu/cpu.cfs_period_us": "10"}, 2),
        ("", {}, 0),
    ],
)
def test_reading_the_control_group_quota(tmp_path, membership, files, cpus):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and text + "\n")
    assert fl._runtime.cpu_quota(str(tmp_path / "membership"), str(tmp_path)) == cpus


@pytest.mark.skipif(sys.platform != "linux", reason="uses glibc's fenv")
def test_workers_round_as_the_caller_does(isa, set_threads):
    libm = ctypes.CDLL("libm.so.6")
    upward = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
    x, found = np.random.default_rng(0).random(2**21, np.float32), []
    for threads, rounding in ((2, 0), (2, upward), (1, upward)):
        set_threads(threads)
        libm.fesetround(rounding)
        try:
            found.append(fl.gaussian_nll_and_grad(x, x[::-1], sigma=3)[1].tobytes())
        finally:
            libm.fesetround(0)
    assert len({found[0], found[1]}) == 2
    assert len({found[1], found[2]}) == 1
