"""Starts a run: opens its folder, splits off the supervisor, and installs the probe."""

from __future__ import annotations

import argparse
import functools
import os
import shlex
import sys
from typing import Any

import pytest

from . import options
from .imports import plain_imports
from .model.layout import DEFAULT_FOLDER, JOURNAL, MAIN, WATCHED_VARIABLE
from .probe import private, replay, xdist
from .probe.context import Context, Link
from .probe.probe import Probe
from .runs import opening
from .supervisor import launch
from .system import builds, files, procfs
from .system.output import warn
from .system.real import real

_MODES_WITHOUT_TESTS = (
    "help",
    "version",
    "collectonly",
    "markers",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
    "setuponly",
    "setupplan",
)


def activate(config: pytest.Config, parser: pytest.Parser, *, nested: bool) -> None:
    if (worker_input := private.worker_input()) is not None:
        if link := xdist.link_from(worker_input):
            Probe(config, link, in_worker=True)
        return
    args = [str(arg) for arg in config.invocation_params.args]
    addopts = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    given = parser.parse_known_args([*addopts, *args])
    if any(getattr(given, mode, None) for mode in _MODES_WITHOUT_TESTS):
        return
    settings = options.read(config, given)
    junit = _junit_path(getattr(given, "xmlpath", None))
    plan = {} if nested else replay.read_plan()
    if plan.get("trial"):
        settings, junit = settings | plan["settings"], None
    run = (None if nested else launch.inherited_run()) or _start_run(
        config, given, settings, junit, plan
    )
    if plan:
        replay.follow(config, plan, run and run.folder)
    if run is None:
        Probe(config, Link(os.devnull, real.clock(), None, settings), report_in_process=_keep)
        return
    link = Link(os.path.join(run.folder, MAIN + JOURNAL), run.clock, run.supervisor, settings)
    finish = None if run.supervisor else functools.partial(_report_in_process, run)
    probe = Probe(config, link, report_in_process=finish)
    if not plan.get("trial"):
        probe.context.register(_JunitWatcher(probe.context, run, junit))


def _start_run(
    config: pytest.Config,
    given: argparse.Namespace,
    settings: dict[str, Any],
    junit: str | None,
    plan: dict[str, Any],
) -> opening.OpenRun | None:
    base = config.invocation_params.dir if given.sentinel_dir else config.rootpath
    folder = os.path.abspath(base / os.path.expanduser(settings.get("dir", DEFAULT_FOLDER)))
    unsupervised = _why_unsupervised(settings)
    info = {
        "folder": folder,
        "rootdir": str(config.rootpath),
        "cwd": str(config.invocation_params.dir),
        "args": [str(arg) for arg in config.invocation_params.args],
        "build": builds.describe(os.environ, str(config.rootpath)),
        "last_failed": bool(getattr(given, "lf", False)) and not plan.get("replay"),
        "previous": plan.get("previous"),
        "trial": bool(plan.get("trial")),
        "announce": not plan and WATCHED_VARIABLE not in os.environ,
        "environment": sys.prefix,
        "unsupervised": unsupervised,
        "junit": junit,
        "junit_stamp": files.stamp(junit) if junit else None,
        "color": getattr(given, "color", "auto"),
        "quiet": getattr(given, "verbose", 0) < 0 or not hasattr(given, "verbose"),
        "settings": settings,
    }
    try:
        run = opening.open_run(info)
    except OSError as error:
        warn(f"cannot write to {folder}: {error.strerror}. This run is not recorded.")
        return None
    if unsupervised:
        return run
    try:
        return launch.split(run, may_fork=not _third_party_plugins_loaded(config))
    except OSError as error:
        warn(f"cannot start the supervisor: {error.strerror}. The exit is not watched.")
        return run


def _why_unsupervised(settings: dict[str, Any]) -> str | None:
    if settings.get("supervise") == "off":
        return "--sentinel-supervise is off"
    if not private.pytest_is_the_program():
        return "pytest was started from Python code"
    if private.started_by_debugger() or procfs.tracer():
        return "a debugger or tracer is attached"
    if os.name != "posix" or not sys.executable:
        return "this platform has no supervisor"
    return None


def _third_party_plugins_loaded(config: pytest.Config) -> bool:
    modules = (
        str(getattr(plugin, "__name__", None) or type(plugin).__module__)
        for plugin in config.pluginmanager.get_plugins()
        if plugin is not None
    )
    return any(name.partition(".")[0] not in ("_pytest", __package__) for name in modules)


def _junit_path(option: object) -> str | None:
    if not isinstance(option, str | os.PathLike) or not option:
        return None
    path = os.path.abspath(os.path.expanduser(os.path.expandvars(option)))
    special = path.startswith("/dev/") and not path.startswith("/dev/shm/")
    return None if special or (os.path.exists(path) and not os.path.isfile(path)) else path


class _JunitWatcher:
    """Moves the sidecar when a conftest or a plugin sets the path of pytest's XML."""

    def __init__(self, context: Context, run: opening.OpenRun, junit: str | None) -> None:
        self._context, self._run, self._junit = context, run, junit

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        path = _junit_path(config.getoption("xmlpath", None))
        if path != self._junit:
            self._context.journal.write("junit", path=path, stamp=path and files.stamp(path))
            opening.move_sidecar(self._run, self._junit, path)


def _keep(context: Context, status: int | None) -> int | None:
    return status


def _report_in_process(run: opening.OpenRun, context: Context, status: int | None) -> int | None:
    with plain_imports():
        from .runs.closing import close_in_process

    return close_in_process(run, status, context.journal.failure)
