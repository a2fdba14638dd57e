"""Who is blamed for what outlives them, and who is not."""

import os
import signal
import sys

import pytest
from harness import ON, XDIST, blamed, is_running, wait_until

from pytest_teardown_sentinel.system import processes

LEAK = "threading.Thread(target=forever, daemon=True, name='leaky').start()"
LAST = "\ndef test_last(): pass"
serial_and_xdist = pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])


def only_leak(result):
    assert result.ending == ("passed", 0)
    assert result.failure() is None
    (leak,) = result.findings
    assert leak["severity"] == "warning"
    return leak


@serial_and_xdist
def test_a_thread_with_its_line_and_stacks(project, args):
    project.suite(f"def helper():\n    {LEAK}\ndef test_a(): helper()" + LAST)
    leak = only_leak(project.run(*args))
    assert (leak["kind"], blamed(leak)) == ("thread-leak", ("test_a", "observed"))
    assert leak["culprit"]["location"] == project.line_of("Thread")
    functions = {s["kind"]: [f["function"] for f in s["frames"]] for s in leak["stacks"]}
    assert functions["creation"][:2] == ["helper", "test_a"]
    assert "forever" in functions["python"]


def test_a_remote_workers_leak(project):
    project.suite(f"def test_a(): {LEAK}")
    result = project.run("-p", "xdist", "-d", "--px", "id=hub//popen", "--tx", "popen//via=hub")
    if "--px" in result.err:
        pytest.skip("this xdist has no proxy gateways")
    assert blamed(only_leak(result)) == ("test_a", "observed")


def test_a_raw_thread(project):
    project.suite("import _thread\ndef test_a(): _thread.start_new_thread(forever, ())" + LAST)
    leak = only_leak(project.run())
    assert (blamed(leak), leak["leak"]["names"]) == (("test_a", "observed"), ["_thread (forever)"])


def test_a_native_thread_with_its_os_name(project):
    project.suite("""
        def test_a():
            libc, handle = ctypes.CDLL(None), ctypes.c_ulong()
            libc.pthread_create(ctypes.byref(handle), None, libc.pause, None)
            libc.pthread_setname_np(handle, b"poller")
            calls = list(pathlib.Path("/proc/self/task").glob("*/syscall"))
            while "running" in max(calls, key=lambda p: int(p.parent.name)).read_text(): pass
        def test_last(): pass
    """)
    leak = only_leak(project.run())
    assert (blamed(leak)[0], leak["leak"]["names"], leak["leak"]["native"]) == (
        "test_a",
        ["poller"],
        True,
    )


@pytest.mark.parametrize("scope", ["function", "module", "session"])
def test_a_fixtures_thread_is_not_the_tests(project, scope):
    project.suite(
        f"@pytest.fixture(scope='{scope}')\ndef server(): {LEAK}\ndef test_a(server): pass"
    )
    leak = only_leak(project.run())
    assert (leak["culprit"]["nodeid"], leak["culprit"]["fixture"]) == (None, "server")


@pytest.mark.parametrize("file", ["test_it.py", "conftest.py"])
def test_an_imports_thread_blames_no_test(project, file):
    project.suite(LAST)
    project.suite(LEAK + LAST, file)
    culprit = only_leak(project.run())["culprit"]
    assert (culprit["nodeid"], culprit["location"]) == (None, f"{file}:2")


def test_a_leaked_threads_child_inherits_its_owner(project):
    project.suite(f"""
        go, done = threading.Event(), threading.Event()
        def parent(): go.wait(); {LEAK}; done.set()
        def test_a(): threading.Thread(target=parent).start()
        def test_innocent(): go.set(); done.wait()
    """)
    result = project.run()
    assert {blamed(leak) for leak in result.findings} == {("test_a", "observed")}
    assert ["leaky"] in [leak["leak"]["names"] for leak in result.findings]


