"""Decides which kind of end a process had, from the most telling evidence to the least.

The order matters because one end often brings another with it. For example, a process that hangs
is then killed by the supervisor, so its journal holds both a `Hang` and an `Exit` by SIGKILL. The
finding must be the hang.
"""

from __future__ import annotations

from ...model.layout import MAIN
from ...model.report import Finding
from ...model.signals import FAIL_FAST, is_fault
from ..blame import signal_sent_to_itself
from ..progress import exit_code_of, is_hosted
from .crashes import crash_finding
from .exit_calls import exit_after_pytest_finding, exit_inside_pytest_finding
from .hangs import hang_finding
from .killed import killed_finding, vanished_finding
from .last_moment import LastMoment
from .stuck import stuck_finding
from .timeouts import fatal_timeout_finding


def death_finding(last: LastMoment) -> Finding | None:
    """Return the finding for the way that a process ended, or None if there is nothing to say."""
    process = last.process
    end = process.exit

    if process.hang and process.hang.mid_run:
        return stuck_finding(last.facts, process, process.hang, last.sources)
    if process.hang:
        return hang_finding(last)
    if last.facts.deadline and not process.fault:
        return None  # we ended it, and the deadline has a finding of its own
    if end and end.overdue:
        return hang_finding(last)

    if end and end.signal == FAIL_FAST and process.fault:  # which may say that it was an abort
        return crash_finding(last, process.fault.name, sent=None)
    if end and end.signal and is_fault(end.signal):
        sent = signal_sent_to_itself(process, end.signal, last.sources)
        return crash_finding(last, end.signal, sent)
    if process.fault:  # another thread exited while this one was held, or was dumping its stacks
        return crash_finding(last, process.fault.name, sent=None)

    if end is None:
        if process.name == MAIN and process.done is None:
            return vanished_finding(last)
        return None
    if end.signal:
        return killed_finding(last, end.signal, end.t)

    if process.done and is_hosted(process):
        return None  # the program that called pytest may exit as it likes
    code = exit_code_of(process)
    if code is None:
        return vanished_finding(last)
    if process.done:
        return exit_after_pytest_finding(last, code, process.done.status)
    return fatal_timeout_finding(last, code) or exit_inside_pytest_finding(last, code)
