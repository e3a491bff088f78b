"""What the operating system sees: no leak, no hidden copy, and MemoryError when memory runs out.

tracemalloc (tests/kernels/test_allocation.py) is blind to the C code's own allocations.
"""

import sys
from textwrap import dedent

import pytest

from .process import output_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MEGABYTE = 2**20


def run(code):
    """Run `code` with some arrays to hand, and `used(field)` for a size in /proc/self/status."""
    prelude = r"""
        import gc, re, resource, sys, threading
        from pathlib import Path
        import numpy as np
        import fastlik as fl

        def used(field):
            status = Path("/proc/self/status").read_text()
            return 1024 * int(re.search(field + r":\s*(\d+)", status)[1])

        x, labels, weights = np.ones((4, 3), np.float32), np.zeros(4, int), np.ones(4)
    """
    return output_of(dedent(prelude) + dedent(code)).split()


def test_a_million_calls_leak_nothing():
    failures, resident, blocks, references = run("""
        out, swapped, bad_labels, negative = x + 1, x.astype(">f4"), labels + 7, -x
        calls = [
            lambda: fl.cross_entropy(swapped, labels, class_weight=[1, 2, 3], reduction="none"),
            lambda: fl.cross_entropy_and_grad(x, x, sample_weight=weights, out=out),
            lambda: fl.gaussian_nll_and_grad(0.5, x, log_var=x[0], sample_weight=weights),
            lambda: fl.softmax(x, None),
            lambda: fl.logsumexp(x, (0,), keepdims=True),
            lambda: fl.cross_entropy_and_grad(x, bad_labels),
            lambda: fl.gaussian_nll_and_grad(x[0], x, sigma=negative[0], reduction="none"),
            lambda: fl.log_softmax(swapped, out=weights),
        ]

        def state():
            gc.collect()
            # Not float64's dtype: NumPy's own calls keep references to that.
            held = [x, labels, weights, out, swapped, bad_labels, negative, x.dtype, swapped.dtype]
            references = sum(map(sys.getrefcount, held))
            return np.array([used("VmRSS"), sys.getallocatedblocks(), references])

        def repeat(count):
            failures = 0
            for number in range(count):
                try:
                    calls[number % len(calls)]()
                except ValueError:
                    failures += 1
            return failures

        repeat(10_000)
        before = state()
        print(repeat(1_000_000), *(state() - before))
    """)
    assert int(failures) == 375_000
    assert int(resident) < MEGABYTE
    assert int(blocks) < 1000
    assert int(references) == 0


def test_a_thread_that_ends_returns_its_scratch():
    (growth,) = run("""
        def call_from_new_threads(count):
            for _ in range(count):
                thread = threading.Thread(target=fl.softmax, args=(np.ones((64, 999), np.float16),))
                thread.start()
                thread.join()
            return used("VmRSS")

        before = call_from_new_threads(20)
        print(call_from_new_threads(1000) - before)
    """)
    assert int(growth) < 4 * MEGABYTE


def test_scratch_stays_small_on_a_large_input():
    (growth,) = run("""
        fl.set_num_threads(2)
        x, out, scale_out = (np.ones(2**24, np.float16) for _ in range(3))
        labels = np.ones(2**23, np.uint8)
        before = used("VmRSS")
        for shape in (2**23, 2), (2**12, 2**12), (2, 2**23), (1, 2**24):
            rows, grad = x.reshape(shape), out.reshape(shape)
            fl.cross_entropy_and_grad(rows, labels[: len(rows)], out=grad)
            fl.cross_entropy_and_grad(rows, rows, label_smoothing=0.1, out=grad)
            fl.softmax(rows, 0, out=grad)
            for scale in rows[:1], rows[:, :1]:
                d_scale = scale_out[: scale.size].reshape(scale.shape)
                fl.gaussian_nll_and_grad(rows, rows, sigma=scale, out=(grad, d_scale))
        print(used("VmHWM") - before)
    """)
    assert int(growth) < 16 * MEGABYTE  # half of one input


