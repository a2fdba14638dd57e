"""Turns threads' stacks into short text.

A dump may hold dozens of threads, most of them idle and most of their frames *plumbing*: the
interpreter's, pytest's and ours. `folded` keeps what helps to find the fault:

    MainThread (native):
      [3 frames of Python or the system]
      flush_cache (libcache.so)
    4 x worker (Python):
      poll (app/jobs.py:12)
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from ..model.report import Finding, Stack, StackKind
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
_WAITING_MODULES = ("_socket", "_ssl", "select", "_queue", "_multiprocessing", "_asyncio", "fcntl")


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


def telling(finding: Finding) -> list[Stack]:
    """Return a finding's stacks, without those that add nothing to the rest of it."""
    location = finding.culprit.location if finding.culprit else None
    python_threads = {stack.thread for stack in finding.stacks if stack.kind == "python"}
    kept = []
    for stack in finding.stacks:
        own_lines = [
            f"{frame.file}:{frame.line}" for frame in stack.frames if frame.whose == "user"
        ]
        if stack.kind == "creation" and own_lines == [location]:
            continue
        # Of a wait in Python's own C code, the Python stack says the same in better words.
        is_plain_wait = finding.kind in ("hang", "timeout") and stack.thread in python_threads
        if stack.kind == "native" and is_plain_wait and _is_only_python(stack):
            continue
        kept.append(stack)
    return kept


def _is_only_python(stack: Stack) -> bool:
    """Return True if a native stack is all in the interpreter and in its modules for waiting."""
    libraries = [
        library_name(frame.library or "") for frame in stack.frames if not is_plumbing(frame)
    ]
    return all(library.partition(".")[0] in _WAITING_MODULES for library in libraries)


def has_own_code(stack: Stack) -> bool:
    """Return True if a stack has a frame in the project's own Python code."""
    return stack.kind != "native" and any(_is_users_code(frame) for frame in stack.frames)


def most_telling_first(stacks: Sequence[Stack]) -> list[Stack]:
    """Sort stacks so that those in focus come first, and then those in the project's own code."""
    return sorted(stacks, key=lambda stack: (not stack.focus, not has_own_code(stack)))


def folded(stacks: Sequence[Stack], most_frames: int = 7, most_stacks: int = 4) -> list[str]:
    """Return the lines for the stacks that matter. Threads that look alike are shown once."""
    threads_by_look: dict[tuple[StackKind, tuple[str, ...]], list[str]] = {}
    for stack in most_telling_first(stacks):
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
    """Return a line for each frame that matters, and one that counts each stretch of the others."""
    if stack.kind == "native":
        return _native_lines(stack, most_frames)
    frames = _without_repeats([frame for frame in stack.frames if not is_plumbing(frame)])
    own_places = [place for place, frame in enumerate(frames) if _is_users_code(frame)]
    if not own_places:
        lines = [frame_text(frame) for frame in frames[:most_frames]]
        return [*lines, "..."] if len(frames) > most_frames else lines

    if len(own_places) > most_frames:  # the last is the test, or the thread's own function
        own_places = [*own_places[: most_frames - 1], own_places[-1]]
    # The innermost frame is the call that blocks, and the project's own frame says what it called.
    shown = {0, max(own_places[0] - 1, 0), *own_places}
    if stack.kind == "creation":
        shown = set(own_places)
    lines = []
    previous = None
    for place in sorted(shown):
        if previous is not None and place > previous + 1:
            lines.append(_gap_line(frames[previous + 1 : place]))
        lines.append(frame_text(frames[place]))
        previous = place
    return lines


def _without_repeats(frames: list[Frame]) -> list[Frame]:
    """Return frames with each stretch of a recursion as one."""
    return [next(alike) for _, alike in itertools.groupby(frames, key=frame_text)]


def _gap_line(frames: list[Frame]) -> str:
    if len(frames) == 1:
        return frame_text(frames[0])
    if any(_is_users_code(frame) for frame in frames):
        return f"[{len(frames):,} more frames]"
    return f"[{len(frames):,} library frames]"


def _native_lines(stack: Stack, most_frames: int) -> list[str]:
    """Return the lines of a native stack, with a count for each stretch of plumbing."""
    if is_all_plumbing(stack):  # then the plumbing is all that we have to show
        return [frame_text(frame) for frame in stack.frames[:most_frames]]
    lines: list[str] = []
    skipped = 0
    for frame in stack.frames:
        if is_plumbing(frame):
            skipped += 1
            continue
        if lines and lines[-1] == frame_text(frame):
            continue
        if len(lines) >= most_frames:
            lines.append("...")
            break
        if skipped:
            lines.append(f"[{count_of(skipped, 'frame')} of Python or the system]")
        skipped = 0
        lines.append(frame_text(frame))
    return lines
