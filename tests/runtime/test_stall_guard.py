"""The policy for using threads, on made-up clocks. Times are in nanoseconds."""

import ctypes
import subprocess
from pathlib import Path

import pytest

SOURCE = """
#include "runtime/stall_guard.h"
static fl_account account;
void reset(void) { account = (fl_account){0}; }
/* Returns the loop's time: `parallel` if the guard allows threads, and otherwise `serial`. */
double run(double now, double serial, double parallel) {
    const int threads = fl_threads_should_pay(account, serial, now) ? 2 : 1;
    const double taken = threads == 2 ? parallel : serial;
    account = fl_account_after(account, (fl_loop_times){serial, now, now + taken, threads, serial});
    return taken;
}
"""
STALL = 4e6


@pytest.fixture(scope="module")
def guard(tmp_path_factory):
    library = tmp_path_factory.mktemp("guard") / "guard.so"
    command = ["cc", "-shared", "-fPIC", f"-I{Path(__file__).parents[2] / 'src_c'}", "-xc", "-"]
    subprocess.run([*command, "-lm", "-o", library], input=SOURCE, text=True, check=True)
    loaded = ctypes.CDLL(str(library))
    loaded.run.argtypes, loaded.run.restype = [ctypes.c_double] * 3, ctypes.c_double
    return loaded


@pytest.fixture
def play(guard):
    """Runs loops of `serial` time, with each of these times on threads. Gives the times taken."""
    guard.reset()
    now = 0

    def run(serial, parallel_times, pause=0):
        nonlocal now
        taken = []
        for parallel in parallel_times:
            taken.append(guard.run(now + pause, serial, parallel))
            now += pause + taken[-1]
        return taken

    return run


def test_threads_that_gain_are_always_used(play):
    assert set(play(1e5, [6e4] * 1000)) == {6e4}


def test_starting_the_threads_is_not_held_against_them(play):
    assert play(1e5, [STALL, 6e4]) == [STALL, 6e4]


@pytest.mark.parametrize("serial", [1e4, 1e5, 1e6])
def test_threads_that_always_stall_cost_a_small_share(play, serial):
    loops = int(2e9 / serial)
    assert sum(play(serial, [STALL] * loops)) < 1.07 * loops * serial


def test_one_stall_after_a_good_run_is_soon_forgiven(play):
    assert play(1e5, [5e4] * 100 + [STALL] + [5e4] * 100).count(1e5) < 15


def test_threads_come_back_when_the_rival_has_gone(play):
    play(1e5, [STALL] * 3000)
    assert play(1e5, [5e4] * 1000)[-1] == 5e4


def test_a_suspended_process_owes_little_and_time_repays_it(play):
    assert play(1e5, [5e4, 1e13, 5e4])[-1] == 1e5
    assert play(1e5, [5e4], pause=1e9) == [5e4]


def test_a_long_loop_always_has_threads(play):
    play(1e5, [STALL] * 10)
    assert play(5e6, [9e6] * 5) == [9e6] * 5


def test_a_short_loop_has_threads_only_in_a_run_of_them(play):
    assert set(play(2e4, [1.2e4] * 10, pause=1e6)) == {2e4}
    assert set(play(2e4, [1.2e4] * 10)) == {1.2e4}
