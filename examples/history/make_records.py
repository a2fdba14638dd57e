"""Prints 41 commits of CI history, as JSON Lines. All of it is made up."""

import hashlib
import json
import random

START = 1_767_225_600
CRASH = {
    "kind": "crash",
    "severity": "error",
    "summary": "SIGSEGV in Comm::close() (libcomm.so) ended pytest after Python had shut down",
    "signal": "SIGSEGV",
    "signature": "v1:5d1c0a9e77b34f02",
    "culprit": {"nodeid": "tests/test_pool.py::test_start", "basis": "bisected"},
}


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


for record in generate():
    print(json.dumps(record))
