"""Works out what a process that has run its tests is waiting for, and who is behind that.

We try the causes from the most specific to the least: a thread that keeps the GIL, threads that
Python joins, multiprocessing's children and queues, asyncio's tasks, a teardown or hook that does
not return, and at last the interpreter's own shutdown.

For example, the process is in the phase "thread-join", and two leaked threads are alive. One is a
daemon, which Python does not wait for. So the other is the *blocker*, the mechanism is
"unjoined-thread", and the culprit is the test that started it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...journal.events import Survivor, ThreadDump
from ...journal.process_facts import ProcessFacts
from ...model.kinds import Mechanism
from ...model.report import Culprit
from ...model.structs import Struct, replace
from .. import blame
from ..progress import current_step
from ..threads import living_survivors, survivor_for, waits_for_work
from .last_moment import LastMoment
from .mechanisms import waits_for_gil
from .stack_names import native_site


class HangCause(Struct, kw_only=True):
    """Why a process does not exit."""

    mechanism: Mechanism | None
    text: str
    """Follows "pytest hung for 60 s", as in "waiting for thread 'poller'"."""
    culprit: Culprit | None
    blockers: Sequence[Survivor] = ()
    """The threads, processes or tasks that it waits for."""


def cause_of_hang(last: LastMoment, alive: Collection[int]) -> HangCause:
    """Return why a process does not exit.

    `alive` holds the kernel's ids of its threads and children. If it is empty, we do not know them.
    """
    survivors = living_survivors(last.process)
    if alive:
        survivors = [survivor for survivor in survivors if survivor.os_id in alive]
    return (
        _gil_holder(last)
        or _joined_threads(last, survivors)
        or _multiprocessing(last, survivors)
        or _uncancellable_tasks(last)
        or _stuck_teardown(last)
        or _blocked_shutdown(last)
    )


def _is_in_function(thread: ThreadDump, function: str) -> bool:
    return any(frame.function == function for frame in thread.python)


def _gil_holder(last: LastMoment) -> HangCause | None:
    """Return the cause if the main thread cannot get the GIL from a leaked thread."""
    if not waits_for_gil(last.main_thread):
        return None
    process = last.process
    for thread in last.threads:
        if thread.holds_gil and (holder := survivor_for(process, thread)):
            return HangCause(
                mechanism="gil-holder",
                text=f"waiting for the GIL, which {blame.describe_survivor(holder)} holds",
                culprit=blame.owner_of_faulting(process, holder, last.sources, "holds the GIL"),
                blockers=[holder],
            )
    return None


def _joined_threads(last: LastMoment, survivors: list[Survivor]) -> HangCause | None:
    """Return the cause if Python is waiting for a pool's job or for a non-daemon thread."""
    if last.process.phase != "thread-join":
        return None
    busy_workers = []
    other_threads = []
    for survivor in survivors:
        if survivor.kind != "thread":
            continue
        if survivor.pooled:
            if blame.origin_of_work(last.process, survivor):
                busy_workers.append(survivor)
        elif survivor.joined_at_exit:
            other_threads.append(survivor)
    if busy_workers:  # pools are joined first
        return _waiting_for(last, "stuck-pool-job", busy_workers, observed=True)
    if other_threads:
        return _waiting_for(last, "unjoined-thread", other_threads, observed=True)
    return None


def _multiprocessing(last: LastMoment, survivors: list[Survivor]) -> HangCause | None:
    """Return the cause if multiprocessing is waiting for a child or for a queue's feeder thread."""
    if not _is_in_multiprocessing_exit(last):
        return None
    children = []
    feeders = []
    for survivor in survivors:
        if survivor.kind == "process" and survivor.joined_at_exit:
            children.append(survivor)
        if survivor.name.startswith("QueueFeederThread"):
            feeders.append(survivor)
    if feeders and (not children or _is_in_function(last.main_thread, "_finalize_join")):
        busy = [feeder for feeder in feeders if not _is_harmless(last.process, feeder)]
        feeder = busy[0] if busy else feeders[0]
        # Its first put starts a queue's feeder, but a later test may be what filled it.
        return _waiting_for(last, "queue-feeder", [feeder], observed=False)
    if children:
        return _waiting_for(last, "unjoined-process", children, observed=True)
    return None


def _is_in_multiprocessing_exit(last: LastMoment) -> bool:
    """Return True if pytest has returned, and multiprocessing is cleaning up."""
    if not last.process.done:
        return False
    step = current_step(last.process)
    if step and step.module == "multiprocessing.util":
        return True
    return any("multiprocessing" in (frame.file or "") for frame in last.main_thread.python)


def _is_harmless(process: ProcessFacts, survivor: Survivor) -> bool:
    judgement = process.judgements.get(survivor.key)
    return judgement is not None and bool(judgement.harmless)


