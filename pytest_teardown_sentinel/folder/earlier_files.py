"""Keeps what a job's earlier runs have published, when another one starts in the same folder.

The new attempt may be killed and never publish anything, so the earlier results must stay. But they
must not look like the whole story, so each file gets a red entry for the new attempt, at its top.
This happens before the first test, where no renderer is loaded. It edits the files' text instead.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from typing import Any

from ..model import layout
from ..model.attempt import AttemptInfo
from ..system.real import read_file
from .names import invocation_name

INCOMPLETE = (
    "This run has not finished, or it was killed outright. "
    "Run `teardown-sentinel report` to get the results that it had so far."
)
_BELOW = "What had finished before it follows."
#: `report_file` writes the id near the start of report.json, and the tests at its end.
_BYTES_WITH_THE_ID = 200
_START_OF_TESTS = b',\n "tests": ['
_RUN_ID = rb'"run_id": "([\w-]+)"'
_START_OF_PAGE = b"<body><main>\n"
_BANNER = """<header class="verdict bad">
<p class="muted">teardown-sentinel</p>
<h1><span aria-hidden="true">✖</span> incomplete</h1>
<p class="lead">This run has not finished, or it was killed outright.</p>
<p>To recover its results, give this page's folder to <code>teardown-sentinel report</code>.
{below}</p>
<p class="muted">{name} · run {run_id}</p>
</header>
"""


def continues_them(info: AttemptInfo) -> bool:
    """Return True if an attempt is a retry, or of the job that the folder's top files describe."""
    if info.may_be_retry:
        return True
    if not info.job:
        return False
    with contextlib.suppress(OSError, ValueError):
        with open(os.path.join(info.folder, layout.REPORT), "rb") as file:
            found = re.search(_RUN_ID, file.read(_BYTES_WITH_THE_ID))
        if found:
            return bool(_stored_info(info.folder, found[1].decode()).get("job") == info.job)
    return False


def _stored_info(report_folder: str, run_id: str) -> dict[str, Any]:
    """Return the data of an attempt's run.json."""
    path = os.path.join(report_folder, layout.RUNS, run_id, layout.RUN_INFO)
    return _json_object(read_file(path))


def _json_object(data: bytes) -> dict[str, Any]:
    """Parse JSON that must be an object, or raise ValueError."""
    value = json.loads(data)
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def invocations(info: AttemptInfo) -> list[object]:
    """Return `invocations` for the attempt's report.json: itself, and then the earlier runs."""
    if not info.job:
        return []
    data = read_file(os.path.join(info.folder, layout.REPORT))
    head, is_cut, _ = data.partition(_START_OF_TESTS)
    try:
        report = _json_object(head + b"}" if is_cut else head)
        stored = _stored_info(info.folder, report["run_id"])
        if stored["job"] != info.job:
            return []
        name = invocation_name(stored["args"], stored["name"], stored["cwd"], stored["folder"])
        entry = {key: report[key] for key in ("run_id", "verdict", "exit_code")}
        earlier = report.get("invocations") or [entry | {"name": name}]
        own = {"run_id": info.run_id, "verdict": "incomplete", "name": _name_of(info)}
        return [own, *earlier]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _name_of(info: AttemptInfo) -> str:
    return invocation_name(info.args, info.name, info.cwd, info.folder)


def marked_summary(earlier: bytes, incomplete: str) -> bytes:
    """Return summary.md: that of the attempt which has not ended, and then the earlier one."""
    if not earlier:
        return incomplete.encode()
    return f"{incomplete}\n{_BELOW}\n\n".encode() + earlier


def marked_page(earlier: bytes, info: AttemptInfo) -> bytes | None:
    """Return report.html with a red title and banner, or None if it is no page of ours."""
    head, start, content = earlier.partition(_START_OF_PAGE)
    if not start:
        return None
    head = re.sub(rb"<title>[\w-]+", b"<title>incomplete", head, count=1)
    name = _name_of(info).replace("&", "&amp;").replace("<", "&lt;")
    banner = _BANNER.format(below=_BELOW, name=name, run_id=info.run_id)
    return head + start + banner.encode("utf-8", "backslashreplace") + content


def marked_merged(earlier: bytes, incomplete: bytes) -> bytes | None:
    """Return merged.xml with the red suite of `incomplete`, or None if it is no file of ours."""
    root = re.search(rb"<testsuites [^>]*[^/]>", earlier)
    suite = re.search(rb"<testsuite .*</testsuite>", incomplete)
    if not root or not suite:
        return None
    return _with_one_more_failure(earlier[: root.end()]) + suite[0] + earlier[root.end() :]


def marked_sidecar(earlier: bytes, incomplete: bytes) -> bytes:
    """Return the red sidecar `incomplete`, followed in its one suite by the earlier cases."""
    cases = re.findall(rb"(?s)<testcase [^>]*/>|<testcase .*?</testcase>", earlier)
    failures = sum(b"<failure" in case for case in cases)
    start, end_of_suite, end = incomplete.partition(b"</testsuite>")
    counts = b'tests="%d" failures="%d"' % (len(cases) + 1, failures + 1)
    start = start.replace(b'tests="1" failures="1"', counts)
    # The new case is called "session", and no two may have one name.
    name = b' name="session: earlier #%d"' % len(cases)
    renamed = [case.replace(b' name="session"', name, 1) for case in cases]
    return start + b"".join(renamed) + end_of_suite + end


def _with_one_more_failure(opening: bytes) -> bytes:
    """Add one to the counts of tests and of failures in the opening of a JUnit file."""

    def increased(found: re.Match[bytes]) -> bytes:
        return b'%b="%d"' % (found[1], int(found[2]) + 1)

    return re.sub(rb'(tests|failures)="(\d+)"', increased, opening)
