"""How sure the culprit is: a test is `observed` only if no other test could have done it."""

import pytest
from harness import NO_NATIVE_STACKS, SHORT_EXIT_LIMIT, blamed
from suites import after_freeing_memory

# Crashes in a test or a fixture

#: Code that crashes because of what `test_frees` did, and the name that it is suspected under.
VICTIMS_OF_FREED_MEMORY = {
    "helper": ("def test_reads(): read()", "test_reads"),
    "own-line": ("def test_reads(): ctypes.string_at(pointer.value, 8)", "test_reads"),
    "condition": (
        """
        def test_reads():
            if buffer.closed:
                segfault()
        """,
        "test_reads",
    ),
    "early-return": (
        """
        def test_reads():
            if not buffer.closed:
                return
            os.abort()
        """,
        "test_reads",
    ),
    "unittest": (
        """
        import unittest
        class Case(unittest.TestCase):
            def test_reads(self): read()
        """,
        "Case::test_reads",
    ),
    "setup": (
        """
        @pytest.fixture
        def data(): read()
        def test_reads(data): pass
        """,
        "data",
    ),
    "teardown": (
        """
        @pytest.fixture(scope="session", autouse=True)
        def data():
            yield
            read()
        """,
        "data",
    ),
}


@pytest.mark.parametrize(
    ("source", "suspect"), VICTIMS_OF_FREED_MEMORY.values(), ids=VICTIMS_OF_FREED_MEMORY
)
def test_code_that_crashes_after_another_test_is_only_suspected(project, source, suspect):
    project.suite(after_freeing_memory(source))
    result = project.run(NO_NATIVE_STACKS)
    assert blamed(result.finding) == (suspect, "suspected")


@pytest.mark.parametrize("crash", ["os.abort()", "ctypes.string_at(0)", "segfault()"])
def test_a_test_that_would_crash_in_any_process_is_observed(project, crash):
    source = f"""
        @pytest.mark.parametrize("n", [1])
        def test_crashes(n): {crash}
    """
    project.suite(after_freeing_memory(source))
    result = project.run(NO_NATIVE_STACKS)
    assert blamed(result.finding) == ("test_crashes[1]", "observed")


def test_a_crash_in_the_first_test_of_a_process_is_observed(project):
    source = """
        def test_both():
            buffer.close()
            read()
    """
    project.suite(after_freeing_memory(source))
    result = project.run("-k", "both", NO_NATIVE_STACKS)
    assert blamed(result.finding) == ("test_both", "observed")


def test_a_crash_in_a_session_fixtures_setup_is_not_its_first_users(project):
    project.suite("""
        @pytest.fixture(scope="session", autouse=True)
        def engine(): segfault()
        def test_innocent(): pass
    """)
    assert blamed(project.run().finding) == ("engine", "observed")


def test_a_crash_in_a_finalizer_of_the_session_is_not_the_last_tests(project):
    project.suite("""
        def test_guilty(request): request.session.addfinalizer(segfault)
        def test_innocent(): pass
    """)
    assert blamed(project.run().finding) is None


def test_a_leaked_threads_crash_is_not_put_on_the_running_test(project):
    project.suite("""
        go = threading.Event()
        def crash_later():
            go.wait()
            segfault()
        def test_leaks():
            threading.Thread(target=crash_later).start()
        def test_innocent():
            go.set()
            forever()
    """)
    assert blamed(project.run().finding) == ("test_leaks", "observed")


IDLE_THREAD = """
    def poll(): time.sleep(600)
    def test_leaks(): threading.Thread(target=poll, daemon=True).start()
"""
CRASHES_OF_ANOTHER_FILE = {
    "in a test": "def test_reads(): ctypes.string_at(int('8'))",
    "at exit": """
        class Handle:
            def __del__(self, read=ctypes.string_at): read(8)
        handles = []
        def test_opens(): handles.append(Handle())
    """,
}


