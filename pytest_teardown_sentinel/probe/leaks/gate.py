"""The leak gate's options and marker, and living with pytest-threadleak, which has the same."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from typing import Any

import pytest

from ...journal.events import MarkersUsed
from ...model.leak_rules import Terms
from ...system.stored_text import bounded_id
from ..context import Context
from ..owners import Owner
from ..user_input import check_pattern, ini
from .detector import Tracked

MARKER = "threadleak"
_ARGUMENTS = ("enabled", "exclude", "exclude_daemons")


def has_threadleak_plugin(config: pytest.Config) -> bool:
    plugins = config.pluginmanager.get_plugins()
    return any(getattr(plugin, "__name__", None) == "pytest_threadleak" for plugin in plugins)


class Policy:
    def __init__(self, config: pytest.Config) -> None:
        self._on = bool(config.getoption("threadleak", False) or ini(config, "threadleak"))
        self.exclude = ini(config, "threadleak_exclude") or ""
        self._exclude_daemons = bool(ini(config, "threadleak_exclude_daemons"))
        check_pattern(self.exclude, "threadleak_exclude")
        self.delegated = has_threadleak_plugin(config)
        """pytest-threadleak is the gate. A stricter one beside it would fail runs that passed."""

    def terms(self, owner: Owner) -> Terms:
        arguments = None
        for node in (owner.item, owner.node if owner.fixture else None):
            if node is not None and (marker := node.get_closest_marker(MARKER)):
                if not marker.kwargs.get("enabled", True):
                    return Terms(disabled=True)
                arguments = marker.kwargs if arguments is None else arguments
        enabled, given = self._on or arguments is not None, arguments or {}
        return Terms(
            gated=enabled and owner.item is not None and not self.delegated,
            exclude=[pattern for pattern in (self.exclude, given.get("exclude")) if pattern],
            exclude_daemons=given.get("exclude_daemons", self._exclude_daemons),
        )


def check_markers(items: list[pytest.Item], *, strict: bool) -> list[str]:
    """Refuses a wrong marker. Returns the node id of everything that disables the gate."""
    disabling: dict[str, None] = {}
    parents: dict[Any, bool] = {}
    for item in items:
        parent = item.parent
        if parent not in parents:
            parents[parent] = bool(parent and parent.get_closest_marker(MARKER))
        if parents[parent] or item.own_markers:
            for node, marker in item.iter_markers_with_node(MARKER):
                if strict:
                    _check_marker(marker, node.nodeid)
                if not marker.kwargs.get("enabled", True):
                    disabling[bounded_id(node.nodeid)] = None
    return list(disabling)


def _check_marker(marker: pytest.Mark, nodeid: str) -> None:
    source = f"the threadleak marker on {bounded_id(nodeid)}"
    known = ", ".join(_ARGUMENTS)
    if marker.args:
        raise pytest.UsageError(f"{source} takes only keyword arguments ({known})")
    for name, value in marker.kwargs.items():
        if name not in _ARGUMENTS:
            raise pytest.UsageError(f"{source} has no argument {name!r}; it takes {known}")
        if name == "exclude" and value is not None:
            check_pattern(value, source)
        elif name != "exclude" and not isinstance(value, int | None):
            raise pytest.UsageError(f"{source}: {name} must be True or False, not {value!r}")


def _is_its_failure(error: BaseException) -> bool:
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") == "pytest_threadleak":
            return isinstance(error, pytest.fail.Exception) and "Test leaked" in str(error)
        traceback = traceback.tb_next
    return False


class ThreadleakPlugin:
    """Recognises pytest-threadleak's failures, and undoes its hiding of real ones."""

    def __init__(self, context: Context, new: Iterable[Tracked]) -> None:
        self._context = context
        self._new = new
        self._real_failure: BaseException | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        try:
            return (yield)
        except BaseException as error:
            self._real_failure = None if isinstance(error, pytest.skip.Exception) else error
            raise
        finally:
            with self._context.shield:
                # It would object to these, so a marker that disables it here is needed.
                if any(new.kind == "thread" and new.alive() for new in list(self._new)):
                    self._context.journal.write(MarkersUsed([bounded_id(item.nodeid)]))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Before pluggy 1.6, a wrapper around its hook would never get to see it raise."""
        if call.when == "call":
            real_failure, self._real_failure = self._real_failure, None
            self._context.blames.pop("call", None)
            if call.excinfo and _is_its_failure(call.excinfo.value):
                if real_failure is None:
                    self._context.blames["call"] = "gate"
                else:
                    call.excinfo = pytest.ExceptionInfo.from_exception(real_failure)
        return (yield)
