"""The finding for a process that did not exit, and the line that is shown while we wait."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..model.events import Survivor, ThreadDump
from ..model.facts import Facts, ProcessFacts
from ..model.layout import MAIN
from ..model.report import Culprit, Finding, Stack
from ..model.structs import replace
from . import suspects
from .crashes import native_site, stack_identity
from .ending import Ending
from .mechanisms import FIXES, waits_for_gil
from .origins import describe, origin_of
from .places import Places
from .progress import current_step
from .threads import is_main, living, survivor_for, to_stacks


class _Cause(NamedTuple):
    mechanism: str | None
    text: str
    """Completes "it hung ..."."""
    culprit: Culprit | None = None
    blockers: Sequence[Survivor] = ()


def hang_finding(ending: Ending) -> Finding:
    process, places, hang = ending.process, ending.places, ending.process.hang
    if hang:
        process = replace(process, phase=hang.phase, steps=hang.steps)
        ending = Ending(ending.facts, process, places)
    cause = _cause(ending, hang.alive if hang else ())
    how_long = f"for {hang.seconds:g} s" if hang else "until xdist killed it"
    summary = f"{ending.who} hung {how_long} {cause.text}"
    finding = ending.finding("hang", summary, cause.mechanism, *_identity(ending, cause))
    focus = {one.os_id for one in cause.blockers if one.kind != "process"}
    if cause.mechanism not in ("unjoined-thread", "stuck-pool-job") and process.start:
        focus.add(process.start.pid)
    finding.stacks = to_stacks(process, ending.threads, places, focus)
    for blocker in cause.blockers[:5]:
        judgement, origin = process.judgements.get(blocker.key), origin_of(process, blocker)
        if judgement and judgement.frames and not ending.threads:
            finding.stacks.append(
                Stack(blocker.name, "python", places.shortened(judgement.frames), True)
            )
        if origin and origin.frames:
            finding.stacks.append(Stack(blocker.name, "creation", places.shortened(origin.frames)))
    finding.mechanism, finding.culprit = cause.mechanism, cause.culprit
    finding.advice = FIXES.get(cause.mechanism or "", "")
    if hang and hang.ended:
        option = "exit" if process.done else "teardown"
        finding.advice += f" If it is only slow, raise --sentinel-{option}-timeout."
    finding.advice = finding.advice.strip()
    return finding


def waiting_line(
    facts: Facts, process: ProcessFacts, alive: Collection[int], places: Places
) -> str:
    ending = Ending(facts, process, places)
    cause = _cause(ending, alive)
    line = f"{ending.who} is done but has not exited, {cause.text}"
    if culprit := cause.culprit:
        fixture = culprit.fixture and f"fixture '{culprit.fixture}'"
        line += f", from {' at '.join(filter(None, (culprit.nodeid or fixture, culprit.location)))}"
    limit = facts.info.settings.exit_timeout if process.name == MAIN else facts.worker_limit
    return f"{line}. " + (f"It will be ended after {limit:g} s." if limit else "No limit is set.")


def _main_thread(ending: Ending) -> ThreadDump:
    return next((t for t in ending.threads if is_main(ending.process, t)), ThreadDump())


def _cause(ending: Ending, alive: Collection[int]) -> _Cause:
    process = ending.process
    survivors = [one for one in living(process) if not alive or one.os_id in alive]
    main, step = _main_thread(ending), current_step(process)
    if waits_for_gil(main) and (cause := _gil_holder(ending)):
        return cause
    if process.phase == "thread-join" and (cause := _joined_threads(ending, survivors)):
        return cause
    in_multiprocessing = any("multiprocessing" in (frame.file or "") for frame in main.python)
    joins_children = in_multiprocessing or (step and step.module == "multiprocessing.util")
    if process.done and joins_children and (cause := _multiprocessing(ending, survivors, main)):
        return cause
    if step and step.kind != "atexit":
        culprit = ending.running_code("it never returned", observed=True)
        if culprit:
            culprit.location = ending.places.user_location(main.python) or culprit.location
        return _Cause("stuck-teardown", ending.where, culprit)
    return _blocked_shutdown(ending, main)


def _waiting_for(
    ending: Ending, mechanism: str, blockers: list[Survivor], *, observed: bool
) -> _Cause:
    owners = (
        suspects.owner_of(ending.process, one, ending.places, "blocks the exit", observed=observed)
        for one in blockers
    )
    more = f" and {len(blockers) - 1} more" if len(blockers) > 1 else ""
    text = f"waiting for {describe(blockers[0])}{more}"
    return _Cause(mechanism, text, next(filter(None, owners), None), blockers)


def _joined_threads(ending: Ending, survivors: list[Survivor]) -> _Cause | None:
    joined = [
        one for one in survivors if one.kind == "thread" and (one.joined_at_exit or one.pooled)
    ]
    busy = [one for one in joined if one.pooled and origin_of(ending.process, one)]
    if busy:  # pools are joined first
        return _waiting_for(ending, "stuck-pool-job", busy, observed=True)
    others = [one for one in joined if not one.pooled]
    return _waiting_for(ending, "unjoined-thread", others, observed=True) if others else None


def _multiprocessing(ending: Ending, survivors: list[Survivor], main: ThreadDump) -> _Cause | None:
    children = [one for one in survivors if one.kind == "process" and one.joined_at_exit]
    feeders = [one for one in survivors if one.name.startswith("QueueFeederThread")]
    judgements = ending.process.judgements
    feeders.sort(key=lambda one: bool(one.key in judgements and judgements[one.key].harmless))
    if feeders and (not children or any(f.function == "_finalize_join" for f in main.python)):
        # Its first put starts a queue's feeder, but a later test may be what filled it.
        return _waiting_for(ending, "queue-feeder", feeders[:1], observed=False)
    return _waiting_for(ending, "unjoined-process", children, observed=True) if children else None


def _gil_holder(ending: Ending) -> _Cause | None:
    process = ending.process
    for thread in ending.threads:
        if thread.holds_gil and (survivor := survivor_for(process, thread)):
            culprit = suspects.owner_of_faulting(process, survivor, ending.places, "holds the GIL")
            text = f"waiting for the GIL, which {describe(survivor)} holds"
            return _Cause("gil-holder", text, culprit, [survivor])
    return None


def _blocked_shutdown(ending: Ending, main: ThreadDump) -> _Cause:
    process, places, threads = ending.process, ending.places, ending.threads
    frames = [*main.python, *main.native]
    step = current_step(process)
    culprit = (
        (step and suspects.registrant(step, places))
        or suspects.leaked_thread(process, threads, main.python, places, related_only=True)
        or suspects.loader(process, main.native, places)
        or suspects.leaked_thread(process, threads, frames, places, related_only=False)
    )
    site = native_site(ending, main)
    mechanisms = {"atexit": "atexit-handler", "native-exit": "static-destructor"}
    mechanism = mechanisms.get(ending.phase, "object-destructor" if site else None)
    return _Cause(mechanism, ending.where + (f", in {site}" if site else ""), culprit)


def _identity(ending: Ending, cause: _Cause) -> list[object]:
    """Where a blocker was started is steady. Where it is at the moment often is not."""
    places = ending.places
    for blocker in cause.blockers:
        frames = (origin_of(ending.process, blocker) or blocker.origin).frames
        if frame := places.user_frame(frames) or next(iter(frames), None):
            return [places.portable(frame.file), frame.function]
    if current_step(ending.process):
        return list(ending.place())
    return stack_identity(_main_thread(ending), places, native=True) or list(ending.place())