@pytest.mark.parametrize("crash", CRASHES_OF_ANOTHER_FILE.values(), ids=CRASHES_OF_ANOTHER_FILE)
def test_a_leaked_thread_is_not_suspected_of_a_crash_in_other_code(project, crash):
    project.suite(IDLE_THREAD, "test_a.py")
    project.suite(crash, "test_b.py")
    culprit = project.run().finding_of_kind("crash")["culprit"]
    assert "test_leaks" not in str(culprit)


def test_a_suspect_is_cleared_by_a_crash_that_comes_back_without_it(project):
    project.suite(IDLE_THREAD + "    def test_reads(): ctypes.string_at(int('8'))")
    result = project.cli("run", "--", NO_NATIVE_STACKS)
    assert result.finding_of_kind("crash")["culprit"]["nodeid"] == "test_it.py::test_reads"


def test_a_crash_in_the_collector_has_the_running_test_only_as_its_victim(project):
    project.suite("""
        import gc
        class Bomb:
            def __del__(self): segfault()
        def test_arms():
            gc.disable()
            bomb = Bomb()
            bomb.cycle = bomb
        def test_innocent():
            gc.collect()
    """)
    crash = project.run().finding
    assert crash["culprit"] is None
    assert crash["victim"] == "test_it.py::test_innocent"


def test_the_running_test_is_only_the_victim_of_an_earlier_tests_child(project):
    project.suite("""
        def test_a():
            global child
            script = "read x; kill -ABRT $PPID"
            child = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE)
        def test_b():
            child.stdin.close()
            forever()
    """)
    result = project.run(NO_NATIVE_STACKS)
    assert blamed(result.finding) == ("test_a", "suspected")
    assert result.finding["victim"] == "test_it.py::test_b"
    assert "suspect: test_it.py::test_a" in result.said


# Crashes at exit


@pytest.mark.parametrize(
    ("handler", "basis"),
    [
        ("read", "suspected"),
        ("ctypes.string_at, pointer, 8", "suspected"),
        ("ctypes.string_at, 0", "observed"),
        ("os.abort", "observed"),
        ("segfault", "observed"),
        ("lambda: segfault()", "observed"),
    ],
)
def test_an_exit_handler_may_crash_on_what_another_test_freed(project, handler, basis):
    project.suite(after_freeing_memory(f"def test_registers(): atexit.register({handler})"))
    assert blamed(project.run().finding) == ("test_registers", basis)


def test_the_first_user_of_a_singleton_is_only_suspected(project):
    project.suite("""
        import functools
        @functools.cache
        def state():
            made = {}
            def close():
                if made:
                    segfault()
            atexit.register(close)
            return made
        def test_first(): state()
        def test_guilty(): state()["bad"] = True
    """)
    result = project.run(NO_NATIVE_STACKS)
    assert blamed(result.finding) == ("test_first", "suspected")


def test_a_shared_helpers_atexit_handler_only_suspects_its_first_user(project):
    project.suite("def connect(): atexit.register(segfault)", "client.py")
    project.suite("""
        import client
        def test_a(): client.connect()
    """)
    assert blamed(project.run().finding) == ("test_a", "suspected")


def test_the_only_test_that_uses_the_library_is_suspected(project):
    source = """
        import ctypes
        HOOK = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(lambda *_: None)
        def arm(): ctypes.CDLL(None).on_exit(HOOK, None)
        def test_a(): pass
        def test_b(): arm()
    """
    project.write("test_it.py", source)  # without the kit, which uses ctypes too
    assert blamed(project.run().finding) == ("test_b", "suspected")


# Waits


def test_a_fixture_that_waits_for_what_a_test_left_locked_is_only_suspected(project):
    project.suite("""
        lock = threading.Lock()
        @pytest.fixture
        def database():
            yield
            lock.acquire()
        def test_locks(): lock.acquire()
        def test_uses(database): pass
    """)
    hang = project.run("--sentinel-teardown-timeout=1", NO_NATIVE_STACKS).finding
    assert blamed(hang) == ("database", "suspected")
    assert hang["command"] == "teardown-sentinel bisect"


