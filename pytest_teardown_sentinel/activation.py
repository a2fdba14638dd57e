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
from .probe import private, replay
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
        _watch_worker(config, worker_input)
        return
    args = [str(arg) for arg in config.invocation_params.args]
    addopts = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    given = parser.parse_known_args([*addopts, *args])
    if any(getattr(given, mode, None) for mode in _MODES_WITHOUT_TESTS):
        return
    settings = options.read(config, given)
    junit = options.junit_path(getattr(given, "xmlpath", None))
    plan = {} if nested else replay.read_plan()
    if plan.get("trial"):
        settings, junit = settings | plan["settings"], None
    run = (None if nested else launch.inherited_run()) or _start_run(
        config, given, settings, junit, plan
    )
    if plan:
        replay.follow(config, plan, run.folder if run else None)
    _watch(config, run, settings, junit, is_trial=bool(plan.get("trial")))


def _watch_worker(config: pytest.Config, worker_input: dict[str, Any]) -> None:
    from .probe.probe import Probe
    from .probe.xdist import link_from

    if link := link_from(worker_input):
        Probe(config, link, in_worker=True)


def _watch(
    config: pytest.Config,
    run: opening.OpenRun | None,
    settings: dict[str, Any],
    junit: str | None,
    *,
    is_trial: bool,
) -> None:
    """The probe is imported only now, after the split, so that the supervisor starts meanwhile."""
    from .probe.context import Link
    from .probe.junit_path import JunitWatcher
    from .probe.probe import Probe

    if run is None:  # nothing can be recorded, but the leak gate must still work
        link = Link(os.devnull, real.clock(), None, settings)
        Probe(config, link, report_in_process=lambda status, _: status)
        return
    link = Link(os.path.join(run.folder, MAIN + JOURNAL), run.clock, run.supervisor, settings)
    finish = None if run.supervisor else functools.partial(_report_in_process, run)
    context = Probe(config, link, report_in_process=finish).context
    if not is_trial:
        moved = functools.partial(opening.move_sidecar, run, junit)
        context.register(JunitWatcher(context, junit, moved))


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


def _report_in_process(
    run: opening.OpenRun, status: int | None, journal_failure: Exception | None
) -> int | None:
    with plain_imports():
        from .runs.closing import close_in_process

    return close_in_process(run, status, journal_failure)
