"""Finds out how pytest was started, by reading the stack while it loads its plugins.

pytest offers no API for any of this. These functions work only while its `_prepareconfig` is on
the stack. For `python -m pytest`, that looks like this, innermost first:

    _prepareconfig     _pytest.config
    main               _pytest.config
    console_main       _pytest.config
    <module>           pytest/__main__.py
    _run_code          runpy
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

#: Packages and scripts that run pytest and then exit, as pytest's own script does.
_LAUNCHERS = ("_pytest", "runpy", "pytest", "py.test", "coverage", "cProfile", "profile")


def pytest_is_the_program() -> bool:
    """Return True under `pytest` and `python -m pytest`, and False under `pytest.main()`."""
    for frame in _callers_of_prepareconfig():
        if frame.f_globals.get("__name__") != "_pytest.config":
            return False
        if frame.f_code.co_name in ("console_main", "_console_main"):
            return True
    return False


def is_hosted() -> bool:
    """Return True if a script of the user's has called pytest.

    Such a script, the host, must not be started a second time, and may go on after pytest returns.
    """
    for frame in _callers_of_prepareconfig():
        if _is_launcher(frame):
            continue
        if frame.f_code.co_filename == "<string>":
            # The outermost such frame is `python -c`. One further in is how cProfile runs pytest.
            return frame.f_back is None
        return True
    return False


def inside_a_session() -> bool:
    """Return True if a test of another pytest in this same process has called this one."""
    return any(frame.f_code.co_name == "wrap_session" for frame in _callers_of_prepareconfig())


def started_by_debugger() -> bool:
    """Return True if pytest runs under pdb, or under the debugger of PyCharm or VS Code."""
    if "pydevd" in sys.modules:
        return True
    return any(frame.f_globals.get("__name__") == "bdb" for frame in _callers_of_prepareconfig())


def worker_input() -> dict[str, Any] | None:
    """Return what the controller has sent to this xdist worker, or None if this is no worker.

    xdist publishes it as `config.workerinput` only after the conftests have loaded, which is too
    late for us. Until then it is a global of the module that has called `_prepareconfig`.
    """
    caller = next(_callers_of_prepareconfig(), None)
    if caller is None:
        return None
    found = caller.f_globals.get("workerinput")
    return found if isinstance(found, dict) else None


def _callers_of_prepareconfig() -> Iterator[FrameType]:
    """Yield the frames that have led to pytest's `_prepareconfig`, innermost first.

    The innermost call counts, so that a pytest which pytester runs in-process is a run of its own.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "_prepareconfig":
        frame = frame.f_back
    while frame is not None and frame.f_back is not None:
        frame = frame.f_back
        yield frame


def _is_launcher(frame: FrameType) -> bool:
    """Return True if a frame is in one of `_LAUNCHERS`, by its package or its script's name."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    if package in _LAUNCHERS:
        return True
    parts = frame.f_code.co_filename.replace("\\", "/").split("/")
    script = parts[-1]
    if script == "__main__.py" and len(parts) > 1:
        script = parts[-2]
    return script.removesuffix(".py").removesuffix(".exe") in _LAUNCHERS