def test_a_stuck_pool_worker_belongs_to_the_jobs_submitter(project):
    project.suite("""
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        def test_starts_the_worker(): pool.submit(int).result()
        def test_blocks_it(): pool.submit(release.wait)
        release = threading.Event()
        threading._register_atexit(release.set)
    """)
    leak = only_leak(project.run())
    assert blamed(leak) == ("test_blocks_it", "observed")
    assert leak["culprit"]["location"] == project.line_of("release.wait")


def test_a_thread_that_ends_in_a_later_test_was_still_a_leak(project):
    project.suite("""
        stop = threading.Event()
        thread = threading.Thread(target=stop.wait)
        @pytest.fixture(scope="session", autouse=True)
        def unrelated(): yield
        def test_a(): thread.start()
        def test_outlasts_the_grace_period(): assert not stop.wait(0.45)
        def test_c(): stop.set(); thread.join()
    """)
    assert blamed(only_leak(project.run())) == ("test_a", "observed")


def test_a_thousand_leaks_from_one_line(project):
    project.suite(f"@pytest.mark.parametrize('n', range(1000))\ndef test_a(n): {LEAK}")
    result = project.run("--threadleak", "-q")
    assert result.finding["count"] == len(result.finding["tests"]) == 1000
    assert len(result.out.partition("teardown-sentinel")[2].splitlines()) < 40


INNOCENT = {
    "function fixture": """
        @pytest.fixture
        def stop():
            event = threading.Event()
            yield event
            event.set()
        def test_a(stop): threading.Thread(target=stop.wait).start()
    """,
    "session fixture ends the test's thread": """
        @pytest.fixture(scope="session")
        def stop():
            event = threading.Event()
            yield event
            event.set()
        def test_a(stop): threading.Thread(target=stop.wait).start()
        def test_outlasts_the_grace_period(stop): assert not stop.wait(0.45)
    """,
    "lazy pool": """
        from multiprocessing.pool import ThreadPool
        @pytest.fixture(scope="module")
        def pools():
            made = []
            yield made
            made[0].close(); made[0].join()
        def test_a(pools): pools.append(ThreadPool(2))
    """,
    "tearDownClass": """
        import unittest
        class TestIt(unittest.TestCase):
            stop = threading.Event()
            @classmethod
            def tearDownClass(cls): cls.stop.set()
            def test_a(self): threading.Thread(target=self.stop.wait).start()
            def test_b(self): assert not self.stop.wait(0.45)
    """,
    "straggler": "def test_a(): threading.Timer(0.01, int).start()",
    "idle pools": """
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        import multiprocessing
        pools = ThreadPoolExecutor(2), ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        def test_a(): assert [pool.submit(abs, -1).result() for pool in pools] == [1, 1]
    """,
    "idle ThreadPool": """
        from multiprocessing.pool import ThreadPool
        kept = []
        def test_a(): kept.append(ThreadPool(2)); kept[0].apply(int)
    """,
    "finished children": "def test_a(): subprocess.run(['true']); os.system('true')",
    "the Thread can be collected": """
        import weakref
        def test_a():
            thread = threading.Thread(target=int); thread.start(); thread.join()
            reference = weakref.ref(thread)
            del thread
            while reference(): pass
    """,
}


@pytest.mark.parametrize("source", INNOCENT.values(), ids=INNOCENT)
def test_no_false_alarm_even_with_the_gate_on(project, source):
    project.suite(source)
    result = project.run("--threadleak", "-p", "timeout", "--timeout=50", "--timeout-method=thread")
    assert (result.ending, result.findings) == (("passed", 0), [])
    assert not (project.reports / "markers.md").exists()


def test_a_plugins_thread_is_a_note(project):
    (project.scratch / "metrics.py").write_text(
        f"from kit import *\ndef pytest_configure(): {LEAK}"
    )
    project.suite(LAST)
    result = project.run("-p", "metrics")
    assert result.findings == []
    assert "plugins" in result.notes[0]["summary"]


