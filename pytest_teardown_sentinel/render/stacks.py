"""Turns threads' stacks into short text.

A dump may hold dozens of threads, most of them idle and most of their frames *plumbing*: the
interpreter's, pytest's and ours. `folded` keeps what helps to find the fault:

    MainThread (native):
      [3 runtime frames]
      flush_cache (libcache.so)
    4 x worker (Python):
      poll (app/jobs.py:12)
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..model.report import Stack, StackKind
from ..model.sources import (
    Frame,
    is_library_file,
    is_plumbing,
    library_name,
    portable,
    short_symbol,
)
from ..model.text import count_of, first_line
from .style import one_line
from .words import join_known, some

_KIND_LABELS: dict[StackKind, str] = {
    "python": "Python",
    "native": "native",
    "creation": "started at",
}
_LONGEST_THREAD_NAME = 50


def title(kind: StackKind, threads: Sequence[str]) -> str:
    """Return the heading of a stack that these threads share, as in "4 x worker (Python)"."""
    counts = Counter(first_line(thread, _LONGEST_THREAD_NAME) for thread in threads)
    names = []
    for name, count in counts.items():
        if count == 1:
            names.append(name)
        else:
            names.append(f"{count} x {name}")
    return one_line(f"{some(names, most=3)} ({_KIND_LABELS[kind]})")


def frame_text(frame: Frame) -> str:
    """Return a frame on one line, as in "poll (app/jobs.py:12)"."""
    source = _short_file(frame)
    if frame.line:
        source = f"{source}:{frame.line}"
    library = library_name(frame.library) if frame.library else None
    function = short_symbol(frame.function) if library else frame.function
    place = join_known(", ", library, source) or "unknown"
    return one_line(f"{function} ({place})")


def _short_file(frame: Frame) -> str | None:
    """Return a frame's file. That of a library loses the folder that it is installed in."""
    if not frame.file:
        return frame.file
    is_python_library = frame.whose != "user" and is_library_file(frame.file)
    if frame.library or is_python_library:
        return portable(frame.file)
    return frame.file


def folded(stacks: Sequence[Stack], most_frames: int = 7, most_stacks: int = 4) -> list[str]:
    """Return the lines for the stacks that matter. Threads that look alike are shown once."""
    threads_by_look: dict[tuple[StackKind, tuple[str, ...]], list[str]] = {}
    for stack in stacks:
        frames = _frame_lines(stack, most_frames)
        if frames and _is_worth_showing(stack, stacks):
            look = (stack.kind, tuple(frames))
            threads_by_look.setdefault(look, []).append(stack.thread)

    lines = []
    for (kind, frame_lines), threads in list(threads_by_look.items())[:most_stacks]:
        lines.append(f"{title(kind, threads)}:")
        lines += [f"  {line}" for line in frame_lines]
    left_out = len(threads_by_look) - most_stacks
    if left_out > 0:
        lines.append(f"... and {count_of(left_out, 'more stack')} in the report")
    return lines


def _is_worth_showing(stack: Stack, stacks: Sequence[Stack]) -> bool:
    """Return True if a stack adds to what the finding's other `stacks` show."""
    if stack.kind == "native":
        has_python_twin = any(
            other.thread == stack.thread and other.kind == "python" for other in stacks
        )
        adds_nothing = has_python_twin and is_all_plumbing(stack)
        return stack.focus and not adds_nothing
    if stack.focus or any(_is_users_code(frame) for frame in stack.frames):
        return True
    # With no thread in focus, any of them may be the one.
    return not any(other.focus for other in stacks)


def _is_users_code(frame: Frame) -> bool:
    if frame.whose:
        return frame.whose == "user"
    if not frame.file:
        return False
    return not is_library_file(frame.file)


def is_all_plumbing(stack: Stack) -> bool:
    """Return True if a stack has no frame but the interpreter's, pytest's and ours."""
    return all(is_plumbing(frame) for frame in stack.frames)


def _frame_lines(stack: Stack, most_frames: int) -> list[str]:
    """Return a line for each frame, without plumbing and without the repeats of a recursion.

    In a native stack, each stretch of plumbing is counted instead.
    """
    is_native = stack.kind == "native"
    if is_native and is_all_plumbing(stack):  # then the plumbing is all that we have to show
        return [frame_text(frame) for frame in stack.frames[:most_frames]]
    lines: list[str] = []
    skipped = 0
    for frame in stack.frames:
        if is_plumbing(frame):
            skipped += 1
            continue
        text = frame_text(frame)
        if lines and lines[-1] == text:
            continue
        if len(lines) >= most_frames:
            lines.append("...")
            break
        if skipped and is_native:
            lines.append(f"[{count_of(skipped, 'runtime frame')}]")
        skipped = 0
        lines.append(text)
    return lines
