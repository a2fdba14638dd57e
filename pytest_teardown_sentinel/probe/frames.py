"""Turns live frames, functions and exceptions into journal data."""

from __future__ import annotations

import functools
import sys
import traceback
from types import CodeType, FrameType
from typing import Any

from ..journal.events import Raised
from ..model.sources import Frame
from ..model.text import MAX_MESSAGE, clip
from ..system.stored_text import prose

MAX_FRAMES = 60
_PACKAGE = __name__.partition(".")[0]
_RUNNER = ("_pytest", "pluggy", "pytest")

#: A stack in the form that is cheapest to take: the code and offset of each, innermost first.
RawStack = list[tuple[CodeType, int]]


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def take_stack(frame: FrameType | None = None) -> RawStack:
    """The frames that are not ours, up to the hook call that led to them."""
    stack: RawStack = []
    frame = frame or sys._getframe(1)
    while frame and len(stack) < MAX_FRAMES:
        package = frame.f_globals.get("__package__")
        if package == "pluggy":
            break
        if type(package) is not str or not package.startswith(_PACKAGE):
            stack.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return stack


def awaited(coroutine: Any) -> RawStack:
    """`Task.get_stack` gives only the outermost."""
    stack: RawStack = []
    while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
        stack.append((frame.f_code, frame.f_lasti))
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)
    return stack[::-1][:MAX_FRAMES]


def frame_data(stack: RawStack) -> list[Frame]:
    return [_frame(code, _line_at(code, offset)) for code, offset in stack]


def _frame(code: CodeType, line: int | None) -> Frame:
    return Frame(clip(code.co_name, 200), clip(code.co_filename, 500), line)


def _line_at(code: CodeType, offset: int) -> int | None:
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return next(lines, code.co_firstlineno)


def unwrap(function: Any) -> Any:
    for _ in range(20):
        if isinstance(function, functools.partial):
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        else:
            break
    return function


def definition(function: object) -> tuple[str | None, int | None]:
    """Its file and line."""
    code = getattr(unwrap(function), "__code__", None)
    if not isinstance(code, CodeType):
        return None, None
    return clip(code.co_filename, 500), code.co_firstlineno


def leaves(error: BaseException) -> list[BaseException]:
    """The exception itself, or all that it holds if it is a group."""
    members = getattr(error, "exceptions", None)
    if "ExceptionGroup" in type(error).__name__ and isinstance(members, tuple):
        return [leaf for member in members for leaf in leaves(member)]
    return [error]


def is_among(error: BaseException, known: list[BaseException]) -> bool:
    return all(any(leaf is other for other in known) for leaf in leaves(error))


def raised(error: BaseException, first: BaseException) -> Raised:
    """The traceback of `error`, headed by `first`: itself, or a member if it is a group."""
    walked = list(traceback.walk_tb(first.__traceback__))
    shown = [(frame, line) for frame, line in walked if _package(frame) not in (*_RUNNER, _PACKAGE)]
    start = error.__traceback__
    while start and _package(start.tb_frame) in (*_RUNNER, _PACKAGE):
        start = start.tb_next
    try:
        message = str(first)
    except Exception:
        message = "(str() of the exception failed)"
    return Raised(
        type(first).__name__,
        prose(message, MAX_MESSAGE),
        prose("".join(traceback.format_exception(type(error), error, start))),
        [_frame(frame.f_code, line) for frame, line in shown[::-1][:MAX_FRAMES]],
    )
