"""What a crash's finding holds: its phase, stacks, last words, mechanism and signature."""

import shutil
import signal
import subprocess

import native
import pytest
from harness import (
    NO_NATIVE_STACKS,
    ONE_WORKER,
    blamed,
    both_ways,
    focused_functions,
    is_running,
    needs_program,
    serial_and_in_a_worker,
    wait_until,
)


def arm(project, library, mode):
    """Write a suite whose second test tells the library's static destructor what to do."""
    project.suite(f"""
        def test_before(): pass
        def test_arms(): ctypes.CDLL({str(library)!r}).arm({mode})
        def test_after(): pass
    """)


# Phases

#: For each phase before the tests are done, a suite that crashes in it.
CRASHES_IN_MID_RUN = {
    "collection": "segfault()",
    "setup": """
        @pytest.fixture
        def resource(): segfault()
        def test_a(resource): pass
    """,
    "call": "def test_a(): segfault()",
    "teardown": "def test_a(request): request.addfinalizer(segfault)",
    "fixture-teardown": """
        @pytest.fixture
        def resource():
            yield
            segfault()
        def test_a(resource): pass
    """,
}
#: The same for the phases after the last test.
CRASHES_AFTER_THE_TESTS = {
    "fixture-teardown": """
        @pytest.fixture(scope="session")
        def resource():
            yield
            segfault()
        def test_a(resource): pass
    """,
    "thread-join": """
        def crash_late():
            threading.main_thread().join()
            segfault()
        def test_a(): threading.Thread(target=crash_late).start()
    """,
    "atexit": "def test_a(): atexit.register(segfault)",
    "finalize": """
        class Late:
            def __del__(self, crash=ctypes.pythonapi.abort): crash()
        def test_a(): sys.late = Late()
    """,
}


def assert_crashed_in(result, phase):
    assert result.finding["kind"] == "crash"
    assert result.finding["phase"] == phase
    assert result.status == -signal.Signals[result.finding["signal"]]


@pytest.mark.parametrize("phase", CRASHES_IN_MID_RUN)
def test_a_crash_in_mid_run_aborts_it(project, phase):
    project.suite(CRASHES_IN_MID_RUN[phase])
    result = project.run()
    assert result.verdict == "aborted"
    assert_crashed_in(result, phase)


@pytest.mark.parametrize("phase", CRASHES_AFTER_THE_TESTS)
def test_a_crash_after_the_tests_is_a_teardown_failure(project, phase):
    project.suite(CRASHES_AFTER_THE_TESTS[phase])
    result = project.run()
    assert result.verdict == "teardown-failure"
    assert_crashed_in(result, phase)


@pytest.mark.parametrize(
    ("conftest", "verdict", "phase"),
    [
        ("segfault()", "aborted", "startup"),
        ("def pytest_sessionfinish(): segfault()", "teardown-failure", "session-finish"),
        ("def pytest_unconfigure(): segfault()", "teardown-failure", "unconfigure"),
    ],
    ids=["startup", "session-finish", "unconfigure"],
)
def test_a_crash_in_a_conftest(project, conftest, verdict, phase):
    project.suite("def test_a(): pass")
    project.conftest(conftest)
    result = project.run()
    assert result.verdict == verdict
    assert_crashed_in(result, phase)
    if phase == "startup":
        assert "teardown-sentinel bisect" not in result.said


# Stacks and signatures


@serial_and_in_a_worker
def test_a_static_destructor(project, library, args):
    arm(project, library, native.CRASH)
    result = project.run(*args)
    crash = result.finding
    assert crash["summary"].startswith("SIGSEGV in Link::close() (liblink.so)")
    assert crash["phase"] == "native-exit"
    assert crash["mechanism"] == "static-destructor"
    assert blamed(crash) == ("test_arms", "suspected")
    assert crash["command"].startswith("python -m pytest")
    assert "Link::close" in result.failure().text

    # The report has the whole stack, and the terminal only what matters.
    assert "__libc_start_main" in focused_functions(crash, "native")
    assert "__libc_start_main" not in result.out
    our_section = result.out.partition("teardown-sentinel:")[2]
    assert len(our_section.splitlines()) < 25


