"""The finding for a test, a fixture or an import that hangs before the tests are done."""

from __future__ import annotations

from ...journal.events import Hang, Survivor, Task
from ...journal.facts import Facts
from ...journal.process_facts import ExecutionFacts, ProcessFacts
from ...model.report import Culprit, Finding, Stack
from ...model.sources import Frame, Sources
from ...model.structs import Struct, replace
from .. import blame
from ..joins.waits import blame_what_it_waits_for
from ..threads import living_survivors, to_stacks
from .last_moment import LastMoment
from .stack_names import without_plumbing

#: A test that had run for fewer seconds than this when the deadline came was merely unlucky.
_LONG_ENOUGH_TO_HANG = 5


class _Awaited(Struct, kw_only=True):
    """What a blocked main thread is waiting for."""

    text: str = ""
    """Follows "waiting for". Empty if we do not know."""
    holder: Survivor | None = None
    """The leaked thread that has the lock."""
    holder_is_certain: bool = False
    """We know that it holds the lock, and not only that its code uses it."""


def stuck_finding(facts: Facts, process: ProcessFacts, hang: Hang, sources: Sources) -> Finding:
    """Return the finding for a hang in mid-run, whether we or pytest-timeout found it."""
    # A signal or pytest-timeout may have moved it on since, so we go back to where it was found.
    at_hang = replace(
        process,
        phase=hang.phase,
        steps=hang.steps,
        collecting=hang.collecting,
        running=ExecutionFacts(hang.test) if hang.test else None,
        closing=None,
    )
    last = LastMoment(facts, at_hang, sources)
    if had_only_just_begun(facts, process):
        return _note_on_bad_luck(last, hang)
    awaited = _awaited(process, hang)
    location = sources.user_location(_interrupted_frames(process) or last.main_thread.python)
    if location is None and (own_task := _own_task(last)):
        location = sources.user_location(own_task.frames)
        if hang.spinning is False:
            awaited.text = "an `await` to return"

    advice = "Give the call that waits a timeout, or find who should have released it."
    if awaited.holder:
        advice = "Stop that thread before its test ends, or make it release the lock."
    if hang.ended and not awaited.holder_is_certain:
        advice += f" If it is only slow, raise {_how_to_allow_more(last, hang)}."
    finding = last.new_finding(
        "timeout" if hang.by_plugin else "hang",
        _summary(last, hang, awaited, location),
        identity=last.place(),
        advice=advice,
    )
    finding.mid_run = True
    finding.mechanism = "stuck-test"
    finding.culprit = _culprit(last, awaited, location)
    finding.stacks = _thread_stacks(last, awaited.holder) + _task_stacks(last) + child_stacks(last)
    for child in process.child_dumps:
        if child.waits_for:
            line = f"Child {child.pid} ({child.command}) waits for {child.waits_for}."
            finding.detail = f"{finding.detail}\n{line}".strip()
    if awaited.holder is None:
        blame_what_it_waits_for(finding, last)
    return finding


def had_only_just_begun(facts: Facts, process: ProcessFacts) -> bool:
    """Return True if the deadline came upon a test that had not been running for long."""
    hang = process.hang
    if facts.deadline is None or hang is None:
        return False
    if hang.ended or hang.by_plugin or not hang.mid_run:
        return False
    return hang.seconds < _LONG_ENOUGH_TO_HANG


def _note_on_bad_luck(last: LastMoment, hang: Hang) -> Finding:
    """Return a note that says where the deadline found a process, and blames nobody."""
    summary = (
        f"{last.who} had been {last.where} for {hang.seconds:g} s when --sentinel-deadline came, "
        "which is too short to tell whether it was stuck"
    )
    identity = ["deadline", *last.place()]
    finding = last.new_finding("timeout", summary, identity=identity, severity="note")
    finding.stacks = _thread_stacks(last, None) + _task_stacks(last) + child_stacks(last)
    return finding


def _interrupted_frames(process: ProcessFacts) -> list[Frame]:
    """Return the traceback of a Ctrl-C, which may unwind a test before its stack can be read."""
    return process.interrupted.frames if process.interrupted else []


def _how_to_allow_more(last: LastMoment, hang: Hang) -> str:
    """Return the words that follow "If it is only slow, raise"."""
    if hang.limit_name:
        hit_test_limit = hang.limit_name == "test"
    else:  # an older journal does not say
        hit_test_limit = not last.was_waiting_for_leaks()
    if hit_test_limit:
        return (
            "--sentinel-test-timeout or mark the test with @pytest.mark.sentinel_timeout(SECONDS)"
        )
    return last.timeout_option(hang)


