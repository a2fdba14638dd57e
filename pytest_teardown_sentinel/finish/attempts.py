"""Makes one attempt's own report, and combines a retry with the attempts before it.

An *attempt* is one start of pytest. What it leaves unanswered, such as a failed test, is a *debt*,
which stays open until a retry clears it. A retry that `run` started names the attempt before it.
One that the user started with --lf does not, so we look for it in the report folder.
"""

from __future__ import annotations

import os
from pathlib import Path

from ..analysis.assemble import analyse
from ..analysis.usage import suspect_sole_users_of_faulty_code
from ..content.comparison import Content
from ..folder import report_file
from ..folder.assignments import read_assignment
from ..folder.listing import has_ended, readable_attempts, report_folder_of, setting_of
from ..identity.fault import digest
from ..journal import events
from ..journal.facts import Facts
from ..journal.reader import read_facts
from ..markers.advice import marker_advice
from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.errors import InputError
from ..model.report import Attempt, AttemptResult, Finding, Report
from ..model.verdicts import GREEN
from ..quarantine.cover import mark_quarantined
from ..system.real import read_file
from ..verdict.ledger import report_of, restore_debts
from ..verdict.retries import combine
from ..verdict.shards import join


def own_report(facts: Facts) -> Report:
    """Return the report of one attempt, as if there had been none before it."""
    info = facts.info

    def read_source(file: str) -> bytes:
        return read_file(os.path.join(info.rootdir, file))

    result = analyse(facts)
    if info.quarantine:
        result = mark_quarantined(result, info.quarantine)
    result = suspect_sole_users_of_faulty_code(result, read_source)
    if result.findings or facts.markers:
        result.markers = marker_advice(facts, result)
    report = report_of(result, info.settings.exit_code)
    report.folder = info.folder
    return report


def recover(attempt_folder: Path) -> tuple[Report, Report, Facts]:
    """Rebuild from its journals an attempt that was killed before it had written its report.

    Return the report of its whole run, its own report, and its facts.
    """
    facts = read_facts(attempt_folder)
    was_supervised = facts.info.supervision != "none"
    if was_supervised and facts.main.done and facts.main.exit is None:
        # pytest returned, but the supervisor died before it saw how the process ended. An exit with
        # neither code nor signal says so, or the attempt would look as if it were still running.
        facts.main.exit = events.Exit()
    own = own_report(facts)
    return _combined(own, facts.info, attempt_folder, None), own, facts


def stored_report(attempt_folder: Path, *, with_tests: bool = True) -> Report:
    """Return the report of a run up to this attempt, from its file or else from its journals."""
    path = attempt_folder / layout.REPORT
    if path.exists():
        return report_file.load(path, with_tests=with_tests)
    report, _, _ = recover(attempt_folder)
    return report


def with_earlier_attempts(own: Report, facts: Facts, attempt_folder: Path) -> Report:
    """Return the report over all attempts so far.

    If that still has open debts, store a snapshot of the project, against which a retry is checked.
    """
    info = facts.info
    if info.role == "trial":  # an experiment of `bisect` or the like, which nothing retries
        return own
    if not info.may_be_retry and not own.open_debts:
        return own
    content = Content(facts, attempt_folder)
    report = _combined(own, info, attempt_folder, content)
    if report.open_debts:
        content.store()
    return report


def _combined(own: Report, info: AttemptInfo, folder: Path, content: Content | None) -> Report:
    """Combine an attempt with those that it retries, if there are any.

    `content` is None when an attempt is recovered later, since the files may have changed by then.
    """
    if not info.may_be_retry:
        return own
    try:
        if info.previous:
            own.attempts[0].assignment = read_assignment(folder.parent / info.previous)
            earlier = [stored_report(folder.parent / info.previous)]
        else:
            earlier = _runs_retried_by_last_failed(own, info, folder, content)
    except InputError as error:  # what we cannot read stays a debt
        earlier = [_lost_attempt(error)]
    if not earlier:
        return own
    for report in earlier:
        restore_debts(report)  # a report that version 0.1.0 wrote lists none

    if content:
        content.note_altered_files(own.attempts[0], [report.run_id for report in earlier])
    _note_surprising_selection(own, earlier[0], is_last_failed=not info.previous)
    so_far = join(earlier) if len(earlier) > 1 else earlier[0]
    return combine(so_far, own, info.settings.exit_code)


