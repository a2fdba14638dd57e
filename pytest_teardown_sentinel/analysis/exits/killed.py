"""Findings for a process that was ended by a signal other than a fault, or that just vanished."""

from __future__ import annotations

from collections import Counter

from ...journal.events import Sent
from ...journal.facts import Facts
from ...journal.process_facts import ProcessFacts
from ...model.layout import MAIN
from ...model.report import Culprit, Finding, Stack
from ...model.signals import STOP_REQUESTS
from .. import blame
from .last_moment import LastMoment

#: The supervisor polls the cgroup, so it sees a kill up to this long before or after the death.
_OOM_SECONDS = 3.0
#: How many of the tests in which memory grew most are listed.
_MOST_GROWN_TESTS = 5


def vanished_finding(last: LastMoment) -> Finding:
    """Return the finding for a process whose journal simply stops."""
    finding = last.new_finding(
        "killed",
        f"{last.who} ended {last.where}, and nothing recorded how",
        identity=["vanished", *last.place()],
        advice=(
            "Look in CI for a job timeout or a memory limit. Nothing was left alive to see how "
            "it ended."
        ),
    )
    # Kubernetes kills a whole container for its memory, so no supervisor is left to say so.
    _list_memory_growth(finding, last.process)
    return finding


def killed_finding(last: LastMoment, signal: str, ended_at: float) -> Finding | None:
    """Return the finding for a signal that ended a process, and say who sent it if we can.

    Return None for Ctrl-C, and for an xdist worker that only went down with its controller.
    """
    facts = last.facts
    process = last.process
    # Requests to stop reach the supervisor, which passes them on.
    requests = [request for request in facts.signals if request.name == signal]
    sent = blame.signal_sent_to_itself(process, signal, last.sources)
    if signal == "SIGINT" and (requests or process.interrupted):
        return None
    if process.name != MAIN and not sent and (requests or facts.main.hang):
        return None

    out_of_memory = signal == "SIGKILL" and _was_oom_kill_counted(facts, ended_at)
    summary = f"{signal} ended {last.who} {last.where}"
    if out_of_memory:
        summary += ": it ran out of memory"
    finding = last.new_finding("killed", summary, identity=[signal, out_of_memory, *last.place()])

    if sent:
        _explain_own_signal(finding, last, sent)
    elif requests and requests[0].sender:
        command = requests[0].sender[-blame.LONGEST_NAME :]
        finding.summary += f": the run's own process '{command}' sent it"
        finding.advice = "Start that process in a session of its own, or correct whom it signals."
    elif out_of_memory:
        finding.mechanism = "out-of-memory"
        _list_memory_growth(finding, process)
        finding.culprit = _main_user_of_memory(process)
        finding.advice = "Raise the memory limit, use fewer workers, or find what grows."
    elif requests and signal in STOP_REQUESTS:
        finding.requested = True
        finding.advice = (
            "Look in CI for a time limit or a cancelled job, since the signal came from outside. "
            "To end a slow run before CI does, set --sentinel-deadline."
        )
    elif signal == "SIGKILL":  # it may have run out of memory where no cgroup counts that
        _list_memory_growth(finding, process)
        finding.advice = "Look for a memory limit, or for a watchdog or a test that sends SIGKILL."
    else:
        finding.advice = "Find who sends this signal: a watchdog, the CI runner or a test."
    return finding


def self_interrupt_finding(last: LastMoment) -> Finding | None:
    """Return the finding for a SIGINT that a process sent itself, which pytest took for Ctrl-C."""
    process = last.process
    sent = blame.signal_sent_to_itself(process, "SIGINT", last.sources)
    if not process.interrupted or not sent:
        return None
    if last.facts.signals and not sent.to_group:
        return None  # the supervisor got a signal too, so someone outside did ask to stop
    summary = f"SIGINT stopped {last.who}"
    if process.victim:
        summary += f" in {process.victim}"
    finding = last.new_finding("killed", summary, identity=["SIGINT", sent.origin.test])
    # pytest has since finished its session, but the finding is about the test that it stopped in.
    finding.victim = process.victim
    finding.mid_run = True
    finding.phase = "call"
    _explain_own_signal(finding, last, sent)
    return finding


def _explain_own_signal(finding: Finding, last: LastMoment, sent: Sent) -> None:
    """Add to a finding who in the process itself sent the signal, and from where."""
    if sent.to_group:
        finding.summary += ": the run sent it to its own process group"
        finding.advice = (
            "Start the child with start_new_session=True, so that it has a group of its own."
        )
    else:
        finding.summary += ": the process sent it to itself"
        finding.advice = (
            "Mock the call that sends it, or run that code in a subprocess. If a timer or a thread "
            "makes the call, cancel that before its test ends."
        )
    finding.culprit = blame.sender(last.process, sent, last.sources)
    frames = last.sources.shortened(sent.origin.frames)
    finding.stacks = [Stack("the sender", "python", frames, focus=True)]


def _was_oom_kill_counted(facts: Facts, ended_at: float) -> bool:
    """Return True if the cgroup counted an out-of-memory kill at about this time."""
    return any(abs(counted_at - ended_at) < _OOM_SECONDS for counted_at in facts.oom_kills)


def _megabytes_grown(process: ProcessFacts) -> Counter[str]:
    """Return by how much a process's memory grew in each test."""
    megabytes: Counter[str] = Counter()
    for growth in process.growth:
        if growth.unit == "megabytes":
            megabytes[growth.test] += growth.amount
    return megabytes


def _list_memory_growth(finding: Finding, process: ProcessFacts) -> None:
    """Add the tests in which memory grew most to a finding's detail."""
    lines = [finding.detail] if finding.detail else []
    for test, size in _megabytes_grown(process).most_common(_MOST_GROWN_TESTS):
        lines.append(f"Memory grew by {size:,} MB in {test}")
    finding.detail = "\n".join(lines)


def _main_user_of_memory(process: ProcessFacts) -> Culprit | None:
    """Suspect the test that accounts for more than half of the growth, if there is one."""
    megabytes = _megabytes_grown(process)
    if not megabytes:
        return None
    test, size = megabytes.most_common(1)[0]
    if size * 2 <= megabytes.total():
        return None
    return Culprit(nodeid=test, reason=f"memory grew by {size:,} MB in it")
