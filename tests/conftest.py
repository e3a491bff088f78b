"""Settings and fixtures for the whole suite."""

import pytest
from hypothesis import HealthCheck, settings

import fastlik as fl

# The `isa` fixture only selects a table of kernels, so examples can share it.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.kernels.checks")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail whatever is skipped for a missing module"
    )
    parser.addoption("--huge", action="store_true", help="also test over 2^31 elements (5 GB)")


def pytest_configure(config):
    config.addinivalue_line("markers", "huge: needs gigabytes, and runs only with --huge")


def pytest_runtest_setup(item):
    if item.get_closest_marker("huge") and not item.config.getoption("--huge"):
        pytest.skip("needs --huge")


def _fail_if_module_missing(report, config):
    """Under --no-skips, turn a skip by `pytest.importorskip` into a failure."""
    if config.getoption("--no-skips") and report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2]
        if "could not import" in reason:
            report.outcome, report.longrepr = "failed", f"--no-skips: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_module_missing((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_module_missing((yield), item.config)


def pytest_generate_tests(metafunc):
    if "isa" in metafunc.fixturenames:
        metafunc.parametrize("isa", fl.info()["available_isas"], indirect=True)


@pytest.fixture
def isa(request):
    """Run the test once on each instruction set that this CPU has."""
    chosen = fl.info()["isa"]
    fl._core.select_isa(request.param)
    yield request.param
    fl._core.select_isa(chosen)


@pytest.fixture
def set_threads():
    """`fl.set_num_threads`, with the stall guard off so that the threads asked for are used."""
    fl._core.set_stall_guard(False)
    yield fl.set_num_threads
    fl.set_num_threads(None)
    fl._core.set_stall_guard(True)
