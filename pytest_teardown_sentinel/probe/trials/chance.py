"""Sets the sources of chance inside a process: random numbers, the clock, the order of files."""

from __future__ import annotations

import glob
import os
import pathlib
import random
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import Any

from .. import private
from .hooks import VaryHooks

#: numpy takes no larger seed.
_NUMPY_SEEDS = 2**32


class RandomSeed:
    """Seeds `random`, numpy and Hypothesis, and each generator that is made without a seed.

    Each test starts afresh, or an earlier test's draws would look like an order dependence.
    """

    def __init__(self, hooks: VaryHooks) -> None:
        self._hooks = hooks
        self._seed = 0
        self._source_of_seeds = random.Random(0)
        self._numpy_random: Any = None
        self._replace_default_seeds()
        hooks.context.on_import.patch("numpy.random", self._take_over_numpy)
        hooks.before_test.append(lambda nodeid: self._start_afresh())

    def set(self, value: str) -> None:
        self._seed = int(value)
        options = self._hooks.context.config.option
        if isinstance(getattr(options, "randomly_seed", None), int):  # in a fork, it is parsed
            options.randomly_seed = self._seed
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._source_of_seeds.seed(self._seed)
        random.seed(self._source_of_seeds.getrandbits(64))
        private.forget_hypothesis_seed()
        if self._numpy_random:
            self._numpy_random.seed(self._seed % _NUMPY_SEEDS)

    def _replace_default_seeds(self) -> None:
        """Make `Random()` and `random.seed()` draw their seed from ours, and not the system's."""
        original = random.Random.seed

        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            if a is None:
                a = self._source_of_seeds.getrandbits(64)
            original(generator, a, version)

        global_generator = random.random.__self__  # type: ignore[attr-defined]
        random.Random.seed = seed  # type: ignore[method-assign, assignment]
        random.seed = global_generator.seed

    def _take_over_numpy(self, module: Any) -> None:
        self._numpy_random = module
        # This is what `default_rng()` draws its seed from.
        module.bit_generator.randbits = self._source_of_seeds.getrandbits
        module.seed(self._seed % _NUMPY_SEEDS)


class SystemRandom:
    """Seeds `os.urandom`, and so `uuid4` and `secrets`.

    Each test and each forked child gets other bytes, or ids that are unique in life would clash.
    """

    def __init__(self, hooks: VaryHooks) -> None:
        self._seed = 0
        self._generator = random.Random(0)
        self._forks = 0
        hooks.before_test.append(lambda nodeid: self._generator.seed(f"{self._seed} {nodeid}"))
        if sys.platform != "win32":
            os.register_at_fork(before=self._count_fork, after_in_child=self._part_from_parent)
        private.replace_urandom(self._generator.randbytes)

    def set(self, value: str) -> None:
        self._seed = int(value)
        self._generator.seed(self._seed)

    def _count_fork(self) -> None:
        self._forks += 1

    def _part_from_parent(self) -> None:
        self._generator.seed(f"{self._generator.random()} {self._forks}")


class Clock:
    """Moves the clock to a moment in UTC, such as 2031-02-28T12:00:00Z, from which it runs on."""

    def __init__(self, hooks: VaryHooks) -> None:
        self._journey: Any = None

    def set(self, value: str) -> None:
        import time_machine  # an optional dependency

        moment = datetime.fromisoformat(value.removesuffix("Z")).replace(tzinfo=timezone.utc)
        if self._journey:
            self._journey.stop()
        self._journey = time_machine.travel(moment.timestamp(), tick=True)
        self._journey.start()


class TimeZone:
    """Sets the local time zone. A fresh process gets it through TZ instead, before any import."""

    def __init__(self, hooks: VaryHooks) -> None:
        pass

    def set(self, value: str) -> None:
        if sys.platform == "win32":
            raise ValueError("Windows cannot change the zone of a running process; set TZ")
        os.environ["TZ"] = value
        time.tzset()


class FileOrder:
    """Makes folders list their files "sorted", "reversed" or "shuffled-N"."""

    def __init__(self, hooks: VaryHooks) -> None:
        self._order = "sorted"
        listdir = os.listdir
        scandir = os.scandir

        def list_folder(path: Any = None) -> list[Any]:
            return self._arranged(listdir(path))

        def scan_folder(path: Any = None) -> _Listing:
            with scandir(path) as entries:
                return _Listing(self._arranged(entries))

        _replace_everywhere("listdir", list_folder)
        _replace_everywhere("scandir", scan_folder)

    def set(self, value: str) -> None:
        if value.partition("-")[0] not in ("sorted", "reversed", "shuffled"):
            raise ValueError("expected sorted, reversed or shuffled-N")
        self._order = value

    def _arranged(self, entries: Iterable[Any]) -> list[Any]:
        arranged = sorted(entries, key=lambda entry: getattr(entry, "name", entry))
        if self._order == "reversed":
            arranged.reverse()
        elif self._order.startswith("shuffled"):
            random.Random(self._order).shuffle(arranged)
        return arranged


def _replace_everywhere(name: str, replacement: Any) -> None:
    """Replace a function of `os`, also where a class of pathlib or glob has its own reference."""
    original = getattr(os, name)
    setattr(os, name, replacement)
    for module in (glob, pathlib):
        for holder in vars(module).values():
            if isinstance(holder, type) and getattr(holder, name, None) is original:
                setattr(holder, name, staticmethod(replacement))


class _Listing:
    """Stands in for what `os.scandir` returns: an iterator that is also a context manager."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Listing:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Do nothing, since the real listing is closed already."""
