"""Closes a run: from its facts to its files, its terminal section and its exit status."""

from __future__ import annotations

import sys
from pathlib import Path

from ..analysis.assemble import analyse
from ..model.facts import Facts
from ..model.report import Report
from ..model.text import first_line
from ..render import terminal
from ..render.style import Style
from ..system.output import say, warn
from . import ci_page, opening, publishing
from .linking import with_earlier_attempts
from .reading import read_run


def close_run(facts: Facts, run_folder: str, *, journal_failed: bool) -> int | None:
    """Returns the status to exit with, or None to leave pytest's alone after a fault of ours."""
    if _has_gaps(facts, journal_failed):
        warn(f"the journal in {run_folder} could not be written in full, so there is no verdict.")
        return None
    try:
        return _close(facts, Path(run_folder))
    except publishing.PublishError as error:
        warn(f"{error}.")
    except Exception as error:
        warn(f"internal error, so there is no verdict: {first_line(repr(error))}")
    return None


def _has_gaps(facts: Facts, journal_failed: bool) -> bool:
    processes = facts.processes.values()
    if any(process.start is None and (process.executions or process.done) for process in processes):
        return True
    return journal_failed and not all(process.done for process in processes)


def _close(facts: Facts, run_folder: Path) -> int | None:
    own = analyse(facts)
    report = with_earlier_attempts(own, facts, run_folder)
    try:
        publishing.publish(report, own, facts, run_folder)
    except publishing.PublishError:
        if report.errors:
            _show(report, facts)
        raise
    _show(report, facts)
    if facts.info.announce and facts.info.settings.github == "auto":
        ci_page.announce(report)
    return report.exit_code


def _show(report: Report, facts: Facts) -> None:
    info = facts.info
    if terminal.has_news(report) or not info.quiet:
        say(terminal.after_run(report, Style.detect(sys.stdout, info.color), info.folder))


def close_in_process(
    run: opening.OpenRun, status: int | None, journal_failure: Exception | None
) -> int | None:
    """With no supervisor, report as pytest returns. What happens later is not seen."""
    try:
        facts = read_run(run.folder)
        facts.info.unsupervised = facts.info.unsupervised or "the supervisor could not start"
        final = close_run(facts, run.folder, journal_failed=journal_failure is not None)
    except Exception as error:
        warn(f"there is no verdict: {first_line(str(error))}")
        final = None
    finally:
        opening.release(run)
    return status if final is None or status is None else final
