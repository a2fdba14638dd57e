"""Stacks, signatures and suspects for crashes."""

import shutil
import signal
import subprocess

import native
import pytest
from harness import XDIST, blamed, both_ways, is_running, wait_until

from pytest_teardown_sentinel.analysis import threads
from pytest_teardown_sentinel.journal.events import Start
from pytest_teardown_sentinel.journal.process_facts import ProcessFacts
from pytest_teardown_sentinel.supervisor.dumps import parse_faulthandler

SUITE = """
    def test_before(): pass
    def test_arms(): ctypes.CDLL({library!r}).arm({mode})
    def test_after(): pass
"""


def arm(project, library, mode):
    project.suite(SUITE.format(library=str(library), mode=mode))


def functions(finding, kind):
    stacks = [stack for stack in finding["stacks"] if stack["focus"] and stack["kind"] == kind]
    return " ".join(frame["function"] for stack in stacks for frame in stack["frames"])


def break_pystack(project):
    (project.scratch / "pystack.py").write_text("raise ImportError")


@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_a_static_destructor(project, library, args):
    arm(project, library, native.CRASH)
    result = project.run(*args)
    crash = result.finding
    assert crash["summary"].startswith("SIGSEGV in Link::close() (liblink.so)")
    assert (crash["phase"], crash["mechanism"]) == ("native-exit", "static-destructor")
    assert blamed(crash) == ("test_arms", "suspected")
    assert crash["command"] == "teardown-sentinel bisect"
    assert "Link::close" in result.failure().text
    assert "__libc_start_main" in functions(crash, "native")
    assert "__libc_start_main" not in result.out
    assert len(result.out.partition("teardown-sentinel:")[2].splitlines()) < 25


def test_the_distribution_that_ships_the_library_is_named(project, library):
    site = project.scratch / "site-packages"
    (site / "fastlink-1.2.dist-info").mkdir(parents=True)
    (site / "fastlink-1.2.dist-info/RECORD").write_text("liblink.so,,\n")
    arm(project, shutil.copy(library, site), native.CRASH)
    assert "(liblink.so, from fastlink 1.2)" in project.run().finding["summary"]


def test_signatures(project, library):
    signatures = []
    moved = shutil.copy(library, project.scratch)
    for path, mode, args in [
        (library, 1, ()),
        (moved, 1, XDIST),
        (library, native.OTHER_CRASH, ()),
    ]:
        arm(project, path, mode)
        signatures.append(project.run(*args).finding["signature"])
    assert signatures[0] == signatures[1] != signatures[2]


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_gdb_stands_in_for_pystack(project, library):
    arm(project, library, native.CRASH)
    with_pystack = project.run().finding
    break_pystack(project)
    with_gdb = project.run().finding
    for field in ("summary", "signature", "mechanism"):
        assert with_gdb[field] == with_pystack[field]


@both_ways
def test_python_stacks_need_no_tool(project, way):
    project.suite("def close(): segfault()\ndef test_a(): atexit.register(close)")
    result = project.run("--sentinel-native-stacks=off", way=way)
    assert result.ending == ("teardown-failure", -signal.SIGSEGV)
    assert "close" in functions(result.finding, "python")
    assert not functions(result.finding, "native")
    assert blamed(result.finding) == ("test_a", "observed")
    assert "For native stacks" in result.out


def test_refused_ptrace_keeps_the_verdict(project):
    project.suite("""
        def test_a():
            ready()
            while "TracerPid:\\t0" in pathlib.Path("/proc/self/status").read_text(): pass
            atexit.register(segfault)
    """)
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    running = project.start()
    project.launch("strace", "-o", "/dev/null", "-e", "trace=none", "-p", running.wait_ready())
    result = running.finish()
    assert result.ending == ("teardown-failure", -signal.SIGSEGV)
    assert "segfault" in functions(result.finding, "python")
    assert "ptrace was refused" in result.out