def test_a_result_too_large_to_allocate():
    outcomes = run("""
        huge = np.broadcast_to(np.float32(1), (2, 2**47))
        for call in [
            lambda: fl.softmax(huge),
            lambda: fl.logsumexp(huge, 0),
            lambda: fl.cross_entropy_and_grad(huge, [0, 0]),
            lambda: fl.gaussian_nll(0, huge, log_sigma=0, reduction="none"),
            lambda: fl.gaussian_nll_and_grad(huge, huge, log_sigma=0),
        ]:
            try:
                call()
            except MemoryError:
                print("MemoryError")
    """)
    assert outcomes == ["MemoryError"] * 5


@pytest.mark.parametrize(
    "call",
    [
        "fl.cross_entropy_and_grad(x, labels)[0]",
        "fl.gaussian_nll_and_grad(x, x, sigma=x[0])[0]",
        "fl.softmax(x)[0, 0]",
    ],
)
def test_scratch_that_cannot_be_allocated(call):
    """The first call on a thread needs more than the limit leaves; once it is lifted, it works."""
    outcome, value = run(f"""
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used("VmSize") + 2**18, limits[1]))
        try:
            {call}
        except MemoryError:
            print("MemoryError")
        resource.setrlimit(resource.RLIMIT_AS, limits)
        print({call})
    """)
    assert outcome == "MemoryError"
    assert [value] == run(f"print({call})")


def test_recycled_results_are_bounded():
    (growth,) = run("""
        x = np.ones(2**23, np.float32)
        before = used("VmRSS")
        results = [fl.softmax(x[: int(2**23 * 0.9**i)]) for i in range(40)]
        del results
        print(used("VmRSS") - before)
    """)
    assert int(growth) < 4 * 32 * MEGABYTE  # four results are kept, of the 315 MB that were freed


MAKE_AND_FREE = """
        ones = np.broadcast_to(np.float32(1), (100_000, 1000))
        for _ in range(2):
            results = [fl.softmax(ones) for _ in range(3)]
            del results
"""


def test_kept_results_are_capped_and_can_be_released():
    kept, left = run(f"""
        fl.softmax(np.ones((1000, 1000)))
        before = used("VmSize")
        {MAKE_AND_FREE}
        print(used("VmSize") - before)
        fl.release_memory()
        print(used("VmSize") - before)
    """)
    assert 400e6 < int(kept) <= 1024 * MEGABYTE
    assert int(left) < 100 * MEGABYTE  # a thread's own heap may have been reserved


@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
def test_nothing_is_kept_under_a_memory_limit(limit, field):
    (size,) = run(f"""
        fl.softmax(np.ones((1000, 1000)))
        resource.setrlimit(resource.{limit}, (used("{field}") + 1_400_000_000, -1))
        {MAKE_AND_FREE}
        print(np.empty(1_200_000_000, np.uint8).size)
    """)
    assert int(size) == 1_200_000_000


@pytest.mark.parametrize("kilobytes", [32, 64, 128])
def test_a_thread_with_a_small_stack(kilobytes):
    (agrees,) = run(f"""
        rng = np.random.default_rng(0)
        hidden, weight = rng.random((300, 70)), rng.random((3000, 70))
        labels, long_rows = rng.integers(3, size=300), rng.random((4, 300_000), np.float32)

        def answer():
            found.append([
                *fl.linear_cross_entropy_and_grad(hidden, weight, labels)[:3],
                *fl.cross_entropy_and_grad(long_rows, labels[:4], sample_weight=weights),
                *fl.gaussian_nll_and_grad(hidden, hidden[::-1], log_sigma=hidden[0]),
                fl.softmax(long_rows),
            ])

        found = []
        answer()
        threading.stack_size({kilobytes} * 1024)
        thread = threading.Thread(target=answer)
        thread.start()
        thread.join()
        print(all(map(np.array_equal, *found)) and len(found))
    """)
    assert agrees == "2"