def test_the_distribution_that_ships_the_library_is_named(project, library):
    site = project.scratch / "site-packages"
    (site / "fastlink-1.2.dist-info").mkdir(parents=True)
    (site / "fastlink-1.2.dist-info/RECORD").write_text("liblink.so,,\n")
    arm(project, shutil.copy(library, site), native.CRASH)
    assert "(liblink.so, from fastlink 1.2)" in project.run().finding["summary"]


def test_a_signature_depends_on_the_function_and_not_on_folder_or_process(project, library):
    arm(project, library, native.CRASH)
    signature = project.run().finding["signature"]

    arm(project, shutil.copy(library, project.scratch), native.CRASH)
    assert project.run(*ONE_WORKER).finding["signature"] == signature

    arm(project, library, native.OTHER_CRASH)
    assert project.run().finding["signature"] != signature


@needs_program("gdb")
def test_gdb_stands_in_for_pystack(project, library):
    arm(project, library, native.CRASH)
    with_pystack = project.run().finding
    project.install("pystack.py", "raise ImportError")
    with_gdb = project.run().finding
    assert with_gdb["summary"] == with_pystack["summary"]
    assert with_gdb["signature"] == with_pystack["signature"]
    assert with_gdb["mechanism"] == with_pystack["mechanism"]


@both_ways
def test_python_stacks_need_no_tool(project, way):
    project.suite("""
        def close(): segfault()
        def test_a(): atexit.register(close)
    """)
    result = project.run(NO_NATIVE_STACKS, way=way)
    assert result.ending == ("teardown-failure", -signal.SIGSEGV)
    assert "close" in focused_functions(result.finding, "python")
    assert focused_functions(result.finding, "native") == ""
    assert blamed(result.finding) == ("test_a", "observed")
    assert "For native stacks" in result.out


@serial_and_in_a_worker
def test_a_crash_in_a_test_has_every_stack_and_the_tests_output(project, args):
    project.suite("""
        @pytest.fixture(scope="session")
        def server():
            threading.Thread(target=forever, daemon=True, name="server").start()
        def test_a(server):
            print("about to", file=sys.stderr, flush=True)
            segfault()
    """)
    result = project.run(*args)
    crash = result.finding
    assert blamed(crash) == ("test_a", "observed")
    assert crash["culprit"]["location"] == project.line_of("segfault")
    assert "server" in {stack["thread"] for stack in crash["stacks"]}
    assert "native" in {stack["kind"] for stack in crash["stacks"]}
    assert "about to" in crash["detail"]
    assert result.err.count("Fatal Python error") == 1
    assert "Fatal Python error: Segmentation fault" in result.err
    assert list(project.reports.rglob("*.trap")) == []


def test_threads_that_start_during_the_crash(project, library):
    arm(project, library, native.CRASH_AMID_NEW_THREADS)
    result = project.run()
    assert result.status == -signal.SIGSEGV
    assert "Link::close" in focused_functions(result.finding, "native")


def test_a_fault_counts_even_if_the_process_exits_while_it_is_held(project):
    """The supervisor is stopped until after the exit, so waitpid never shows it the fault."""
    project.suite("""
        import faulthandler

        def wait_for_state(folder, state):
            stat = pathlib.Path(folder, "stat")
            while stat.read_text().rpartition(")")[2].split()[0] != state:
                time.sleep(0.001)

        def stop_supervisor():
            os.kill(os.getppid(), signal.SIGSTOP)
            wait_for_state(f"/proc/{os.getppid()}", "T")
            ready()

        def let_the_thread_fault():
            faulthandler.disable()
            go.set()
            wait_for_state(f"/proc/self/task/{thread.native_id}", "t")  # held by ptrace

        def fault():
            go.wait()
            ctypes.CDLL(None).strlen(None)

        go = threading.Event()
        thread = threading.Thread(target=fault, daemon=True)

        def test_a():
            thread.start()
            atexit.register(let_the_thread_fault)
            atexit.register(stop_supervisor)  # runs first
    """)
    running = project.start()
    child = running.wait_ready()
    wait_until(lambda: not is_running(child))
    running.process.send_signal(signal.SIGCONT)
    result = running.finish()
    assert result.ending == ("teardown-failure", 139)
    assert blamed(result.finding) == ("test_a", "observed")


