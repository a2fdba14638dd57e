"""Runs exactly the tests that a plan or --sentinel-order lists, in that order."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from ..model.nodeids import without_group
from ..system.stored_text import bounded_id


class Order:
    """With None, the tests are those that the command line names."""

    def __init__(self, wanted: list[str] | None) -> None:
        self._wanted = wanted

    @classmethod
    def from_option(cls, value: str) -> Order:
        if value == "args":
            return cls(None)
        try:
            with open(value, encoding="utf-8-sig", errors="replace") as file:
                return cls([line.strip() for line in file if line.strip()])
        except OSError as error:
            raise pytest.UsageError(f"--sentinel-order: {value}: {error.strerror}") from None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, Any]:
        """The outermost wrapper has the last word over plugins that shuffle or shard."""
        wanted, by_id = self._wanted, {bounded_id(item.nodeid): item for item in items}
        if wanted is None:
            by_id = {f"{i.path}::{i.nodeid.partition('::')[2]}": i for i in items}
            named = (str(arg).partition("::") for arg in config.args)
            base = config.invocation_params.dir
            wanted = [f"{os.path.abspath(base / file)}::{rest}" for file, _, rest in named if rest]
        result = yield
        found = (by_id.get(one) or by_id.get(without_group(one)) for one in wanted)
        items[:] = dict.fromkeys(filter(None, found))
        return result
