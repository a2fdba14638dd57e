"""Links a retry to the attempt before it, among all the invocations that share the folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..analysis.assemble import analyse
from ..analysis.usage import name_sole_users
from ..folder import report_file
from ..folder.listing import infos, is_alive, place_of
from ..journal import events
from ..journal.facts import Facts
from ..journal.reader import read_facts
from ..markers.advice import marker_advice
from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.errors import InputError
from ..model.report import AttemptResult, Report
from ..model.verdicts import GREEN
from ..quarantine.cover import cover
from ..system.real import read_file
from ..verdict.ledger import report_of, restore_debts

if TYPE_CHECKING:
    from ..content.comparison import Content


def own_report(facts: Facts) -> Report:
    """Of that attempt alone."""
    result = analyse(facts)
    if facts.info.quarantine:
        result = cover(result, facts.info.quarantine)
    result = name_sole_users(result, lambda file: read_file(os.path.join(facts.info.rootdir, file)))
    if result.findings or facts.markers:
        result.markers = marker_advice(facts, result)
    return report_of(result, facts.info.settings.exit_code)


def recover(run_folder: Path) -> tuple[Report, Report, Facts]:
    """The run's report, the attempt's own and its facts, for one that was killed outright."""
    facts = read_facts(run_folder)
    if facts.main.done and not facts.info.unsupervised and facts.main.exit is None:
        facts.main.exit = events.Exit()  # pytest returned, but nobody saw the process end
    own = own_report(facts)
    return _combined(own, facts.info, run_folder, None), own, facts


def stored_report(run_folder: Path, *, with_tests: bool = True) -> Report:
    path = run_folder / layout.REPORT
    return (
        report_file.load(path, with_tests=with_tests) if path.exists() else recover(run_folder)[0]
    )


def with_earlier_attempts(own: Report, facts: Facts, run_folder: Path) -> Report:
    """The report over all attempts. It also prepares for a retry of this one."""
    info = facts.info
    if info.role == "trial" or not (info.last_failed or info.previous or own.open_debts):
        return own
    from ..content.comparison import Content

    content = Content(facts, run_folder)
    report = _combined(own, info, run_folder, content)
    if report.open_debts:
        content.store()
    return report


def _combined(own: Report, info: AttemptInfo, run_folder: Path, content: Content | None) -> Report:
    if not info.previous and not info.last_failed:
        return own
    from ..verdict.retries import combine
    from ..verdict.shards import join

    attempt = own.attempts[0]
    try:
        if info.previous:
            earlier = [stored_report(run_folder.parent / info.previous)]
        else:
            earlier = _first_attempts(own, info, run_folder, content)
    except InputError as error:  # what we cannot read stays a debt
        earlier = [_unreadable(own, error)]
    if not earlier:
        return own
    for report in earlier:
        restore_debts(report)
    if content:
        content.check_retry(attempt, [report.run_id for report in earlier])
    if info.previous and own.verdict == "no-tests":  # 5 is a status that scripts forgive
        attempt.notes.append("The retry found none of its tests. Do their ids vary between runs?")
        attempt.status = earlier[0].exit_code or 1
    elif attempt.whole and not info.previous and earlier[0].counts.passed and own.tests:
        attempt.notes.append("--lf reran every test, because pytest had no failure on record.")
    return combine(join(earlier) if earlier[1:] else earlier[0], own, info.settings.exit_code)


def _first_attempts(
    own: Report, info: AttemptInfo, run_folder: Path, content: Content | None
) -> list[Report]:
    """The latest run of the same selection, or else of each whose tests --lf has now run."""
    latest: dict[object, tuple[Path, AttemptInfo]] = {}
    for folder, other in infos(run_folder.parent.parent):
        if folder.name < run_folder.name and place_of(other) == place_of(info):
            finished = (folder / layout.REPORT).exists() or not is_alive(folder)
            if finished:
                latest.setdefault((other.cwd, *other.selection), (folder, other))
    same = latest.get((info.cwd, *info.selection))
    ran, covered, found = {test.nodeid for test in own.tests}, set[str](), []
    for folder, other in [same] if same else latest.values():
        if folder.name in covered:
            continue
        report = stored_report(folder)
        covered.update(attempt.run_id for attempt in report.attempts)
        owes = report.open_debts if report.debts else (folder / layout.SOURCE).exists()
        if report.verdict in GREEN or not owes:
            continue
        if not same and ran.isdisjoint(test.nodeid for test in report.tests):
            continue
        # Nobody mends the code within one job, so there a change is a step's output.
        in_ci_job = info.job and info.build.run
        if content and not in_ci_job and (change := content.edit_since(folder, other)):
            note = f"This counts as a new run and not as a retry: {change} changed since the last."
            own.attempts[0].notes.append(note)
            own.notes.append(note)
            return []
        own.attempts[0].whole &= bool(same)
        found.append(report)
    return found[::-1]


def _unreadable(own: Report, error: InputError) -> Report:
    from ..identity.fault import digest
    from ..model.report import Attempt, Finding

    summary = f"The results of the attempt before this one are lost: {error}"
    lost = Finding("early-exit", "error", summary, phase="unknown", signature=digest("lost"))
    lost.mid_run, lost.advice = True, "Run the whole suite again."
    return report_of(AttemptResult(attempt=Attempt("incomplete"), findings=[lost]))
