"""Stacks as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..model.report import Stack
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
from .words import some

_KINDS = {"python": "Python", "native": "native", "creation": "started at"}


def title(stack: Stack, names: Sequence[str] = ()) -> str:
    counted = Counter(first_line(name, 50) for name in names or [stack.thread])
    shortened = [name if count == 1 else f"{count} x {name}" for name, count in counted.items()]
    return one_line(f"{some(shortened, 3)} ({_KINDS[stack.kind]})")


def frame_text(frame: Frame, *, short: bool = True) -> str:
    file = frame.file
    if short and file and (frame.library or (frame.whose != "user" and is_library_file(file))):
        file = portable(file)
    source = f"{file}:{frame.line}" if frame.line else file
    library = library_name(frame.library) if frame.library else None
    function = short_symbol(frame.function) if short and library else frame.function
    return one_line(f"{function} ({', '.join(filter(None, (library, source))) or 'unknown'})")


def folded(stacks: Sequence[Stack], most_frames: int = 7, most_stacks: int = 4) -> list[str]:
    """Identical threads are shown once, and runs of plumbing are counted instead of listed."""
    groups: dict[tuple[object, ...], tuple[Stack, list[str]]] = {}
    for stack in stacks:
        lines = _frame_lines(stack, most_frames)
        if lines and _is_worth_showing(stack, stacks):
            groups.setdefault((stack.kind, *lines), (stack, []))[1].append(stack.thread)
    text = []
    for key, (stack, names) in list(groups.items())[:most_stacks]:
        text += [f"{title(stack, names)}:", *(f"  {line}" for line in key[1:])]
    if len(groups) > most_stacks:
        text.append(f"... and {count_of(len(groups) - most_stacks, 'more stack')} in the report")
    return text


def _is_worth_showing(stack: Stack, stacks: Sequence[Stack]) -> bool:
    if stack.kind == "native":
        has_python = any(s.thread == stack.thread and s.kind == "python" for s in stacks)
        return stack.focus and not (has_python and all(map(is_plumbing, stack.frames)))
    in_users_code = any(
        f.whose == "user" if f.whose else not is_library_file(f.file or "<") for f in stack.frames
    )
    return stack.focus or in_users_code or not any(other.focus for other in stacks)


def _frame_lines(stack: Stack, most: int) -> list[str]:
    hidden = [is_plumbing(frame) for frame in stack.frames]
    if all(hidden):  # then the plumbing is all that we have to show
        shown = stack.frames[:most] if stack.kind == "native" else []
        return [frame_text(frame) for frame in shown]
    lines: list[str] = []
    skipped = 0
    for frame, hide in zip(stack.frames, hidden, strict=True):
        skipped += hide
        if hide or (lines and lines[-1] == frame_text(frame)):
            continue
        if len(lines) >= most:
            return [*lines, "..."]
        if skipped and stack.kind == "native":
            lines.append(f"[{count_of(skipped, 'runtime frame')}]")
        skipped = 0
        lines.append(frame_text(frame))
    return lines
