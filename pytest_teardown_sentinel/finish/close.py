"""Closes a run: from its facts to its files, its terminal section, CI's page and its status."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ..folder import opening, report_file
from ..journal.facts import Facts
from ..journal.reader import read_facts
from ..model import layout
from ..model.report import Report
from ..model.text import first_line
from ..render import markdown, terminal
from ..render.style import Style
from ..system import files
from ..system.output import say, warn
from ..system.private_folder import shared_secrets_path
from . import publish
from .attempts import own_report, with_earlier_attempts

#: GitHub drops a step's whole summary when it is larger, including what others have written.
_MAX_SUMMARY_BYTES = 2**20


def close_attempt(facts: Facts, run_folder: str, *, journal_failed: bool) -> int | None:
    """Returns the status to exit with, or None to leave pytest's alone after a fault of ours."""
    if _has_gaps(facts, journal_failed):
        warn(f"the journal in {run_folder} could not be written in full, so there is no verdict.")
        return None
    try:
        return _close(facts, Path(run_folder))
    except publish.PublishError as error:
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
    own = own_report(facts)
    if facts.info.role == "silent":
        files.write_atomically(run_folder / layout.REPORT, report_file.dumps(own))
        return None
    if (run_folder / layout.NESTED).exists():
        import shutil

        from .nested import adopt

        adopt(own, run_folder)
        shutil.rmtree(run_folder / layout.NESTED, ignore_errors=True)
    report = with_earlier_attempts(own, facts, run_folder)
    if facts.info.settings.history:
        from .precedents import add_precedents

        add_precedents(report, facts.info)
    try:
        publish.publish(report, own, facts, run_folder)
    except publish.PublishError:
        if report.errors:
            _show(report, facts)
        raise
    _show(report, facts)
    if facts.info.role == "standalone" and facts.info.settings.github == "auto":
        announce(report)
    main = facts.main
    hosted = main.start and main.start.hosted and main.done and main.exit and not main.hang
    hides_a_failure = report.counts.failed and own.attempts[0].pytest_exit_code == 0
    overruled = report.errors or len(report.attempts) > 1 or hides_a_failure
    if hosted and main.exit and (main.exit.code or not overruled):
        return None  # the script that called pytest has chosen its own status
    return report.exit_code


def _show(report: Report, facts: Facts) -> None:
    info = facts.info
    if info.previous:  # `run` sums up when it is done
        return
    if terminal.has_news(report) or not info.quiet:
        say(terminal.after_run(report, Style.detect(sys.stdout, info.color), info.folder))


def close_in_process(
    run: opening.OpenAttempt, status: int | None, journal_failure: Exception | None
) -> int | None:
    """Report as pytest returns. Only a supervisor beside the process sees what happens later."""
    try:
        facts = read_facts(run.folder)
        if not run.supervisor:
            facts.info.unsupervised = facts.info.unsupervised or "the supervisor could not start"
            facts.info.supervision = "none"
        final = close_attempt(facts, run.folder, journal_failed=journal_failure is not None)
    except Exception as error:
        warn(f"there is no verdict: {first_line(str(error))}")
        final = None
    finally:
        opening.release(run)
        if run.supervisor is None:  # else it may still need the file, and deletes it
            files.remove(shared_secrets_path(os.path.basename(run.folder)))
    return status if final is None or status is None else final


def announce(report: Report, *, to_stderr: bool = False) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    from ..render import github

    for line in github.commands(report, os.environ.get("GITHUB_WORKSPACE", "")):
        say(line, error=to_stderr)
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    whole = markdown.summary(report)
    try:
        with open(path, "ab") as file:
            for text in (whole, whole.partition("\n###")[0]):
                data = f"\n{text}\n".encode("utf-8", "backslashreplace")
                if file.tell() + len(data) <= _MAX_SUMMARY_BYTES:
                    file.write(data)
                    break
    except OSError as error:
        warn(f"cannot write the step summary: {error.strerror}.")
