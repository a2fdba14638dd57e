"""The speed of `history` and `explain` as whole commands, at two sizes ten times apart.

python benchmarks/history_speed.py [URL_OF_AN_EMPTY_POSTGRESQL_DATABASE]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_teardown_sentinel.folder import report_file
from pytest_teardown_sentinel.history.precedents import look_up

TESTS = 10_000


def timed(*args):
    """Run one of our commands. Return its seconds, and its peak memory in MB."""
    command = [sys.executable, "-m", "pytest_teardown_sentinel", *map(str, args)]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def report_of(run_number, chance):
    """Return a run's report, in which 1 result in 500 fails.

    Every run has another set of tests, which is the worst case.
    """
    tests = []
    for number in range(run_number, run_number + TESTS):
        nodeid = f"tests/test_{number // 50}.py::test_case[{number}]"
        outcome = "failed" if chance.random() < 0.002 else "passed"
        tests.append({"nodeid": nodeid, "outcome": outcome})
    return {
        "schema_version": 1,
        "run_id": str(run_number),
        "verdict": "test-failure",
        "build": {
            "commit": f"{run_number // 10:040x}",
            "branch": "main",
            "job": f"job {run_number % 10}",
            "python": "3.11",
        },
        "tests": tests,
    }


def measure_history(folder, runs, database_url=None):
    """Print how fast a history takes in this many runs, and answers questions about them."""
    chance = random.Random(0)
    for number in range(runs):
        (folder / f"{number:05}.json").write_text(json.dumps(report_of(number, chance)))
    database = database_url or str(folder / "history.db")
    results = runs * TESTS

    seconds, _ = timed("history", "ingest", folder, "--db", database)
    line = f"{results:>9,} results: ingest {results / seconds:,.0f} a second"
    for command in ("flaky", "alerts"):
        seconds, _ = timed("history", command, "--json", "--db", database)
        line += f", {command} {seconds:.2f} s"

    last_report = report_file.load(max(folder.glob("*.json")))
    began = time.perf_counter()
    precedents = look_up(last_report, database)
    seconds = time.perf_counter() - began
    assert precedents
    print(f"{line}, one run's failures {seconds:.2f} s", flush=True)


def measure_log(folder, megabytes):
    """Print how fast `explain` reads a CI log of this size."""
    stamp = "2026-01-02T03:04:05.0000000Z "
    lines = [f"{stamp}tests/test_a.py::test_{n} \x1b[32mPASSED\x1b[0m [ 41%]\n" for n in range(99)]
    lines.append(f"{stamp}+ echo next\n")
    block = "".join(lines).encode()
    with open(folder / "job.log", "wb") as file:
        for _ in range(megabytes * 10**6 // len(block)):
            file.write(block)
    seconds, memory = timed("explain", folder / "job.log")
    print(
        f"{megabytes:>5} MB of coloured log: {megabytes / seconds:.0f} MB/s in {memory:.0f} MB",
        flush=True,
    )


def in_new_folder(measure, *args):
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), *args)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        in_new_folder(measure_history, 500, sys.argv[1])
    else:
        in_new_folder(measure_log, 50)
        in_new_folder(measure_log, 500)
        in_new_folder(measure_history, 50)
        in_new_folder(measure_history, 500)
