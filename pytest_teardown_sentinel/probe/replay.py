"""Makes pytest follow a `Plan`, under the user's own arguments."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..model.plan import FILE, RECEIPT, Plan
from ..model.run_info import RunInfo
from ..model.stored import decode, parse_json
from ..model.text import bounded_id
from . import private

_SERIAL = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}
_WHOLE_SELECTION = {"lf": False, "failedfirst": False, "stepwise": False, "stepwise_skip": False}
_ISOLATED = {
    "maxfail": 0,
    "usepdb": False,
    "trace": False,
    "reruns": 0,
    "cacheclear": False,
    "htmlpath": None,
    "report_log": None,
    "log_file": os.devnull,
}


def _override(namespace: object, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if hasattr(namespace, name):
            setattr(namespace, name, value)


class Replay:
    """`folder` holds the plan, and takes what must not go to the user's files."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._plan = decode(Plan, parse_json((self._folder / FILE).read_bytes()))
        self._coverage: dict[str, Any] = (
            {"cov_source": []} if self._plan.isolated else {"cov_append": True}
        )

    def adjust(self, info: RunInfo) -> None:
        plan, settings = self._plan, info.settings
        info.last_failed &= not plan.replay
        info.previous, info.trial, info.announce = plan.previous, plan.isolated, False
        if plan.isolated:
            info.folder, info.junit = str(self._folder / "reports"), None
            settings.reap, settings.exit_code, settings.supervise = True, "auto", "auto"
        if plan.exit_timeout is not None:
            settings.exit_timeout = plan.exit_timeout
        if plan.teardown_timeout is not None:
            settings.teardown_timeout = plan.teardown_timeout

    def follow(self, config: pytest.Config, run_folder: str | None) -> None:
        (self._folder / RECEIPT).write_bytes(os.fsencode(run_folder or ""))
        if self._plan.replay:
            config.pluginmanager.register(self, "teardown_sentinel.replay")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config
    ) -> Generator[None, Any, Any]:
        """pytest-cov starts here. Measured alone, a retry's few tests would miss the threshold."""
        _override(early_config.known_args_namespace, self._coverage)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        values = {**_SERIAL, **_WHOLE_SELECTION, **self._coverage}
        if self._plan.seed is not None:
            values["randomly_seed"] = self._plan.seed
        _override(config.option, values | (_ISOLATED if self._plan.isolated else {}))
        if self._plan.isolated:
            _override(config.option, {"basetemp": str(self._folder / "tmp")})
            private.move_cache(config, str(self._folder / "cache"))
        if self._plan.files is not None:
            config.args[:] = [str(config.rootpath / file) for file in self._plan.files]
            _override(config.option, {"pyargs": False})
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """This late, it also catches a path that a conftest has set."""
        private.redirect_junit(config, str(self._folder / "junit.xml"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        return self._plan.files == [] or None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, Any]:
        """The outermost wrapper has the last word over plugins that shuffle or shard."""
        by_id = {bounded_id(item.nodeid): item for item in items}
        result = yield
        if (wanted := self._plan.tests) is not None:
            # xdist's loadgroup mode adds "@group" to the ids that it reports.
            found = (by_id.get(nodeid) or by_id.get(nodeid.rpartition("@")[0]) for nodeid in wanted)
            items[:] = dict.fromkeys(filter(None, found))
        return result
