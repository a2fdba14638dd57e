"""Makes pytest follow a `Plan`, under the user's own arguments.

A retry or an experiment starts pytest with the very arguments that the user gave, since only pytest
can tell what they mean. We then override the parsed options. Given `-n 4 --lf --html=out.html`, a
second attempt runs serially, ignores the cache of failures, and writes out.attempt-2.html.

Options are known here by their `dest`. One whose plugin is not installed is left out.
"""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..model.options import WRITING
from ..model.plan import BASETEMP, RECEIPT, Plan
from ..system.real import real
from . import private
from .invocation import remember_active_options
from .order import OrderEnforcer

#: These turn xdist off.
_SERIAL = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}
#: These keep pytest's cache from choosing or ordering the tests.
_WHOLE_SELECTION = {"lf": False, "failedfirst": False, "stepwise": False, "stepwise_skip": False}
#: An experiment runs each of its tests once, and has no terminal for a debugger.
_ISOLATED = {"maxfail": 0, "usepdb": False, "trace": False, "reruns": 0, "cacheclear": False}
#: The outputs that have to be moved earlier or later than the rest, each in a hook of its own.
_MOVED_SEPARATELY = ("debug", "xmlpath")


class PlanFollower:
    """A plugin that applies a plan.

    `folder` holds the plan, and takes the output that must not go to the user's files.
    """

    def __init__(self, folder: str, plan: Plan) -> None:
        self._folder = Path(folder)
        self._plan = plan
        self._early_overrides = _coverage_overrides(plan) | _xdist_overrides(plan)

    def follow(self, config: pytest.Config, run_folder: str | None) -> None:
        """Apply the plan in pytest's main process, and tell its author where our records go."""
        receipt = self._folder / RECEIPT
        receipt.write_bytes(os.fsencode(run_folder or ""))
        if self._plan.replay:
            config.pluginmanager.register(self, "teardown_sentinel.replay")
        self.follow_in_worker(config)

    def follow_in_worker(self, config: pytest.Config) -> None:
        """Apply only the plan's list of tests. A worker gets its options from the controller."""
        if self._plan.tests is not None:
            config.pluginmanager.register(
                OrderEnforcer(self._plan.tests), "teardown_sentinel.order"
            )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None, Any, Any]:
        """Override the options that are acted on before all arguments have been parsed.

        pytest-cov starts in this hook, and pytest opens the file of --debug right after it.
        """
        known_options = early_config.known_args_namespace
        _override(known_options, self._early_overrides)
        debug_file = getattr(known_options, "debug", None)
        if debug_file:
            end_of_options = args.index("--") if "--" in args else len(args)
            args.insert(end_of_options, f"--debug={self._moved_path(debug_file)}")
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        """Override the parsed options, before any other plugin reads them."""
        plan = self._plan
        remember_active_options(config)
        overrides = {**_WHOLE_SELECTION, **self._early_overrides, **self._moved_outputs(config)}
        if plan.seed is not None:
            overrides["randomly_seed"] = plan.seed
        if plan.to_the_end:
            overrides["maxfail"] = 0
        if plan.isolated:
            overrides.update(_ISOLATED)
            overrides["basetemp"] = str(self._folder / BASETEMP)
            private.move_cache(config, str(self._folder / "cache"))
        if plan.files is not None:
            config.args[:] = [str(config.rootpath / file) for file in plan.files]
            overrides["pyargs"] = False
        _override(config.option, overrides)
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """Move pytest's JUnit XML. Done this late, it also catches a path that a conftest sets."""
        private.redirect_junit(config, str(self._folder / "junit.xml"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        """Collect nothing for an empty list of files, for which pytest would collect everything."""
        if self._plan.files == []:
            return True
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> Generator[None, Any, Any]:
        """Make the plan's pause, before or after the last test."""
        plan = self._plan
        must_pause = nextitem is None and plan.pause != 0
        if must_pause and plan.victim_last:
            real.sleep(plan.pause)
        try:
            return (yield)
        finally:
            if must_pause and not plan.victim_last:
                real.sleep(plan.pause)

    def _moved_outputs(self, config: pytest.Config) -> dict[str, str]:
        """Return a new path for each option that would overwrite a file of the first attempt."""
        moved = {}
        for dest in WRITING:
            if dest in _MOVED_SEPARATELY or not hasattr(config.option, dest):
                continue
            path = getattr(config.option, dest)
            if dest == "log_file" and not path:  # the only one that the ini file can set too
                path = config.getini(dest)
            if path:
                moved[dest] = self._moved_path(path)
        return moved

    def _moved_path(self, given: object) -> str:
        """Return where to write instead of the path that the user has given."""
        path = str(given)
        if self._plan.isolated:
            return str(self._folder / f"own-{os.path.basename(path)}")
        if path.startswith("/dev/"):
            return path
        stem, suffix = os.path.splitext(path.rstrip("/\\"))
        return f"{stem}.attempt-{self._plan.attempt}{suffix}"


def _coverage_overrides(plan: Plan) -> dict[str, Any]:
    """Return pytest-cov's options: an experiment measures nothing, and a retry adds to the data.

    Measured alone, a retry's few tests would miss the threshold.
    """
    if plan.isolated:
        return {"cov_source": []}
    return {"cov_append": True}


def _xdist_overrides(plan: Plan) -> dict[str, Any]:
    """Return xdist's options: for one worker of a given name, for the user's own, or for none."""
    if plan.worker:
        return {
            "numprocesses": None,
            "dist": "load",
            "tx": [f"popen//id={plan.worker}"],
            "maxworkerrestart": "0",
        }
    if plan.distributed:
        return {}
    return _SERIAL


def _override(options: object, values: dict[str, Any]) -> None:
    """Set those of `values` that exist among the parsed `options`."""
    for dest, value in values.items():
        if hasattr(options, dest):
            setattr(options, dest, value)
