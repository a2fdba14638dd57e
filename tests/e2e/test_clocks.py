"""No wait, limit or journal time depends on a clock that a test can stop."""

import glob
import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import ON, PATIENCE, XDIST, blamed

import pytest_teardown_sentinel
from pytest_teardown_sentinel.system.real import real, wait_while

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
LEAKY = """
    def test_leaks(): threading.Thread(target=forever, daemon=True).start()
    def test_last(): pass
"""
#: The thread wakes up once the probe waits for it, and then never lets go of the GIL.
KEEPS_THE_GIL = """
    def grab():
        while not is_awaited(): time.sleep(0.001)
        ctypes.PyDLL(None).pause()
    def is_awaited():
        frame = sys._current_frames()[threading.main_thread().ident]
        while frame and frame.f_code.co_name != "let_threads_run": frame = frame.f_back
        return frame is not None and frame.f_back.f_code.co_name == {!r}
    def test_leaks(): threading.Thread(target=grab, daemon=True).start()
    def test_last(): pass
"""


def write_fake(project, name):
    """Write the module `fake`, whose import fakes time for good."""
    package, source = FAKES[name]
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    (project.scratch / "fake.py").write_text(textwrap.dedent(source))


def assert_leak_was_timed(result):
    assert result.ending == ("passed", 0)
    (leak,) = result.findings
    assert blamed(leak) == ("test_leaks", "observed")
    assert 0 < leak["time"] < PATIENCE


@pytest.mark.parametrize("fake", FAKES)
def test_time_that_is_faked_before_our_import(project, fake):
    write_fake(project, fake)
    project.suite(LEAKY)
    assert_leak_was_timed(project.run(way=("-p", "fake", *ON)))


@pytest.mark.parametrize("fake", [name for name in FAKES if name != "gevent"])
def test_time_that_a_fixture_fakes(project, fake):
    write_fake(project, fake)
    project.conftest("@pytest.fixture(autouse=True, scope='module')\ndef then(): import fake")
    project.suite(LEAKY)
    assert_leak_was_timed(project.run())


@pytest.mark.parametrize("fake", ["swapped-c-code", "time-machine"])
@pytest.mark.parametrize("args", [XDIST, ("--sentinel-supervise=off",)], ids=["xdist", "alone"])
def test_time_that_a_conftest_fakes(project, fake, args):
    write_fake(project, fake)
    project.conftest("import fake")
    project.suite(LEAKY)
    assert_leak_was_timed(project.run(*args))


@pytest.mark.parametrize("fake", ["swapped-c-code", "time-machine", "freezegun"])
def test_time_that_a_host_fakes(project, fake):
    write_fake(project, fake)
    project.suite(LEAKY)
    script = f"import fake, pytest; raise SystemExit(pytest.main({list(ON)!r}))"
    assert_leak_was_timed(project.python("-c", script))


def test_the_gate_waits_by_the_real_clock(project):
    write_fake(project, "swapped-c-code")
    project.conftest("import fake")
    project.suite(LEAKY)
    assert project.run("--threadleak").ending == ("teardown-failure", 1)


@pytest.mark.parametrize("fake", ["swapped-c-code", "time-machine", "freezegun"])
def test_the_supervisor_shares_the_clock_of_a_run_that_began_in_faked_time(project, fake):
    write_fake(project, fake)
    (project.scratch / "sitecustomize.py").write_text("import fake")
    project.suite("def test_a(): threading.Thread(target=forever).start()")
    result = project.run("--sentinel-exit-timeout=1", "--sentinel-native-stacks=off")
    (leak,) = [finding for finding in result.findings if finding["kind"] == "thread-leak"]
    assert 1 < result.finding["time"] - leak["time"] < PATIENCE


def test_libfaketime(project):
    found = os.environ.get("SENTINEL_LIBFAKETIME") or next(
        iter(glob.glob("/usr/lib/*/faketime/libfaketime.so.1")), None
    )
    if found is None:
        pytest.skip("needs libfaketime")
    frozen = {"LD_PRELOAD": found, "FAKETIME": "2020-01-01 00:00:00", "DONT_FAKE_MONOTONIC": "0"}
    project.suite(LEAKY + "    def test_frozen(): assert time.monotonic() == time.monotonic()")
    assert_leak_was_timed(project.run(env=frozen))


def test_an_experiment_stops_waiting_for_the_other_test(project):
    write_fake(project, "swapped-c-code")
    project.conftest("""
        import fake
        from pytest_teardown_sentinel.rerun.diagnose.causes import shared_resource
        shared_resource._PATIENCE = 0.1
    """)
    project.suite("def test_a(): pass\ndef test_b(): pass")
    vary = "--sentinel-vary=shared-resource=last,file never-touched"
    assert project.run(vary, env={"TMPDIR": str(project.scratch)}).ending == ("passed", 0)


def test_a_wait_for_a_process_ends_in_stopped_time(project):
    write_fake(project, "swapped-c-code")
    script = """
        import fake, subprocess
        from pytest_teardown_sentinel.system.processes import await_exit
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
            await_exit(child, 0.01)
            print(child.returncode)
    """
    assert project.python("-c", textwrap.dedent(script)).out == "None\n"


def test_a_wait_ends_even_if_our_own_clock_stands_still(monkeypatch):
    pauses = []
    monkeypatch.setattr(real, "clock", lambda: 0.0)
    wait_while(lambda: len(pauses) < 1000, 0.4, sleep=pauses.append)
    assert sum(pauses) == pytest.approx(0.4)


def test_two_processes_read_the_same_clock():
    script = "from pytest_teardown_sentinel.system.real import real; print(real.clock())"
    before = real.clock()
    theirs = float(subprocess.check_output([sys.executable, "-c", script]))
    assert before < theirs < real.clock()


def test_what_runs_in_the_tested_process_reads_no_other_clock():
    package = Path(pytest_teardown_sentinel.__file__).parent
    offenders = []
    for part in ("journal", "plugin", "probe", "supervisor", "rerun/diagnose/causes"):
        for path in (package / part).rglob("*.py"):
            text = path.read_text()
            if "time.monotonic(" in text or "time.sleep(" in text:
                offenders.append(path.name)
    assert offenders == []


@pytest.mark.skipif("t" in getattr(sys, "abiflags", ""), reason="this Python has no GIL")
@pytest.mark.parametrize(
    ("waiter", "args", "option"),
    [
        ("_await_while_leak", (), "--sentinel-exit-timeout"),
        ("_await_if_gated", ("--threadleak",), "--sentinel-teardown-timeout"),
    ],
    ids=["after-the-tests", "between-tests"],
)
def test_a_limit_ends_our_own_wait_if_that_never_returns(project, waiter, args, option):
    project.suite(KEEPS_THE_GIL.format(waiter))
    result = project.run(f"{option}=1", "--sentinel-native-stacks=off", *args)
    assert result.status == 70
    assert result.finding["kind"] == "hang"
    assert f"raise {option}" in result.finding["advice"]
