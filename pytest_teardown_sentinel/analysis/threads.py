"""Joins the dumps of a process's threads with each other, and with what the probe knows.

One thread may be dumped twice: by faulthandler, which knows it by Python's *ident*, and by a
debugger, which knows it by the kernel's id. The probe records both ids for the main thread and for
each *survivor*, a thread or process that was still alive when its test or fixture ended.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..journal.events import Survivor, ThreadDump
from ..journal.process_facts import ProcessFacts
from ..model.report import Stack
from ..model.sources import Frame, Sources, portable
from ..model.structs import replace

#: Only the main thread has these on its stack: pytest's loop, and our caller of exit handlers.
_MAIN_THREAD_FILES = ("/_pytest/main.py", "sentinel/probe/shutdown.py")
#: The files and functions in which a thread waits for its next piece of work.
_WAITS_FOR_WORK = (("queue.py", "get"), ("selectors.py", "select"))
#: Those may in turn wait on a condition, so we look at this many of the innermost frames.
_WAIT_DEPTH = 3


def living_survivors(process: ProcessFacts) -> list[Survivor]:
    """Return the survivors that were still there when the journal ends, oldest first."""
    return [survivor for key, survivor in process.survivors.items() if key not in process.gone]


def survivor_for(process: ProcessFacts, thread: ThreadDump) -> Survivor | None:
    """Return the survivor that a dumped thread is.

    Ids are reused, so the latest match is the one. A Python thread goes before any other kind.
    """
    if not thread.os_id:
        return None
    matches = [survivor for survivor in living_survivors(process) if survivor.os_id == thread.os_id]
    for survivor in reversed(matches):
        if survivor.kind == "thread":
            return survivor
    return matches[-1] if matches else None


def waits_for_work(thread: ThreadDump) -> bool:
    """Return True if a thread is idle on its queue or in its event loop."""
    for frame in thread.python[:_WAIT_DEPTH]:
        if (portable(frame.file or ""), frame.function) in _WAITS_FOR_WORK:
            return True
    return False


def is_main(process: ProcessFacts, thread: ThreadDump) -> bool:
    """Return True for the thread that runs the tests."""
    return process.start is not None and thread.os_id == process.start.main_thread


def threads_of(process: ProcessFacts, sources: Sources) -> list[ThreadDump]:
    """Return a copy of each thread in a process's dumps, with `Frame.whose` filled in."""
    dumped = []
    for dump in process.dumps:
        dumped += dump.threads
    threads = merge_dumps(process, dumped)
    for thread in threads:
        thread.python = _with_whose(thread.python, sources)
        thread.native = _with_whose(thread.native, sources)
    return threads


def _with_whose(frames: list[Frame], sources: Sources) -> list[Frame]:
    return [replace(frame, whose=sources.whose(frame)) for frame in frames]


def merge_dumps(process: ProcessFacts, dumps: Iterable[ThreadDump]) -> list[ThreadDump]:
    """Return one new `ThreadDump` for each thread, with the kernel's id wherever that is known."""
    os_ids = {}
    for survivor in living_survivors(process):
        if survivor.ident:
            os_ids[survivor.ident] = survivor.os_id
    if process.start:
        os_ids[process.start.ident] = process.start.main_thread

    threads: dict[int | None, ThreadDump] = {}
    for dump in dumps:
        os_id = dump.os_id or os_ids.get(dump.ident or 0) or _infer_os_id(process, dump)
        key = os_id or dump.ident
        if key not in threads:
            threads[key] = replace(dump, os_id=os_id)
            continue
        known = threads[key]
        known.python = known.python or dump.python
        known.current = known.current or dump.current
        known.collecting = known.collecting or dump.collecting
    return list(threads.values())


def _infer_os_id(process: ProcessFacts, dump: ThreadDump) -> int | None:
    """Return the kernel's id for a dumped thread that the probe has no record of."""
    if dump.current and process.fault and process.fault.os_id:
        return process.fault.os_id
    # A free-threaded Python does not say which thread it dumps.
    if process.start and not dump.ident and _looks_like_main_thread(dump):
        return process.start.main_thread
    return None


def _looks_like_main_thread(thread: ThreadDump) -> bool:
    """Return True if a Python stack holds code that only the main thread runs."""
    for frame in thread.python:
        if frame.file and frame.file.replace("\\", "/").endswith(_MAIN_THREAD_FILES):
            return True
    return False


def to_stacks(
    process: ProcessFacts,
    threads: Iterable[ThreadDump],
    sources: Sources,
    focus: Collection[int | None] = (),
) -> list[Stack]:
    """Return dumped threads as a report's stacks, with those in focus first.

    `focus` holds the kernel's ids of the threads that matter. One that faulted always does.
    """
    stacks = []
    for thread in merge_dumps(process, threads):
        name = _thread_name(process, thread)
        in_focus = thread.current or (thread.os_id is not None and thread.os_id in focus)
        if thread.native:
            stacks.append(Stack(name, "native", sources.shortened(thread.native), focus=in_focus))
        if thread.python:
            stacks.append(Stack(name, "python", sources.shortened(thread.python), focus=in_focus))
    return sorted(stacks, key=lambda stack: not stack.focus)


def _thread_name(process: ProcessFacts, thread: ThreadDump) -> str:
    """Return what to call a dumped thread: its name if we know that, else its id."""
    if is_main(process, thread):
        return "MainThread"
    if survivor := survivor_for(process, thread):
        return survivor.name
    return f"thread {thread.os_id or hex(thread.ident or 0)}"
