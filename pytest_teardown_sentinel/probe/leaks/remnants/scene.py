"""What a failure's traceback shows of the code and the objects that took part in it."""

from __future__ import annotations

import functools
import gc
import traceback
from types import CodeType, FrameType, FunctionType, ModuleType

from ....model.sources import Sources
from ... import frames

_MOST_EXCEPTIONS = 10
_MOST_FRAMES = 200
#: A larger container among a frame's variables is not looked into.
_LARGEST_CONTAINER = 100
_CONTAINERS = (dict, list, set, frozenset, tuple)
#: How many calls beyond the traceback we follow the project's functions by their names.
_CALLS_FOLLOWED = 3


class FailureScene:
    """One exception, with its causes. Each answer is worked out only if it is asked for."""

    def __init__(self, error: BaseException, sources: Sources, patched: set[str]) -> None:
        self.patched = patched
        """The attributes that the running test has patched itself."""
        self._sources = sources
        self._frames: list[FrameType] = []
        for exception in _with_causes(error):
            self._frames += [frame for frame, _ in traceback.walk_tb(exception.__traceback__)]
        self._frames = [frame for frame in self._frames if not frames.is_runners(frame)]
        del self._frames[:-_MOST_FRAMES]

    def holds(self, value: object) -> bool:
        """Return True if a frame has this object in a variable, or in an attribute of one."""
        return id(value) in self._object_ids

    @functools.cached_property
    def _object_ids(self) -> set[int]:
        """Ask the garbage collector what refers to what, so that no code of the project runs."""
        level = [value for frame in self._frames for value in frame.f_locals.values()]
        ids = set(map(id, level))
        for _ in range(2):  # an attribute may be in the object's dictionary
            level = gc.get_referents(*filter(_is_worth_entering, level))
            ids.update(map(id, level))
        return ids

    def uses(self, owner: object, attribute: str) -> bool:
        """Return True if the project's code names an attribute of this module, class or object."""
        for code, namespace in self._project_code:
            if attribute not in code.co_names:
                continue
            is_own_global = type(owner) is ModuleType and vars(owner) is namespace
            if is_own_global or any(value is owner for value in _named_in(code, namespace)):
                return True
            if type(owner) is not ModuleType and self.holds(owner):
                return True
        return False

    @functools.cached_property
    def _project_code(self) -> list[tuple[CodeType, dict[str, object]]]:
        """The project's functions on the traceback and those that they call, with their globals."""
        found: dict[CodeType, dict[str, object]] = {}
        waiting = [(frame.f_code, frame.f_globals) for frame in self._frames]
        for _ in range(_CALLS_FOLLOWED + 1):
            named = []
            for code, namespace in waiting:
                if code not in found and self._sources.is_users(code.co_filename):
                    found[code] = namespace
                    named += _named_in(code, namespace)
            callees = [value for value in named if type(value) is FunctionType]
            waiting = [(function.__code__, function.__globals__) for function in callees]
        return list(found.items())


def _with_causes(error: BaseException) -> list[BaseException]:
    found = frames.leaves(error)[:_MOST_EXCEPTIONS]
    for exception in found:  # which grows meanwhile
        cause = exception.__cause__ or exception.__context__
        if cause is not None and len(found) < _MOST_EXCEPTIONS:
            found.append(cause)
    return found


def _is_worth_entering(value: object) -> bool:
    kind = type(value)
    if issubclass(kind, (type, ModuleType, FunctionType, FrameType)):
        return False
    for container in _CONTAINERS:
        if issubclass(kind, container):
            return container.__len__(value) <= _LARGEST_CONTAINER  # type: ignore[arg-type]
    return True


def _named_in(code: CodeType, namespace: dict[str, object]) -> list[object]:
    """Return the globals that some code names, and what it may name in those modules or classes."""
    named = [namespace[name] for name in code.co_names if name in namespace]
    for holder in [value for value in named if type(value) in (ModuleType, type)]:
        named += [vars(holder)[name] for name in code.co_names if name in vars(holder)]
    return named
