"""Makes pytest run what `run` or `bisect` planned, under the user's own arguments.

The plan is a JSON file, so that any number of ids fit. Its keys, all optional but the first:

    receipt    a file to write the run's folder to
    replay     run serially, and leave the user's JUnit file alone
    tests      the ids to run, in this order
    files      collect only these
    previous   the id of the run that this one retries
    seed       pytest-randomly's seed
    trial      for bisect: a folder that takes the place of the user's cache and outputs
    settings   for bisect: overrides of ours
"""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from typing import Any

import pytest

from ..model.layout import PLAN_VARIABLE
from ..model.text import bounded_id
from . import private

_SERIAL = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}
_WHOLE_SELECTION = {"lf": False, "failedfirst": False, "stepwise": False, "stepwise_skip": False}
_TRIAL = {
    "maxfail": 0,
    "usepdb": False,
    "trace": False,
    "reruns": 0,
    "cacheclear": False,
    "htmlpath": None,
    "report_log": None,
    "log_file": os.devnull,
}


def read_plan() -> dict[str, Any]:
    if PLAN_VARIABLE not in os.environ:
        return {}
    with open(os.environ[PLAN_VARIABLE], encoding="utf-8") as file:
        return dict(json.load(file))


def follow(config: pytest.Config, plan: dict[str, Any], run_folder: str | None) -> None:
    with open(plan["receipt"], "wb") as file:
        file.write(os.fsencode(run_folder or ""))
    if plan.get("replay"):
        config.pluginmanager.register(_Replay(plan), "teardown_sentinel.replay")


def _override(namespace: object, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if hasattr(namespace, name):
            setattr(namespace, name, value)


class _Replay:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._coverage: dict[str, Any] = (
            {"cov_source": []} if plan.get("trial") else {"cov_append": True}
        )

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
        if self._plan.get("seed") is not None:
            values["randomly_seed"] = self._plan["seed"]
        _override(config.option, values | (_TRIAL if self._plan.get("trial") else {}))
        if folder := self._plan.get("trial"):
            _override(config.option, {"basetemp": os.path.join(folder, "tmp")})
            private.move_cache(config, os.path.join(folder, "cache"))
        if self._plan.get("files") is not None:
            config.args[:] = [str(config.rootpath / file) for file in self._plan["files"]]
            _override(config.option, {"pyargs": False})
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """This late, it also catches a path that a conftest has set."""
        private.redirect_junit(config, self._plan["receipt"] + ".xml")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        return self._plan.get("files") == [] or None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, Any]:
        """The outermost wrapper has the last word over plugins that shuffle or shard."""
        by_id = {bounded_id(item.nodeid): item for item in items}
        result = yield
        if (wanted := self._plan.get("tests")) is not None:
            # xdist's loadgroup mode adds "@group" to the ids that it reports.
            found = (by_id.get(nodeid) or by_id.get(nodeid.rpartition("@")[0]) for nodeid in wanted)
            items[:] = dict.fromkeys(filter(None, found))
        return result
