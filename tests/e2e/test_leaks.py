"""Who is blamed for the threads, tasks and processes that outlive them, and who is not."""

import sys

import pytest
from harness import ON, ONE_WORKER, PYTEST, blamed, is_running, only, serial_and_in_a_worker
from suites import LEAK

from pytest_teardown_sentinel.system import processes

#: A leak is judged 0.4 s after its owner has ended, so a test that waits this long sees that.
LONGER_THAN_THE_GRACE = 0.45


def leaks_of(result):
    """Return the findings of a green run, which must all be warnings."""
    assert result.ending == ("passed", 0)
    assert result.failure() is None
    for finding in result.findings:
        assert finding["severity"] == "warning"
    return result.findings


def only_leak(result):
    """Return the one warning of a green run."""
    return only(leaks_of(result))


def functions_on(finding, kind):
    """Return the functions on a finding's one stack of this kind, innermost first."""
    stack = only([stack for stack in finding["stacks"] if stack["kind"] == kind])
    return [frame["function"] for frame in stack["frames"]]


# Threads


@serial_and_in_a_worker
def test_a_thread_with_its_line_and_stacks(project, args):
    project.suite(f"""
        def helper():
            {LEAK}
        def test_a(): helper()
        def test_last(): pass
    """)
    leak = only_leak(project.run(*args))
    assert leak["kind"] == "thread-leak"
    assert blamed(leak) == ("test_a", "observed")
    assert leak["culprit"]["location"] == project.line_of("Thread")
    assert functions_on(leak, "creation")[:2] == ["helper", "test_a"]
    assert "forever" in functions_on(leak, "python")


def test_a_raw_thread(project):
    project.suite("""
        import _thread
        def test_a(): _thread.start_new_thread(forever, ())
        def test_last(): pass
    """)
    leak = only_leak(project.run())
    assert blamed(leak) == ("test_a", "observed")
    assert leak["leak"]["names"] == ["_thread (forever)"]


def test_a_native_thread_with_its_os_name(project):
    """The test waits for the thread to block, since one that is running counts as a pool's."""
    project.suite("""
        def test_a():
            libc = ctypes.CDLL(None)
            handle = ctypes.c_ulong()
            before = set(os.listdir("/proc/self/task"))
            libc.pthread_create(ctypes.byref(handle), None, libc.pause, None)
            libc.pthread_setname_np(handle, b"poller")
            (thread_id,) = set(os.listdir("/proc/self/task")) - before
            while "running" in pathlib.Path(f"/proc/self/task/{thread_id}/syscall").read_text():
                time.sleep(0.001)
        def test_last(): pass
    """)
    leak = only_leak(project.run())
    assert blamed(leak) == ("test_a", "observed")
    assert leak["leak"]["names"] == ["poller"]
    assert leak["leak"]["native"]


def test_a_native_thread_is_not_put_on_a_fixture_that_its_test_asks_for_later(project):
    project.suite("""
        @pytest.fixture
        def late(): pass
        def test_a(request):
            libc = ctypes.CDLL(None)
            libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
            request.getfixturevalue("late")
        def test_last(): pass
    """)
    culprit = project.run().finding_of_kind("thread-leak")["culprit"]
    assert (culprit["nodeid"], culprit["fixture"]) == ("test_it.py::test_a", None)


def test_a_fixtures_thread_is_not_the_tests_whatever_its_scope(project):
    project.suite(f"""
        @pytest.fixture
        def per_function(): {LEAK}
        @pytest.fixture(scope="module")
        def per_module(): {LEAK}
        @pytest.fixture(scope="session")
        def per_session(): {LEAK}
        def test_a(per_function, per_module, per_session): pass
    """)
    culprits = [blamed(leak) for leak in leaks_of(project.run())]
    assert sorted(culprits) == [
        ("per_function", "observed"),
        ("per_module", "observed"),
        ("per_session", "observed"),
    ]


def test_an_imports_thread_blames_no_test(project):
    project.conftest(LEAK)
    project.suite(f"""
        {LEAK}
        def test_a(): pass
    """)
    culprits = [leak["culprit"] for leak in leaks_of(project.run())]
    assert [culprit["nodeid"] for culprit in culprits] == [None, None]
    assert {culprit["location"] for culprit in culprits} == {"conftest.py:2", "test_it.py:2"}


def test_a_leaked_threads_child_inherits_its_owner(project):
    project.suite(f"""
        go = threading.Event()
        done = threading.Event()
        def parent():
            go.wait()
            {LEAK}
            done.set()
        def test_a():
            threading.Thread(target=parent).start()
        def test_innocent():
            go.set()
            done.wait()
    """)
    result = project.run()
    assert {blamed(leak) for leak in result.findings} == {("test_a", "observed")}
    assert ["leaky"] in [leak["leak"]["names"] for leak in result.findings]


