"""The finding for a process that did not exit, and the line that is shown while we wait."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...journal.events import Step, Survivor, ThreadDump
from ...journal.facts import Facts, ProcessFacts
from ...model.report import Culprit, Finding, Stack
from ...model.sources import Frame, Sources, portable
from ...model.structs import replace
from .. import blame
from ..blame import describe, origin_of
from ..progress import current_step
from ..threads import is_main, living, survivor_for, to_stacks
from .crashes import native_site, stack_identity
from .last_moment import LastMoment
from .mechanisms import FIXES, waits_for_gil


class _Cause(NamedTuple):
    mechanism: str | None
    text: str
    """Completes "it hung ..."."""
    culprit: Culprit | None = None
    blockers: Sequence[Survivor] = ()


def hang_finding(last: LastMoment) -> Finding:
    process, sources, hang = last.process, last.sources, last.process.hang
    if hang:
        process = replace(process, phase=hang.phase, steps=hang.steps)
        last = LastMoment(last.facts, process, sources)
    cause = _cause(last, hang.alive if hang else ())
    how_long = f"for {hang.seconds:g} s" if hang else "until xdist killed it"
    summary = f"{last.who} hung {how_long} {cause.text}"
    finding = last.finding("hang", summary, cause.mechanism, *_identity(last, cause))
    focus = {one.os_id for one in cause.blockers if one.kind != "process"}
    if cause.mechanism not in ("unjoined-thread", "stuck-pool-job") and process.start:
        focus.add(process.start.main_thread)
    finding.stacks = to_stacks(process, last.threads, sources, focus)
    for blocker in cause.blockers[:5]:
        judgement, origin = process.judgements.get(blocker.key), origin_of(process, blocker)
        if judgement and judgement.frames and (not last.threads or blocker.kind == "task"):
            finding.stacks.append(
                Stack(blocker.name, "python", sources.shortened(judgement.frames), True)
            )
        if origin and origin.frames:
            finding.stacks.append(Stack(blocker.name, "creation", sources.shortened(origin.frames)))
    finding.mechanism, finding.culprit = cause.mechanism, cause.culprit
    finding.advice = FIXES.get(cause.mechanism or "", "")
    if hang and hang.ended:
        finding.advice += f" If it is only slow, raise {last.option_for(hang)}."
    finding.advice = finding.advice.strip()
    return finding


def waiting_line(
    facts: Facts, process: ProcessFacts, alive: Collection[int], sources: Sources
) -> str:
    last = LastMoment(facts, process, sources)
    cause = _cause(last, alive)
    line = f"{last.who} is done but has not exited, {cause.text}"
    if culprit := cause.culprit:
        fixture = culprit.fixture and f"fixture '{culprit.fixture}'"
        line += f", from {' at '.join(filter(None, (culprit.nodeid or fixture, culprit.location)))}"
    limit = facts.exit_limit(process)
    return f"{line}. " + (f"It will be ended after {limit:g} s." if limit else "No limit is set.")


def _main_thread(last: LastMoment) -> ThreadDump:
    return next((t for t in last.threads if is_main(last.process, t)), ThreadDump())


def _cause(last: LastMoment, alive: Collection[int]) -> _Cause:
    process = last.process
    survivors = [one for one in living(process) if not alive or one.os_id in alive]
    main, step = _main_thread(last), current_step(process)
    if waits_for_gil(main) and (cause := _gil_holder(last)):
        return cause
    if process.phase == "thread-join" and (cause := _joined_threads(last, survivors)):
        return cause
    in_multiprocessing = any("multiprocessing" in (frame.file or "") for frame in main.python)
    joins_children = in_multiprocessing or (step and step.module == "multiprocessing.util")
    if process.done and joins_children and (cause := _multiprocessing(last, survivors, main)):
        return cause
    tasks = [one for one in living(process) if one.kind == "task" and one.key in process.judgements]
    if tasks and any(frame.function == "_cancel_all_tasks" for frame in main.python):
        left = process.inside.tasks if process.inside else []
        names = {frame.function for task in left for frame in task.frames}
        stuck = [one for one in tasks if one.name.rpartition(".")[2] in names] or tasks
        alone = len({one.origin.test for one in stuck}) == 1
        return _waiting_for(last, "stuck-task", stuck, observed=alone)
    if step and step.kind != "atexit":
        # Any test may have left locked, open or unsent what it waits for.
        culprit = last.running_code("it never returned", observed=not process.executions)
        if culprit:
            culprit.location = last.sources.user_location(main.python) or culprit.location
        return _Cause("stuck-teardown", last.where, culprit)
    return _blocked_shutdown(last, main)


def _waiting_for(
    last: LastMoment, mechanism: str, blockers: list[Survivor], *, observed: bool
) -> _Cause:
    idle = {t.os_id for t in last.threads if any(_waits_for_work(f) for f in t.python[:3])}
    done = {one.key for one in blockers if one.os_id in idle}  # with its last piece of work
    handovers = {key: one for key, one in last.process.handovers.items() if key not in done}
    process = replace(last.process, handovers=handovers)
    role = "blocks the exit"
    if _may_wait_for_another_test(last, blockers):
        observed = False
        role += "; it waits for a lock that another test may have left locked"
    owners = (
        blame.owner_of(process, one, last.sources, role, observed=observed) for one in blockers
    )
    more = f" and {len(blockers) - 1} more" if len(blockers) > 1 else ""
    text = f"waiting for {describe(blockers[0])}{more}"
    return _Cause(mechanism, text, next(filter(None, owners), None), blockers)


def _may_wait_for_another_test(last: LastMoment, blockers: list[Survivor]) -> bool:
    """Return whether every blocker waits for a lock, which any test may have left locked."""
    if blame.is_first_test(last.process):
        return False
    takers = [survivor_for(last.process, thread) for thread in last.threads if thread.takes_lock]
    keys = {taker.key for taker in takers if taker}
    return all(blocker.key in keys for blocker in blockers)


def _waits_for_work(frame: Frame) -> bool:
    return (portable(frame.file or ""), frame.function) in (
        ("queue.py", "get"),
        ("selectors.py", "select"),
    )


def _joined_threads(last: LastMoment, survivors: list[Survivor]) -> _Cause | None:
    joined = [
        one for one in survivors if one.kind == "thread" and (one.joined_at_exit or one.pooled)
    ]
    busy = [one for one in joined if one.pooled and origin_of(last.process, one)]
    if busy:  # pools are joined first
        return _waiting_for(last, "stuck-pool-job", busy, observed=True)
    others = [one for one in joined if not one.pooled]
    return _waiting_for(last, "unjoined-thread", others, observed=True) if others else None


def _multiprocessing(
    last: LastMoment, survivors: list[Survivor], main: ThreadDump
) -> _Cause | None:
    children = [one for one in survivors if one.kind == "process" and one.joined_at_exit]
    feeders = [one for one in survivors if one.name.startswith("QueueFeederThread")]
    judgements = last.process.judgements
    feeders.sort(key=lambda one: bool(one.key in judgements and judgements[one.key].harmless))
    if feeders and (not children or any(f.function == "_finalize_join" for f in main.python)):
        # Its first put starts a queue's feeder, but a later test may be what filled it.
        return _waiting_for(last, "queue-feeder", feeders[:1], observed=False)
    return _waiting_for(last, "unjoined-process", children, observed=True) if children else None


def _gil_holder(last: LastMoment) -> _Cause | None:
    process = last.process
    for thread in last.threads:
        if thread.holds_gil and (survivor := survivor_for(process, thread)):
            culprit = blame.owner_of_faulting(process, survivor, last.sources, "holds the GIL")
            text = f"waiting for the GIL, which {describe(survivor)} holds"
            return _Cause("gil-holder", text, culprit, [survivor])
    return None


def _serves_all_tests(process: ProcessFacts, handler: Step) -> bool:
    """Return whether an exit handler is an import's or a fixture's, and tests have run since."""
    origin = handler.origin
    return origin is not None and origin.kind != "test" and bool(process.executions)


def _blocked_shutdown(last: LastMoment, main: ThreadDump) -> _Cause:
    process, sources, threads = last.process, last.sources, last.threads
    frames = [*main.python, *main.native]
    step = current_step(process)
    culprit = (
        (step and blame.registrant(step, sources, may_be_victim=_serves_all_tests(process, step)))
        or blame.leaked_thread(process, threads, main.python, sources, related_only=True)
        or blame.loader(process, main.native, sources)
        or blame.leaked_thread(process, threads, frames, sources, related_only=False)
    )
    site = native_site(last, main)
    mechanisms = {"atexit": "atexit-handler", "native-exit": "static-destructor"}
    mechanism = mechanisms.get(last.phase, "object-destructor" if site else None)
    return _Cause(mechanism, last.where + (f", in {site}" if site else ""), culprit)


def _identity(last: LastMoment, cause: _Cause) -> list[object]:
    """Where a blocker was started is steady. Where it is at the moment often is not."""
    sources = last.sources
    for blocker in cause.blockers:
        frames = (origin_of(last.process, blocker) or blocker.origin).frames
        if frame := sources.user_frame(frames) or next(iter(frames), None):
            return [sources.portable(frame.file), frame.function]
    if current_step(last.process):
        return list(last.place())
    return stack_identity(_main_thread(last), sources, native=True) or list(last.place())
