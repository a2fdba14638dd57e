"""Turns live frames, functions and exceptions into journal data.

A stack is taken in two steps. `take_stack` is cheap, since it runs whenever a thread or process is
started. `frame_data` works out the names and lines, which only the few that leak ever need.
"""

from __future__ import annotations

import functools
import traceback
from types import CodeType, FrameType
from typing import Any

from ..journal.events import Raised
from ..model.sources import Frame
from ..model.text import MAX_MESSAGE, clip
from ..system.stored_text import prose
from . import private

#: Of a longer stack, the outermost frames are dropped.
MAX_FRAMES = 128
#: The most characters that we store of the name of a function, a class or a module.
MAX_NAME = 200
_MAX_PATH = 500
#: An object such as a mock may have a `__wrapped__` without end.
_MAX_WRAPPERS = 20
_PACKAGE = __name__.partition(".")[0]
_RUNNER_PACKAGES = (*private.PYTEST_PACKAGES, _PACKAGE)

#: A stack in the form that is cheapest to take: the code and offset of each frame, innermost first.
RawStack = list[tuple[CodeType, int]]


# Stacks


def take_stack(frame: FrameType | None = None) -> RawStack:
    """Return the stack from `frame`, or else from the caller, without our own frames.

    It ends at the nearest hook call, since all that lies beyond is pytest's.
    """
    if frame is None:
        frame = private.frame_above(1)
    stack: RawStack = []
    while frame is not None and len(stack) < MAX_FRAMES:
        package = frame.f_globals.get("__package__")
        if package == "pluggy":
            break
        is_ours = type(package) is str and package.startswith(_PACKAGE)
        if not is_ours:
            stack.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return stack


def awaited(coroutine: Any) -> RawStack:
    """Return the stack of a suspended coroutine, through all that it awaits.

    `Task.get_stack` gives only the outermost frame. A generator may be in the chain too, and has
    other names for the same attributes.
    """
    stack: RawStack = []
    while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
        stack.append((frame.f_code, frame.f_lasti))
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)
    stack.reverse()
    return stack[:MAX_FRAMES]


def frame_data(stack: RawStack) -> list[Frame]:
    """Return a stack as the journal stores it."""
    return [_stored_frame(code, _line_at(code, offset)) for code, offset in stack]


def _stored_frame(code: CodeType, line: int | None) -> Frame:
    return Frame(clip(code.co_name, MAX_NAME), clip(code.co_filename, _MAX_PATH), line)


def _line_at(code: CodeType, offset: int) -> int | None:
    """Return the line of the instruction at an offset, or else the function's first line."""
    for start, end, line in code.co_lines():
        if start <= offset < end:
            return line
    return code.co_firstlineno


# Functions


def unwrap(function: Any) -> Any:
    """Return the function that lies beneath any partials and decorators."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(function, functools.partial):
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        else:
            break
    return function


def definition(function: object) -> tuple[str | None, int | None]:
    """Return the file and line where a function is defined. Both are None if it has no source."""
    code = getattr(unwrap(function), "__code__", None)
    if not isinstance(code, CodeType):
        return None, None
    return clip(code.co_filename, _MAX_PATH), code.co_firstlineno


# Exceptions


def leaves(error: BaseException) -> list[BaseException]:
    """Return a list of just this exception, or of all that it holds if it is a group."""
    members = getattr(error, "exceptions", None)
    is_group = "ExceptionGroup" in type(error).__name__  # by name, as 3.10 has only a backport
    if not is_group or not isinstance(members, tuple):
        return [error]
    found = []
    for member in members:
        found += leaves(member)
    return found


def is_among(error: BaseException, known: list[BaseException]) -> bool:
    """Return True if this very exception, or each member of this group, is in `known`."""
    known_ids = {id(other) for other in known}
    return all(id(leaf) in known_ids for leaf in leaves(error))


def raised(error: BaseException, first: BaseException) -> Raised:
    """Return the event for an exception that has escaped from a hook, a fixture or pytest.

    The traceback's text is that of `error`. The type, message and frames are those of `first`,
    which is `error` itself, or the member that speaks for it if it is a group.
    """
    try:
        message = str(first)
    except Exception:
        message = "(str() of the exception failed)"
    return Raised(
        exception=type(first).__name__,
        message=prose(message, MAX_MESSAGE),
        text=prose(_traceback_text(error)),
        frames=traceback_frames(first),
    )


def traceback_frames(error: BaseException) -> list[Frame]:
    """Return the frames of a traceback, innermost first, without pytest's and our own."""
    found = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        if not is_runners(frame):
            found.append(_stored_frame(frame.f_code, line))
    found.reverse()
    return found[:MAX_FRAMES]


def _traceback_text(error: BaseException) -> str:
    """Format an exception as Python would, but from the first frame that is not the runner's."""
    start = error.__traceback__
    while start is not None and is_runners(start.tb_frame):
        start = start.tb_next
    return "".join(traceback.format_exception(type(error), error, start))


def is_runners(frame: FrameType) -> bool:
    """Return True for a frame of pytest's, pluggy's or our own."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _RUNNER_PACKAGES
