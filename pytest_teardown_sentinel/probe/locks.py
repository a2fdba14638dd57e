"""Works out which lock a stuck thread waits for, and which thread holds it.

Python records neither, so we read the source. Suppose that the tests' thread stands at

    with self.pool.lock:

We look up each dotted name on that line, and find that `self.pool.lock` is a lock which is held.
An `RLock` knows its owner. A plain `Lock` does not, so we guess: if just one other thread is inside
a function that refers to that lock, and is not itself waiting for it, then that thread holds it.
"""

from __future__ import annotations

import linecache
import re
from types import FrameType

from ..system.real import real
from . import private

_DOTTED_NAME = r"[^\W\d]\w*(?:\.\w+)*"


def held_locks_on_line(frame: FrameType | None) -> list[tuple[str, object]]:
    """Return the held locks that a frame's current line names, each with its expression."""
    if frame is None:
        return []
    file = frame.f_code.co_filename
    if file.endswith("threading.py"):  # there a lock is only how an event or a queue waits
        return []
    found = []
    line = linecache.getline(file, frame.f_lineno or 0)  # some instructions have no line
    for dotted_name in re.findall(_DOTTED_NAME, line):
        expression = dotted_name.removesuffix(".acquire")
        value = _look_up(expression, frame)
        if private.is_held_lock(value):
            found.append((expression, value))
    return found


def find_holder(lock: object, waiter: int) -> tuple[int | None, bool]:
    """Return the ident of the thread that holds a lock, or None, and whether that is certain."""
    owner = private.lock_owner(lock)
    if owner is not None:
        return owner, True
    candidates = []
    for ident, frame in private.thread_frames().items():
        if ident in (waiter, real.ident()) or _waits_for(lock, frame):
            continue
        if _is_used_on_stack(lock, frame):
            candidates.append(ident)
    if len(candidates) == 1:
        return candidates[0], False
    return None, False


def _look_up(dotted_name: str, frame: FrameType) -> object:
    """Return the value of a dotted name in a frame, or None. No property is run to find it."""
    variable, *attributes = dotted_name.split(".")
    value = frame.f_locals.get(variable, frame.f_globals.get(variable))
    for attribute in attributes:
        of_class = getattr(type(value), attribute, None)
        value = getattr(value, "__dict__", {}).get(attribute, of_class)
    return value


def _waits_for(lock: object, frame: FrameType) -> bool:
    """Return True if a thread's innermost frame is at a line that names this lock."""
    return any(named is lock for _, named in held_locks_on_line(frame))


def _is_used_on_stack(lock: object, innermost: FrameType) -> bool:
    """Return True if the function of any of a thread's frames refers to this lock."""
    frame: FrameType | None = innermost
    while frame is not None:
        if any(value is lock for value in _values_in_reach(frame)):
            return True
        frame = frame.f_back
    return False


def _values_in_reach(frame: FrameType) -> list[object]:
    """Return a frame's local values, and the globals and attributes of `self` that it names."""
    values = list(frame.f_locals.values())
    namespaces = [frame.f_globals]
    if values:
        first_argument = values[0]  # in a method, `self`
        namespaces.append(getattr(first_argument, "__dict__", {}))
    for namespace in namespaces:
        values += [namespace.get(name) for name in frame.f_code.co_names]
    return values
