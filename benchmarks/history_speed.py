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
    """Seconds, and peak memory in MB."""
    command = [sys.executable, "-m", "pytest_teardown_sentinel", *map(str, args)]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def history(folder, runs):
    """Every run has another set of tests, which is the worst case. 1 result in 500 fails."""
    chance = random.Random(0)
    for number in range(runs):
        outcomes = ("failed" if chance.random() < 0.002 else "passed" for _ in range(TESTS))
        tests = [
            {"nodeid": f"tests/test_{n // 50}.py::test_case[{n}]", "outcome": outcome}
            for n, outcome in enumerate(outcomes, number)
        ]
        build = {"commit": f"{number // 10:040x}", "branch": "main", "job": f"job {number % 10}"}
        build["python"] = "3.11"
        report = {"schema_version": 1, "run_id": str(number), "verdict": "test-failure"}
        (folder / f"{number:05}.json").write_text(
            json.dumps(report | {"build": build, "tests": tests})
        )
    database = ("--db", sys.argv[1] if sys.argv[1:] else str(folder / "history.db"))
    seconds, _ = timed("history", "ingest", folder, *database)
    line = f"{runs * TESTS:>9,} results: ingest {runs * TESTS / seconds:,.0f} a second"
    for command in ("flaky", "alerts"):
        line += f", {command} {timed('history', command, '--json', *database)[0]:.2f} s"
    last = report_file.load(max(folder.glob("*.json")))
    began = time.perf_counter()
    assert look_up(last, database[1])
    print(f"{line}, one run's failures {time.perf_counter() - began:.2f} s", flush=True)


def log(folder, megabytes):
    stamp = "2026-01-02T03:04:05.0000000Z "
    lines = [f"{stamp}tests/test_a.py::test_{n} \x1b[32mPASSED\x1b[0m [ 41%]\n" for n in range(99)]
    block = ("".join(lines) + f"{stamp}+ echo next\n").encode()
    with open(folder / "job.log", "wb") as file:
        for _ in range(megabytes * 10**6 // len(block)):
            file.write(block)
    seconds, memory = timed("explain", folder / "job.log")
    print(
        f"{megabytes:>5} MB of coloured log: {megabytes / seconds:.0f} MB/s in {memory:.0f} MB",
        flush=True,
    )


WORK = [(log, 50), (log, 500), (history, 50), (history, 500)]
for measure, size in WORK[-1:] if sys.argv[1:] else WORK:
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), size)
