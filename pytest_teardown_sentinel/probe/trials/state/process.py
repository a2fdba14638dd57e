"""The state of the process as a whole: its environment, loggers, event loop and settings."""

from __future__ import annotations

import asyncio
import decimal
import locale
import logging
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

from ....model.sources import Sources
from ....model.state import Setting
from ....system.real import real
from ....system.secrets import scrub
from ... import private
from .holders import Holder, Value
from .showing import ABSENT

_LoopState = Literal["not set", "set to None", "open", "closed"]
#: What a logger has when it is first asked for.
_NEW_LOGGER = {
    "level": logging.NOTSET,
    "disabled": False,
    "propagate": True,
    "handlers": (),
    "filters": (),
}


def process_holders(sources: Sources) -> list[Holder]:
    """Return a holder for each kind of state that the process has."""

    def show_folder(folder: str) -> str:
        if folder == sources.rootdir:
            return "the rootdir"
        return scrub(sources.short(folder))

    return [
        _Environment(("os.environ",)),
        _Loggers(("logging",)),
        _setting("the working directory", _working_directory, os.chdir, show_folder),
        _setting("the event loop", _event_loop, _set_event_loop, lambda state: state[1]),
        _setting("logging.disable", lambda: logging.root.manager.disable, logging.disable),
        _setting("the locale", lambda: locale.setlocale(locale.LC_ALL), _set_locale),
        _setting("the decimal context", _decimal_context, _set_decimal_context),
        _setting("the recursion limit", sys.getrecursionlimit, sys.setrecursionlimit),
        _setting("the default socket timeout", socket.getdefaulttimeout, socket.setdefaulttimeout),
    ]


def _setting(
    name: Setting,
    getter: Callable[[], Any],
    setter: Callable[[Any], object],
    shower: Callable[[Any], str] | None = None,
) -> Holder:
    return Value((name,), getter, setter, shower)


def _working_directory() -> str:
    try:
        return str(real.getcwd())
    except OSError:
        return "(deleted)"


def _event_loop() -> tuple[Any, _LoopState]:
    """Return this thread's event loop, if it has one, and a word for its state."""
    loop, was_set = private.current_event_loop()
    if loop is None:
        return None, "set to None" if was_set else "not set"
    return loop, "closed" if loop.is_closed() else "open"


def _set_event_loop(saved: tuple[Any, _LoopState]) -> None:
    loop, state = saved
    if state == "not set" or (state == "open" and loop.is_closed()):
        loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)


def _set_locale(name: str) -> None:
    locale.setlocale(locale.LC_ALL, name)


def _decimal_context() -> tuple[int, str]:
    context = decimal.getcontext()
    return context.prec, context.rounding


def _set_decimal_context(state: tuple[int, str]) -> None:
    context = decimal.getcontext()
    context.prec, context.rounding = state


class _Environment(Holder):
    kind = "environment"

    def read(self) -> dict[Any, Any]:
        variables = dict(os.environ)
        variables.pop("PYTEST_CURRENT_TEST", None)
        return variables

    def write(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            del os.environ[key]
        else:
            os.environ[key] = value
        if key == "TZ" and sys.platform != "win32":
            time.tzset()

    def describe(self, key: Any) -> str:
        return f"environment variable {self.spell(key)}"

    def spell(self, key: Any) -> str:
        return scrub(key)


class _Loggers(Holder):
    """Each key is a logger's name and one of its settings. The root logger's name is empty."""

    kind = "logger"

    def read(self) -> dict[Any, Any]:
        values: dict[tuple[str, str], object] = {}
        for name, logger in [("", logging.root), *list(logging.root.manager.loggerDict.items())]:
            if not isinstance(logger, logging.Logger):
                continue
            values[name, "level"] = logger.level
            values[name, "disabled"] = logger.disabled
            values[name, "propagate"] = logger.propagate
            values[name, "filters"] = tuple(logger.filters)
            values[name, "handlers"] = tuple(filter(_is_not_pytests, logger.handlers))
        return values

    def _changes(self) -> Iterator[tuple[Any, Any, Any]]:
        for key, old, new in super()._changes():
            if old is ABSENT:
                old = _NEW_LOGGER[key[1]]
            if new is not ABSENT and old != new:
                yield key, old, new

    def write(self, key: Any, value: Any) -> None:
        name, setting = key
        logger = logging.getLogger(name)
        if setting == "level":
            logger.setLevel(value)  # which also empties the caches of the loggers below it
        elif setting in ("handlers", "filters"):
            setattr(logger, setting, list(value))
        else:
            setattr(logger, setting, value)

    def describe(self, key: Any) -> str:
        name, setting = key
        logger = f"logger {scrub(repr(name))}" if name else "the root logger"
        return f"the `{setting}` of {logger}"

    def spell(self, key: Any) -> str:
        name, setting = key
        return f"{setting} {scrub(repr(name))}"

    def show(self, key: Any, value: Any) -> str:
        if key[1] == "level":
            return str(logging.getLevelName(value))
        if isinstance(value, tuple):
            return ", ".join(type(part).__name__ for part in value) or "none"
        return super().show(key, value)


def _is_not_pytests(handler: logging.Handler) -> bool:
    return type(handler).__module__.partition(".")[0] not in private.PYTEST_PACKAGES
