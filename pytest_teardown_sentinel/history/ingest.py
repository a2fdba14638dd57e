"""Turns files into runs. What a file is follows from its content."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..folder import report_file
from ..folder.listing import is_alive
from ..model import layout
from ..model.attempt import Build
from ..model.codec import decode, parse_json
from ..model.errors import InputError
from ..model.history import HistoryFailure, HistoryRun
from ..model.report import Case, Report
from ..model.times import parse_time
from ..model.verdicts import GREEN
from ..readers import jobs, junit
from ..readers.junit import JunitFile
from ..readers.log_rules import verdict_of_line
from ..readers.text import read_text
from .reports import UNNAMED_JOB, add_build, add_tests, run_of

_SUFFIXES = (".xml", ".json", ".jsonl", ".ndjson", ".txt")


class UnrelatedFile(InputError):
    """Worth a word only if the user named the file."""


@dataclass
class Given:
    """From the command line. It wins over what the files say."""

    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    time: float | None = None


def files_of(named: Sequence[Path]) -> list[Path]:
    """A report stands for the JUnit files that were written beside its sidecar."""
    found = [file for path in named for file in (_files_in(path) if path.is_dir() else [path])]
    if any(path.name == layout.REPORT for path in found):
        return [path for path in found if not _sidecar_of(path).is_file()]
    return found


def _sidecar_of(path: Path) -> Path:
    return path.parent / f"{path.name.removesuffix('.xml')}.sentinel.xml"


def _files_in(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != ".git")
        ours = layout.REPORT in names and (layout.SUMMARY in names or layout.RUN_INFO in names)
        unfinished = [layout.RUN_INFO] * (layout.RUN_INFO in names)
        chosen = [layout.REPORT] if ours else unfinished or sorted(names)
        if layout.SUMMARY in names and ours:  # trials and nested runs are not the suite's
            folders[:] = [name for name in folders if name != layout.AGAIN]
        elif unfinished:
            folders.clear()
        found += [
            Path(parent, name)
            for name in chosen
            if name.lower().endswith(_SUFFIXES) or "." not in name
        ]
    return [path for path in found if path.is_file()]


def is_database(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return path.is_file() and file.read(16) == b"SQLite format 3\0"
    return False


def read_runs(
    path: Path, given: Given, recover: Callable[[Path], Report]
) -> tuple[list[HistoryRun], str | None]:
    """The runs in a file, and a remark if part of it had to be skipped."""
    try:
        text, modified = read_text(path), path.stat().st_mtime
    except FileNotFoundError:
        raise InputError("there is no such file") from None
    if not text.strip():
        raise (InputError if path.suffix else UnrelatedFile)("it is empty")
    remark = None
    if text.lstrip().startswith("<"):
        runs = list(_from_junit(text, path, given, modified))
    elif path.name == layout.RUN_INFO and '"journal_version"' in text:  # it was killed outright
        runs = [] if is_alive(path.parent) else [run_of(recover(path.parent), "", modified)]
    else:
        objects, skipped = jobs.whole_objects(text)
        reports = [
            report_file.from_data(one)
            for one in objects
            if "schema_version" in one and "verdict" in one
        ]
        finished = (report for report in reports if report.verdict != "incomplete" or report.tests)
        runs = [run_of(report, _digest(text), modified) for report in finished]
        runs += jobs.job_runs(objects, modified)
        if not runs and not reports and not (len(objects) == 1 and objects[0].get("jobs") == []):
            broken = skipped and path.suffix.lower() != ".txt" and path.suffix
            kind = InputError if broken else UnrelatedFile
            raise kind("it holds no whole report, JUnit suite or job record")
        if skipped:
            remark = (
                f"kept {len(runs):,} whole records and skipped {skipped:,} characters around them"
            )
    for run in runs:
        _complete(run, given)
    return runs, remark


def _complete(run: HistoryRun, given: Given) -> None:
    run.commit, run.branch = given.commit or run.commit, given.branch or run.branch
    run.time = run.time if given.time is None else given.time
    if run.source != "job":
        run.name = given.job or run.name or UNNAMED_JOB
    for failure in run.failures:
        if failure.kind == "log":
            run.verdict = run.verdict or verdict_of_line(failure.message)


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "replace")).hexdigest()[:32]


def _from_junit(text: str, path: Path, given: Given, modified: float) -> Iterator[HistoryRun]:
    try:
        file = junit.parse(text)
    except InputError as error:
        raise (error if "<testsuite" in text[:4096] else UnrelatedFile(str(error))) from None
    if file.damage:
        raise InputError(f"it is {file.damage}")
    if file.properties and not file.tests:  # our sidecar, which is read with its twin
        return
    parts = text.replace("\r\n", "\n").strip(), given.commit, given.job, given.time
    has_sidecar = _sidecar_of(path).is_file()
    sidecar = junit.parse(read_text(_sidecar_of(path))) if has_sidecar else JunitFile()
    for properties, tests in file.runs or [(sidecar.properties, file.tests)]:
        time = parse_time(file.timestamp) or modified
        run = HistoryRun(f"junit:{_digest(*parts)}", "junit", "", "success", time)
        add_tests(run, tests)
        if any(not one.recovered for one in run.failures) or (file.session and not file.runs):
            run.conclusion = "failure"
        if "sentinel_run" in properties:
            _add_identity(run, properties, tests)
        _add_sidecar(run, sidecar)
        yield run


def _add_identity(run: HistoryRun, properties: dict[str, str], tests: Sequence[Case]) -> None:
    """It stands in for the run's report, until that comes. A first attempt's file says most."""
    run.key, run.completeness = f"report:{properties['sentinel_run']}", int(bool(run.failures))
    add_build(run, decode(Build, parse_json(properties.get("sentinel_build", "{}"))))
    run.verdict = properties.get("verdict")
    run.duration = sum(test.duration for test in tests)
    if run.verdict != "interrupted":
        run.conclusion = "success" if run.verdict in GREEN else "failure"
    for failure in run.failures:
        failure.recovered |= run.verdict == "flaky"


def _add_sidecar(run: HistoryRun, sidecar: JunitFile) -> None:
    """Where its report was not kept, it is all that says how the run ended."""
    if sidecar.session and sidecar.session.outcome == "failed":
        run.conclusion, run.verdict = "failure", sidecar.properties.get("verdict")
        if signature := sidecar.properties.get("signature"):
            run.failures.append(
                HistoryFailure("teardown", signature, sidecar.session.attempts[-1].message)
            )
