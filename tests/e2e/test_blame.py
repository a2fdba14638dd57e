"""No innocent test is named, every printed command works, and a healthy run stays as it was."""

import json
import shutil
import subprocess
import textwrap

import pytest
from harness import ON, blamed, paste

WORKER = """
import queue
jobs = queue.{}()
def serve():
    while threading.main_thread().is_alive() or not jobs.empty():
        try: jobs.get(timeout=0.05)()
        except queue.Empty: pass
def test_starts(): threading.Thread(target=serve).start()
def test_hands_over(): jobs.put(forever)
def test_last(): pass
"""


@pytest.mark.parametrize(
    ("kind", "culprit"),
    [("Queue", ("test_hands_over", "observed")), ("SimpleQueue", ("test_starts", "suspected"))],
)
def test_work_is_followed_to_the_test_that_handed_it_over(project, kind, culprit):
    project.suite(WORKER.format(kind))
    assert blamed(project.run("--sentinel-exit-timeout=2").finding) == culprit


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
    result = project.run("--sentinel-native-stacks=off")
    assert (result.finding["victim"], blamed(result.finding)) == (
        "test_it.py::test_b",
        ("test_a", "suspected"),
    )
    assert "victim: test_it.py::test_b" in result.said


def test_the_next_command_repeats_the_crash_and_overwrites_nothing(project):
    project.ini("addopts = --junitxml=out.xml")
    project.conftest("def pytest_addoption(parser): parser.addoption('--backend')")
    project.suite("def test_a(): os.environ['ARMED'] = '1'", "test_a.py")
    project.suite("""
        def test_b(pytestconfig):
            if pytestconfig.option.backend == "test_a.py" and "ARMED" in os.environ: segfault()
    """)
    command = project.run("--backend", "test_a.py", "--log-file", "log").finding["command"]
    kept = [project.path / name for name in ("out.xml", "log", "sentinel-reports/report.json")]
    before = [path.stat().st_mtime_ns for path in kept]
    assert paste(project, command).status in (139, -11)
    assert [path.stat().st_mtime_ns for path in kept] == before


def test_a_trial_does_not_see_the_files_of_the_one_before(project):
    project.write("settings.txt", "good")
    project.conftest("""
        def pytest_unconfigure():
            if pathlib.Path("settings.txt").read_text() != "good": atexit.register(os._exit, 9)
    """)
    project.suite("def test_a(): pass\ndef test_b(): pathlib.Path('settings.txt').write_text('')")
    project.run()
    project.write("settings.txt", "good")
    result = project.cli("bisect", "--json", env={"TMPDIR": str(project.scratch)})
    assert json.loads(result.out)["tests"] == ["test_it.py::test_b"]
    assert (project.path / "settings.txt").read_text() == "good"


@pytest.mark.parametrize("folder", ["pytest", "site-packages"])
def test_a_folders_name_does_not_make_its_code_a_librarys(project, folder):
    project.suite("def free(): os.abort()\ndef test_a(): free()", f"{folder}/unit/test_it.py")
    summary = project.run("--sentinel-native-stacks=off").finding["summary"]
    assert f"free ({folder}/unit/test_it.py:2)" in summary


def test_a_library_that_wraps_thread_start_owns_no_thread(project):
    (project.scratch / "tracing.py").write_text(
        "import threading\nstart = threading.Thread.start\n"
        "threading.Thread.start = lambda thread: start(thread)\n"
    )
    project.suite("""
        import concurrent.futures, tracing
        pool = concurrent.futures.ThreadPoolExecutor()
        def test_a(): pool.submit(int).result()
    """)
    result = project.run("--threadleak")
    assert (result.ending, result.findings) == (("passed", 0), [])


def test_a_fault_in_the_probe_is_reported_and_the_gate_stays_on(project):
    project.conftest("def pytest_sentinel_resources(): raise OSError('no driver')")
    project.suite("def test_a(): threading.Thread(target=forever, daemon=True).start()")
    result = project.run("--threadleak")
    assert (result.status, "internal error" in result.said) == (1, True)


def test_an_expected_failure_is_not_called_skipped(project):
    project.suite("@pytest.mark.xfail\ndef test_a(): assert False")
    assert project.run().ending == ("passed", 0)
    assert "(1 xfailed;" in (project.reports / "summary.md").read_text()


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="it has no [tool.pytest]")
def test_a_toml_number(project):
    (project.path / "pytest.ini").unlink()
    project.write("pyproject.toml", "[tool.pytest]\nsentinel_exit_code = 9\n")
    project.suite("def test_a(): atexit.register(os.abort)")
    assert project.run().status == 9


