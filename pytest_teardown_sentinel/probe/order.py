"""Runs exactly the tests that a plan or --sentinel-order lists, in that order."""

from __future__ import annotations

import io
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..model.nodeids import without_group, without_parameters
from ..model.text import count_of
from ..system.decoding import encoding_of
from ..system.stored_text import bounded_id


class OrderEnforcer:
    """A plugin that keeps only the tests whose ids are `wanted`, in that order.

    With None, it wants the tests that the command line names. An id that is repeated runs once.
    One that matches no collected test is passed over, unless it comes from the user's `file`.
    """

    def __init__(self, wanted: list[str] | None, file: str | None = None) -> None:
        self._wanted = wanted
        self._file = file

    @classmethod
    def from_option(cls, value: str) -> OrderEnforcer:
        """Return the plugin for a value of --sentinel-order: "args", or a file of node ids."""
        if value == "args":
            return cls(None)
        try:
            data = Path(value).read_bytes()
        except OSError as error:
            raise pytest.UsageError(f"--sentinel-order: {value}: {error.strerror}") from None
        text = data.decode(encoding_of(data), errors="replace")
        lines = [line.strip() for line in io.StringIO(text, newline=None)]
        return cls([line for line in lines if line], file=value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Collect only what the command line names, and not a folder that addopts adds to it."""
        config = session.config
        on_command_line = set(map(str, config.invocation_params.args))
        named = [arg for arg in config.args if arg in on_command_line]
        if self._wanted is None and named:
            config.args[:] = named

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, Any]:
        """Pick the tests, whatever other plugins do to shuffle or shard them.

        As the outermost wrapper, this sees all the items first and has the last word.
        """
        if self._wanted is None:
            wanted = _absolute_ids_of_args(config)
            items_by_id = {_absolute_id(item): item for item in items}
        else:
            wanted = self._wanted
            items_by_id = {bounded_id(item.nodeid): item for item in items}

        has_collection_errors = session.testsfailed > 0
        if self._file and not has_collection_errors:
            wanted = _as_collected(wanted, list(items_by_id), self._file)

        result = yield

        chosen = []
        for nodeid in wanted:
            # The ids above were taken before xdist added its "@group" to any.
            item = items_by_id.get(nodeid) or items_by_id.get(without_group(nodeid))
            if item is not None:
                chosen.append(item)
        items[:] = dict.fromkeys(chosen)
        return result


def _as_collected(wanted: list[str], collected: list[str], file: str) -> list[str]:
    """Return the ids of a file's tests as they are now, or raise UsageError if one is gone.

    Without a test, a run that is to check a fix could pass although the fault is still there.
    Parameters may differ from run to run, so an id with unknown ones stands for all the new ones.
    """
    plain_ids = [without_group(nodeid) for nodeid in wanted]
    known = set(collected)
    listed = {*wanted, *plain_ids}
    functions = {without_parameters(nodeid) for nodeid in collected}
    unlisted: dict[str, list[str]] = {}
    for nodeid in collected:
        if nodeid not in listed:
            unlisted.setdefault(without_parameters(nodeid), []).append(nodeid)

    found = []
    missing = []
    for nodeid, plain_id in zip(wanted, plain_ids, strict=True):
        function = without_parameters(plain_id)
        if nodeid in known or plain_id in known:
            found.append(nodeid)
        elif function in functions:
            found += unlisted.pop(function, [])
        else:
            missing.append(nodeid)
    if missing:
        raise pytest.UsageError(
            f"--sentinel-order: {file} lists {count_of(len(missing), 'test')} that pytest cannot "
            f"find, such as {missing[0]}. When you rename or remove a test, edit that file too."
        )
    return found


def _absolute_id(item: pytest.Item) -> str:
    """Return a test's node id with an absolute path, to compare it with an argument.

    An argument is relative to the working directory, and a node id to the rootdir.
    """
    _, _, name = item.nodeid.partition("::")
    return f"{item.path}::{name}"


def _absolute_ids_of_args(config: pytest.Config) -> list[str]:
    """Return each argument that is a node id, and not just a path, as `_absolute_id` would."""
    ids = []
    for arg in config.args:
        file, _, name = str(arg).partition("::")
        if name:
            path = os.path.abspath(config.invocation_params.dir / file)
            ids.append(f"{path}::{name}")
    return ids
