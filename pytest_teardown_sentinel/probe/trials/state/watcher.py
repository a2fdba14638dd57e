"""Carries out a `StateRequest` as the tests run."""

from __future__ import annotations

import inspect
import json
from collections.abc import Generator
from typing import Any

import pytest

from ....model import state
from ....model.codec import decode, parse_json
from ....model.state import FixtureSite, StateRequest
from ....model.structs import Struct, fields_of
from ....system.real import real
from ..hooks import VaryHooks
from .inventory import Inventory
from .locating import Locator


class StateWatcher:
    """The variation "state". Its value is a `StateRequest` as JSON."""

    _request: StateRequest
    _inventory: Inventory

    def __init__(self, hooks: VaryHooks) -> None:
        self._hooks = hooks
        self._locator: Locator | None = None
        self._tests_begun = 0
        hooks.before_test.append(self._before_test)
        hooks.context.register(self)

    def set(self, value: str) -> None:
        self._request = decode(StateRequest, parse_json(value))
        self._inventory = Inventory(self._hooks, self._request)

    def _before_test(self, nodeid: str) -> None:
        request = self._request
        if self._tests_begun == request.start:
            self._inventory.begin()
            if request.action == "locate":
                self._locator = Locator(self._inventory, request.items, self._hooks.sources)
                self._locator.start()
        self._tests_begun += 1
        if self._hooks.is_last:
            self._before_last_test()
        elif self._locator:
            self._locator.look()
            self._locator.test = nodeid

    def _before_last_test(self) -> None:
        if self._request.action == "watch":
            self._say_changes()
        elif self._request.action == "put-back":
            self._inventory.put_back()
        elif self._locator:
            self._locator.stop()
            for origin in self._locator.origins.values():
                self._say(state.ORIGIN, origin)
            self._locator = None

    def _say_changes(self) -> None:
        for item in self._inventory.changed_items():
            self._say(state.CHANGED, item)

    def _say(self, topic: str, what: Struct) -> None:
        self._hooks.say(topic, json.dumps(what, default=fields_of))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        site = self._site_of(fixturedef)
        outer_fixture = self._enter_fixture(site)
        began = real.clock()
        try:
            value = yield
        finally:
            site.seconds = real.clock() - began
            self._enter_fixture(outer_fixture)
        if site.scope != "function":
            self._after_shared_fixture(site, value)
        return value

    def _enter_fixture(self, site: FixtureSite | None) -> FixtureSite | None:
        """Tell the locator which fixture runs from now on, and return the one that did before."""
        if self._locator is None:
            return None
        self._locator.look()
        before = self._locator.fixture
        self._locator.fixture = site
        return before

    def _after_shared_fixture(self, site: FixtureSite, value: Any) -> None:
        if site.file:
            self._inventory.add_fixture(site, value)
        if self._request.action == "watch-fixtures":
            self._say_changes()
        elif self._inventory.has_begun and not self._hooks.is_last:
            self._inventory.extend()

    def _site_of(self, fixturedef: Any) -> FixtureSite:
        site = FixtureSite(fixturedef.argname, fixturedef.scope)
        code = getattr(inspect.unwrap(fixturedef.func), "__code__", None)
        if code and self._hooks.sources.is_users(code.co_filename):
            site.file = self._hooks.sources.short(code.co_filename)
            site.line = code.co_firstlineno
        return site
