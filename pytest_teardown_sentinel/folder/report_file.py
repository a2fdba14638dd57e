"""report.json: the stored form of a Report."""

from __future__ import annotations

import json
from collections.abc import Iterator
from json.encoder import encode_basestring_ascii as quote
from pathlib import Path

from ..model.codec import ShapeError, decode, parse_json
from ..model.errors import InputError
from ..model.layout import REPORT_VERSION
from ..model.report import Case, Report
from ..model.structs import fields_of

MAX_BYTES = 512 * 2**20
_BATCH = 1_000


def dumps(report: Report) -> str:
    return "".join(pieces(report))


def pieces(report: Report) -> Iterator[str]:
    """Indented, except that each test takes one line: there may be 100,000 of them."""
    head = fields_of(report)
    del head["tests"]
    head["counts"] = {k: n for k, n in fields_of(report.counts).items() if n or k != "quarantined"}
    opening = json.dumps(head, default=fields_of, indent=1).removesuffix("\n}")
    yield f'{opening},\n "tests": [\n  '
    for start in range(0, len(report.tests), _BATCH):
        lines = map(_test_line, report.tests[start : start + _BATCH])
        yield (",\n  " if start else "") + ",\n  ".join(lines)
    yield "\n ]\n}\n"


def _test_line(test: Case) -> str:
    if test.attempts:
        return json.dumps(test, default=fields_of)
    classname = "" if test.classname is None else f', "classname": {quote(test.classname)}'
    return (
        f'{{"nodeid": {quote(test.nodeid)}, "outcome": "{test.outcome}", '
        f'"duration": {test.duration:.6f}{classname}}}'
    )


def from_data(data: object) -> Report:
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
    for crash in (one for one in report.findings if one.kind == "crash" and not one.signal):
        processes = report.attempt_of(crash).processes  # a report of 0.1.0 has it only here
        crash.signal = next((one.signal for one in processes if one.name == crash.process), None)
    return report


def load(path: Path, *, with_tests: bool = True) -> Report:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
        data = path.read_bytes()
        if not with_tests and (end := data.find(b',\n "tests": [')) > 0:
            data = data[:end] + b"}"
        return from_data(parse_json(data))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
