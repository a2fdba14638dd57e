"""pytest inside another program, or inside a sandbox. `test_contract.py` has the plainest cases."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest
from harness import ON, blamed, wait_until

LATE_CRASH = "def test_a(): crash_after_python()"


def host(project, body, **options):
    opening = f"from kit import *\ndef main(*args): return pytest.main([*{ON}, *args])\n"
    project.write("host.py", opening + textwrap.dedent(body))
    return project.launch(sys.executable, "host.py", **options)


def test_the_host_gets_its_process_back_as_it_was(project):
    project.suite("""
        def test_a():
            with pytest.raises(ChildProcessError): os.wait()
    """)
    running = host(project, """
        from pytest_teardown_sentinel.system import procfs
        def state():
            handlers = procfs.status("self", "SigCgt"), procfs.tracer()
            patched = os._exit, threading.Thread.start, atexit.register
            high = [name for name in os.listdir("/proc/self/fd") if int(name) >= 200]
            return os.getpid(), handlers, patched, high, dict(os.environ)
        main()
        before = state()
        print([int(main()), int(main())], before == state(), before[3])
        sys.exit(42)
    """)  # fmt: skip
    result = running.finish()
    assert result.out.count("[0, 0] True []") == 1
    assert (result.ending, result.report["supervised"]) == (("passed", 42), True)


def test_the_report_is_written_before_the_hosts_parent_hears_of_the_crash(project):
    project.suite(LATE_CRASH)
    running = host(project, "main()")
    assert running.process.wait() == -signal.SIGSEGV
    report = json.loads((project.reports / "report.json").read_text())
    assert report["verdict"] == "teardown-failure"
    assert any(stack["kind"] == "native" for stack in report["findings"][0]["stacks"])
    assert running.finish().failure().get("type") == "teardown-failure"


def test_the_exit_belongs_to_the_last_run(project):
    project.suite(LATE_CRASH)
    project.suite("def test_b(): pass", "test_first.py")
    result = host(project, "main('test_first.py'); main('test_it.py')").finish()
    runs = sorted(project.reports.glob("runs/*/report.json"))
    verdicts = [json.loads(path.read_text())["verdict"] for path in runs]
    assert (verdicts, result.outcomes) == (["passed", "teardown-failure"], {"test_a": "passed"})


@pytest.mark.parametrize(
    ("body", "kind", "basis"),
    [
        ("def test_a(): segfault()", "crash", "observed"),
        ("def test_a(): os._exit(0)", "early-exit", "observed"),
        ("@pytest.mark.sentinel_timeout(1)\ndef test_a(): forever()", "hang", None),
    ],
)
def test_the_middle_of_a_hosted_run_is_watched_too(project, body, kind, basis):
    project.suite(body)
    result = host(project, "main()").finish()
    assert (result.report["verdict"], result.finding["kind"]) == ("aborted", kind)
    assert blamed(result.finding) == (basis and ("test_a", basis))


POOL = "import concurrent.futures as f; pool = f.ThreadPoolExecutor(1)"


@pytest.mark.parametrize(
    "work",
    [
        "threading.Thread(target=upload).start()",
        "threading.Thread(target=lambda: (outlive(), threading.Thread(target=upload).start())).start()",  # noqa: E501
        "pool.submit(upload)",
        "multiprocessing.get_context('fork').Process(target=upload).start()",
    ],
    ids=["thread", "its thread", "a pool that a test used", "child"],
)
def test_the_hosts_own_work_is_never_cut_short(project, work):
    if "outlive" in work and sys.version_info[:2] == (3, 12):
        pytest.skip("Python may refuse a new thread this late")
    project.write("app.py", POOL)
    project.suite("import app\ndef test_a(): app.pool.submit(int).result()")
    running = host(project, f"""
        import multiprocessing
        from app import pool
        def outlive(): threading.main_thread().join()
        def upload(): time.sleep(2); print("uploaded")  # longer than the limit
        main("--sentinel-exit-timeout=0.8")
        {work}
    """)  # fmt: skip
    assert "uploaded" in running.finish().out


@pytest.mark.parametrize(
    ("test", "body"),
    [
        (
            "threading.Thread(target=forever).start()",
            "class Plugin:\n"
            "    def pytest_sessionfinish(self): began.set(); threading.main_thread().join()\n"
            "began, args = threading.Event(), [*ON, '--sentinel-exit-timeout=1']\n"
            "threading.Thread(target=pytest.main, args=(args, [Plugin()])).start(); began.wait()",
        ),
        (
            "import app; app.pool.submit(forever)",
            "import app; app.pool.submit(int).result(); main('--sentinel-exit-timeout=1')",
        ),
    ],
    ids=["pytest outlives the main thread", "a pool that the host used"],
)
def test_a_tests_hang_is_not_taken_for_the_hosts_work(project, test, body):
    project.write("app.py", POOL)
    project.suite(f"def test_a(): {test}")
    result = host(project, f"ON = {ON}\n{body}").finish()
    assert wait_until(lambda: [one["kind"] for one in result.findings][:1] == ["hang"])


def test_what_the_hosts_threads_start_meanwhile_is_no_leak(project):
    project.write("app.py", "import threading; go, done = threading.Event(), threading.Event()")
    project.suite("import app\ndef test_a(): app.go.set(); app.done.wait()")
    running = host(project, """
        import app
        def work():
            app.go.wait()
            app.child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
            threading.Thread(target=forever, daemon=True).start()
            app.done.set()
        threading.Thread(target=work).start()
        main("--threadleak", "--sentinel-reap")
        app.child.communicate()
        sys.exit(app.child.returncode)
    """)  # fmt: skip
    result = running.finish()
    assert (result.ending, result.findings) == (("passed", 0), [])


LATE = "threading.Thread(target=lambda: (threading.main_thread().join(), segfault())).start()"


@pytest.mark.parametrize("work", ["segfault()", "os._exit(3)", "os.kill(os.getpid(), 15)", LATE])
def test_how_the_hosts_own_work_ends_is_no_news_of_the_run(project, work):
    project.suite("def test_a(): pass")
    assert host(project, f"main(); {work}").finish().report["verdict"] == "passed"


def test_reports_that_the_host_deletes_stay_deleted(project):
    project.suite("def test_a(): atexit.register(int)")
    assert host(project, "import shutil; main(); shutil.rmtree('sentinel-reports')").finish().out
    assert not project.reports.exists()


def test_a_host_in_a_terminal_is_never_stopped(project):
    project.suite(LATE_CRASH)
    master, slave = pty.openpty()
    body = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); main()"
    running = host(project, body, stdin=slave)
    seen = os.waitid(os.P_PID, running.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    assert (seen.si_status, running.finish().finding["kind"]) == (signal.SIGSEGV, "crash")
    os.close(master)
    os.close(slave)


def test_a_host_that_is_not_traced(project):
    project.suite("def test_a(): atexit.register(segfault)")
    result = host(project, "main('--sentinel-native-stacks=off')").finish()
    assert wait_until(lambda: result.finding["signal"] == "SIGSEGV")


SANDBOX = """
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(int, char **argv) {
        sock_filter kill_on_ptrace[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 1, 0),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
        sock_fprog program = {4, kill_on_ptrace};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) || execv(argv[1], argv + 1);
    }
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_a_sandbox_that_kills_on_ptrace_costs_only_native_stacks(project):
    source = project.write("sandbox.cc", SANDBOX)
    subprocess.run(["g++", "-o", project.path / "sandbox", source], check=True)
    endings = {
        "pass": ("passed", 0),
        "segfault()": ("aborted", -signal.SIGSEGV),
        "threading.Thread(target=forever).start()": ("teardown-failure", 70),
    }
    for body, ending in endings.items():
        project.suite(f"def test_a(): {body}")
        command = ("./sandbox", sys.executable, "-m", "pytest", *ON, "--sentinel-exit-timeout=2")
        result = project.launch(*command).finish()
        assert result.ending == ending
        assert ("ptrace was refused" in result.said) == (body != "pass")