@pytest.mark.parametrize("work", ["with lock: pass", "lock.acquire()"])
@pytest.mark.parametrize("start", ["threading.Thread(target=work).start()", "pool.submit(work)"])
def test_a_thread_that_waits_for_what_a_test_left_locked_is_only_suspected(project, start, work):
    project.suite(f"""
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor()
        lock = threading.Lock()
        def work():
            {work}
        def test_locks(): lock.acquire()
        def test_starts(): {start}
    """)
    hang = project.run(SHORT_EXIT_LIMIT, NO_NATIVE_STACKS).finding
    assert hang["kind"] == "hang"
    assert blamed(hang) == ("test_starts", "suspected")
    assert "another test may have left locked" in hang["culprit"]["reason"]


def test_an_imports_exit_handler_that_waits_is_only_suspected(project):
    project.suite("""
        lock = threading.Lock()
        atexit.register(lock.acquire)
        def test_locks(): lock.acquire()
    """)
    hang = project.run(SHORT_EXIT_LIMIT, NO_NATIVE_STACKS).finding
    assert blamed(hang) == (None, "suspected")
    assert hang["culprit"]["location"] == project.line_of("atexit.register")


# Exits and signals


@pytest.mark.parametrize(
    ("death", "suspect"),
    [("os._exit(3)", None), ("os.kill(os.getpid(), signal.SIGTERM)", "test_collects")],
    ids=["exit", "signal"],
)
def test_a_death_in_an_earlier_tests_finalizer_is_only_suspected(project, death, suspect):
    project.suite(f"""
        import gc
        class Client:
            def __del__(self): {death}
        def test_leaves_garbage():
            gc.disable()
            client = Client()
            client.itself = client
        def test_collects():
            gc.collect()
    """)
    finding = project.run(NO_NATIVE_STACKS).finding
    assert blamed(finding) == (suspect, "suspected")
    assert finding["culprit"]["location"] == project.line_of(death)


def test_an_exit_from_another_thread_names_its_starter_and_not_the_running_test(project):
    project.suite("""
        go = threading.Event()
        def exit_later():
            go.wait()
            os._exit(3)
        def test_a():
            threading.Thread(target=exit_later).start()
        def test_innocent():
            go.set()
            forever()
    """)
    result = project.run()
    assert result.ending == ("aborted", 3)
    assert blamed(result.finding) == ("test_a", "observed")
    assert result.finding["culprit"]["location"] == project.line_of("os._exit")


def test_an_exit_from_an_earlier_tests_signal_handler_names_only_its_line(project):
    project.suite("""
        def test_guilty(): signal.signal(signal.SIGUSR1, lambda *_: os._exit(3))
        def test_innocent(): signal.raise_signal(signal.SIGUSR1)
    """)
    finding = project.run().finding
    assert blamed(finding) == (None, "suspected")
    assert finding["culprit"]["location"] == project.line_of("os._exit")


def test_an_exit_from_an_earlier_tests_alarm_is_put_on_that_test(project):
    """The alarm repeats, so it finds the second test however long that takes to begin."""
    project.suite("""
        waiting = False
        def on_alarm(*_):
            if waiting:
                os._exit(3)
        def test_arms():
            signal.signal(signal.SIGALRM, on_alarm)
            signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
        def test_waits():
            global waiting
            waiting = True
            forever()
    """)
    result = project.run(NO_NATIVE_STACKS)
    assert blamed(result.finding) == ("test_arms", "suspected")


def test_an_alarm_that_was_not_due_is_not_blamed(project):
    project.suite("""
        def test_a():
            signal.alarm(3600)
        def test_b():
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            forever()
    """)
    death = project.run().finding
    assert death["kind"] == "killed"
    assert death["culprit"] is None


# Whose code it is


@pytest.mark.parametrize("folder", ["pytest", "site-packages"])
def test_a_folders_name_does_not_make_its_code_a_librarys(project, folder):
    source = """
        def free(): os.abort()
        def test_a(): free()
    """
    project.suite(source, f"{folder}/unit/test_it.py")
    crash = project.run(NO_NATIVE_STACKS).finding
    assert f"free ({folder}/unit/test_it.py:2)" in crash["summary"]
