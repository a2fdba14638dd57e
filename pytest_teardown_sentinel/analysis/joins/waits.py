"""Finds what an earlier test has left that a stuck fixture, test or exit handler is waiting for.

The code that waits is then not the culprit. Say that a fixture stops a server and joins its thread.
That thread's loop has one task left, which was created while `test_feed` ran, and is in the
project's `send_feed`. So `test_feed` is the suspect, and that task's stack is shown.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...journal.events import Inside, Origin, Remnant
from ...journal.process_facts import ProcessFacts
from ...model.report import Finding, Stack
from ...model.sources import Frame, Sources, is_plumbing, portable
from ...model.structs import Struct, field
from .. import blame
from ..exits.last_moment import LastMoment
from ..progress import current_step
from ..threads import living_survivors, survivor_for, waits_for_work
from .remnants import advice_on, describe

#: A thread whose innermost frame is in one of these waits for another thread, a loop or a child.
_WAITS_FOR_OTHERS = ("threading.py", "queue.py", "selectors.py", "subprocess.py")
_WAITS_FOR_A_CHILD = ("subprocess.py", "multiprocessing/popen_fork.py")
#: The call that waits is among so many of the innermost frames.
_WAIT_DEPTH = 3
_END_THE_WORK = "Make that test end the work that it starts, or have the fixture cancel it first."


class _Lead(Struct):
    """Something of an earlier test's that the stuck code may be waiting for."""

    origin: Origin
    what: str
    """Follows "it left"."""
    advice: str
    stacks: list[Stack] = field(default_factory=list)
    ident: int | None = None
    """The thread that does the work."""


def blame_what_it_waits_for(finding: Finding, last: LastMoment) -> None:
    """Put a hang on the test that has left what it waits for, if exactly one test has."""
    if finding.culprit and finding.culprit.nodeid and finding.culprit.nodeid != finding.victim:
        return
    for find_leads in (_open_transaction, _unfinished_work, _same_place, _children):
        if lead := _sole_lead(find_leads(last), finding):
            _put_on(finding, lead, last.sources)
            return
    if lead := _sole_lead(_before_fork(last), finding):
        # To use such a library is no fault, and the cure is in the code that forks.
        finding.summary += f"; {lead.origin.test} had started {lead.what}"
        _show(finding, lead)


def _sole_lead(leads: list[_Lead], finding: Finding) -> _Lead | None:
    """Return the first lead of an earlier test's, unless the leads point to several tests."""
    earlier = [lead for lead in leads if _is_an_earlier_tests(lead.origin, finding)]
    if len({lead.origin.test for lead in earlier}) != 1:
        return None
    return earlier[0]


def _is_an_earlier_tests(origin: Origin, finding: Finding) -> bool:
    return origin.test not in (None, finding.victim) and origin.scope == "function"


def _put_on(finding: Finding, lead: _Lead, sources: Sources) -> None:
    finding.culprit = blame.culprit_for(
        lead.origin, sources, f"it left {lead.what}", observed=False
    )
    finding.summary += f"; an earlier test left {lead.what}"
    _show(finding, lead)


def _show(finding: Finding, lead: _Lead) -> None:
    """Give a finding the lead's advice, and its stacks after those that are in focus."""
    finding.advice = lead.advice
    for stack in lead.stacks:
        finding.stacks = [other for other in finding.stacks if other.frames != stack.frames]
    focused = [stack for stack in finding.stacks if stack.focus]
    others = [stack for stack in finding.stacks if not stack.focus]
    finding.stacks = [*focused, *lead.stacks, *others]


def _is_waiting_in(last: LastMoment, files: Sequence[str]) -> bool:
    frames = [frame for frame in last.main_thread.python if not is_plumbing(frame)]
    return bool(frames) and portable(frames[0].file or "") in files


# Connections


def _in_force(process: ProcessFacts, kind: str) -> list[Remnant]:
    of_kind = [remnant for remnant in process.remnants.values() if remnant.kind == kind]
    return [remnant for remnant in of_kind if remnant.key not in process.gone]


def _open_transaction(last: LastMoment) -> list[_Lead]:
    """Return the oldest open transaction of a library in which the main thread is stuck."""
    stuck_in = _packages(last.main_thread.python, last.sources)
    leads = []
    for remnant in _in_force(last.process, "transaction"):
        if stuck_in & _packages(remnant.origin.frames, last.sources):
            creation = Stack("checkout", "creation", last.sources.shortened(remnant.origin.frames))
            leads.append(_Lead(remnant.origin, remnant.name, advice_on(remnant), [creation]))
    return leads[:1]  # each is a fault, and the first has held its locks for longest


def _packages(frames: Iterable[Frame], sources: Sources) -> set[str]:
    """Return the installed packages that a stack passes through."""
    files = [frame.file or "" for frame in frames if sources.whose(frame) == "library"]
    return {package for file in files if (package := sources.package_of(file))}


def _same_place(last: LastMoment) -> list[_Lead]:
    """Return what tests have left open to the server, or on the file, that it is waiting on."""
    hang = last.process.hang
    if hang is None or not hang.place:
        return []
    leads = []
    for remnant in (*_in_force(last.process, "connection"), *_in_force(last.process, "file")):
        if remnant.place == hang.place and remnant.descriptor != hang.descriptor:
            what = remnant.name.replace("a connection", "another connection")
            leads.append(
                _Lead(remnant.origin, f"{what}, which may hold a lock", advice_on(remnant))
            )
    return leads


