"""What the plugin costs, against plain pytest and other plugins.

    python benchmarks/overhead.py [--pairs N] [--alone] [WORKLOAD ...]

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
from dataclasses import dataclass
from pathlib import Path

import psutil

PLUGIN_ON = ["-p", "teardown_sentinel"]
TESTS_PER_FILE = 100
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
FIXTURES = """import pytest
@pytest.fixture(autouse=True)
def fixture_0(): return
@pytest.fixture(autouse=True)
def fixture_1(): return
@pytest.fixture(autouse=True)
def fixture_2(): yield
@pytest.fixture(autouse=True)
def fixture_3(): yield
"""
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


@dataclass
class Cost:
    """What one run of pytest has taken."""

    wall: float
    cpu: float
    """In seconds, as `wall` is."""
    memory: float
    """The sum of its processes' peaks, in MB."""


def write_suite(folder, workload):
    tests, body = WORKLOADS[workload]
    (folder / "pytest.ini").write_text("[pytest]\n")
    for start in range(0, tests, TESTS_PER_FILE):
        end = min(start + TESTS_PER_FILE, tests)
        cases = [f"def test_{number}(): {body}\n" for number in range(start, end)]
        (folder / f"test_{start}.py").write_text("import subprocess, threading\n" + "".join(cases))
    if workload == "fixtures":
        (folder / "conftest.py").write_text(FIXTURES)


def sample_memory(pid, peaks, finished):
    """Keep the peak memory of a process and of its children in `peaks`, in kB by pid.

    This begins only after half a minute, so that it disturbs no short run.
    """
    finished.wait(30)
    while not finished.wait(0.1):
        with contextlib.suppress(psutil.Error, OSError):
            parent = psutil.Process(pid)
            for process in [parent, *parent.children()]:
                status = Path(f"/proc/{process.pid}/status").read_text()
                if peak := re.search(r"VmHWM:\s*(\d+)", status):
                    peaks[process.pid] = int(peak[1])


def measure(folder, args):
    """Run pytest in a folder, and return its `Cost`."""
    environment = os.environ | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    command = [sys.executable, "-m", "pytest", "-q", *args]
    shutil.rmtree(folder / ".pytest_cache/v", ignore_errors=True)  # or a later run reads more
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    peaks = {}
    finished = threading.Event()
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
    return Cost(wall, usage.ru_utime + usage.ru_stime, memory)


def measure_rounds(workload, rounds, variants):
    """Return each variant's cost in every round. `variants` has the arguments for each name."""
    costs = {name: [] for name in variants}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_suite(folder, workload)
        for args in variants.values():  # fills the bytecode caches
            measure(folder, [*args, "test_0.py"])
        measure(folder, ["--collect-only"])
        order = list(variants)
        for _ in range(rounds):
            for name in order:
                costs[name].append(measure(folder, variants[name]))
            order.reverse()
    return costs


def describe_overhead(costs, plain_costs, *, with_memory):
    """Say how a variant's costs compare with those of plain pytest in the same rounds."""
    pairs = list(zip(costs, plain_costs, strict=True))
    wall = statistics.median(cost.wall / plain.wall for cost, plain in pairs)
    cpu_ratios = sorted(cost.cpu / plain.cpu for cost, plain in pairs)
    cpu = statistics.median(cpu_ratios)
    quarter = len(pairs) // 4
    low = cpu_ratios[quarter]
    high = cpu_ratios[-1 - quarter]
    text = f"wall {wall:.3f}x  CPU {cpu:.3f}x (quartiles {low:.3f}-{high:.3f})"
    if with_memory:
        extra = statistics.median(cost.memory - plain.memory for cost, plain in pairs)
        text += f" {extra:+.0f} MB"
    return text


def compare(workload, rounds, rivals):
    """Print what plain pytest takes for a workload, and what each plugin adds."""
    variants = {"plain": [], "teardown_sentinel": PLUGIN_ON, **rivals}
    costs_by_name = measure_rounds(workload, rounds, variants)
    plain_costs = costs_by_name.pop("plain")
    wall = statistics.median(cost.wall for cost in plain_costs)
    cpu = statistics.median(cost.cpu for cost in plain_costs)
    memory = statistics.median(cost.memory for cost in plain_costs)
    print(f"{workload}: plain takes {wall:.3f} s, {cpu:.3f} s of CPU and {memory:.0f} MB")
    for name, costs in costs_by_name.items():
        overhead = describe_overhead(costs, plain_costs, with_memory=workload == "huge")
        print(f"  {name:24} {overhead}", flush=True)


def installed_rivals():
    """Return the arguments of each rival that is installed, by its name."""
    rivals = {}
    for name, (module, args) in RIVALS.items():
        if importlib.util.find_spec(module):
            rivals[name] = args.split()
    return rivals


def main():
    usual_workloads = [name for name in WORKLOADS if name != "huge"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=usual_workloads)
    parser.add_argument("--pairs", type=int, default=9)
    parser.add_argument("--alone", action="store_true", help="leave the other plugins out")
    options = parser.parse_args()
    rivals = {} if options.alone else installed_rivals()
    for workload in options.workloads:
        rounds = options.pairs
        if workload == "one":  # so short a run is noisy
            rounds *= 5
        compare(workload, rounds, rivals)


if __name__ == "__main__":
    main()
