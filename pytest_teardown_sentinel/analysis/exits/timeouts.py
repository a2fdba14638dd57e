"""Findings for the time limits of pytest-timeout and faulthandler, and for --sentinel-deadline.

pytest-timeout has two methods. With "signal" it fails the test, and the process goes on. With
"thread" it calls `os._exit`. Either way, the supervisor first takes the stacks of the stuck test.
"""

from __future__ import annotations

from ...journal.events import ThreadDump
from ...journal.facts import Facts
from ...journal.process_facts import ProcessFacts
from ...model.report import Finding
from ...model.sources import Frame, Sources
from ...model.structs import replace
from ..threads import to_stacks
from .last_moment import LastMoment
from .stuck import stuck_finding

_FIND_THE_WAIT = "See what it waits for in the stacks above. If the test is only slow,"


def fatal_timeout_finding(last: LastMoment, code: int) -> Finding | None:
    """Return the finding for an exit if pytest-timeout or faulthandler caused it, else None."""
    process = last.process
    if _exited_through_pytest_timeout(process):
        finding = last.new_finding(
            "timeout",
            f"pytest-timeout ended {last.who} {last.where}",
            identity=last.place(),
            advice=f"{_FIND_THE_WAIT} raise --timeout or mark it with @pytest.mark.timeout.",
        )
        finding.culprit = last.blame_running_code("it was running at the time", observed=False)
        if process.timeouts:
            _, dump = process.timeouts[-1]
            finding.stacks = to_stacks(process, dump.threads, last.sources, {last.main_thread_id})
        return finding

    # faulthandler calls C's `_exit(1)`, which leaves no other trace in the journal.
    looks_like_faulthandler = code == 1 and process.exit_call is None
    if looks_like_faulthandler and last.facts.arguments.faulthandler_exits and process.running:
        return last.new_finding(
            "timeout",
            f"faulthandler_timeout ended {last.who} {last.where}",
            identity=last.place(),
            advice=f"{_FIND_THE_WAIT} raise faulthandler_timeout.",
        )
    return None


def _is_in_pytest_timeout(frame: Frame) -> bool:
    return "pytest_timeout" in (frame.file or "")


def _exited_through_pytest_timeout(process: ProcessFacts) -> bool:
    """Return True if pytest-timeout called `os._exit`."""
    call = process.exit_call
    if call is None or not call.frames:
        return False
    return _is_in_pytest_timeout(call.frames[0])


def survived_timeout_findings(last: LastMoment, death: Finding | None) -> list[Finding]:
    """Return a warning for each test that pytest-timeout failed without ending the process.

    The test has failed already, so these only add the evidence. `death` is the finding for how
    the process ended, which has the last timeout's evidence if that one was fatal.
    """
    process = last.process
    timeouts = process.timeouts
    died_of_timeout = death is not None and death.kind == "timeout" and not process.hang
    if died_of_timeout and _exited_through_pytest_timeout(process):
        timeouts = timeouts[:-1]

    findings = []
    for hang, dump in timeouts:
        threads = [_without_timeout_handler(thread) for thread in dump.threads]
        at_timeout = replace(process, dumps=[replace(dump, threads=threads)])
        finding = stuck_finding(last.facts, at_timeout, hang, last.sources)
        finding.severity = "warning"
        finding.mid_run = False
        findings.append(finding)
    return findings


def _without_timeout_handler(thread: ThreadDump) -> ThreadDump:
    """Return a thread without the frames of pytest-timeout's signal handler, which waits for us."""
    for index, frame in enumerate(thread.python):
        if _is_in_pytest_timeout(frame) and frame.function == "handler":
            return replace(thread, python=thread.python[index + 1 :])
    return thread


def deadline_finding(facts: Facts, seconds: float, sources: Sources) -> Finding:
    """Return the finding for an attempt that we ended at --sentinel-deadline."""
    last = LastMoment(facts, facts.main, sources)
    finding = last.new_finding(
        "timeout",
        f"The run reached --sentinel-deadline, {seconds:g} s",
        identity=["deadline"],
        advice="Raise --sentinel-deadline, or find what has become slow with --durations=10.",
    )
    # The whole run was too slow, so the test that it had come to is beside the point.
    return replace(
        finding, phase="", detail="", tests=[], victim=None, mid_run=True, deliberate=True
    )
