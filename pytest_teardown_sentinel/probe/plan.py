"""Makes pytest follow a `Plan`, under the user's own arguments."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..model.options import WRITING
from ..model.plan import RECEIPT, Plan
from ..system.real import real
from . import private
from .invocation import remember_active
from .order import Order

_SERIAL = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}
_WHOLE_SELECTION = {"lf": False, "failedfirst": False, "stepwise": False, "stepwise_skip": False}
_ISOLATED = {"maxfail": 0, "usepdb": False, "trace": False, "reruns": 0, "cacheclear": False}


def _override(namespace: object, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if hasattr(namespace, name):
            setattr(namespace, name, value)


class PlanFollower:
    """`folder` holds the plan, and takes what must not go to the user's files."""

    def __init__(self, folder: str, plan: Plan) -> None:
        self._folder = Path(folder)
        self._plan = plan
        self._early: dict[str, Any] = {"cov_source": []} if plan.isolated else {"cov_append": True}
        if plan.worker:
            workers = {"tx": [f"popen//id={plan.worker}"], "maxworkerrestart": "0"}
            self._early |= {"numprocesses": None, "dist": "load", **workers}
        elif not plan.distributed:
            self._early |= _SERIAL

    def follow(self, config: pytest.Config, run_folder: str | None) -> None:
        (self._folder / RECEIPT).write_bytes(os.fsencode(run_folder or ""))
        if self._plan.replay:
            config.pluginmanager.register(self, "teardown_sentinel.replay")
        self.follow_in_worker(config)

    def follow_in_worker(self, config: pytest.Config) -> None:
        """A worker gets its options from the controller."""
        if self._plan.tests is not None:
            config.pluginmanager.register(Order(self._plan.tests), "teardown_sentinel.order")

    def _elsewhere(self, path: object) -> str:
        """Where a file goes that would overwrite the first attempt's."""
        if self._plan.isolated:
            return str(self._folder / f"own-{os.path.basename(str(path))}")
        if str(path).startswith("/dev/"):
            return str(path)
        stem, suffix = os.path.splitext(str(path).rstrip("/\\"))
        return f"{stem}.attempt-{self._plan.attempt}{suffix}"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None, Any, Any]:
        """pytest-cov starts here. Measured alone, a retry's few tests would miss the threshold."""
        _override(early_config.known_args_namespace, self._early)
        if debug := getattr(early_config.known_args_namespace, "debug", None):  # opened next
            end = args.index("--") if "--" in args else len(args)
            args.insert(end, f"--debug={self._elsewhere(debug)}")
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        remember_active(config)
        values = {**_WHOLE_SELECTION, **self._early}
        if self._plan.seed is not None:
            values["randomly_seed"] = self._plan.seed
        if self._plan.to_the_end:
            values["maxfail"] = 0
        for name in set(WRITING) - {"xmlpath", "debug"}:
            in_ini = name == "log_file" and hasattr(config.option, name) and config.getini(name)
            if path := getattr(config.option, name, None) or in_ini:
                values[name] = self._elsewhere(path)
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
    def pytest_runtestloop(self) -> bool | None:
        return self._plan.collect_only or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        return self._plan.files == [] or None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> Generator[None, Any, Any]:
        pause = self._plan.pause if nextitem is None else 0
        if pause and self._plan.victim_last:
            real.sleep(pause)
        try:
            return (yield)
        finally:
            if pause and not self._plan.victim_last:
                real.sleep(pause)
