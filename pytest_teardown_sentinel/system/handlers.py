"""Recognises a test's signal handler, which Python runs in the middle of whatever code is running.

What such a handler raises is the test's exception, even when it passes through our code.
"""

from __future__ import annotations

from types import FrameType

_PACKAGE = __name__.partition(".")[0]


def is_handler(frame: FrameType) -> bool:
    """A handler is the only kind of function that is handed its caller's frame."""
    if str(frame.f_globals.get("__name__")).startswith(_PACKAGE):
        return False
    code, values = frame.f_code, frame.f_locals
    for name in code.co_varnames[: code.co_argcount + 1]:
        value = values.get(name)
        given = value if type(value) is tuple else (value,)
        if any(type(one) is FrameType and one is frame.f_back for one in given):
            return True
    return False


def raised_by_handler(error: BaseException) -> bool:
    entry = error.__traceback__  # by hand, so that the supervisor need not import `traceback`
    while entry and not is_handler(entry.tb_frame):
        entry = entry.tb_next
    return entry is not None