def test_a_script_that_calls_pytest_runs_once_and_keeps_its_status(project):
    project.suite("def test_a(): pass")
    project.write(
        "script.py",
        f"""
        import runpy, sys
        print("read", sys.stdin.read())
        sys.argv[1:] = ["-p", "colorsys", *{ON!r}]
        try: runpy.run_module("pytest", run_name="__main__")
        except SystemExit: sys.exit(42)
        """,
    )
    result = project.python("script.py")
    assert (result.ending, result.out.count("read")) == (("passed", 42), 1)


def test_the_first_user_of_a_singleton_is_only_suspected(project):
    project.suite("""
        import functools
        @functools.cache
        def state():
            made = {}
            atexit.register(lambda: made and segfault())
            return made
        def test_first(): state()
        def test_guilty(): state()["bad"] = True
    """)
    assert blamed(project.run("--sentinel-native-stacks=off").finding)[1] == "suspected"


# Crashes on memory, and waits

FREED = """
import mmap, unittest
buffer = mmap.mmap(-1, 2**26)
pointer = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(buffer)))
def read(): return ctypes.string_at(pointer, 8)
def test_frees(): buffer.close()
"""
NO_TOOLS = "--sentinel-native-stacks=off"


@pytest.mark.parametrize(
    ("source", "suspect"),
    [
        ("def test_reads(): read()", "test_reads"),
        ("def test_reads(): ctypes.string_at(pointer.value, 8)", "test_reads"),
        ("def test_reads():\n    if buffer.closed: segfault()", "test_reads"),
        ("def test_reads():\n    if not buffer.closed: return\n    os.abort()", "test_reads"),
        ("class T(unittest.TestCase):\n    def test_reads(self): read()", "T::test_reads"),
        ("@pytest.fixture\ndef data(): read()\ndef test_reads(data): pass", "data"),
        ("@pytest.fixture(scope='session', autouse=True)\ndef data(): yield; read()", "data"),
    ],
    ids=["helper", "own-line", "condition", "early-return", "unittest", "setup", "teardown"],
)
def test_code_that_crashes_after_another_test_is_only_suspected(project, source, suspect):
    project.suite(FREED + source)
    assert blamed(project.run(NO_TOOLS).finding) == (suspect, "suspected")


def test_a_workers_crash_on_freed_memory_leads_to_the_test_that_freed_it(project):
    project.suite(FREED + "def test_reads(): read()")
    crash = project.run("-p", "xdist", "-n1", NO_TOOLS).finding
    assert crash["victim"] == "test_it.py::test_reads"
    assert blamed(crash) == ("test_reads", "suspected")
    assert paste(project, crash["command"]).status in (139, -11)
    assert "teardown-sentinel bisect" in crash["advice"]
    answer = json.loads(project.cli("bisect", "--json").out)
    assert "test_it.py::test_frees" in answer["tests"]


def test_a_job_that_crashes_on_freed_memory_is_only_suspected(project):
    project.suite(
        FREED
        + textwrap.dedent("""
        import queue
        jobs = queue.Queue()
        def serve(): jobs.get()()
        def test_starts(): threading.Thread(target=serve, daemon=True).start()
        def test_reads(): jobs.put(read); forever()
        """)
    )
    assert blamed(project.run(NO_TOOLS).finding) == ("test_reads", "suspected")


@pytest.mark.parametrize("crash", ["os.abort()", "ctypes.string_at(0)", "segfault()"])
def test_a_test_that_would_crash_in_any_process_is_observed(project, crash):
    project.suite(FREED + f"@pytest.mark.parametrize('n', [1])\ndef test_crashes(n): {crash}")
    assert blamed(project.run(NO_TOOLS).finding) == ("test_crashes[1]", "observed")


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
    project.suite(FREED + f"def test_registers(): atexit.register({handler})")
    assert blamed(project.run().finding) == ("test_registers", basis)


def test_a_crash_in_the_first_test_of_a_process_is_observed(project):
    project.suite(FREED + "def test_both(): buffer.close(); read()")
    crash = project.run("-k", "both", NO_TOOLS).finding
    assert blamed(crash) == ("test_both", "observed")


def test_a_fixture_that_waits_for_what_a_test_left_locked_is_only_suspected(project):
    project.suite("""
        lock = threading.Lock()
        @pytest.fixture
        def database(): yield; lock.acquire()
        def test_locks(): lock.acquire()
        def test_uses(database): pass
    """)
    hang = project.run("--sentinel-teardown-timeout=1", NO_TOOLS).finding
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
    hang = project.run("--sentinel-exit-timeout=1", NO_TOOLS).report["findings"][0]
    assert (hang["kind"], *blamed(hang)) == ("hang", "test_starts", "suspected")
    assert "another test may have left locked" in hang["culprit"]["reason"]