def test_a_thread_that_ends_in_a_later_test_was_still_a_leak(project):
    project.suite(f"""
        stop = threading.Event()
        thread = threading.Thread(target=stop.wait)
        @pytest.fixture(scope="session", autouse=True)
        def unrelated():
            yield
        def test_a():
            thread.start()
        def test_b():
            time.sleep({LONGER_THAN_THE_GRACE})
        def test_c():
            stop.set()
            thread.join()
    """)
    assert blamed(only_leak(project.run())) == ("test_a", "observed")


@pytest.mark.slow
def test_a_thousand_leaks_from_one_line_are_one_short_finding(project):
    project.suite(f"""
        @pytest.mark.parametrize("n", range(1000))
        def test_a(n): {LEAK}
    """)
    result = project.run("--threadleak", "-q")
    assert result.finding["count"] == 1000
    assert len(result.finding["tests"]) == 1000
    our_section = result.out.partition("teardown-sentinel")[2]
    assert len(our_section.splitlines()) < 40


# What is no leak

INNOCENT = {
    "function fixture": """
        @pytest.fixture
        def stop():
            event = threading.Event()
            yield event
            event.set()
        def test_a(stop): threading.Thread(target=stop.wait).start()
    """,
    "session fixture ends the test's thread": f"""
        @pytest.fixture(scope="session")
        def stop():
            event = threading.Event()
            yield event
            event.set()
        def test_a(stop): threading.Thread(target=stop.wait).start()
        def test_b(stop): time.sleep({LONGER_THAN_THE_GRACE})
    """,
    "lazy pool": """
        from multiprocessing.pool import ThreadPool
        @pytest.fixture(scope="module")
        def pools():
            made = []
            yield made
            made[0].close()
            made[0].join()
        def test_a(pools): pools.append(ThreadPool(2))
    """,
    "tearDownClass": f"""
        import unittest
        class TestIt(unittest.TestCase):
            stop = threading.Event()
            @classmethod
            def tearDownClass(cls): cls.stop.set()
            def test_a(self): threading.Thread(target=self.stop.wait).start()
            def test_b(self): time.sleep({LONGER_THAN_THE_GRACE})
    """,
    "straggler": "def test_a(): threading.Timer(0.01, int).start()",
    "idle pools": """
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        import multiprocessing
        threads = ThreadPoolExecutor(2)
        processes = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        def test_a():
            threads.submit(int).result()
            processes.submit(int).result()
    """,
    "idle ThreadPool": """
        from multiprocessing.pool import ThreadPool
        def test_a():
            global pool
            pool = ThreadPool(2)
            pool.apply(int)
    """,
    "finished children": """
        def test_a():
            subprocess.run(["true"])
            os.system("true")
    """,
    "the Thread can be collected": """
        import weakref
        def test_a():
            thread = threading.Thread(target=int)
            thread.start()
            thread.join()
            reference = weakref.ref(thread)
            del thread
            while reference():
                time.sleep(0.001)
    """,
}


@pytest.mark.parametrize("source", INNOCENT.values(), ids=INNOCENT)
def test_no_false_alarm_even_with_the_gate_on(project, source):
    project.suite(source)
    with_a_timer_thread = ("-p", "timeout", "--timeout=50", "--timeout-method=thread")
    result = project.run("--threadleak", *with_a_timer_thread)
    assert leaks_of(result) == []
    assert not (project.reports / "markers.md").exists()


def test_a_library_that_wraps_thread_start_owns_no_thread(project):
    library = """
        import threading
        start = threading.Thread.start
        threading.Thread.start = lambda thread: start(thread)
    """
    project.install("tracing.py", library)
    project.suite("""
        import concurrent.futures, tracing
        pool = concurrent.futures.ThreadPoolExecutor()
        def test_a(): pool.submit(int).result()
    """)
    assert leaks_of(project.run("--threadleak")) == []


def test_a_plugins_thread_is_a_note(project):
    plugin = f"""
        from kit import *
        def pytest_configure(): {LEAK}
    """
    project.install("metrics.py", plugin)
    project.suite("def test_a(): pass")
    result = project.run("-p", "metrics")
    assert leaks_of(result) == []
    assert "plugins" in only(result.notes)["summary"]


def test_users_extend_the_harmless_table(project):
    project.suite(f"def test_a(): {LEAK}")
    project.ini("sentinel_harmless =", "  other", "  ^leak")
    assert leaks_of(project.run("--threadleak")) == []


# Tasks