def _uncancellable_tasks(last: LastMoment) -> HangCause | None:
    """Return the cause if asyncio is closing a loop, and a leaked task ignores its cancellation."""
    process = last.process
    leaked = []
    for survivor in living_survivors(process):
        if survivor.kind == "task" and survivor.key in process.judgements:
            leaked.append(survivor)
    if not leaked or not _is_in_function(last.main_thread, "_cancel_all_tasks"):
        return None

    # A leaked task is named after its coroutine, so the stacks may tell which are still running.
    running_functions: set[str] = set()
    if process.inside:
        for task in process.inside.tasks:
            running_functions.update(frame.function for frame in task.frames)
    still_running = [task for task in leaked if task.name.rpartition(".")[2] in running_functions]
    stuck = still_running or leaked
    have_one_owner = len({task.origin.test for task in stuck}) == 1
    return _waiting_for(last, "stuck-task", stuck, observed=have_one_owner)


def _stuck_teardown(last: LastMoment) -> HangCause | None:
    """Return the cause if a fixture's teardown or a hook has not returned."""
    step = current_step(last.process)
    if step is None or step.kind == "atexit":
        return None
    # Any test may have left locked, open or unsent what it waits for.
    culprit = last.blame_running_code("it never returned", observed=not last.process.executions)
    if culprit:
        culprit.location = last.sources.user_location(last.main_thread.python) or culprit.location
    return HangCause(mechanism="stuck-teardown", text=last.where, culprit=culprit)


def _blocked_shutdown(last: LastMoment) -> HangCause:
    """Return the little that is known of a hang in an exit handler, a destructor or elsewhere."""
    site = native_site(last.process, last.main_thread)
    mechanism: Mechanism | None = None
    if last.phase == "atexit":
        mechanism = "atexit-handler"
    elif last.phase == "native-exit":
        mechanism = "static-destructor"
    elif site:
        mechanism = "object-destructor"
    text = f"{last.where}, in {site}" if site else last.where
    return HangCause(mechanism=mechanism, text=text, culprit=_behind_blocked_shutdown(last))


def _behind_blocked_shutdown(last: LastMoment) -> Culprit | None:
    """Name whoever has the strongest link to the code in which the shutdown is blocked."""
    process = last.process
    sources = last.sources
    handler = current_step(process)
    if handler and handler.origin:
        # The handler of an import or a fixture cleans up after every test that has run since.
        serves_all_tests = handler.origin.kind != "test" and bool(process.executions)
        if culprit := blame.registrant(handler, sources, may_be_victim=serves_all_tests):
            return culprit
    main = last.main_thread
    return (
        blame.owner_of_related_threads(process, last.threads, main.python, sources)
        or blame.first_loader(process, main.native, sources)
        or blame.owner_of_living_threads(process, sources)
    )


def _waiting_for(
    last: LastMoment, mechanism: Mechanism, blockers: list[Survivor], *, observed: bool
) -> HangCause:
    """Return the cause for an exit that waits for these, with the first known owner as culprit."""
    role = "blocks the exit"
    if _may_wait_for_another_test(last, blockers):
        observed = False
        role += "; it waits for a lock that another test may have left locked"
    process = _without_finished_work(last, blockers)
    culprit = None
    for blocker in blockers:
        culprit = blame.owner_of(process, blocker, last.sources, role, observed=observed)
        if culprit:
            break
    text = f"waiting for {blame.describe_survivor(blockers[0])}"
    if len(blockers) > 1:
        text += f" and {len(blockers) - 1} more"
    return HangCause(mechanism=mechanism, text=text, culprit=culprit, blockers=blockers)


def _without_finished_work(last: LastMoment, blockers: list[Survivor]) -> ProcessFacts:
    """Return the process without the record of who last gave work to a blocker that is now idle.

    That work is done, so the fault lies with whoever started the thread and never stopped it.
    """
    idle_ids = {thread.os_id for thread in last.threads if waits_for_work(thread)}
    handovers = dict(last.process.handovers)
    for blocker in blockers:
        if blocker.os_id in idle_ids:
            handovers.pop(blocker.key, None)
    return replace(last.process, handovers=handovers)


def _may_wait_for_another_test(last: LastMoment, blockers: list[Survivor]) -> bool:
    """Return True if every blocker waits for a lock, which any test may have left locked."""
    if blame.is_first_test(last.process):
        return False
    waiting_for_locks = set()
    for thread in last.threads:
        if thread.takes_lock and (survivor := survivor_for(last.process, thread)):
            waiting_for_locks.add(survivor.key)
    return all(blocker.key in waiting_for_locks for blocker in blockers)
