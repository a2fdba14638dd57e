"""Names the culprit of a crash.

The code that crashes is often not at fault: an earlier test may have freed its memory. So the
running code is *observed* only if it crashes in any process, or if no other test ran before it.
A crash in a background thread goes to whoever is behind that thread.

For example, `test_b` gets SIGSEGV in its own call:

- If it was the first test, or it calls `ctypes.string_at(0)`, it is observed.
- If `test_a` ran before it, it is suspected.
- If `test_a` also left a thread running, `test_b` is only the victim. `test_a` is suspected if that
  thread has a file or a library in common with the crash, or if the heap was damaged.

A call such as `os.abort()` counts as crashing in any process only with literal arguments and under
no condition. The running test is no more than the victim if the heap was damaged, the garbage
collector was running, a leaked thread was alive, or the signal may have been sent.
"""

from __future__ import annotations

import re

from ...journal.events import Survivor, ThreadDump
from ...journal.process_facts import ProcessFacts
from ...model.report import Culprit
from .. import blame
from ..progress import current_step, unfinished_test
from ..threads import is_main, living_survivors, survivor_for
from .last_moment import LastMoment
from .mechanisms import crash_mechanism
from .stack_names import RAISING_FUNCTIONS, UNKNOWN_NAMES, without_plumbing

#: faulthandler lists no more threads than this, the newest first.
_MOST_DUMPED_THREADS = 100
#: The functions that send, deliver or handle a signal.
_SIGNALLING_FUNCTIONS = f"{RAISING_FUNCTIONS}|signal|^_*kill"
#: The system calls in which a thread sleeps.
_SLEEPING_FUNCTIONS = (
    r"sleep|select|poll|futex|sem_|_wait|wait4|waitpid|pause|^(__GI_)?_*(libc_)?(read|recv|accept)"
)
#: What the C library prints when it finds its heap damaged.
_DAMAGED_HEAP = r"double free|free\(\): |malloc\(\): |corrupted "


def crash_culprit(last: LastMoment, signal: str, thread: ThreadDump | None) -> Culprit | None:
    """Name who is behind a crash. `thread` is the one that crashed, if that is known."""
    if thread is None:
        if len(last.threads) >= _MOST_DUMPED_THREADS:
            return None  # any of those that were left out may have crashed
        return _behind_main_thread(last, signal, ThreadDump())
    if is_main(last.process, thread):
        return _behind_main_thread(last, signal, thread)
    return _behind_background_thread(last, thread)


# A crash in a background thread


def _behind_background_thread(last: LastMoment, thread: ThreadDump) -> Culprit | None:
    """Name who is behind a crash of any thread but the main one."""
    process = last.process
    if survivor := survivor_for(process, thread):
        if survivor.kind == "native" and (caller := _caller_of_pool(last, thread)):
            return caller
        return blame.owner_of_faulting(
            process, survivor, last.sources, "crashed", may_be_victim=_may_be_victim(last, survivor)
        )
    if not last.mid_run:
        return blame.first_loader(process, thread.native, last.sources)
    # It is no survivor, so it is younger than the last boundary between tests.
    reason = "the thread that crashed began while it ran"
    if test := unfinished_test(process):
        return Culprit(nodeid=test.nodeid, reason=reason)
    return last.blame_running_code(reason, observed=False)


def _caller_of_pool(last: LastMoment, worker: ThreadDump) -> Culprit | None:
    """Suspect the running code if it is inside the library whose own thread has crashed.

    A library starts its pool for its first user, and works for whoever is calling it now.
    """
    if not last.mid_run:
        return None
    libraries = {frame.library for frame in without_plumbing(worker.native)}
    libraries -= {None, *UNKNOWN_NAMES}
    if not any(frame.library in libraries for frame in last.main_thread.native):
        return None
    reason = "it was calling the library whose thread crashed"
    return last.blame_running_code(reason, observed=False, suspect_test=True)


def _may_be_victim(last: LastMoment, survivor: Survivor) -> bool:
    """Return True if a thread was doing its owner's work in good time, after other tests had run.

    One that runs on after its test is that test's fault, whoever freed the memory under it.
    """
    process = last.process
    origin = blame.origin_of_work(process, survivor)
    if origin is None or not last.mid_run:
        return False
    if origin.kind != "test":
        return bool(process.executions)
    running = unfinished_test(process)
    is_running = running is not None and running.nodeid == origin.test
    return is_running and not blame.is_first_test(process)


# A crash in the main thread


