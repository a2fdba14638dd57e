"""Stacks as text."""

from __future__ import annotations

from collections.abc import Sequence

from ..model.report import Frame, Stack
from .style import one_line


def frame_text(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.line else frame.file
    return one_line(f"{frame.function} ({place})")


def folded(stacks: Sequence[Stack], most_frames: int = 8) -> list[str]:
    lines = []
    for stack in stacks:
        lines.append(f"{one_line(stack.thread)}:")
        lines += [f"  {frame_text(frame)}" for frame in stack.frames[:most_frames]]
    return lines
