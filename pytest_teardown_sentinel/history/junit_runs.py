"""Turns a JUnit file into runs of the history, with whatever our own properties add to it.

A file of ours, or one with our sidecar (see `readers.junit`), gives its run the key of the run's
report. It then stands in for that report until the report itself is ingested.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..model.attempt import Build
from ..model.codec import decode, parse_json
from ..model.history import HistoryFailure, HistoryRun, RunOutline, report_key
from ..model.report import Case
from ..model.structs import replace
from ..model.times import parse_foreign_time
from ..model.verdicts import GREEN
from ..readers import junit
from ..readers.junit import JunitFile, JunitRun
from ..readers.text import read_text
from .identity import key_of, key_of_id
from .reports import add_build, add_results

_SIDECAR_SUFFIX = ".sentinel.xml"
#: `HistoryRun.completeness` for each kind of file. A report's is higher.
_SIDECAR_ALONE = -1
_OF_A_RETRY = 0
_OF_ALL_TESTS = 1
_NO_RESULT = ("incomplete", "interrupted", "no-tests")


def file_with_tests(path: Path) -> Path:
    """Return the JUnit file that a sidecar stands beside, if there is one. Else return `path`."""
    if not path.name.endswith(_SIDECAR_SUFFIX):
        return path
    stem = path.name.removesuffix(_SIDECAR_SUFFIX)
    for name in (f"{stem}.xml", stem):
        if (path.parent / name).is_file():
            return path.parent / name
    return path


def runs_in(file: JunitFile, path: Path, digest: str, modified: float) -> list[HistoryRun]:
    """Return the run of a JUnit file with its sidecar, or each of the runs in our merged.xml.

    `digest` identifies the file, and `modified` is the time for one that states none.
    """
    is_sidecar = bool(file.properties) and not file.tests
    sidecar = file if is_sidecar else _sidecar_beside(path)
    if is_sidecar and "sentinel_run" not in file.properties:  # it names no finished run
        return []

    parts = file.runs
    if sidecar.properties and len(parts) <= 1:  # the sidecar also knows of later attempts
        parts = [JunitRun(sidecar.properties, file.tests)]
    runs = []
    for properties, tests in parts or [JunitRun({}, file.tests)]:
        run = HistoryRun(
            key=f"junit:{digest}",
            source="junit",
            name="",
            conclusion="pending",
            time=parse_foreign_time(file.timestamp) or modified,
            verdict=properties.get("verdict"),
            junit_time=file.exact_time,
        )
        if run_id := properties.get("sentinel_run") or properties.get("run_id"):
            run.key = report_key(run_id)
            add_build(run, decode(Build, parse_json(properties.get("sentinel_build", "{}"))))
        outline = _outline(properties, tests, sidecar.session or file.session)
        recovered = {key_of_id(nodeid) for nodeid in outline.recovered}
        add_results(run, outline, [_with_final_outcome(test, recovered) for test in tests])
        if is_sidecar:
            run.completeness = _SIDECAR_ALONE
        elif file.exact_time in outline.covers[1:]:
            run.completeness = _OF_A_RETRY
        else:
            run.completeness = _OF_ALL_TESTS
        runs.append(run)
    return runs


def _sidecar_beside(path: Path) -> JunitFile:
    """Return what the sidecar of a JUnit file says, which is nothing if there is none."""
    sidecar_path = path.parent / (path.name.removesuffix(".xml") + _SIDECAR_SUFFIX)
    if not sidecar_path.is_file():
        return JunitFile()
    return junit.parse(read_text(sidecar_path))


def _with_final_outcome(test: Case, recovered: set[str]) -> Case:
    """Return a test with the outcome that its report has. `recovered` holds keys.

    That differs if it passed on a retry, or is in quarantine, which we write as skipped.
    """
    if recovered and key_of(test) in recovered:
        return replace(test, outcome="flaky")
    if test.outcome != "skipped" or not test.attempts or not test.attempts[0].quarantined:
        return test
    skip = test.attempts[0]
    failure = replace(skip, outcome="failed", message=skip.message.removeprefix("quarantined: "))
    return replace(test, outcome="quarantined", attempts=[failure])


def _outline(properties: dict[str, str], tests: Sequence[Case], session: Case | None) -> RunOutline:
    """Return the outline in our properties, or else as much of one as the file shows."""
    if junit.OUTLINE in properties:
        return decode(RunOutline, parse_json(properties[junit.OUTLINE]))

    verdict = properties.get("verdict")
    has_failed_session = session is not None and session.outcome == "failed"
    if verdict in GREEN:
        failed = [test.nodeid for test in tests if test.outcome == "failed"]
        return RunOutline("success", recovered=failed if verdict == "flaky" else [])
    if verdict in _NO_RESULT:
        return RunOutline("pending")
    if not verdict and not has_failed_session and all(test.outcome != "failed" for test in tests):
        return RunOutline("success")

    outline = RunOutline("failure")
    if session and session.attempts and "signature" in properties:
        summary = session.attempts[-1].message
        outline.faults.append(HistoryFailure("teardown", properties["signature"], summary))
    return outline