# Mechanisms and last words


def test_a_callback_into_the_dead_interpreter(project):
    project.suite("""
        hook = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(lambda status, arg: None)
        def test_a(): ctypes.CDLL(None).on_exit(hook, None)
    """)
    crash = project.run().finding
    assert crash["mechanism"] == "callback-into-dead-interpreter"
    assert crash["culprit"] is None


def test_the_buffered_stream_lock(project):
    """A daemon thread holds a stream's lock when Python's shutdown needs it."""
    project.suite("""
        import io
        entered = threading.Event()
        class Stuck(io.RawIOBase):
            def writable(self):
                return True
            def write(self, data):
                entered.set()
                forever()
        stream = io.BufferedWriter(Stuck())

        class Late:
            def __del__(self, flush=stream.flush): flush()
        sys.late = Late()

        def test_a():
            stream.write(b"x")
            threading.Thread(target=stream.flush, daemon=True).start()
            entered.wait()
    """)
    with open(project.scratch / "log", "wb") as log:
        crash = project.run(stderr=log).finding
    assert crash["mechanism"] == "buffered-stream-lock"
    assert blamed(crash) == ("test_a", "suspected")
    assert "Fatal Python error: _enter_buffered_busy" in crash["detail"]


@pytest.mark.parametrize(
    "body", ["library.free_twice()", "atexit.register(library.free_twice)"], ids=["test", "exit"]
)
def test_last_words_survive_capture_and_pipes(project, library, body):
    project.suite(f"""
        library = ctypes.CDLL({str(library)!r})
        def test_a(): {body}
    """)
    assert "double free" in project.run().finding["detail"]


def test_last_words_from_a_log_file(project, library):
    arm(project, library, native.TERMINATE)
    with open(project.scratch / "log", "wb") as log:
        crash = project.run(stderr=log).finding
    assert "link is still open" in crash["detail"]


# What is no crash


def test_a_program_that_handles_sigsegv_itself_is_left_to_it(project):
    project.suite("""
        def test_a():
            signal.signal(signal.SIGSEGV, lambda *_: None)
            atexit.register(signal.raise_signal, signal.SIGSEGV)
    """)
    assert project.run("-p", "no:faulthandler").ending == ("passed", 0)


def test_threads_signals_and_children_at_exit_are_no_crash(project):
    project.suite("""
        def busy():
            signal.signal(signal.SIGUSR1, lambda *_: print("got it"))
            signal.raise_signal(signal.SIGUSR1)
            subprocess.run("kill -SEGV $$", shell=True)

        @pytest.fixture(scope="session")
        def late_threads():
            yield
            for _ in range(50):
                thread = threading.Thread(target=int)
                thread.start()
                thread.join()

        def test_a(late_threads):
            atexit.register(busy)
    """)
    result = project.run()
    assert result.ending == ("passed", 0)
    assert result.findings == []
    assert "got it" in result.out


def test_a_forked_childs_crash_is_not_ours(project):
    project.suite("""
        def test_a():
            if os.fork() == 0:
                segfault()
            os.wait()
    """)
    result = project.run()
    assert result.ending == ("passed", 0)
    assert "Fatal Python error" in result.err


@pytest.mark.parametrize(
    ("body", "verdict", "status"), [("pass", "passed", 0), ("leak()", "teardown-failure", 23)]
)
def test_leaksanitizer_works_although_it_needs_ptrace_too(project, body, verdict, status):
    runtime = subprocess.getoutput("gcc -print-file-name=liblsan.so 2>/dev/null")
    if not runtime.startswith("/"):
        pytest.skip("needs gcc's liblsan")
    project.suite(f"""
        def leak():
            malloc = ctypes.CDLL(None).malloc
            malloc.restype = None
            for _ in range(20):
                malloc(4321)
        def test_a(): {body}
    """)
    env = {"LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc"}
    if project.run(way=(), env=env).status != status:
        pytest.skip("this interpreter has leaks of its own")
    assert project.run(env=env).ending == (verdict, status)
