"""The finding for a process that hung after its last test, and the line shown while we wait."""

from __future__ import annotations

from collections.abc import Collection

from ...journal.facts import Facts
from ...journal.process_facts import ProcessFacts
from ...model.report import Culprit, Finding, Stack
from ...model.sources import Sources
from ...model.structs import replace
from ..blame import LIBRARY_ADVICE, origin_of_work, telling_frame
from ..joins.waits import blame_what_it_waits_for
from ..progress import current_step
from ..threads import to_stacks
from .hang_causes import HangCause, cause_of_hang
from .last_moment import LastMoment
from .mechanisms import FIXES
from .stack_names import native_identity, python_identity
from .stuck import child_stacks

#: For how many of the threads, processes or tasks that block the exit we show their origin.
_MOST_BLOCKERS_SHOWN = 5


def hang_finding(last: LastMoment) -> Finding:
    """Return the finding for a process that had run its tests and did not exit."""
    hang = last.process.hang
    if hang:
        # A signal may have moved it on since, so we go back to where it was found.
        at_hang = replace(last.process, phase=hang.phase, steps=hang.steps)
        last = LastMoment(last.facts, at_hang, last.sources)
        cause = cause_of_hang(last, hang.alive)
        how_long = f"for {hang.seconds:g} s"
    else:
        cause = cause_of_hang(last, alive=())
        how_long = "until xdist killed it"

    advice = []
    if cause.mechanism == "stuck-teardown" and _is_in_a_librarys_step(last):
        advice.append(LIBRARY_ADVICE)
    elif cause.mechanism:
        advice.append(FIXES[cause.mechanism])
    if hang and hang.ended:
        advice.append(f"If it is only slow, raise {last.timeout_option(hang)}.")
    finding = last.new_finding(
        "hang",
        f"{last.who} hung {how_long} {cause.text}",
        identity=[cause.mechanism, *_hang_identity(last, cause)],
        advice=" ".join(advice),
    )
    finding.mechanism = cause.mechanism
    finding.culprit = cause.culprit
    finding.stacks = _dumped_stacks(last, cause) + _recorded_stacks(last, cause)
    finding.stacks += child_stacks(last)
    if not cause.blockers:
        blame_what_it_waits_for(finding, last)
    return finding


def _is_in_a_librarys_step(last: LastMoment) -> bool:
    step = current_step(last.process)
    has_own_code = last.sources.user_frame(last.main_thread.python) is not None
    return step is not None and not last.sources.is_users(step.file) and not has_own_code


def _hang_identity(last: LastMoment, cause: HangCause) -> list[object]:
    """Return what tells this hang from others, for its signature.

    Where a blocker was started is steady. Where it is at the moment often is not.
    """
    sources = last.sources
    for blocker in cause.blockers:
        origin = origin_of_work(last.process, blocker) or blocker.origin
        if frame := telling_frame(origin.frames, sources):
            return [sources.portable(frame.file), frame.function]
    if current_step(last.process):
        return last.place()
    names = native_identity(last.main_thread) + python_identity(last.main_thread, sources)
    return names or last.place()


def _dumped_stacks(last: LastMoment, cause: HangCause) -> list[Stack]:
    """Return every thread's stack at the time of the hang, with those that block first."""
    focus = {blocker.os_id for blocker in cause.blockers if blocker.kind != "process"}
    only_joins_threads = cause.mechanism in ("unjoined-thread", "stuck-pool-job")
    if not only_joins_threads:
        focus.add(last.main_thread_id)
    return to_stacks(last.process, last.threads, last.sources, focus)


def _recorded_stacks(last: LastMoment, cause: HangCause) -> list[Stack]:
    """Return where each blocker was started, and where the probe last saw it if no dump has it."""
    stacks = []
    for blocker in cause.blockers[:_MOST_BLOCKERS_SHOWN]:
        judgement = last.process.judgements.get(blocker.key)
        is_dumped = bool(last.threads) and blocker.kind != "task"
        if judgement and judgement.frames and not is_dumped:
            frames = last.sources.shortened(judgement.frames)
            stacks.append(Stack(blocker.name, "python", frames, focus=True))
        origin = origin_of_work(last.process, blocker)
        if origin and origin.frames:
            stacks.append(Stack(blocker.name, "creation", last.sources.shortened(origin.frames)))
    return stacks


def waiting_line(
    facts: Facts, process: ProcessFacts, alive: Collection[int], sources: Sources
) -> str:
    """Return the notice that says what a slow exit is waiting for, and how long we will wait.

    `alive` holds the kernel's ids of the process's threads and children.
    """
    last = LastMoment(facts, process, sources)
    cause = cause_of_hang(last, alive)
    line = f"{last.who} is done but has not exited, {cause.text}"
    if cause.culprit:
        line += f", from {_describe_culprit(cause.culprit)}"
    if limit := facts.exit_limit(process):
        return f"{line}. It will be ended after {limit:g} s."
    return f"{line}. No limit is set."


def _describe_culprit(culprit: Culprit) -> str:
    """Return a phrase such as "fixture 'server' at conftest.py:12"."""
    parts = []
    if culprit.nodeid:
        parts.append(culprit.nodeid)
    elif culprit.fixture:
        parts.append(f"fixture '{culprit.fixture}'")
    if culprit.location:
        parts.append(culprit.location)
    return " at ".join(parts)