def _note_surprising_selection(retry: Report, earlier: Report, *, is_last_failed: bool) -> None:
    """Add a note to a retry that has run no test, or all of them, instead of those that failed."""
    attempt = retry.attempts[0]
    if is_last_failed:
        # After a crash at exit no test has failed, and --lf then selects every one.
        ran_whole_suite = attempt.whole and bool(retry.tests)
        if ran_whole_suite and earlier.counts.passed:
            attempt.notes.append("--lf reran every test, because pytest had no failure on record.")
    elif retry.verdict == "no-tests":
        attempt.notes.append("The retry found none of its tests. Do their ids vary between runs?")
        attempt.status = earlier.exit_code or 1  # and not pytest's 5, which scripts forgive


def _runs_retried_by_last_failed(
    own: Report, info: AttemptInfo, folder: Path, content: Content | None
) -> list[Report]:
    """Return the red runs that this `--lf` retries, oldest first.

    That is the latest run of the same selection. If there is none, as when one --lf follows several
    shards, it is the latest run of each selection whose tests it has now run. There is none at all
    if the user has edited the project since, for then this is a new run.

    This also adds to `own`: a note on such an edit, or that it did not select what those runs did.
    """
    latest = _latest_of_each_selection(info, folder)
    same_selection = latest.get((info.cwd, *info.selection))
    candidates = [same_selection] if same_selection else list(latest.values())
    tests_run = {test.nodeid for test in own.tests}
    # Nobody mends the code within one CI job. A file that changes in one is some step's output.
    in_ci_job = bool(info.job and info.build.run)
    seen_attempts: set[str] = set()
    retried = []
    for other_folder, other_info in candidates:
        if other_folder.name in seen_attempts:  # a later run's report already includes it
            continue
        report = stored_report(other_folder)
        seen_attempts.update(attempt.run_id for attempt in report.attempts)
        if not _awaits_retry(report, other_folder):
            continue
        if not same_selection and tests_run.isdisjoint(test.nodeid for test in report.tests):
            continue
        if content and not in_ci_job and (edit := content.edit_since(other_folder, other_info)):
            own.add_note(
                f"This counts as a new run and not as a retry: {edit} changed since the last."
            )
            return []
        retried.append(report)
    if retried and not same_selection:
        own.attempts[0].whole = False
    retried.reverse()
    return retried


def _latest_of_each_selection(
    info: AttemptInfo, folder: Path
) -> dict[tuple[str, ...], tuple[Path, AttemptInfo]]:
    """Return the last attempt before this one for each selection of tests, newest first."""
    latest: dict[tuple[str, ...], tuple[Path, AttemptInfo]] = {}
    for other_folder, other in readable_attempts(report_folder_of(folder)):
        is_older = other_folder.name < folder.name
        if is_older and setting_of(other) == setting_of(info) and has_ended(other_folder):
            latest.setdefault((other.cwd, *other.selection), (other_folder, other))
    return latest


def _awaits_retry(report: Report, attempt_folder: Path) -> bool:
    """Return True if a stored run is red in a way that a retry could change."""
    if report.verdict in GREEN:
        return False
    if report.debts:
        return bool(report.open_debts)
    # A report of version 0.1.0 lists no debts. But that version stored a snapshot of the project,
    # `layout.SOURCE`, only for a run that awaited a retry.
    return (attempt_folder / layout.SOURCE).exists()


def _lost_attempt(error: InputError) -> Report:
    """Return a red report to stand for an earlier attempt that cannot be read."""
    lost = Finding(
        "early-exit",
        "error",
        f"The results of the attempt before this one are lost: {error}",
        phase="unknown",
        signature=digest("lost"),
        advice="Run the whole suite again.",
        mid_run=True,
    )
    return report_of(AttemptResult(attempt=Attempt("incomplete"), findings=[lost]))