def test_an_imports_exit_handler_that_waits_is_only_suspected(project):
    project.suite("""
        lock = threading.Lock()
        atexit.register(lock.acquire)
        def test_locks(): lock.acquire()
    """)
    hang = project.run("--sentinel-exit-timeout=1", NO_TOOLS).finding
    assert hang["culprit"]["basis"] == "suspected"


@pytest.mark.parametrize("death", ["os._exit(3)", "os.kill(os.getpid(), signal.SIGTERM)"])
def test_a_death_in_an_earlier_tests_finalizer_is_not_the_running_tests(project, death):
    project.suite(f"""
        import gc
        class Client:
            def __del__(self): {death}
        def test_leaves_garbage(): gc.disable(); client = Client(); client.itself = client
        def test_collects(): gc.collect()
    """)
    assert project.run(NO_TOOLS).finding["culprit"]["basis"] == "suspected"


def test_an_exit_from_an_earlier_tests_alarm_is_put_on_that_test(project):
    project.suite("""
        def test_arms():
            signal.signal(signal.SIGALRM, lambda *_: os._exit(3))
            signal.alarm(1)
        def test_waits(): forever()
    """)
    assert blamed(project.run(NO_TOOLS).finding) == ("test_arms", "suspected")


def test_state_that_a_leaked_thread_may_have_changed_is_only_suspected(project):
    project.suite("""
        go, done = threading.Event(), threading.Event()
        def wander(): go.wait(); os.chdir(os.environ["SCRATCH"]); done.set(); forever()
        def test_leaks(): threading.Thread(target=wander, daemon=True).start()
        def test_innocent(): go.set(); done.wait()
    """)
    findings = project.run().report["findings"]
    (state,) = [finding for finding in findings if finding["kind"] == "state-leak"]
    assert blamed(state) == ("test_innocent", "suspected")


# Shared workers

JOBS = """
import multiprocessing, multiprocessing.managers, concurrent.futures, functools
def orphan(): subprocess.run("sleep 987 >/dev/null 2>&1 &", shell=True)
def child(): kept.append(subprocess.Popen(["sleep", "987"], stdout=-3, stderr=-3))
def nothing(): pass
kept = []

def in_process(method, job):
    process = multiprocessing.get_context(method).Process(target=job)
    process.start()
    process.join()

@functools.cache
def executor(method):
    return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method))
def in_executor(method, job): executor(method).submit(job).result()

@functools.cache
def pool(method): return multiprocessing.get_context(method).Pool(1)
def in_pool(method, job): pool(method).apply(job)

class Runner:
    def run(self, job): job()
class Manager(multiprocessing.managers.BaseManager): pass
Manager.register("Runner", Runner)
@functools.cache
def runner(method):
    manager = Manager(ctx=multiprocessing.get_context(method))
    manager.start()
    return manager.Runner()
def in_manager(method, job): runner(method).run(job)

def serve(jobs):
    for job in iter(jobs.get, None): job(); jobs.task_done()
@functools.cache
def queue(method):
    context = multiprocessing.get_context(method)
    jobs = context.JoinableQueue()
    worker = context.Process(target=serve, args=(jobs,))
    worker.start()
    atexit.register(jobs.put, None)
    return jobs
def in_queue(method, job): queue(method).put(job); queue(method).join()
"""
TWO_USERS = """
    from jobs import *
    def test_first_user(): {run}({method!r}, nothing)
    def test_between(): pass
    def test_guilty(): {run}({method!r}, {job})
    def test_last(): pass
"""


def sleeper(result):
    """The finding for the leaked `sleep`."""
    leaks = [finding for finding in result.findings if finding["leak"]]
    (leak,) = [finding for finding in leaks if "sleep 987" in finding["leak"]["names"]]
    return leak


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_orphan_of_a_tests_own_process_is_observed(project, method):
    project.suite(JOBS, "jobs.py")
    project.suite(TWO_USERS.format(run="in_process", method=method, job="orphan"))
    leak = sleeper(project.run("--sentinel-reap", "-Wignore"))
    assert blamed(leak) == ("test_guilty", "observed")


@pytest.mark.parametrize(
    ("run", "method", "job"),
    [
        ("in_executor", "fork", "orphan"),
        ("in_executor", "spawn", "child"),
        ("in_executor", "forkserver", "orphan"),
        ("in_pool", "fork", "child"),
        ("in_pool", "forkserver", "orphan"),
        ("in_manager", "spawn", "orphan"),
        ("in_queue", "forkserver", "child"),
    ],
)
def test_what_a_shared_worker_process_leaks_is_put_on_who_gave_the_job(project, run, method, job):
    project.suite(JOBS, "jobs.py")
    project.suite(TWO_USERS.format(run=run, method=method, job=job))
    leak = sleeper(project.run("--sentinel-reap", "-Wignore"))
    assert blamed(leak) == ("test_guilty", "suspected")