@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_a_crash_mid_test_has_every_threads_stack(project, args):
    project.suite("""
        @pytest.fixture(scope="session")
        def server(): threading.Thread(target=forever, daemon=True, name="server").start()
        def test_a(server): segfault()
    """)
    result = project.run(*args)
    assert blamed(result.finding) == ("test_a", "observed")
    assert result.finding["culprit"]["location"] == project.line_of("segfault")
    assert "server" in [stack["thread"] for stack in result.finding["stacks"]]
    assert result.err.count("Fatal Python error: Segmentation fault") == 1


def test_a_leaked_threads_crash_is_not_put_on_the_running_test(project):
    project.suite("""
        go = threading.Event()
        def test_leaks(): threading.Thread(target=lambda: (go.wait(), segfault())).start()
        def test_innocent(): go.set(); forever()
    """)
    assert blamed(project.run().finding) == ("test_leaks", "observed")


def test_a_crash_in_the_collector_has_the_running_test_only_as_its_victim(project):
    project.suite("""
        import gc
        class Bomb:
            def __del__(self): segfault()
        def test_arms(): gc.disable(); bomb = Bomb(); bomb.cycle = bomb
        def test_innocent(): gc.collect()
    """)
    crash = project.run().finding
    assert (crash["culprit"], bool(crash["victim"])) == (None, True)


def test_a_shared_helpers_atexit_handler_only_suspects_its_first_user(project):
    project.write("client.py", "from kit import *\ndef connect(): atexit.register(segfault)")
    project.suite("import client\ndef test_a(): client.connect()")
    assert blamed(project.run().finding) == ("test_a", "suspected")


def test_a_callback_into_the_dead_interpreter(project):
    project.suite("""
        hook = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(lambda status, arg: None)
        def test_a(): ctypes.CDLL(None).on_exit(hook, None)
    """)
    crash = project.run().finding
    assert (crash["mechanism"], crash["culprit"]) == ("callback-into-dead-interpreter", None)


def test_the_buffered_stream_lock(project):
    project.suite("""
        import io
        entered = threading.Event()
        class Stuck(io.RawIOBase):
            def writable(self): return True
            def write(self, data): entered.set(); forever()
        stream = io.BufferedWriter(Stuck())
        def test_a():
            stream.write(b"x")
            threading.Thread(target=stream.flush, daemon=True).start()
            entered.wait()
        class Late:
            def __del__(self, flush=stream.flush): flush()
        sys.late = Late()
    """)
    with open(project.scratch / "log", "wb") as log:
        crash = project.run(stderr=log).finding
    assert (crash["mechanism"], blamed(crash)[0]) == ("buffered-stream-lock", "test_a")
    assert "Fatal Python error: _enter_buffered_busy" in crash["detail"]


@pytest.mark.parametrize("when", ["library.free_twice()", "atexit.register(library.free_twice)"])
def test_last_words_survive_capture_and_pipes(project, library, when):
    project.suite(f"library = ctypes.CDLL({str(library)!r})\ndef test_a(): {when}")
    assert "double free" in project.run().finding["detail"]


def test_last_words_from_a_log_file(project, library):
    arm(project, library, native.TERMINATE)
    with open(project.scratch / "log", "wb") as log:
        assert "link is still open" in project.run(stderr=log).finding["detail"]


def test_threads_that_start_during_the_crash(project, library):
    arm(project, library, native.CRASH_AMID_NEW_THREADS)
    result = project.run()
    assert result.status == -signal.SIGSEGV
    assert "Link::close" in functions(result.finding, "native")