def _summary(last: LastMoment, hang: Hang, awaited: _Awaited, location: str | None) -> str:
    """Return a line such as "pytest hung for 60 s in test_a.py::test_b: it is spinning"."""
    summary = f"{last.who} hung for {hang.seconds:g} s {last.where}"
    if location:
        summary += f", at {location}"
    if hang.spinning:
        summary += ": it is spinning"
    elif awaited.text:
        summary += f": it is blocked, waiting for {awaited.text}"
    elif hang.spinning is False:  # None means that we could not tell
        summary += ": it is blocked"
    return summary


def _awaited(process: ProcessFacts, hang: Hang) -> _Awaited:
    """Return what the main thread waits for, and who holds that.

    The process's own word on a Python lock goes before what the supervisor saw from outside.
    """
    if hang.spinning:
        return _Awaited()
    inside = process.inside
    survivors = living_survivors(process)
    if inside and inside.lock:
        text = f"the lock {inside.lock}"
        if inside.holder is None:
            text += ", which no other thread is using, so earlier code may have left it locked"
            return _Awaited(text=text)
        holders = [survivor for survivor in survivors if survivor.ident == inside.holder]
        is_certain = inside.certain
    else:
        text = hang.waits_for
        if hang.holder is None:
            return _Awaited(text=text)
        holders = [survivor for survivor in survivors if survivor.os_id == hang.holder]
        is_certain = True

    holder = holders[0] if holders else None
    if process.start and hang.holder == process.start.main_thread:
        name = "the same thread"
    elif holder:
        name = blame.describe_survivor(holder)
    else:
        name = "another thread"
    verb = "holds" if is_certain else "uses"
    text += f", which {name} {verb}"
    return _Awaited(text=text, holder=holder, holder_is_certain=is_certain)


def _culprit(last: LastMoment, awaited: _Awaited, location: str | None) -> Culprit | None:
    """Name who is behind the thread that has the lock, or else the code that never returned."""
    process = last.process
    if holder := awaited.holder:
        role = "holds the lock" if awaited.holder_is_certain else "uses the lock"
        # We did not see it take the lock, which any test since its start may have asked for.
        running = process.running
        started_by_running_test = running is not None and running.nodeid == holder.origin.test
        observed = awaited.holder_is_certain and started_by_running_test
        return blame.owner_of(process, holder, last.sources, role, observed=observed)
    culprit = last.blame_running_code("it never returned", observed=False)
    if culprit and location:
        culprit.location = location
    return culprit


def _thread_stacks(last: LastMoment, holder: Survivor | None) -> list[Stack]:
    """Return every thread's stack, with those of the main thread and the lock's holder first."""
    focus = {last.main_thread_id}
    if holder:
        focus.add(holder.os_id)
    stacks = to_stacks(last.process, last.threads, last.sources, focus)
    if frames := _interrupted_frames(last.process):
        traceback = Stack("MainThread", "python", last.sources.shortened(frames), focus=True)
        others = [
            stack for stack in stacks if stack.thread != "MainThread" or stack.kind != "python"
        ]
        return [traceback, *others]
    return stacks


def _task_stacks(last: LastMoment) -> list[Stack]:
    """Return the stack of each asyncio task, which no dump of threads shows."""
    if last.process.inside is None:
        return []
    own_task = _own_task(last)
    stacks = []
    for task in last.process.inside.tasks:
        if task.frames:
            frames = last.sources.shortened(task.frames)
            stacks.append(Stack(f"task {task.name}", "python", frames, focus=task is own_task))
    return stacks


def _own_task(last: LastMoment) -> Task | None:
    """Return the asyncio task that is in the running test's function, if there is one."""
    process = last.process
    if process.inside is None or process.running is None:
        return None
    function = blame.function_of(process.running.nodeid)
    for task in process.inside.tasks:
        if any(frame.function == function for frame in task.frames):
            return task
    return None


def child_stacks(last: LastMoment) -> list[Stack]:
    """Return the stacks of the child processes, apart from those that are all plumbing."""
    stacks = []
    for child in last.process.child_dumps:
        for thread in child.threads:
            name = f"child {child.pid}"
            if thread.os_id != child.pid:
                name += f", thread {thread.os_id}"
            stacks.append(Stack(name, "python", last.sources.shortened(thread.python)))
            stacks.append(Stack(name, "native", last.sources.shortened(thread.native)))
    return [stack for stack in stacks if without_plumbing(stack.frames)]
