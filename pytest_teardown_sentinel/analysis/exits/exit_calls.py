"""Findings for a process that exited before pytest had returned, or with another status.

The probe sees a call of `os._exit`, with its stack. Of C's `exit`, and of a status that Python or a
sanitizer sets at the very end, we know only the exit code.
"""

from __future__ import annotations

from ...journal.process_facts import ProcessFacts
from ...model.layout import MAIN
from ...model.report import Culprit, Finding, Stack
from ..blame import culprit_for, may_be_earlier_tests_code, owner_of_faulting
from ..threads import living_survivors
from .last_moment import LastMoment

#: On POSIX, an exit code is only the lowest byte of the status.
_EXIT_CODES = 256
_FLUSH_FAILED = 120
#: The meaning of each status that is set after pytest has returned, and what to do about it.
_LATE_STATUSES = {
    _FLUSH_FAILED: (
        "Python could not flush sys.stdout or sys.stderr",
        "Look for a test that closes or replaces one of those streams and does not restore it.",
    ),
    23: (
        "that is LeakSanitizer's status for leaked memory",
        "Its report is on standard error, just above.",
    ),
    66: (
        "that is ThreadSanitizer's status for a data race",
        "Its report is on standard error, just above.",
    ),
}


def exit_inside_pytest_finding(last: LastMoment, code: int) -> Finding:
    """Return the finding for a process that exited before pytest had returned."""
    if last.mid_run:
        return _mid_run_exit_finding(last, code)
    expected = _intended_status(last.process)
    is_clean_worker_exit = code == 0 and last.process.name != MAIN
    if code == expected % _EXIT_CODES or is_clean_worker_exit:
        return _harmless_exit_finding(last)
    return _changed_status_finding(last, code, expected)


def exit_after_pytest_finding(last: LastMoment, code: int, returned: int | None) -> Finding | None:
    """Return the finding, if any, for an exit after pytest had `returned` its status."""
    process = last.process
    # An xdist worker exits with 0, however its tests went.
    expected = returned if process.name == MAIN else 0
    if expected is None or code == expected % _EXIT_CODES:
        return _harmless_exit_finding(last) if process.exit_call else None
    if process.exit_call and code == returned:
        return _harmless_exit_finding(last)
    return _changed_status_finding(last, code, expected)


def _intended_status(process: ProcessFacts) -> int:
    """Return the status that pytest was about to return, in a process whose tests were done."""
    if process.tests_status is None:
        for execution in process.executions:
            if execution.outcome == "failed" and not execution.retried:
                return 1
        return 0
    for change in reversed(process.status_changes):
        if change.step.name != "pytest_runtestloop":  # `tests_status` already includes those
            return change.new
    return process.tests_status.status or 0


def _mid_run_exit_finding(last: LastMoment, code: int) -> Finding:
    """Return the error for an exit that left tests unrun, whatever its code."""
    if last.process.exit_call:
        summary = f"os._exit({code}) ended {last.who} {last.where}"
        advice = "Raise SystemExit instead, or run that code in a subprocess."
    else:
        summary = f"{last.who} exited with {code} {last.where}"
        advice = "Native code called exit(), or the process replaced itself through exec."
    identity = [code, *_exit_identity(last)]
    finding = last.new_finding("early-exit", summary, identity=identity, advice=advice)
    _blame_caller(finding, last)
    return finding


def _harmless_exit_finding(last: LastMoment) -> Finding:
    """Return the note for an early exit after the last test, with the status that was due."""
    finding = last.new_finding(
        "early-exit",
        f"{last.who} exited early {last.where}, with its status unchanged",
        identity=_exit_identity(last),
        severity="note",
        advice="This skips the rest of the shutdown, and hides any crash or hang in it.",
    )
    _blame_caller(finding, last)
    return finding


def _changed_status_finding(last: LastMoment, code: int, expected: int) -> Finding:
    """Return the error for an exit after the last test, with another status than was due."""
    call = last.process.exit_call
    summary = f"{last.who} exited with status {code} instead of {expected}"
    if call:
        summary += f": os._exit was called {last.where}"
        advice = "Remove that call, or make it pass on pytest's status."
    elif code in _LATE_STATUSES:
        meaning, advice = _LATE_STATUSES[code]
        summary += f": {meaning}"
    else:
        advice = "Native code or an exit handler set it. Look at standard error, just above."
    identity = [code, *_exit_identity(last)]
    finding = last.new_finding("status-changed", summary, identity=identity, advice=advice)
    if code == _FLUSH_FAILED and not call:
        finding.culprit = _replacer_of_stream(last)
    else:
        _blame_caller(finding, last)
    return finding


def _exit_identity(last: LastMoment) -> list[object]:
    """Return the function that called `os._exit`, or else where the process was."""
    call = last.process.exit_call
    if call and call.frames:
        caller = call.frames[0]
        return [last.sources.portable(caller.file), caller.function]
    return last.place()


def _replacer_of_stream(last: LastMoment) -> Culprit | None:
    """Suspect whoever first replaced standard output or standard error."""
    for stream in ("sys.stdout", "sys.stderr"):
        if origin := last.process.first_uses.get(stream):
            return culprit_for(origin, last.sources, f"it replaced {stream}", observed=False)
    return None


def _owner_of_calling_thread(last: LastMoment, ident: int) -> Culprit | None:
    """Name who is behind the thread that has called `os._exit`, if that had outlived a test."""
    for survivor in reversed(living_survivors(last.process)):
        if survivor.kind == "thread" and survivor.ident == ident:
            return owner_of_faulting(last.process, survivor, last.sources, "called os._exit")
    return None


def _blame_caller(finding: Finding, last: LastMoment) -> None:
    """Add to a finding who called `os._exit` and from where, or else which code was running."""
    process = last.process
    call = process.exit_call
    if call is None:
        finding.culprit = last.blame_running_code("it was running at the time", observed=False)
        return

    on_main_thread = process.start is not None and call.ident == process.start.ident
    thread = "MainThread" if on_main_thread else "another thread"
    finding.stacks = [Stack(thread, "python", last.sources.shortened(call.frames), focus=True)]

    is_doubtful = last.mid_run and may_be_earlier_tests_code(process, call.frames)
    location = last.sources.user_location(call.frames)
    if on_main_thread:
        finding.culprit = last.blame_running_code("it called os._exit", observed=not is_doubtful)
    else:
        finding.culprit = _owner_of_calling_thread(last, call.ident)
    if location and finding.culprit:
        finding.culprit.location = location
    elif location:
        finding.culprit = Culprit(
            location=location,
            basis="suspected" if is_doubtful else "observed",
            reason="os._exit was called here",
        )
