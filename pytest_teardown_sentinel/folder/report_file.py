"""Writes and reads report.json, the stored form of a `Report`.

A run may have 100,000 tests, so they come last in the file and take one line each. `load` relies on
that to read the rest without them.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from ..model.codec import ShapeError, decode, parse_json
from ..model.errors import InputError
from ..model.layout import REPORT_VERSION
from ..model.report import Case, Report
from ..model.structs import fields_of
from ..model.upgrade import upgrade_report

MAX_BYTES = 512 * 2**20
#: `pieces` writes exactly this before the tests, and `load` cuts the file there.
_START_OF_TESTS = ',\n "tests": ['
_TESTS_PER_PIECE = 1_000
_quote = json.JSONEncoder().encode


def dumps(report: Report) -> str:
    """Return the text of report.json."""
    return "".join(pieces(report))


def pieces(report: Report) -> Iterator[str]:
    """Yield the text of report.json in parts, so that a large one is never in memory whole."""
    head = fields_of(report)
    del head["tests"]
    head["counts"] = fields_of(report.counts)
    if not report.counts.quarantined:
        del head["counts"]["quarantined"]
    yield json.dumps(head, default=fields_of, indent=1).removesuffix("\n}")
    separator = f"{_START_OF_TESTS}\n  "
    if not report.tests:
        yield separator
    for start in range(0, len(report.tests), _TESTS_PER_PIECE):
        tests = report.tests[start : start + _TESTS_PER_PIECE]
        yield separator + ",\n  ".join(map(_test_line, tests))
        separator = ",\n  "
    yield "\n ]\n}\n"


def _test_line(test: Case) -> str:
    """Return one test as JSON. Most only passed, and those are built by hand, which is faster."""
    if test.attempts or test.unfinished:
        return json.dumps(test, default=fields_of)
    line = f'{{"nodeid": {_quote(test.nodeid)}, "outcome": "{test.outcome}"'
    line += f', "duration": {test.duration:.6f}'
    if test.classname is not None:
        line += f', "classname": {_quote(test.classname)}'
    return line + "}"


def from_data(data: object) -> Report:
    """Build a report from the parsed JSON of any release so far, or raise `InputError`."""
    version = data.get("schema_version") if isinstance(data, dict) else None
    if type(version) is not int:
        raise InputError("it is not a teardown-sentinel report (no schema_version)")
    if version > REPORT_VERSION:
        raise InputError(
            f"it has schema version {version} and this release reads up to {REPORT_VERSION}; "
            "upgrade pytest-teardown-sentinel"
        )
    try:
        report = decode(Report, data)
    except ShapeError as error:
        raise InputError(f"it is not a valid report ({error})") from None
    upgrade_report(report)
    return report


def load(path: Path, *, with_tests: bool = True) -> Report:
    """Read a report.json, or raise an `InputError` that names it. Its tests may be left out."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
        data = path.read_bytes()
        if not with_tests:
            head, found, _ = data.partition(_START_OF_TESTS.encode())
            if found:
                data = head + b"}"
        return from_data(parse_json(data))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
