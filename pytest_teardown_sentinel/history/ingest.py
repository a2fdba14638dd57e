"""Turns files into runs. What a file is follows from its content."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..analysis.signatures import family
from ..analysis.verdict import GREEN
from ..foreign import jobs, junit
from ..foreign.junit import JunitFile
from ..foreign.log_rules import verdict_of_line
from ..foreign.text import parse_time, read_text
from ..model import layout, report_file
from ..model.history import Failure, Run
from ..model.report import Case, CaseAttempt, Report
from ..model.stored import InputError
from ..model.text import first_line
from ..quarantine.signatures import of_attempt, of_finding
from .names import job_of, key_of

UNNAMED_JOB = "tests"
_SUFFIXES = (".xml", ".json", ".jsonl", ".ndjson", ".txt")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")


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
    """Each run once: a report stands for the JUnit files that were written beside its sidecar."""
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
        chosen = [layout.REPORT] if ours else [] if layout.RUN_INFO in names else sorted(names)
        found += [
            Path(parent, name)
            for name in chosen
            if name.lower().endswith(_SUFFIXES) or "." not in name
        ]
    return [path for path in found if path.is_file()]


def read_runs(path: Path, given: Given) -> tuple[list[Run], str | None]:
    """The runs in a file, and a remark if part of it had to be skipped."""
    try:
        text, modified = read_text(path), path.stat().st_mtime
    except FileNotFoundError:
        raise InputError("there is no such file") from None
    if not text.strip():
        raise (InputError if path.suffix else UnrelatedFile)("it is empty")
    remark = None
    if text.lstrip().startswith("<"):
        runs = list(_from_junit(text, given, modified))
        if runs and _sidecar_of(path).is_file():
            _add_sidecar(runs[0], junit.parse(read_text(_sidecar_of(path))))
    else:
        objects, skipped = jobs.whole_objects(text)
        reports = [
            report_file.from_data(one)
            for one in objects
            if "schema_version" in one and "verdict" in one
        ]
        runs = [_from_report(report, text, modified) for report in reports]
        runs += jobs.job_runs(objects, modified)
        if not runs and not (len(objects) == 1 and objects[0].get("jobs") == []):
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


def _complete(run: Run, given: Given) -> None:
    run.commit, run.branch = given.commit or run.commit, given.branch or run.branch
    run.time = run.time if given.time is None else given.time
    if run.source != "job":
        run.name = given.job or run.name or UNNAMED_JOB
    run.job = job_of(run.name)
    for failure in run.failures:
        failure.message = _EMAIL.sub("(e-mail address)", failure.message)
        if failure.kind == "log":
            failure.key = failure.name = _EMAIL.sub("(e-mail address)", failure.key)
            run.verdict = run.verdict or verdict_of_line(failure.message)


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "replace")).hexdigest()[:32]


def _add_tests(run: Run, tests: Sequence[Case]) -> None:
    run.tests = [key_of(test) for test in tests if test.outcome not in ("skipped", "not_run")]
    for test in tests:
        if test.outcome in ("failed", "flaky", "quarantined"):
            first = next((a for a in test.attempts if a.outcome == "failed"), CaseAttempt("failed"))
            failure = Failure("test", key_of(test), test.nodeid, first_line(first.message))
            failure.recovered, failure.signature = test.outcome == "flaky", of_attempt(first)
            run.failures.append(failure)


def _from_junit(text: str, given: Given, modified: float) -> Iterator[Run]:
    try:
        file = junit.parse(text)
    except InputError as error:
        raise (error if "<testsuite" in text[:4096] else UnrelatedFile(str(error))) from None
    if file.damage:
        raise InputError(f"it is {file.damage}")
    if file.session and not file.tests:  # our sidecar, which is read with its twin
        return
    key = "junit:" + _digest(
        text.replace("\r\n", "\n").strip(), given.commit, given.job, given.time
    )
    run = Run(key, "junit", "", "success", parse_time(file.timestamp) or modified)
    _add_tests(run, file.tests)
    if any(not one.recovered for one in run.failures) or file.session:
        run.conclusion = "failure"
    yield run


def _add_sidecar(run: Run, sidecar: JunitFile) -> None:
    """Where its report was not kept, it is all that says how the run ended."""
    if sidecar.session and sidecar.session.outcome == "failed":
        run.conclusion, run.verdict = "failure", sidecar.properties.get("verdict")
        if signature := sidecar.properties.get("signature"):
            run.failures.append(
                Failure("teardown", signature, sidecar.session.attempts[-1].message)
            )


def _from_report(report: Report, text: str, modified: float) -> Run:
    """It is known by its first attempt, so a retry's report replaces that of the first run."""
    first = report.attempts[0] if report.attempts else None
    recorded = not first or first.started
    identity = (
        (first.run_id if first and first.run_id else report.run_id) if recorded else _digest(text)
    )
    build = report.build
    run = Run(
        f"report:{identity}",
        "report",
        build.job or "",
        "success" if report.verdict in GREEN else "failure",
        parse_time(first and first.started) or modified,
        build.commit,
        build.branch,
        min(max(build.attempt or 1, 1), 2**20),
        report.verdict,
        pipeline=build.run,
    )
    # A job that was cancelled says nothing of the code. One that was found hung, or dead, does.
    struck = any(
        finding.kind in ("hang", "timeout") or finding.culprit for finding in report.errors
    )
    if report.verdict in ("incomplete", "interrupted", "no-tests") and not struck:
        run.conclusion = "pending"
    bisected = any(f.culprit and f.culprit.basis == "bisected" for f in report.findings)
    run.completeness = 2 * len(report.attempts) + bisected
    _add_tests(run, report.tests)
    for finding in report.findings:
        recovered = finding.retry == "not-reproduced" and not finding.leak
        counts = (
            finding.severity == "error" or recovered or finding.quarantined
        ) and finding.severity != "note"
        if counts and finding.kind != "order-dependence" and run.conclusion != "pending":
            culprit = finding.culprit
            name = culprit and (culprit.nodeid or culprit.fixture or culprit.location)
            failure = Failure("teardown", finding.signature, finding.summary, finding.kind)
            failure.culprit, failure.recovered = name or None, recovered
            failure.basis = culprit.basis if culprit and name else None
            failure.family, failure.signature = family(finding), of_finding(finding)
            run.failures.append(failure)
    return run