def test_a_shared_pools_orphan_under_xdist(project):
    project.suite(JOBS, "jobs.py")
    project.suite(TWO_USERS.format(run="in_executor", method="spawn", job="orphan"))
    leak = sleeper(project.run("--sentinel-reap", "-p", "xdist", "-n1"))
    assert blamed(leak) == ("test_guilty", "suspected")


def test_a_shared_worker_process_that_crashes_is_put_on_who_gave_the_job(project):
    project.suite(JOBS, "jobs.py")
    project.suite(TWO_USERS.format(run="in_manager", method="spawn", job="segfault"))
    (crash,) = [finding for finding in project.run().findings if finding["kind"] == "crash"]
    assert blamed(crash) == ("test_guilty", "suspected")


def test_the_starter_of_a_worker_process_that_blocks_the_exit_is_only_suspected(project):
    project.suite(JOBS, "jobs.py")
    project.suite("""
        from jobs import *
        def test_first_user(): in_queue("spawn", nothing)
        def test_guilty(): queue("spawn").put(forever)
    """)
    hang = project.run("--sentinel-exit-timeout=1", NO_TOOLS).finding
    assert blamed(hang) == ("test_first_user", "suspected")


def test_the_first_user_of_a_helpers_process_is_only_suspected_however_work_arrives(project):
    project.suite("""
        import functools, multiprocessing
        def poll():
            while not os.path.exists("job"): time.sleep(0.01)
            forever()
        @functools.cache
        def start_worker(): multiprocessing.Process(target=poll).start()
        def test_first_user(): start_worker()
        def test_guilty(): start_worker(); pathlib.Path("job").touch()
    """)
    hang = project.run("--sentinel-exit-timeout=1", NO_TOOLS).finding
    assert blamed(hang) == ("test_first_user", "suspected")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_crash_of_a_native_pool_is_put_on_its_caller_and_not_its_first_user(project):
    source = """
        #include <pthread.h>
        #include <semaphore.h>
        static sem_t given, done;
        static pthread_t worker;
        static char *volatile job;
        static void *serve(void *unused) {
            for (;;) { sem_wait(&given); *job = 1; sem_post(&done); }
        }
        void run(char *buffer) {
            if (!worker) pthread_create(&worker, 0, serve, 0);
            job = buffer;
            sem_post(&given);
            while (sem_wait(&done)) {}
        }
    """
    project.write("pool.c", source)
    build = ["cc", "-shared", "-fPIC", "-pthread", "pool.c", "-o", "libpool.so"]
    subprocess.run(build, cwd=project.path, check=True)
    project.suite("""
        run = ctypes.CDLL("./libpool.so").run
        def test_first_user(): run(ctypes.create_string_buffer(1))
        def test_guilty(): run(None)
    """)
    assert blamed(project.run().finding) == ("test_guilty", "suspected")


def test_the_starter_of_a_server_is_only_suspected_of_a_later_orphan(project):
    project.suite("""
        import functools
        @functools.cache
        def shell(): return subprocess.Popen("sh", stdin=-1, stdout=-1, text=True)
        def ask(line): print(line, file=shell().stdin, flush=True); shell().stdout.readline()
        @pytest.fixture(scope="session", autouse=True)
        def stop(): yield; shell().communicate("")
        def test_first_user(): ask("echo")
        def test_guilty(): ask("(sleep 987 >/dev/null 2>&1 &); echo")
        def test_last(): pass
    """)
    assert blamed(sleeper(project.run("--sentinel-reap"))) == ("test_first_user", "suspected")


def test_an_orphan_with_a_copy_of_an_earlier_tests_environment(project):
    project.suite("""
        import functools
        environment = functools.cache(os.environ.copy)
        def run(line): subprocess.run(line, shell=True, env=environment())
        def test_first_user(): run("true")
        def test_guilty(): run("sleep 987 >/dev/null 2>&1 &")
    """)
    assert blamed(sleeper(project.run("--sentinel-reap"))) == ("test_guilty", "suspected")


@pytest.mark.parametrize(
    ("kind", "culprit"),
    [("Queue", ("test_guilty", "observed")), ("SimpleQueue", ("test_first_user", "suspected"))],
)
def test_what_a_shared_thread_starts_is_put_on_who_gave_the_job(project, kind, culprit):
    project.suite(JOBS, "jobs.py")
    project.suite(f"""
        from jobs import child
        import queue
        jobs, done = queue.{kind}(), threading.Event()
        def serve(): jobs.get()(); done.set()
        def test_first_user(): threading.Thread(target=serve).start()
        def test_guilty(): jobs.put(child); done.wait()
    """)
    assert blamed(sleeper(project.run("--sentinel-reap", "-Wignore"))) == culprit