def _behind_main_thread(last: LastMoment, signal: str, thread: ThreadDump) -> Culprit | None:
    """Name the code that the main thread crashed in, or else the likeliest owner of a leak."""
    process = last.process
    sources = last.sources
    # A mapped file that shrank gives SIGBUS, and anyone may have shrunk it.
    from_elsewhere = signal == "SIGBUS" or _may_have_been_sent(last, thread)
    if culprit := _running_culprit(last, thread, from_elsewhere=from_elsewhere):
        if process.phase != "atexit":  # there the line that registered the handler says more
            culprit.location = sources.user_location(thread.python) or culprit.location
        return culprit
    frames = thread.native + thread.python
    related = blame.owner_of_related_threads(process, last.threads, frames, sources)
    # Many healthy suites leak a thread. That one was alive is a clue only for want of any other.
    has_own_clue = _stack_shows_the_cause(last, thread)
    if last.mid_run and unfinished_test(process):
        if from_elsewhere:
            return blame.only_leaking_test(process, "process", sources)
        if has_own_clue:
            return related
        return blame.only_leaking_test(process, "thread", sources)

    # Nobody's code was running, so the suspects follow from the strongest link to the weakest.
    if related:
        return related
    loader = blame.first_loader(process, thread.native, sources)
    if has_own_clue or (loader and (loader.nodeid or loader.fixture)):
        return loader
    return blame.owner_of_living_threads(process, sources) or loader


def _stack_shows_the_cause(last: LastMoment, thread: ThreadDump) -> bool:
    """Return True if a crash is in the project's code, and nothing points to another thread."""
    if last.sources.user_frame(thread.python) is None or _has_damaged_heap(last):
        return False
    files = {frame.file for frame in thread.python}
    for survivor in living_survivors(last.process):
        if survivor.kind == "thread" and survivor.origin.file in files:
            return False
    return crash_mechanism(last.process, thread) != "buffered-stream-lock"


def _running_culprit(
    last: LastMoment, thread: ThreadDump, *, from_elsewhere: bool
) -> Culprit | None:
    """Name the code that the main thread was in, as firmly as the evidence allows.

    `from_elsewhere` says that the signal may not have come from that code at all.
    """
    process = last.process
    if _was_bound_to_crash(process):
        return last.blame_running_code("it crashed", observed=True)
    stack_is_known = bool(thread.python) or process.phase == "atexit"
    if stack_is_known and not from_elsewhere and _came_first(process):
        return last.blame_running_code("it crashed", observed=True)
    if from_elsewhere or not thread.python or _points_to_earlier_tests(last, thread):
        return last.blame_running_code("it was running at the time", observed=False)
    reason = "its code crashed, but an earlier test may have caused that"
    return last.blame_running_code(reason, observed=False, suspect_test=True)


def _points_to_earlier_tests(last: LastMoment, thread: ThreadDump) -> bool:
    """Return True if the garbage collector, a damaged heap or a leaked thread may be the cause."""
    if thread.collecting or _has_damaged_heap(last):
        return True
    return _has_test_left(last.process, "thread")


def _has_damaged_heap(last: LastMoment) -> bool:
    return re.search(_DAMAGED_HEAP, last.last_output()) is not None


def _has_test_left(process: ProcessFacts, kind: str) -> bool:
    """Return True if a thread or process that outlived its test was still alive."""
    for survivor in living_survivors(process):
        if survivor.kind == kind and survivor.origin.kind == "test":
            return True
    return False


def _may_have_been_sent(last: LastMoment, thread: ThreadDump) -> bool:
    """Return True if another process may have sent the signal, or an earlier test's alarm."""
    if not last.mid_run:
        return False
    if "alarm" in blame.state_left(last.process):
        return True
    if not thread.native:
        return _has_test_left(last.process, "process")
    if any("abort" in frame.function for frame in thread.native):
        return False
    # A thread that is asleep makes no fault.
    for frame in thread.native:
        if not re.search(_SIGNALLING_FUNCTIONS, frame.function):
            return re.search(_SLEEPING_FUNCTIONS, frame.function) is not None
    return False


def _was_bound_to_crash(process: ProcessFacts) -> bool:
    """Return True if the test, fixture, hook or handler that was running crashes in any process."""
    step = current_step(process)
    if process.dumps and process.dumps[0].bound_to_crash is None:
        # A journal of 0.2 or older does not say, and then only an exit handler counts.
        return step is not None and step.kind == "atexit"
    functions: set[str] = set()
    for dump in process.dumps:
        functions.update(dump.bound_to_crash or ())
    if step:
        return step.name in functions or step.name.rpartition(".")[2] in functions
    if test := unfinished_test(process):
        return blame.function_of(test.nodeid) in functions
    return False


def _came_first(process: ProcessFacts) -> bool:
    """Return True if no other test has run in this process before the code that crashed."""
    if not process.executions:
        return True
    if not blame.is_first_test(process):
        return False
    if process.phase == "atexit":  # we name who registered the handler
        return True
    if current_step(process):  # a fixture's teardown comes after its own test
        return process.phase == "setup"
    return unfinished_test(process) is not None