def test_a_fault_counts_even_if_the_process_exits_while_it_is_held(project):
    """The supervisor is stopped until after the exit, so waitpid never shows it the fault."""
    project.suite("""
        def state(path): return pathlib.Path(path, "stat").read_text().rpartition(")")[2].split()[0]
        def at_exit():
            import faulthandler
            faulthandler.disable()
            go.set()
            while state(f"/proc/self/task/{thread.native_id}") != "t": pass
        def stop_supervisor():
            os.kill(os.getppid(), signal.SIGSTOP)
            while state(f"/proc/{os.getppid()}") != "T": pass
            ready()
        go = threading.Event()
        def fault(): go.wait(); ctypes.CDLL(None).strlen(None)
        thread = threading.Thread(target=fault, daemon=True)
        def test_a():
            thread.start()
            atexit.register(at_exit)
            atexit.register(stop_supervisor)
    """)
    running = project.start()
    child = running.wait_ready()
    wait_until(lambda: not is_running(child))
    running.process.send_signal(signal.SIGCONT)
    result = running.finish()
    assert result.ending == ("teardown-failure", 139)
    assert blamed(result.finding) == ("test_a", "observed")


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
        def late():
            yield
            for _ in range(50): thread = threading.Thread(target=int); thread.start(); thread.join()
        def test_a(late): atexit.register(busy)
    """)
    result = project.run()
    assert (result.ending, result.findings) == (("passed", 0), [])
    assert "got it" in result.out


def test_a_forked_childs_crash_is_not_ours(project):
    project.suite("def test_a():\n    os.fork() or segfault()\n    os.wait()")
    result = project.run()
    assert result.ending == ("passed", 0)
    assert "Fatal Python error" in result.err


def test_atexit_acts_as_before(project):
    project.suite("""
        def test_a():
            assert atexit.register(segfault) is segfault
            atexit.unregister(segfault)
            atexit.register(print, "bye", end="!")
            with pytest.raises(TypeError): atexit.register(None)
    """)
    result = project.run()
    assert (result.ending, "bye!" in result.out) == (("passed", 0), True)


@pytest.mark.parametrize(
    ("body", "ending"), [("pass", ("passed", 0)), ("leak()", ("teardown-failure", 23))]
)
def test_leaksanitizer(project, body, ending):
    runtime = shutil.which("gcc") and subprocess.getoutput("gcc -print-file-name=liblsan.so")
    if not runtime or "/" not in runtime:
        pytest.skip("needs gcc's liblsan")
    project.suite(f"""
        def leak():
            malloc = ctypes.CDLL(None).malloc
            malloc.restype = None
            for _ in range(20): malloc(4321)
        def test_a(): {body}
    """)
    env = {"LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc"}
    if project.run(way=(), env=env).status != ending[1]:
        pytest.skip("this interpreter has leaks of its own")
    assert project.run(env=env).ending == ending


def test_a_replaced_stream_is_traced_to_its_test(project):
    project.suite("""
        class Stream:
            def write(self, text): pass
        def test_a(): sys.stderr = Stream()
        def test_b(): pass
    """)
    assert blamed(project.run("-s").finding) == ("test_a", "suspected")


@pytest.mark.parametrize(
    "source",
    [
        "@pytest.fixture(scope='session', autouse=True)\ndef engine(): segfault()\n"
        "def test_innocent(): pass",
        "def test_guilty(request): request.session.addfinalizer(segfault)\n"
        "def test_innocent(): pass",
        "def test_guilty(): signal.signal(signal.SIGUSR1, lambda *_: os._exit(3))\n"
        "def test_innocent(): signal.raise_signal(signal.SIGUSR1)",
        "import shared\ndef test_innocent(): shared.call(int)\n"
        "def test_guilty(): shared.call(segfault)",
    ],
    ids=["fixture's setup", "finalizer", "signal handler", "shared worker"],
)
def test_an_innocent_test_is_at_most_suspected(project, source):
    project.suite(
        """
        import functools, queue
        @functools.cache
        def worker():
            jobs = queue.Queue()
            def serve():
                while True: jobs.get()(); jobs.task_done()
            threading.Thread(target=serve, daemon=True).start()
            return jobs
        def call(job): worker().put(job); worker().join()
        """,
        "shared.py",
    )
    project.suite(source)
    assert blamed(project.run().finding) != ("test_innocent", "observed")


def test_a_dump_that_names_no_thread_as_without_the_gil():
    process = ProcessFacts("main", start=Start(7, 1, True))
    dump = 'Stack (most recent call first):\n  File "a.py", line 1 in __del__\n'
    (unknown,) = threads.merge_dumps(process, parse_faulthandler(dump))
    dump += '  File "/lib/_pytest/main.py", line 2 in _main\n'
    (main,) = threads.merge_dumps(process, parse_faulthandler(dump))
    assert [threads.is_main(process, one) for one in (unknown, main)] == [False, True]
    assert main.collecting
