"""Joins the dumps of a process's threads with each other, and with what the probe knows."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..journal.events import Survivor, ThreadDump
from ..journal.facts import ProcessFacts
from ..model.report import Stack
from ..model.sources import Sources
from ..model.structs import replace


def living(process: ProcessFacts) -> list[Survivor]:
    return [one for key, one in process.survivors.items() if key not in process.gone]


def survivor_for(process: ProcessFacts, thread: ThreadDump) -> Survivor | None:
    """Idents are reused, so the latest match is the one."""
    matches = [one for one in living(process) if thread.os_id and one.os_id == thread.os_id]
    return min(matches[::-1], key=lambda one: one.kind != "thread", default=None)


def merged(process: ProcessFacts, dumps: Iterable[ThreadDump]) -> list[ThreadDump]:
    """faulthandler knows a thread by its ident, and debuggers by the kernel's id."""
    os_ids = {one.ident: one.os_id for one in living(process) if one.ident}
    if process.start:
        os_ids[process.start.ident] = process.start.main_thread
    threads: dict[object, ThreadDump] = {}
    for dump in dumps:
        os_id = dump.os_id or os_ids.get(dump.ident or 0)
        if dump.current and process.fault and process.fault.os_id:
            os_id = os_id or process.fault.os_id
        if process.start and not (os_id or dump.ident) and _runs_pytest(dump):
            os_id = process.start.main_thread
        known = threads.setdefault(os_id or dump.ident, replace(dump, os_id=os_id))
        known.python = known.python or dump.python
        known.current |= dump.current
        known.collecting |= dump.collecting
    return list(threads.values())


def _runs_pytest(thread: ThreadDump) -> bool:
    """Or an exit handler. A free-threaded Python does not say which thread it dumps."""
    files = ((frame.file or "").replace("\\", "/") for frame in thread.python)
    return any(file.endswith(("/_pytest/main.py", "sentinel/probe/shutdown.py")) for file in files)


def threads_of(process: ProcessFacts) -> list[ThreadDump]:
    return merged(process, (thread for dump in process.dumps for thread in dump.threads))


def is_main(process: ProcessFacts, thread: ThreadDump) -> bool:
    return process.start is not None and thread.os_id == process.start.main_thread


def to_stacks(
    process: ProcessFacts,
    threads: Iterable[ThreadDump],
    sources: Sources,
    focus: Collection[int | None] = (),
) -> list[Stack]:
    """Those in focus come first."""
    stacks = []
    for thread in merged(process, threads):
        survivor = survivor_for(process, thread)
        name = survivor.name if survivor else f"thread {thread.os_id or hex(thread.ident or 0)}"
        name = "MainThread" if is_main(process, thread) else name
        in_focus = thread.current or (thread.os_id is not None and thread.os_id in focus)
        stacks.append(Stack(name, "native", sources.shortened(thread.native), in_focus))
        stacks.append(Stack(name, "python", sources.shortened(thread.python), in_focus))
    return sorted((stack for stack in stacks if stack.frames), key=lambda stack: not stack.focus)
