"""Describes this start of pytest: who started it, with which settings, and where its files go."""

from __future__ import annotations

import argparse
import math
import os
import sys
import time

import pytest

from ..folder import real_args
from ..folder.opening import new_run_id
from ..model import layout
from ..model.attempt import AttemptInfo, Role, Settings
from ..model.command import MODULE, SCRIPT
from ..model.plan import Plan
from ..quarantine import file as quarantine_file
from ..quarantine.location import locate
from ..system import builds, files, secrets
from ..system.real import real
from ..system.stored_text import bounded_id

#: A deadline of 0 would be none at all, so one that has already passed is set to this.
_NO_TIME_LEFT = 0.01


def role_of(plan: Plan | None) -> Role:
    """Return the role of a pytest in which the plugin is named."""
    if plan is None:
        return "inner" if layout.WATCHED_VARIABLE in os.environ else "standalone"
    if plan.isolated:
        return "trial"
    return "retry" if plan.previous else "first-attempt"


def describe_attempt(
    config: pytest.Config, given: argparse.Namespace, settings: Settings, role: Role
) -> AttemptInfo:
    """Return what the command line and the environment say of this attempt."""
    started = time.time()
    args = arguments_of(config)
    masked_args = secrets.masked_args(args)
    junit = junit_path(getattr(given, "xmlpath", None))
    # pytest writes it as "NODEID (PHASE)".
    outer_test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    return AttemptInfo(
        journal_version=layout.JOURNAL_VERSION,
        run_id=new_run_id(started),
        started=started,
        clock=real.clock(),
        role=role,
        outer_test=bounded_id(outer_test) or None,
        folder=os.path.abspath(_resolve(config, settings.dir, given.sentinel_dir)),
        rootdir=str(config.rootpath),
        cwd=str(config.invocation_params.dir),
        args=masked_args,
        masked=masked_args != args,
        selection=_selection(given),
        last_failed=bool(getattr(given, "lf", False)),
        junit=junit,
        junit_stamp=files.stamp(junit) if junit else None,
        color=getattr(given, "color", "auto"),
        quiet=getattr(given, "verbose", -1) < 0,  # there is no such option without a terminal
        settings=settings,
        name=settings.name or builds.environment_name(os.environ),
        environment=sys.prefix,
        hash_seed=builds.hash_seed(os.environ),
        timezone=builds.timezone(os.environ),
        program=_program(),
    )


def _program() -> str:
    """Return how to start pytest so that it can import what this one can."""
    imports_from_here = bool(sys.path) and os.path.abspath(sys.path[0]) == os.getcwd()
    return MODULE if imports_from_here else SCRIPT


def arguments_of(config: pytest.Config) -> list[str]:
    """Return pytest's command line, with its secrets."""
    return [str(arg) for arg in config.invocation_params.args]


def _resolve(config: pytest.Config, path: str, on_command_line: object) -> str:
    """Resolve a path from where it was written: the working directory, or else the rootdir."""
    base = config.invocation_params.dir if on_command_line else config.rootpath
    return os.path.join(base, os.path.expanduser(path))


def _selection(given: argparse.Namespace) -> list[str]:
    """Return the value for `AttemptInfo.selection`."""
    paths = []
    for argument in map(str, given.file_or_dir):
        # The value of an option that a conftest is yet to add is among these too.
        if os.path.exists(argument.partition("::")[0]):
            paths.append(os.path.abspath(bounded_id(argument)))
    return [*sorted(paths), getattr(given, "keyword", ""), getattr(given, "markexpr", "")]


def junit_path(option: object) -> str | None:
    """Return where --junitxml writes, or None unless that is a regular file."""
    if not isinstance(option, str | os.PathLike) or not option:
        return None
    path = os.path.abspath(os.path.expanduser(os.path.expandvars(option)))
    if path.startswith("/dev/") and not path.startswith("/dev/shm/"):
        return None
    if os.path.exists(path) and not os.path.isfile(path):
        return None
    return path


def apply_plan(info: AttemptInfo, plan: Plan, plan_folder: str) -> None:
    """Override the user's settings with those of the command that has started this pytest."""
    settings = info.settings
    info.previous = plan.previous
    info.job = plan.job
    if plan.replay:
        info.last_failed = False
    if plan.exit_timeout is not None:
        settings.exit_timeout = plan.exit_timeout
    if plan.test_timeout is not None:
        settings.test_timeout = plan.test_timeout
    if plan.fallback_test_timeout is not None and not settings.test_timeout:
        settings.test_timeout = plan.fallback_test_timeout
    if plan.longest_exit_timeout is not None:
        settings.exit_timeout = min(settings.exit_timeout or math.inf, plan.longest_exit_timeout)
    if plan.teardown_timeout is not None:
        settings.teardown_timeout = plan.teardown_timeout
    if settings.deadline:
        settings.deadline = max(settings.deadline - plan.spent, _NO_TIME_LEFT)
    if info.role == "trial":
        info.folder = os.path.join(plan_folder, "reports")
        info.junit = None
        settings.reap = True
        settings.exit_code = "auto"
        settings.supervise = "auto"
        settings.deadline = 0
        settings.history = ""


def load_quarantine(config: pytest.Config, given: argparse.Namespace, info: AttemptInfo) -> None:
    """Load the quarantine file into `info`, or raise `InputError`.

    A trial loads no entries, so that it sees every failure. Its setting is left as it is, so that
    the commands that we print add --sentinel-quarantine=off.
    """
    named = info.settings.quarantine
    if named and named != "off":
        named = _resolve(config, named, given.sentinel_quarantine)
    path = locate(named, config.rootpath)
    if path is None:
        info.settings.quarantine = "off"
    elif info.role != "trial":
        info.quarantine = quarantine_file.load(path)


def locate_history(config: pytest.Config, given: argparse.Namespace, info: AttemptInfo) -> None:
    """Resolve --sentinel-history, and keep its password out of the report folder."""
    location = info.settings.history
    if not location:
        return
    is_server = "://" in location or "password=" in location
    if not is_server:
        location = _resolve(config, location, given.sentinel_history)
    info.settings.history = secrets.mask_location(location)
    if info.settings.history != location:
        real_args.store(info.run_id + real_args.HISTORY, [location])
