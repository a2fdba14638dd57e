"""Applies --sentinel-vary NAME=VALUE, which sets one source of chance or makes one observation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from ...model.forks import ForkRequest
from ..context import Context
from .chance import Clock, FileOrder, RandomSeed, SystemRandom, TimeZone
from .delays import Delays
from .hooks import VaryHooks
from .resources import SharedResources
from .state.watcher import StateWatcher


class Variation(Protocol):
    """One thing that can be varied. It is made when it is first needed."""

    def set(self, value: str) -> None:
        """Apply a value, in place of any earlier one. Raise ValueError if it makes no sense."""


class _Repeats:
    """Runs the last test as often as the value says."""

    def __init__(self, hooks: VaryHooks) -> None:
        self._hooks = hooks

    def set(self, value: str) -> None:
        self._hooks.repeats = int(value)


#: Most have the name of the cause of flakiness that they are for.
_VARIATIONS: dict[str, Callable[[VaryHooks], Variation]] = {
    "state": StateWatcher,
    "not-repeatable": _Repeats,
    "shared-resource": SharedResources,
    "random-seed": RandomSeed,
    "urandom": SystemRandom,
    "clock": Clock,
    "timezone": TimeZone,
    "file-order": FileOrder,
    "timing": Delays,
}


class Variations:
    """The variations that are in force in this process."""

    def __init__(self, context: Context) -> None:
        self._hooks = VaryHooks(context)
        self._made: dict[str, Variation] = {}
        context.register(self._hooks)

    def apply(self, setting: str) -> None:
        """Apply one NAME=VALUE. Raise ValueError, or ImportError if it needs a missing package."""
        name, _, value = setting.partition("=")
        if name not in _VARIATIONS:
            raise ValueError(f"expected one of {', '.join(_VARIATIONS)} before the =")
        if name not in self._made:
            self._made[name] = _VARIATIONS[name](self._hooks)
        self._made[name].set(value)

    def begin_trial(self, folder: str, tests: list[str], request: ForkRequest) -> None:
        """Prepare for a fork server's trial, which has its own scratch folder, tests and values."""
        self._hooks.trial_folder = folder
        self._hooks.tests = tests
        self._hooks.private_folders = request.private_folders
        for setting in request.vary:
            self.apply(setting)
