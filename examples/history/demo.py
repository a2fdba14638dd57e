"""Generates 40 commits of CI history, then asks the four questions. All of it is made up.

python examples/history/demo.py [FOLDER]     (a folder keeps the database and the page)
"""

import hashlib
import json
import random
import shlex
import sys
import tempfile
from pathlib import Path

from pytest_teardown_sentinel.cli.main import main

START = 1_767_225_600
CRASH = {
    "kind": "crash",
    "severity": "error",
    "summary": "SIGSEGV in Comm::close() (libcomm.so) ended pytest after Python had shut down",
    "signal": "SIGSEGV",
    "signature": "v1:5d1c0a9e77b34f02",
    "culprit": {"nodeid": "tests/test_pool.py::test_start", "basis": "bisected"},
}
LOG = """\
2026-01-02T09:14:02.1Z + pytest --lf tests/executor
2026-01-02T09:15:40.7Z ======== 953 passed in 97.31s (0:01:37) ========
2026-01-02T09:15:41.9Z ##[error]Process completed with exit code 139.
"""


def sha(number):
    return hashlib.sha1(bytes([number])).hexdigest()


def report(number, branch, job, failing, crashed=False):
    failure = [{"outcome": "failed", "message": "AssertionError: expected 200, got 503"}]
    names = ("test_login", "test_upload", "test_export", "test_search")
    verdict = "test-failure" if failing else "teardown-failure" if crashed else "passed"
    return {
        "schema_version": 1,
        "run_id": f"{job}-{number}",
        "verdict": verdict,
        "build": {"commit": sha(number), "branch": branch, "job": job},
        "attempts": [{"verdict": verdict, "started": str(START + number * 3600), "duration": 240}],
        "findings": [CRASH] * crashed,
        "tests": [
            {"nodeid": f"tests/{job}/test_api.py::{name}", "outcome": "passed"}
            | ({"outcome": "failed", "attempts": failure} if name in failing else {})
            for name in names
        ],
    }


def job(number, branch, name, line=None):
    return {
        "id": f"{name}-{number}",
        "name": name,
        "conclusion": "failure" if line else "success",
        "head_sha": sha(number),
        "head_branch": branch,
        "time": START + number * 3600,
        "failure_lines": [line] * bool(line),
    }


def generate():
    chance = random.Random(4)
    for number in range(41):
        mine = number == 40
        branch = "faster-search" if mine else "main"
        flaky = ["test_upload"] * (mine or (chance.random() < 0.15 and number < 38))
        yield report(number, branch, "api", flaky)
        yield report(number, branch, "executor", [], crashed=mine or chance.random() < 0.4)
        yield report(
            number, branch, "unit", ["test_search"] * mine + ["test_export"] * (12 <= number < 16)
        )
        shards = 2 if number < 20 else 3
        for platform in ("linux", "macos"):
            for shard in range(1, shards + 1):
                broken = "ImportError: libcudart.so.12" if number >= 33 and shard == 1 else None
                yield job(
                    number, branch, f"wheels / {platform} (cuda, {shard}, {shards}, large)", broken
                )
        yield job(number, branch, "docs", "##[error]Forbidden" if mine else None)
        if number < 28:
            yield job(number, branch, "legacy", "setup.py: not found" if number > 22 else None)


def demo(folder):
    records, log = folder / "records.jsonl", folder / "job.log"
    records.write_text("".join(json.dumps(record) + "\n" for record in generate()))
    log.write_text(LOG)
    commands = [
        ["history", "ingest", str(records)],
        ["history", "flaky"],
        ["history", "alerts", "--since", sha(30)[:7]],
        ["history", "triage", "--commit", sha(40)[:7]],
        ["explain", str(log)],
        ["history", "html", "-o", str(folder / "history.html")],
    ]
    for command in commands:
        print(f"\n$ teardown-sentinel {shlex.join(command)}", flush=True)
        database = ["--db", str(folder / "history.db")] * (command[0] == "history")
        if status := main(command + database):
            return status
    return 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        chosen = Path(sys.argv[1] if sys.argv[1:] else temporary)
        chosen.mkdir(parents=True, exist_ok=True)
        sys.exit(demo(chosen))
