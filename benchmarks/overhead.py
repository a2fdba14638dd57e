"""What the plugin costs, against plain pytest and other plugins.

    python benchmarks/overhead.py [--pairs N] [WORKLOAD ...]

Runs alternate, and each figure is the median of the ratios within a round. CPU time includes the
supervisor and every other process. pytest-threadleak, pytest-timeout and pytest-replay, run
together, and pytest-failure-instrumentation are measured if they are installed.
"""

import argparse
import contextlib
import importlib.util
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

THREAD = "t = threading.Thread(target=int); t.start(); t.join()"
#: name: (tests, the body of each)
WORKLOADS = {
    "one": (1, "pass"),
    "empty": (10_000, "pass"),
    "fixtures": (5_000, "pass"),
    "threads": (2_000, THREAD),
    "children": (2_000, "subprocess.run(['true'])"),
    "huge": (100_000, "pass"),
}
FIXTURES = "import pytest\n" + "".join(
    f"@pytest.fixture(autouse=True)\ndef fixture_{n}(): {body}\n"
    for n, body in enumerate(["return", "return", "yield", "yield"])
)
#: name: (a module that it needs, its arguments)
RIVALS = {
    "the three we replace": (
        "pytest_replay",
        "-p threadleak --threadleak -p timeout --timeout=300 -p replay --replay-record-dir=replay",
    ),
    "failure-instrumentation": (
        "pytest_failure_instrumentation",
        "-p failure_instrumentation --failure-instrumentation",
    ),
}


def write_suite(folder, tests, body):
    (folder / "pytest.ini").write_text("[pytest]\n")
    for start in range(0, tests, 100):
        cases = (f"def test_{n}(): {body}\n" for n in range(start, min(start + 100, tests)))
        (folder / f"test_{start}.py").write_text("import subprocess, threading\n" + "".join(cases))


def sample_memory(pid, peaks, finished):
    """Only in runs of over half a minute, so that it disturbs no short one."""
    finished.wait(30)
    while not finished.wait(0.1):
        with contextlib.suppress(psutil.Error, OSError):
            for process in (psutil.Process(pid), *psutil.Process(pid).children()):
                if peak := re.search(
                    r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
                ):
                    peaks[process.pid] = int(peak[1])


def measure(folder, args):
    """Seconds of wall time and of CPU, and in MB the sum of the processes' peak memory."""
    environment = os.environ | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    command = [sys.executable, "-m", "pytest", "-q", *args]
    shutil.rmtree(folder / ".pytest_cache/v", ignore_errors=True)  # or a later run reads more
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    peaks, finished = {}, threading.Event()
    sampler = threading.Thread(target=sample_memory, args=(process.pid, peaks, finished))
    sampler.start()
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - began
    finished.set()
    sampler.join()
    process.returncode = os.waitstatus_to_exitcode(status)
    if status:
        sys.exit(f"{command} exited with {process.returncode}")
    memory = max(sum(peaks.values()), usage.ru_maxrss) / 1024
    return wall, usage.ru_utime + usage.ru_stime, memory


def compare(name, pairs, rivals):
    variants = {"plain": [], "teardown_sentinel": ["-p", "teardown_sentinel"], **rivals}
    rounds = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_suite(folder, *WORKLOADS[name])
        if name == "fixtures":
            (folder / "conftest.py").write_text(FIXTURES)
        for args in variants.values():  # fills the bytecode caches
            measure(folder, [*args, "test_0.py"])
        measure(folder, ["--collect-only"])
        for number in range(pairs):
            order = list(variants)[:: -1 if number % 2 else 1]
            rounds.append({variant: measure(folder, variants[variant]) for variant in order})
    wall, cpu, memory = (statistics.median(r["plain"][i] for r in rounds) for i in range(3))
    print(f"{name}: plain takes {wall:.3f} s, {cpu:.3f} s of CPU and {memory:.0f} MB")
    for variant in list(variants)[1:]:
        ratios = [sorted(r[variant][i] / r["plain"][i] for r in rounds) for i in range(2)]
        wall, cpu = (statistics.median(values) for values in ratios)
        low, high = ratios[1][pairs // 4], ratios[1][-1 - pairs // 4]
        extra = statistics.median(r[variant][2] - r["plain"][2] for r in rounds)
        print(f"  {variant:24} wall {wall:.3f}x  CPU {cpu:.3f}x", end=" ")
        print(
            f"(quartiles {low:.3f}-{high:.3f})", f"{extra:+.0f} MB" * (name == "huge"), flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS)[:-1])
    parser.add_argument("--pairs", type=int, default=9)
    parser.add_argument("--alone", action="store_true", help="leave the other plugins out")
    options = parser.parse_args()
    installed = (one for one in RIVALS.items() if importlib.util.find_spec(one[1][0]))
    rivals = {name: args.split() for name, (_, args) in installed}
    for name in options.workloads:
        compare(name, options.pairs * (5 if name == "one" else 1), {} if options.alone else rivals)


if __name__ == "__main__":
    main()
