"""Where ptrace is refused, or there is no init process, the verdict stays the same."""

import shutil
import signal
import subprocess

import pytest
from harness import ON, PYTEST, SHORT_EXIT_LIMIT, focused_functions, needs_program

#: A program that runs its arguments under a seccomp filter, which kills whoever calls ptrace.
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


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """Return the path of the compiled SANDBOX."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    folder = tmp_path_factory.mktemp("sandbox")
    (folder / "sandbox.cc").write_text(SANDBOX)
    subprocess.run(["g++", "-o", "sandbox", "sandbox.cc"], cwd=folder, check=True)
    return folder / "sandbox"


def test_a_clean_run_in_a_sandbox_that_kills_on_ptrace(project, sandbox):
    project.suite("def test_a(): pass")
    result = project.launch(sandbox, *PYTEST, *ON).finish()
    assert result.ending == ("passed", 0)
    assert "ptrace was refused" not in result.said


def test_a_crash_in_a_sandbox_that_kills_on_ptrace(project, sandbox):
    project.suite("def test_a(): segfault()")
    result = project.launch(sandbox, *PYTEST, *ON).finish()
    assert result.ending == ("aborted", -signal.SIGSEGV)
    assert "ptrace was refused" in result.said


def test_a_hang_in_a_sandbox_that_kills_on_ptrace(project, sandbox):
    project.suite("def test_a(): threading.Thread(target=forever).start()")
    result = project.launch(sandbox, *PYTEST, *ON, SHORT_EXIT_LIMIT).finish()
    assert result.ending == ("teardown-failure", 70)
    assert "ptrace was refused" in result.said


@needs_program("strace")
def test_a_crash_of_a_process_that_another_tracer_has_taken(project):
    project.suite("""
        def test_a():
            ready()
            while "TracerPid:\\t0" in pathlib.Path("/proc/self/status").read_text():
                time.sleep(0.01)
            atexit.register(segfault)
    """)
    running = project.start()
    child = running.wait_ready()
    project.launch("strace", "-o", "/dev/null", "-e", "trace=none", "-p", child)
    result = running.finish()
    assert result.ending == ("teardown-failure", -signal.SIGSEGV)
    assert "segfault" in focused_functions(result.finding, "python")
    assert "ptrace was refused" in result.out


@needs_program("unshare")
def test_as_pid_1_a_signal_becomes_128_plus_its_number(project):
    namespace = ("unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc")
    if subprocess.call([*namespace, "true"]) != 0:
        pytest.skip("cannot make a pid namespace here")
    project.suite("""
        def test_a():
            assert os.getppid() == 1
            segfault()
    """)
    result = project.launch(*namespace, *PYTEST, *ON).finish()
    assert result.ending == ("aborted", 128 + signal.SIGSEGV)


def test_a_forked_child_lets_the_supervisor_read_it_too(project):
    """Yama's permission is not inherited. We watch the call, since the kernel may lack Yama."""
    project.suite("""
        from pytest_teardown_sentinel.system import processes
        def test_a(monkeypatch):
            calls = []
            monkeypatch.setattr(processes, "_set_option", lambda *call: calls.append(call))
            expected = [(0x59616D61, os.getppid())]  # PR_SET_PTRACER
            if (pid := os.fork()) == 0:
                os._exit(0 if calls == expected else 1)
            assert os.waitpid(pid, 0) == (pid, 0)
    """)
    assert project.run().ending == ("passed", 0)
