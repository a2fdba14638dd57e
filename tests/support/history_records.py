"""Builds what `history ingest` reads: CI job records, JUnit files and our own reports.

Commit number N is called "cN", and a higher number is later. A series of outcomes is a string with
a character for each commit, as in ".F.": passed, failed, passed.
"""

import itertools

JOB_CONCLUSIONS = {".": "success", "F": "failure", "c": "cancelled", "s": "skipped", "p": None}
JUNIT_CHILDREN = {".": "", "F": '<failure message="no"/>', "s": "<skipped/>"}
#: The tests of every report that `report` builds are t.py::a, t.py::b and t.py::c.
TEST_NAMES = "abc"

#: When commit 0 ran, in seconds since 1970.
START = 1_700_000_000

_ids = itertools.count(1)


def junit(name, outcome):
    """Return a JUnit file whose one test is m::NAME."""
    child = JUNIT_CHILDREN[outcome]
    return f'<testsuite><testcase classname="m" name="{name}">{child}</testcase></testsuite>'


def job(name, commit, outcome, line="boom", **fields):
    """Return the record of one CI job. `line` is the line of its log that failed, if any."""
    lines = [line] if line else []
    return {
        "id": next(_ids),
        "name": name,
        "conclusion": JOB_CONCLUSIONS[outcome],
        "head_sha": f"c{commit}",
        "head_branch": "main",
        "time": START + commit * 100,
        "runnerName": "r1",
        "failure_lines": lines,
        "failure_captures": lines,
        **fields,
    }


def jobs(name, outcomes, **fields):
    """Return a job's records from commit 0 on. A space is a commit for which it did not run."""
    return [
        job(name, commit, outcome, **fields)
        for commit, outcome in enumerate(outcomes)
        if outcome != " "
    ]


def report(commit, *, failed="", skipped="", exception="", **build):
    """Return the report of a run of one minute. `failed` and `skipped` hold names of tests."""
    tests = []
    for name in TEST_NAMES:
        test = {"nodeid": f"t.py::{name}", "outcome": "passed"}
        if name in failed:
            test["outcome"] = "failed"
            test["attempts"] = [{"outcome": "failed", "message": "no", "exception": exception}]
        elif name in skipped:
            test["outcome"] = "skipped"
        tests.append(test)
    verdict = "test-failure" if failed else "passed"
    return {
        "schema_version": 1,
        "run_id": str(next(_ids)),
        "verdict": verdict,
        "build": {"commit": f"c{commit}", "branch": "main", "python": "3.11", **build},
        "attempts": [{"verdict": verdict, "started": str(START + commit * 100), "duration": 60}],
        "tests": tests,
    }
