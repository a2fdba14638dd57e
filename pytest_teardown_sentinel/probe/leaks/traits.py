"""Describes a survivor in the terms of `model.leak_rules`."""

from __future__ import annotations

from types import CodeType

from ...model.leak_rules import LeakMark, Traits
from ..frames import RawStack
from ..owners import LiveOrigin, Owners
from .detector import Tracked

#: The name that Python gives to the code at the top level of a module.
_MODULE_LEVEL = "<module>"
_START_UP_HOOKS = ("pytest_configure", "pytest_sessionstart")


def traits_of_survivor(tracked: Tracked, stack: RawStack, owners: Owners) -> Traits:
    """Return what the leak rules look at in a survivor, which is now at `stack`."""
    return Traits(
        kind=tracked.kind,
        name=tracked.name(),
        started_in=tracked.origin.starter_file(),
        now_in=[code.co_name for code, _ in stack],
        marks=tracked.marks() + _marks_of_origin(tracked, owners),
        daemon=tracked.daemon,
    )


def _marks_of_origin(tracked: Tracked, owners: Owners) -> list[LeakMark]:
    """Return the marks that follow from who is responsible for a survivor, and by what calls."""
    origin = tracked.responsible()
    callers = [code for code, _ in origin.full_stack()]
    library_callers = _up_to_users_code(callers, origin, owners)

    marks: list[LeakMark] = []
    if origin.owner is owners.host:
        marks.append("host")
    if any(code.co_name == _MODULE_LEVEL for code in callers):
        marks.append("importing")
    if tracked.daemon:
        if not owners.sources.is_users(tracked.origin.starter_file()):
            marks.append("library-daemon")
        if any(_is_import_of_library(code, owners) for code in library_callers):
            marks.append("on-import")
    has_users_code = len(library_callers) < len(callers)
    if not has_users_code and _may_be_plugins(origin):
        marks.append("plugin")
    return marks


def _up_to_users_code(
    callers: list[CodeType], origin: LiveOrigin, owners: Owners
) -> list[CodeType]:
    """Return the innermost callers, up to and without the first that is the user's."""
    for index, code in enumerate(callers):
        if owners.is_users(code.co_filename, origin.owner):
            return callers[:index]
    return callers


def _is_import_of_library(code: CodeType, owners: Owners) -> bool:
    return code.co_name == _MODULE_LEVEL and owners.sources.is_installed(code.co_filename)


def _may_be_plugins(origin: LiveOrigin) -> bool:
    """Return True if we saw it start, at a time when a plugin would start things for itself."""
    if not origin.stack:
        return False
    if origin.owner.kind != "test":
        return True
    # A session that a test runs in this process calls the plugins' hooks again.
    outermost, _ = origin.stack[-1]
    return outermost.co_name in _START_UP_HOOKS
