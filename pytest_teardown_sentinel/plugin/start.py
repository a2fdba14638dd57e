"""Starts watching a pytest: opens its attempt's folder, starts the supervisor, installs the probe.

When the process splits by starting a child afresh, that child comes through here too. It then finds
the attempt that its parent has opened, and opens none of its own.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex

import pytest

from ..content.stored import record_start
from ..content.uncommitted import digest_of_edits
from ..folder import real_args
from ..folder.opening import OpenAttempt, open_attempt, register_with_outer, release
from ..folder.plans import read_plan
from ..model import layout
from ..model import plan as plan_file
from ..model.attempt import AttemptInfo, Settings
from ..model.errors import InputError
from ..probe import private
from ..probe.plan import PlanFollower
from ..probe.shutdown import release_earlier_run
from ..system import builds, secrets
from ..system.output import warn
from . import attempt_info, rootdir, supervision, switch, watching
from .settings import read_settings

#: pytest's options with which it runs no test, so that there is nothing to watch.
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
#: The job's key for each session that a host has run in this process. All of them use the first, so
#: that a later session's report cannot hide an earlier one's.
_host_jobs: list[str] = []


def activate(config: pytest.Config, parser: pytest.Parser, *, is_named: bool) -> None:
    """Start watching this pytest. Unless the plugin `is_named`, a watched test has started it."""
    addopts = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    all_args = [*addopts, *attempt_info.arguments_of(config)]
    secrets.learn_at_start(all_args, os.environ)
    worker_input = private.worker_input()
    if worker_input is not None:
        watching.watch_worker(config, worker_input)
        return
    given = parser.parse_known_args(all_args)
    if any(getattr(given, mode, None) for mode in _MODES_WITHOUT_TESTS):
        return
    if is_named:
        _start_named(config, given)
    else:
        _start_silently(config, given)


def _start_named(config: pytest.Config, given: argparse.Namespace) -> None:
    """Watch a pytest in which the user, or one of our commands, has named the plugin."""
    rootdir.join_for_later_processes(config)
    is_nested = switch.is_nested()
    # A nested pytest only inherits this variable: the plan is the outer one's.
    plan_folder = None if is_nested else os.environ.get(plan_file.VARIABLE)
    plan = read_plan(plan_folder) if plan_folder else None
    settings = read_settings(config, given)
    info = attempt_info.describe_attempt(config, given, settings, attempt_info.role_of(plan))
    if plan and plan_folder:
        attempt_info.apply_plan(info, plan, plan_folder)
    try:
        attempt_info.load_quarantine(config, given, info)
    except InputError as error:
        _identify_job(info)  # so that the files of the job's other invocations are kept
        with contextlib.suppress(OSError):  # an earlier run's green files must not stay
            release(open_attempt(info))
        raise pytest.UsageError(str(error)) from None
    if plan and plan_folder and plan.is_fork_server:
        PlanFollower(plan_folder, plan).follow(config, None)
        watching.serve_forks(config, info, plan_folder)
        return
    attempt_info.locate_history(config, given, info)

    hosted = private.is_hosted()
    attempt = None if is_nested else supervision.inherited_attempt()
    if attempt is None:
        attempt = _open_and_supervise(config, info, hosted=hosted)

    # From here on this is the tested process, so each of these happens only once.
    watching.follow_order(config, settings)
    if plan and plan_folder:
        PlanFollower(plan_folder, plan).follow(config, attempt.folder if attempt else None)
    if attempt is None:
        watching.watch_without_recording(config, settings)
        return
    if is_nested and (outer_folder := os.environ.get(layout.OUTER_VARIABLE)):
        register_with_outer(attempt, outer_folder)
    if info.role == "first-attempt":
        record_start(info, attempt.folder)
    watching.watch(config, attempt, info, hosted=hosted, plan_folder=plan_folder)


def _start_silently(config: pytest.Config, given: argparse.Namespace) -> None:
    """Record a pytest that a watched test has started, in case that test fails.

    Its output, status and files stay as they would be without us. Where that cannot be promised,
    it is not watched at all.
    """
    outer_folder = os.environ[layout.OUTER_VARIABLE]
    settings = Settings(exit_code="keep", exit_timeout=0, slow_after=0, github="off")
    info = attempt_info.describe_attempt(config, given, settings, "silent")
    info.folder = os.path.join(outer_folder, layout.NESTED)
    info.junit = None
    info.last_failed = False
    hosted = private.is_hosted()
    attempt = supervision.inherited_attempt()
    where = supervision.choose_supervision(settings, hosted=hosted, is_repeat=len(_host_jobs) > 1)
    if attempt is None and where == "parent" and os.path.isdir(outer_folder):
        # We are loaded among the other plugins, and would import them all again by starting afresh.
        with contextlib.suppress(OSError):
            attempt = supervision.split(config, open_attempt(info), must_fork=True)
    if attempt and attempt.supervisor:
        watching.watch(config, attempt, info, hosted=hosted, plan_folder=None)


def _identify_job(info: AttemptInfo) -> None:
    """Fill in which code is being tested, and in which CI job."""
    info.build = builds.current_build(os.environ, info.rootdir, info.settings.name)
    if info.build.commit and not info.build.ci and info.role != "trial":
        info.build.edits = digest_of_edits(info.rootdir, info.folder)
    info.job = info.job or builds.job_key(info.build, os.environ)


def _open_and_supervise(
    config: pytest.Config, info: AttemptInfo, *, hosted: bool
) -> OpenAttempt | None:
    """Open the attempt's folder and start its supervisor. Return None if nothing can be written.

    If this process becomes the supervisor, the call returns only in its forked child, if at all.
    """
    _identify_job(info)
    if not private.inside_a_session():
        if hosted:
            _host_jobs.append(info.job or f"host {info.run_id}")
        if _host_jobs:
            info.job = _host_jobs[0]
    info.unsupervised = supervision.why_unsupervised(info.settings)
    info.supervision = supervision.choose_supervision(
        info.settings, hosted=hosted, is_repeat=len(_host_jobs) > 1
    )
    if hosted and not private.inside_a_session():
        release_earlier_run()  # the supervisor of the host's last session can go now
    if info.masked and info.role != "trial":
        real_args.store(info.run_id, attempt_info.arguments_of(config))
    try:
        attempt = open_attempt(info)
    except OSError as error:
        warn(f"cannot write to {info.folder}: {error.strerror}. This run is not recorded.")
        return None
    try:
        if info.supervision == "beside":
            return supervision.start_beside(attempt)
        if info.supervision == "parent":
            return supervision.split(config, attempt, must_fork=hosted)
    except OSError as error:
        warn(
            f"cannot start a process to watch this one: {error.strerror}. A crash at exit will "
            "not be seen."
        )
    return attempt