def test_users_extend_the_harmless_table(project):
    project.suite(f"def test_a(): {LEAK}")
    project.ini("sentinel_harmless =", "  other", "  ^leak")
    result = project.run("--threadleak")
    assert (result.ending, result.findings) == (("passed", 0), [])
    assert project.run("--sentinel-harmless=(").status == 4


SPAWNS = {
    "Popen": "kept.append(subprocess.Popen(['sleep', '987']))",
    "orphan": "subprocess.run('sleep 987 &', shell=True)",
    "own session": "subprocess.run('setsid sleep 987 &', shell=True)",
    "os.system": "os.system('sleep 987 &')",
    "fork": "os.fork() or (signal.pause(), os._exit(0))",
}


@serial_and_xdist
@pytest.mark.parametrize("spawn", SPAWNS.values(), ids=SPAWNS)
def test_a_process_is_traced_to_its_test_and_reaped(project, spawn, args):
    if args and "fork" in spawn:  # or xdist would wait 20 s for the end of its own pipe
        spawn = spawn.replace("(signal", "(os.closerange(0, 200), signal")
    project.suite(f"kept = []\ndef test_first(): pass\ndef test_a(): {spawn}" + LAST)
    result = project.run("--sentinel-reap", "-Wignore", *args)
    leak = only_leak(result)
    assert (leak["kind"], blamed(leak)) == ("process-leak", ("test_a", "observed"))
    assert leak["culprit"]["location"] == project.line_of("test_a")
    assert leak["leak"]["reaped"]
    assert "fork" in spawn or leak["leak"]["names"] == ["sleep 987"]


def test_a_process_is_recognised_while_it_replaces_its_program(project):
    script = project.write("again.sh", "exec sh again.sh")
    pid = project.launch("sh", script, env={"MARK": "mine"}).pid
    assert {processes.variable(pid, "MARK") for _ in range(1000)} == {"mine"}


@pytest.mark.parametrize("supervise", ["auto", "off"])
def test_a_process_that_holds_the_output_and_ignores_sigterm(project, supervise):
    project.suite("""
        def test_a():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.system("sleep 987 &")
    """)
    result = project.run("-s", "--sentinel-reap", f"--sentinel-supervise={supervise}")
    assert only_leak(result)["leak"]["holds_output"]  # and we have seen the end of that output


def test_without_reap_a_process_is_left_alone(project):
    project.suite("def test_a(): os.system('sleep 987 & echo $! > pid')")
    assert not only_leak(project.run())["leak"]["reaped"]
    pid = int((project.path / "pid").read_text())
    assert is_running(pid)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid))


def test_reap_spares_what_was_there_before_pytest(project):
    project.suite(LAST)
    script = 'sleep 987 >/dev/null 2>&1 & echo $! > pid; exec "$@"'
    command = ("sh", "-c", script, "sh", sys.executable, "-m", "pytest", *ON, "--sentinel-reap")
    assert project.launch(*command).finish().report["findings"] == []
    assert is_running(int((project.path / "pid").read_text()))


def test_a_function_fixtures_process_is_not_the_tests(project):
    project.suite(
        "@pytest.fixture\ndef server(): os.system('sleep 987 &')\ndef test_a(server): pass"
    )
    assert blamed(only_leak(project.run("--sentinel-reap"))) == ("server", "observed")


def test_pools_are_watched_when_a_nested_run_was_the_first_to_import_them(project):
    project.suite("def test_inner(): from concurrent.futures import ThreadPoolExecutor", "inner.py")
    project.suite("""
        pools = []
        def test_nested(): assert pytest.main(["-p", "teardown_sentinel", "inner.py"]) == 0
        def test_starts():
            from concurrent.futures import ThreadPoolExecutor, thread
            assert type(thread.__loader__).__name__ == "SourceFileLoader"
            pools.append(ThreadPoolExecutor(1))
            pools[0].submit(int).result()
        def test_guilty(): pools[0].submit(forever)
    """)
    result = project.run("--sentinel-exit-timeout=2")
    assert blamed(result.finding) == ("test_guilty", "observed")
