"""Closes an attempt: from its facts to its files, its terminal section and its exit status."""

from __future__ import annotations

import sys
from pathlib import Path

from ..folder import opening, report_file
from ..journal.facts import Facts
from ..journal.reader import read_facts
from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.report import Report
from ..model.text import first_line
from ..render import terminal
from ..render.style import Style
from ..system import files
from ..system.output import say, warn
from ..system.private_folder import shared_secrets_path
from ..verdict.decision import overrules_host
from .announce import announce
from .attempts import own_report, with_earlier_attempts
from .nested import adopt_nested_findings
from .precedents import add_precedents
from .publish import PublishError, publish


def close_attempt(facts: Facts, attempt_folder: str, *, journal_failed: bool) -> int | None:
    """Make and publish an attempt's report, and return the status to exit with.

    Return None to leave the process's own status alone, as after any fault of ours.
    `journal_failed` says that some process could not write an event.
    """
    if _has_gaps(facts, journal_failed):
        warn(
            f"the results could not all be written to {attempt_folder}, so there is no verdict. "
            "Is the disk full?"
        )
        return None
    try:
        return _close(facts, Path(attempt_folder))
    except PublishError as error:
        warn(f"{error}.")
    except Exception as error:
        warn(f"internal error, so there is no verdict: {first_line(repr(error))}")
    return None


def _has_gaps(facts: Facts, journal_failed: bool) -> bool:
    """Return True if some process's journal lacks its start or its end through no fault of its."""
    for process in facts.processes.values():
        if process.start is None and (process.executions or process.done):
            return True
        if journal_failed and not process.done:
            return True
    return False


def _close(facts: Facts, folder: Path) -> int | None:
    """Take the steps that the package's docstring lists."""
    info = facts.info
    own = own_report(facts)
    if info.role == "silent":
        files.write_atomically(folder / layout.REPORT, report_file.dumps(own))
        return None
    adopt_nested_findings(own, folder)
    report = with_earlier_attempts(own, facts, folder)
    history_problem = add_precedents(report, info)
    try:
        publish(report, own, facts, folder)
    except PublishError:
        if report.errors:
            _show(report, info, history_problem)
        raise
    _show(report, info, history_problem)
    if info.role == "standalone" and info.settings.github == "auto":
        announce(report)
    return _exit_status(report, own, facts)


def _show(report: Report, info: AttemptInfo, history_problem: str | None) -> None:
    """Print what we add to pytest's summary. With -q, leave out a line that is no news."""
    if info.role == "retry":
        return
    style = Style.detect(sys.stdout, info.color)
    if info.role == "first-attempt":  # `run` sums up when it is done, unless it is killed first
        if lines := terminal.first_errors(report, style):
            say("\n".join(lines))
        return
    has_news = terminal.has_news(report)
    if has_news or history_problem or not info.quiet:
        say(terminal.after_run(report, style, info.folder, history_problem))
    if not has_news and info.role == "standalone" and (hint := terminal.hint(report, style)):
        say(hint)


def _exit_status(report: Report, own: Report, facts: Facts) -> int | None:
    """Return the report's exit code, or None where a script that called pytest keeps its own."""
    main = facts.main
    is_hosted = main.start is not None and main.start.hosted
    if not is_hosted or main.done is None or main.exit is None or main.hang:
        return report.exit_code
    if overrules_host(report, own, main.exit.code):
        return report.exit_code
    return None


def close_in_process(
    attempt: opening.OpenAttempt, status: int | None, journal_failure: Exception | None
) -> int | None:
    """Close an attempt from inside pytest, as it returns, and give the status to return.

    This is for an attempt whose parent is not its supervisor. If it has one beside it, that one
    sees what happens later, and may close the attempt again.
    """
    final = None
    try:
        facts = read_facts(attempt.folder)
        if not attempt.supervisor and facts.info.supervision != "none":
            facts.info.supervision = "none"
            facts.info.unsupervised = "the process that watches it could not start"
        final = close_attempt(facts, attempt.folder, journal_failed=journal_failure is not None)
    except Exception as error:
        warn(f"there is no verdict: {first_line(str(error))}")
    finally:
        opening.release(attempt)
        if attempt.supervisor is None:  # else that may still need the file, and deletes it
            files.remove(shared_secrets_path(attempt.run_id))
    if final is None or status is None:
        return status
    return final