# Work that a test has left to a thread, a loop or a pool


def _unfinished_work(last: LastMoment) -> list[_Lead]:
    """Return the work that a teardown or a hook may be waiting for. A test has work of its own."""
    step = current_step(last.process)
    if step is None or step.kind == "setup" or not _is_waiting_in(last, _WAITS_FOR_OTHERS):
        return []
    leads = [*_jobs(last), *_tasks(last), *_busy_threads(last)]
    joined = _inside(last).joins
    if joined is not None and (in_that_thread := [lead for lead in leads if lead.ident == joined]):
        return in_that_thread
    return leads or _open_requests(last)


def _inside(last: LastMoment) -> Inside:
    """Return what the stuck process has said of itself, which is nothing if it could not."""
    return last.process.inside or Inside([])


def _stack_of_thread(last: LastMoment, ident: int | None) -> list[Stack]:
    for thread in last.threads:
        survivor = survivor_for(last.process, thread)
        if survivor and survivor.ident == ident and thread.python:
            return [
                Stack(survivor.name, "python", last.sources.shortened(thread.python), focus=True)
            ]
    return []


def _jobs(last: LastMoment) -> list[_Lead]:
    """Return the unfinished jobs of pools, from the journal and from the process's own answer."""
    origins: dict[int | None, Origin | None] = dict(last.process.jobs.items())
    for job in _inside(last).jobs:
        origins[job.ident] = job.origin
    leads = []
    for ident, origin in origins.items():
        if origin:
            stacks = _stack_of_thread(last, ident)
            leads.append(_Lead(origin, "a job in a pool's worker", _END_THE_WORK, stacks, ident))
    return leads


def _tasks(last: LastMoment) -> list[_Lead]:
    """Return the tasks that were created during a test, and are in the project's code."""
    leads = []
    for task in _inside(last).tasks:
        frame = last.sources.user_frame(task.frames)
        if frame and task.during:
            origin = Origin("test", [], certain=False, test=task.during)
            stack = Stack(f"task {task.name}", "python", last.sources.shortened(task.frames), True)
            what = f"a task unfinished, in `{frame.function}`"
            leads.append(_Lead(origin, what, _END_THE_WORK, [stack], task.ident))
    return leads


def _busy_threads(last: LastMoment) -> list[_Lead]:
    """Return the threads that are at work for a test, such as a server's for one request."""
    process = last.process
    joined = _inside(last).joins
    leads = []
    for thread in last.threads:
        survivor = survivor_for(process, thread)
        if (
            survivor is None
            or survivor.kind != "thread"
            or survivor.pooled
            or waits_for_work(thread)
        ):
            continue
        if survivor.key in process.handovers:
            origin = process.handovers[survivor.key]
        elif survivor.origin.during:
            origin = Origin("test", [], certain=False, test=survivor.origin.during)
        elif survivor.ident == joined:
            origin = survivor.origin
        else:
            continue
        what = f"{blame.describe_survivor(survivor)} at work"
        stacks = _stack_of_thread(last, survivor.ident)
        leads.append(_Lead(origin, what, _END_THE_WORK, stacks, survivor.ident))
    return leads


def _open_requests(last: LastMoment) -> list[_Lead]:
    """Return the connections that tests have left, if the fixture's own thread is serving one."""
    step = current_step(last.process)
    for thread in last.threads:
        survivor = survivor_for(last.process, thread)
        if survivor is None or step is None or survivor.origin.fixture != step.name:
            continue
        if any(frame.function == "finish_request" for frame in thread.python):
            stacks = _stack_of_thread(last, survivor.ident)
            connections = _in_force(last.process, "connection")
            return [
                _Lead(connection.origin, "a request open", _END_THE_WORK, stacks)
                for connection in connections
            ]
    return []


# Other processes


def _children(last: LastMoment) -> list[_Lead]:
    """Return the children that tests have left, if a teardown or an exit handler waits for one."""
    is_in_a_test = last.mid_run and current_step(last.process) is None
    if is_in_a_test or not _is_waiting_in(last, _WAITS_FOR_A_CHILD):
        return []
    alive = last.process.hang.alive if last.process.hang else []
    children = [
        survivor
        for survivor in living_survivors(last.process)
        if survivor.kind == "process" and survivor.os_id in alive
    ]
    if any(child.origin.scope != "function" for child in children):
        return []  # it may as well be waiting for a fixture's own
    return [_Lead(child.origin, describe(child), advice_on(child)) for child in children]


def _before_fork(last: LastMoment) -> list[_Lead]:
    """Return the native threads of a library in which a forked child, without them, is stuck."""
    stuck_in = set()
    for child in last.process.child_dumps:
        for thread in child.threads:
            stuck_in |= _native_libraries(thread.native[:_WAIT_DEPTH])
    leads = []
    for thread in last.threads:
        survivor = survivor_for(last.process, thread)
        if survivor and survivor.kind == "native" and stuck_in & _native_libraries(thread.native):
            what = "native threads, which a forked child waits for but does not inherit"
            advice = "Start the child with multiprocessing's `spawn` or `forkserver`, not `fork`."
            stack = Stack(survivor.name, "native", last.sources.shortened(thread.native))
            leads.append(_Lead(survivor.origin, what, advice, [stack]))
    return leads


def _native_libraries(frames: Iterable[Frame]) -> set[str]:
    return {frame.library for frame in frames if frame.library and not is_plumbing(frame)}
