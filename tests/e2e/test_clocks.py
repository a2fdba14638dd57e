"""No wait, limit or journal time depends on a clock that a test can stop."""

import glob
import importlib.util
import os

import pytest
from harness import (
    NO_NATIVE_STACKS,
    ON,
    ONE_WORKER,
    PATIENCE,
    blamed,
    needs_gil,
    only,
)
from suites import LEAK

from pytest_teardown_sentinel.system.real import real

#: For each way to fake time: the package that it needs, and code that never undoes it.
FAKES = {
    # What time-machine 2 does, whichever release is installed: it swaps a builtin's C code.
    "swapped-c-code": (
        "ctypes",
        """
        import ctypes, os, time
        def code_of(builtin):
            method = ctypes.c_void_p.from_address(id(builtin) + object.__basicsize__).value
            return ctypes.c_void_p.from_address(method + ctypes.sizeof(ctypes.c_void_p))
        code_of(time.monotonic).value = code_of(os.getpid).value
        """,
    ),
    "time-machine": (
        "time_machine",
        "import time_machine; time_machine.travel(2e9, tick=False).start()",
    ),
    "time-machine-ticking": (
        "time_machine",
        "import time_machine; time_machine.travel(1e9, tick=True).start()",
    ),
    "freezegun": ("freezegun", "import freezegun; freezegun.freeze_time('2020-01-01').start()"),
    "mock": (
        "unittest",
        """
        from unittest import mock
        for name in ("monotonic", "perf_counter", "sleep"):
            mock.patch(f"time.{name}", return_value=7.0).start()
        """,
    ),
    "gevent": ("gevent", "import gevent.monkey; gevent.monkey.patch_all()"),
}
#: The probe waits a moment for this thread to end. By a stopped clock, it would wait for ever.
LEAKY = f"""
    def test_leaks(): {LEAK}
    def test_last(): pass
"""


def install_fake(project, name):
    """Write the module `fake`, whose import fakes time for good."""
    package, source = FAKES[name]
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    project.install("fake.py", source)


def assert_leak_was_timed(result):
    assert result.ending == ("passed", 0)
    leak = only(result.findings)
    assert blamed(leak) == ("test_leaks", "observed")
    assert 0 < leak["time"] < PATIENCE


@pytest.mark.parametrize("fake", FAKES)
def test_time_that_is_faked_before_our_import(project, fake):
    install_fake(project, fake)
    project.suite(LEAKY)
    assert_leak_was_timed(project.run(way=("-p", "fake", *ON)))


@pytest.mark.parametrize("fake", [name for name in FAKES if name != "gevent"])
def test_time_that_a_fixture_fakes(project, fake):
    install_fake(project, fake)
    project.conftest("""
        @pytest.fixture(autouse=True, scope="module")
        def faked_time():
            import fake
    """)
    project.suite(LEAKY)
    assert_leak_was_timed(project.run())


@pytest.mark.parametrize("fake", ["swapped-c-code", "time-machine"])
@pytest.mark.parametrize(
    "args", [ONE_WORKER, ("--sentinel-supervise=off",)], ids=["xdist", "unsupervised"]
)
def test_time_that_a_conftest_fakes(project, fake, args):
    install_fake(project, fake)
    project.conftest("import fake")
    project.suite(LEAKY)
    assert_leak_was_timed(project.run(*args))


@pytest.mark.parametrize("fake", ["swapped-c-code", "time-machine", "freezegun"])
def test_time_that_a_host_fakes(project, fake):
    install_fake(project, fake)
    project.suite(LEAKY)
    script = f"import fake, pytest; raise SystemExit(pytest.main({list(ON)!r}))"
    assert_leak_was_timed(project.python("-c", script))


def test_the_gate_waits_by_the_real_clock(project):
    install_fake(project, "swapped-c-code")
    project.conftest("import fake")
    project.suite(LEAKY)
    assert project.run("--threadleak").ending == ("teardown-failure", 1)


@pytest.mark.parametrize("fake", ["swapped-c-code", "time-machine", "freezegun"])
def test_the_supervisor_shares_the_clock_of_a_run_that_began_in_faked_time(project, fake):
    """The probe gives the leak its time, and the supervisor gives the hang its time."""
    install_fake(project, fake)
    project.install("sitecustomize.py", "import fake")
    project.suite("def test_a(): threading.Thread(target=forever).start()")
    result = project.run("--sentinel-exit-timeout=1", NO_NATIVE_STACKS)
    leak = result.finding_of_kind("thread-leak")
    hang = result.finding_of_kind("hang")
    assert 1 < hang["time"] - leak["time"] < PATIENCE


def find_libfaketime():
    """Return the path of libfaketime, or skip the test."""
    if os.environ.get("SENTINEL_LIBFAKETIME"):
        return os.environ["SENTINEL_LIBFAKETIME"]
    installed = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    if not installed:
        pytest.skip("needs libfaketime")
    return installed[0]


def test_libfaketime(project):
    frozen = {
        "LD_PRELOAD": find_libfaketime(),
        "FAKETIME": "2020-01-01 00:00:00",
        "DONT_FAKE_MONOTONIC": "0",
    }
    project.suite(LEAKY)
    project.suite("def test_frozen(): assert time.monotonic() == time.monotonic()", "test_time.py")
    assert_leak_was_timed(project.run(env=frozen))


@pytest.mark.slow
def test_an_experiment_stops_waiting_for_the_other_test(project):
    """`test_a` waits 5 s for `test_b` to touch a file, which it never does."""
    install_fake(project, "swapped-c-code")
    project.conftest("import fake")
    project.suite("""
        def test_a(): pass
        def test_b(): pass
    """)
    vary = "--sentinel-vary=shared-resource=last,file never-touched"
    result = project.run(vary, env={"TMPDIR": str(project.scratch)})
    assert result.ending == ("passed", 0)


def test_a_wait_for_a_process_ends_in_stopped_time(project):
    install_fake(project, "swapped-c-code")
    script = """
        import fake, subprocess
        from pytest_teardown_sentinel.system.processes import await_exit
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
            await_exit(child, 0.01)
            print(child.returncode)
    """
    assert project.python(project.write("waits.py", script)).out == "None\n"


def test_two_processes_read_the_same_clock(project):
    script = "from pytest_teardown_sentinel.system.real import real; print(real.clock())"
    before = real.clock()
    theirs = float(project.python("-c", script).out)
    assert before < theirs < real.clock()


@needs_gil
@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "option", "last_outcome"),
    [
        ((), "--sentinel-exit-timeout", "passed"),
        (("--threadleak",), "--sentinel-teardown-timeout", "not_run"),
    ],
    ids=["after-the-tests", "between-tests"],
)
def test_a_limit_ends_our_own_wait_if_that_never_returns(project, args, option, last_outcome):
    """The leaked thread takes the GIL for good once the journal says that we wait for it."""
    project.suite("""
        def keep_the_gil():
            (journal,) = pathlib.Path("sentinel-reports").glob("runs/*/main.jsonl")
            while b'"kind":"grace"' not in journal.read_bytes():
                time.sleep(0.001)
            ctypes.PyDLL(None).pause()
        def test_leaks(): threading.Thread(target=keep_the_gil, daemon=True).start()
        def test_last(): pass
    """)
    result = project.run(f"{option}=1", NO_NATIVE_STACKS, *args)
    assert result.status == 70
    assert result.outcomes["test_last"] == last_outcome
    assert result.finding["kind"] == "hang"
    assert f"raise {option}" in result.finding["advice"]