@pytest.mark.skipif(sys.version_info < (3, 11), reason="asyncio has no Runner")
@pytest.mark.parametrize("scope", ["function", "session"])
def test_a_task_that_is_left_running(project, scope):
    project.ini("asyncio_mode = auto", f"asyncio_default_test_loop_scope = {scope}")
    project.suite("""
        import asyncio
        async def test_awaits(): await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))
        async def test_leaks(): asyncio.create_task(asyncio.sleep(999))
        async def test_cancels(): asyncio.create_task(asyncio.sleep(999)).cancel()
    """)
    leak = only_leak(project.run("-p", "asyncio"))
    assert leak["kind"] == "task-leak"
    assert blamed(leak) == ("test_leaks", "observed")
    assert leak["culprit"]["location"] == project.line_of("test_leaks")


# Processes


@serial_and_in_a_worker
def test_a_process_is_traced_to_its_test_and_reaped_however_it_was_started(project, args):
    project.suite("""
        kept = []
        def test_first(): pass
        def test_popen(): kept.append(subprocess.Popen(["sleep", "981"]))
        def test_orphan(): subprocess.run("sleep 982 &", shell=True)
        def test_own_session(): subprocess.run("setsid sleep 983 &", shell=True)
        def test_os_system(): os.system("sleep 984 &")
        def test_last(): pass
    """)
    commands = {
        "test_popen": "sleep 981",
        "test_orphan": "sleep 982",
        "test_own_session": "sleep 983",
        "test_os_system": "sleep 984",
    }
    leaks = leaks_of(project.run("--sentinel-reap", "-Wignore", *args))
    assert sorted(blamed(leak).name for leak in leaks) == sorted(commands)
    for leak in leaks:
        test = blamed(leak).name
        assert leak["kind"] == "process-leak"
        assert leak["leak"]["names"] == [commands[test]]
        assert leak["culprit"]["basis"] == "observed", test
        assert leak["culprit"]["location"] == project.line_of(test)
        assert leak["leak"]["reaped"], test


@pytest.mark.parametrize(
    ("args", "in_the_child"),
    # Without the closing, xdist would wait 20 s for the end of its own pipe.
    [((), "pass"), (ONE_WORKER, "os.closerange(0, 200)")],
    ids=["serial", "xdist"],
)
def test_a_forked_process_is_traced_to_its_test_and_reaped(project, args, in_the_child):
    project.suite(f"""
        def test_first(): pass
        def test_a():
            if os.fork() == 0:
                {in_the_child}
                signal.pause()
                os._exit(0)
        def test_last(): pass
    """)
    leak = only_leak(project.run("--sentinel-reap", "-Wignore", *args))
    assert leak["kind"] == "process-leak"
    assert blamed(leak) == ("test_a", "observed")
    assert leak["culprit"]["location"] == project.line_of("os.fork")
    assert leak["leak"]["reaped"]


def test_a_function_fixtures_process_is_not_the_tests(project):
    project.suite("""
        @pytest.fixture
        def server(): os.system("sleep 987 &")
        def test_a(server): pass
    """)
    leak = only_leak(project.run("--sentinel-reap"))
    assert blamed(leak) == ("server", "observed")


def test_a_process_is_recognised_while_it_replaces_its_program(project):
    """We know an orphan by a variable, and Linux shows no environment during an exec."""
    script = project.write("again.sh", "exec sh again.sh")
    pid = project.launch("sh", script, env={"MARK": "mine"}).pid
    readings = {processes.variable(pid, "MARK") for _ in range(1000)}
    assert readings == {"mine"}


@pytest.mark.parametrize("supervise", ["auto", "off"])
def test_reap_ends_a_process_that_holds_the_output_and_ignores_sigterm(project, supervise):
    """`run` returns only once nothing holds the output any more."""
    project.suite("""
        def test_a():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.system("sleep 987 &")
    """)
    result = project.run("-s", "--sentinel-reap", f"--sentinel-supervise={supervise}")
    assert only_leak(result)["leak"]["holds_output"]


def test_without_reap_a_process_is_left_alone(project):
    project.suite("def test_a(): os.system('sleep 987 & echo $! > pid')")
    leak = only_leak(project.run())
    assert not leak["leak"]["reaped"]
    assert is_running(int((project.path / "pid").read_text()))


def test_reap_spares_what_was_there_before_pytest(project):
    project.suite("def test_a(): pass")
    with_an_older_child = ("sh", "-c", 'sleep 987 >/dev/null 2>&1 & echo $! > pid; exec "$@"', "sh")
    result = project.launch(*with_an_older_child, *PYTEST, *ON, "--sentinel-reap").finish()
    assert result.report["findings"] == []
    assert is_running(int((project.path / "pid").read_text()))
