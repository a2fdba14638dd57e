"""The long form of tests/e2e/test_faults.py.

python benchmarks/stress.py kills 500    kill the child, a worker or the supervisor at random
python benchmarks/stress.py load 500     clean runs, with a busy loop on every core
python benchmarks/stress.py sigterm 10   how soon a hang is written up when CI cancels the job
python benchmarks/stress.py workers 10   the same for six xdist workers that hang in a busy loop
"""

import collections
import contextlib
import functools
import io
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))

from faults import kill_at_random
from harness import XDIST, Project

HEALTHY = """
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(2)
    @pytest.fixture(scope="session")
    def server():
        stop = threading.Event()
        thread = threading.Thread(target=stop.wait); thread.start()
        yield
        stop.set(); thread.join()
    def test_pool(server): pool.submit(int).result()
    def test_child(): subprocess.run("true")
    def test_straggler(): threading.Thread(target=int).start()
"""


def clean_run(project, seed):
    project.suite(HEALTHY)
    options = ["--threadleak"]
    if seed % 20 == 0:
        options += XDIST
    result = project.run(*options)
    assert (result.ending, result.findings) == (("passed", 0), [])
    return "passed"


def sigterm_into_hang(project, _):
    project.suite("def test_a(): threading.Thread(target=forever).start(); ready()")
    running = project.start()
    running.wait_ready()
    return time_sigterm(running)


def sigterm_into_busy_workers(project, seed):
    project.suite("""
        def spin():
            while not os.path.exists("go"): time.sleep(0.05)
            while True: pass
        def test_a(): threading.Thread(target=spin).start()
    """)
    native_stacks = "off" if seed % 2 else "auto"
    options = ("--sentinel-exit-timeout=60", f"--sentinel-native-stacks={native_stacks}")
    running = project.start("-p", "xdist", "-n6", "--dist=each", *options)
    running.wait_for_error_output("has not exited")
    project.write("go", "")
    return f"{native_stacks}: {time_sigterm(running)}"


def time_sigterm(running):
    """Send SIGTERM to a run that hangs, check its report, and say how soon it has ended."""
    time.sleep(8)  # until it counts as stuck
    began = time.perf_counter()
    running.process.terminate()
    running.process.wait()
    seconds = time.perf_counter() - began
    with contextlib.suppress(ProcessLookupError):
        os.killpg(running.pid, signal.SIGKILL)  # as CI would, for workers that hold the output
    (hang,) = [finding for finding in running.finish().findings if finding["kind"] == "hang"]
    assert hang["severity"] == "error"
    assert hang["stacks"]
    return f"under {math.ceil(seconds * 2) / 2} s"


EXPERIMENTS = {
    "kills": kill_at_random,
    "load": clean_run,
    "sigterm": sigterm_into_hang,
    "workers": sigterm_into_busy_workers,
}


def outcome_of(experiment, seed):
    """Make an experiment in a new project. Return what it says, or "WRONG" if it fails."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        project = Project(Path(folder, "project"))
        try:
            return experiment(project, seed)
        except Exception:
            last_output = output.getvalue()[-1500:]
            print(f"seed {seed}:", last_output, traceback.format_exc(), file=sys.stderr)
            return "WRONG"
        finally:
            project.end_processes()


def count_outcomes(experiment, seeds, *, at_once):
    with ProcessPoolExecutor(at_once) as pool:
        outcomes = pool.map(functools.partial(outcome_of, experiment), range(seeds))
        return collections.Counter(outcomes)


@contextlib.contextmanager
def busy_loops(count):
    """Keep this many processes spinning during the block."""
    command = [sys.executable, "-c", "while True: pass"]
    spinners = [subprocess.Popen(command) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()


def main(name, seeds):
    experiment = EXPERIMENTS[name]
    cores = os.cpu_count() or 1
    if name == "load":
        with busy_loops(cores):
            tally = count_outcomes(experiment, seeds, at_once=3 * cores)
    else:
        tally = count_outcomes(experiment, seeds, at_once=cores)
    print(dict(tally))
    if "WRONG" in tally:
        sys.exit(1)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]))
