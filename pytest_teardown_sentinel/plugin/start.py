"""Starts a run: opens its folder, splits off the supervisor, and installs the probe."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import shlex
import sys
import time
from typing import TYPE_CHECKING, Any

import pytest

from ..folder import real_args
from ..folder.opening import OpenAttempt, move_sidecar, new_id, open_attempt, point_to, release
from ..model import layout
from ..model.attempt import AttemptInfo, Settings
from ..model.codec import decode, parse_json
from ..model.plan import FILE, Plan
from ..model.plan import VARIABLE as PLAN_VARIABLE
from ..probe import private
from ..system import builds, files, procfs, secrets
from ..system.output import warn
from ..system.private_folder import shared_secrets_path
from ..system.real import real
from ..system.stored_text import bounded_id
from . import options
from .imports import plain_imports

if sys.platform == "win32":
    from ..supervisor.windows import launch
else:
    from ..supervisor import launch
if TYPE_CHECKING:
    from ..probe.context import Context
    from ..probe.plan import PlanFollower

#: An entry for each session that this process's own script has run.
_host_job: list[str] = []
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


def activate(config: pytest.Config, parser: pytest.Parser, *, nested: bool, silent: bool) -> None:
    args = [str(arg) for arg in config.invocation_params.args]
    addopts = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    secrets.learn_at_start([*addopts, *args], os.environ)
    if (worker_input := private.worker_input()) is not None:
        _watch_worker(config, worker_input)
        return
    given = parser.parse_known_args([*addopts, *args])
    if any(getattr(given, mode, None) for mode in _MODES_WITHOUT_TESTS):
        return
    if silent:
        _watch_silently(config, given)
        return
    info, replay = _describe(config, given, Settings(**options.read(config, given))), None
    if PLAN_VARIABLE in os.environ and not nested:
        from ..probe.plan import PlanFollower

        plan = _read_plan(os.environ[PLAN_VARIABLE])
        replay = PlanFollower(os.environ[PLAN_VARIABLE], plan)
        _adjust(info, plan, os.environ[PLAN_VARIABLE])
    _read_quarantine(config, given, info)
    _locate_history(config, given, info)
    hosted = private.is_hosted()
    run = (None if nested else launch.inherited_attempt()) or _start_run(config, info, hosted)
    for better in options.misread_paths(args):
        shown = secrets.mask_location(better)
        warn(f"write {shown}, or pytest may choose another rootdir and ini.")
    _follow_order(config, info.settings)
    if run and nested and (outer := os.environ.get(layout.OUTER_VARIABLE)):
        point_to(run, outer)
    if replay:
        replay.follow(config, run.folder if run else None)
    if run and info.role == "first-attempt":
        from ..content.comparison import record_start

        record_start(info, run.folder)
    _watch(config, run, info, replay, hosted)


def _read_plan(folder: str) -> Plan:
    with open(os.path.join(folder, FILE), "rb") as file:
        return decode(Plan, parse_json(file.read()))


def _adjust(info: AttemptInfo, plan: Plan, folder: str) -> None:
    settings = info.settings
    info.last_failed &= not plan.replay
    info.previous, info.job = plan.previous, plan.job
    info.role = "trial" if plan.isolated else "retry" if plan.previous else "first-attempt"
    if plan.isolated:
        info.folder, info.junit = os.path.join(folder, "reports"), None
        settings.reap, settings.exit_code, settings.supervise = True, "auto", "auto"
    if plan.exit_timeout is not None:
        settings.exit_timeout = plan.exit_timeout
    if plan.test_timeout is not None:
        settings.test_timeout = plan.test_timeout
    if settings.deadline:
        settings.deadline = 0 if plan.isolated else max(settings.deadline - plan.spent, 0.01)
    if plan.teardown_timeout is not None:
        settings.teardown_timeout = plan.teardown_timeout


def _watch_silently(config: pytest.Config, given: argparse.Namespace) -> None:
    """Its output, status and files stay as they are. The outer run may want its findings."""
    outer = os.environ[layout.OUTER_VARIABLE]
    settings = Settings(exit_code="keep", exit_timeout=0, slow_after=0, github="off")
    info = _describe(config, given, settings)
    info.role = "silent"
    info.folder, info.junit, info.last_failed = os.path.join(outer, layout.NESTED), None, False
    hosted, run = private.is_hosted(), launch.inherited_attempt()
    splits = not _why_unsupervised(settings) and not _must_stay(hosted)
    if run is None and os.path.isdir(outer) and splits:
        # Loaded among the other plugins, we would import them all again by starting over.
        with contextlib.suppress(OSError):
            run = _split(config, open_attempt(info), fork=True)
    if run and run.supervisor:
        _watch(config, run, info, None, hosted)


def _describe(config: pytest.Config, given: argparse.Namespace, settings: Settings) -> AttemptInfo:
    started = time.time()
    base = config.invocation_params.dir if given.sentinel_dir else config.rootpath
    junit = _junit_path(getattr(given, "xmlpath", None))
    args = [str(arg) for arg in config.invocation_params.args]
    masked = secrets.masked_args(args)
    # The values of options that a conftest is yet to add are taken for paths here.
    paths = [str(one) for one in given.file_or_dir if os.path.exists(str(one).partition("::")[0])]
    filters = (getattr(given, name, "") for name in ("keyword", "markexpr"))
    return AttemptInfo(
        journal_version=layout.JOURNAL_VERSION,
        run_id=new_id(started),
        started=started,
        clock=real.clock(),
        folder=os.path.abspath(base / os.path.expanduser(settings.dir)),
        rootdir=str(config.rootpath),
        cwd=str(config.invocation_params.dir),
        args=masked,
        junit=junit,
        junit_stamp=files.stamp(junit) if junit else None,
        color=getattr(given, "color", "auto"),
        quiet=getattr(given, "verbose", 0) < 0 or not hasattr(given, "verbose"),
        last_failed=bool(getattr(given, "lf", False)),
        role="inner" if layout.WATCHED_VARIABLE in os.environ else "standalone",
        environment=sys.prefix,
        settings=settings,
        outer_test=bounded_id(os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]) or None,
        hash_seed=builds.hash_seed(os.environ),
        timezone=builds.timezone(os.environ),
        masked=masked != args,
        selection=[*sorted(map(os.path.abspath, map(bounded_id, paths))), *filters],
        name=settings.name or builds.environment_name(os.environ),
    )


def _start_run(config: pytest.Config, info: AttemptInfo, hosted: bool) -> OpenAttempt | None:
    info.build = builds.describe(os.environ, info.rootdir, info.settings.name)
    info.job = info.job or builds.job_key(info.build, os.environ)
    if hosted and not private.inside_a_session():  # its next session must not hide this one
        _host_job.append(info.job or f"host {info.run_id}")
    info.job = _host_job[0] if _host_job and not private.inside_a_session() else info.job
    info.unsupervised = _why_unsupervised(info.settings)
    info.supervision = "none" if info.unsupervised else "beside" if _must_stay(hosted) else "parent"
    if hosted and not private.inside_a_session():
        from ..probe.shutdown import release_earlier_run

        release_earlier_run()
    if info.masked and info.role != "trial":
        real_args.store(info.run_id, [str(arg) for arg in config.invocation_params.args])
    try:
        run = open_attempt(info)
    except OSError as error:
        warn(f"cannot write to {info.folder}: {error.strerror}. This run is not recorded.")
        return None
    if info.unsupervised:
        return run
    try:
        if info.supervision == "beside":
            run.supervisor = launch.start_beside(run)
            return run
        return _split(config, run, fork=hosted)
    except OSError as error:
        warn(f"cannot start the supervisor: {error.strerror}. The exit is not watched.")
        return run


def _read_quarantine(config: pytest.Config, given: argparse.Namespace, info: AttemptInfo) -> None:
    """An experiment sees every failure. The setting stays on, so that commands turn it off."""
    named = info.settings.quarantine
    base = config.invocation_params.dir if given.sentinel_quarantine else config.rootpath
    path = os.path.join(base, os.path.expanduser(named or layout.QUARANTINE))
    if named == "off" or not (named or os.path.lexists(path)):
        info.settings.quarantine = "off"
    elif info.role != "trial":
        from ..model.errors import InputError
        from ..quarantine.file import load

        try:
            info.quarantine = load(path)
        except InputError as error:
            with contextlib.suppress(OSError):  # an earlier run's green files must not stay
                release(open_attempt(info))
            raise pytest.UsageError(str(error)) from None


def _locate_history(config: pytest.Config, given: argparse.Namespace, info: AttemptInfo) -> None:
    location = "" if info.role == "trial" else info.settings.history
    if location and "://" not in location and "password=" not in location:
        base = config.invocation_params.dir if given.sentinel_history else config.rootpath
        location = os.path.join(base, os.path.expanduser(location))
    info.settings.history = secrets.mask_location(location)
    if info.settings.history != location:
        real_args.store(info.run_id + real_args.HISTORY, [location])


def _follow_order(config: pytest.Config, settings: Settings) -> None:
    if settings.order:
        from ..probe.order import Order

        config.pluginmanager.register(Order.from_option(settings.order), "teardown_sentinel.listed")


def _must_stay(hosted: bool) -> bool:
    """A host must run once and keep its pid. One that acts as pytest's own script can be forked."""
    if not private.pytest_is_the_program():
        return True
    return hosted and bool(_host_job[1:] or not launch.can_fork())


def _split(config: pytest.Config, run: OpenAttempt, *, fork: bool) -> OpenAttempt:
    """`fork` asks for that even after other plugins or a host's code have run."""
    tools = ("coverage", "cProfile", "gevent", "eventlet")
    watched = sys.gettrace() or sys.getprofile() or any(name in sys.modules for name in tools)
    may_fork = fork or not _has_other_plugins(config)
    return launch.split(run, may_fork=may_fork, pristine=not fork and not watched)


def _why_unsupervised(settings: Settings) -> str | None:
    if settings.supervise == "off":
        return "--sentinel-supervise is off"
    if private.inside_a_session():
        return "a test has started this pytest in its own process"
    if private.started_by_debugger() or procfs.tracer():
        return "a debugger or tracer is attached"
    if not sys.executable or getattr(sys, "frozen", False):
        return "this program has no Python to start a supervisor with"
    return None


def _has_other_plugins(config: pytest.Config) -> bool:
    modules = (
        str(getattr(plugin, "__name__", None) or type(plugin).__module__)
        for plugin in config.pluginmanager.get_plugins()
        if plugin is not None
    )
    known = ("_pytest", __name__.partition(".")[0])
    return any(name.partition(".")[0] not in known for name in modules)


def _watch_worker(config: pytest.Config, worker_input: dict[str, Any]) -> None:
    from ..probe.install import Probe
    from ..probe.xdist import link_from

    if link := link_from(worker_input):
        _vary(Probe(config, link, in_worker=True).context)
        _follow_order(config, link.settings)
        if link.plan and link.narrowed:
            from ..probe.plan import PlanFollower

            PlanFollower(link.plan, _read_plan(link.plan)).follow_in_worker(config)


def _watch(
    config: pytest.Config,
    run: OpenAttempt | None,
    info: AttemptInfo,
    replay: PlanFollower | None,
    hosted: bool,
) -> None:
    """The probe is imported only now, after the split, so that the supervisor starts meanwhile."""
    from ..journal.events import Junit
    from ..probe.context import ProbeConfig
    from ..probe.install import Probe

    if run is None:  # nothing can be recorded, but the leak gate must still work
        link = ProbeConfig(os.devnull, real.clock(), None, info.settings)
        Probe(config, link, report_in_process=lambda status, _: status)
        return
    journal = os.path.join(run.folder, layout.MAIN + layout.JOURNAL)
    link = ProbeConfig(
        journal,
        run.clock,
        run.supervisor,
        info.settings,
        role=info.role,
        hosted=hosted,
        quarantine=info.quarantine,
    )
    link.secrets_file = shared_secrets_path(os.path.basename(run.folder))
    if info.previous or info.last_failed:
        link.retry_started = info.started
    if replay:
        link.plan, link.narrowed = (
            os.environ[PLAN_VARIABLE],
            _read_plan(os.environ[PLAN_VARIABLE]).tests is not None,
        )
    link.beside = info.supervision == "beside" and bool(run.supervisor)
    has_parent = run.supervisor and not link.beside
    finish = None if has_parent else functools.partial(_report_in_process, run)
    context = Probe(config, link, report_in_process=finish).context
    _vary(context)

    class JunitWatcher:
        """A conftest or a plugin may move pytest's XML, beside which the sidecar goes."""

        @pytest.hookimpl(trylast=True)
        def pytest_configure(self, config: pytest.Config) -> None:
            path = _junit_path(config.getoption("xmlpath", None))
            if run and path != info.junit:
                context.journal.write(Junit(path, path and files.stamp(path)))
                move_sidecar(run, info.junit, path)

    if info.role not in ("trial", "silent"):
        context.register(JunitWatcher())


def _vary(context: Context) -> None:
    if not context.link.settings.vary:
        return
    from ..experiments.diagnose.causes import turn
    from ..probe.vary import VaryHooks

    context.register(bench := VaryHooks(context))
    for setting in context.link.settings.vary:
        try:
            turn(setting, bench)
        except (ValueError, ImportError) as error:
            raise pytest.UsageError(f"--sentinel-vary {setting}: {error}") from None


def _junit_path(option: object) -> str | None:
    """Where --junitxml writes, if that is a regular file."""
    if not isinstance(option, str | os.PathLike) or not option:
        return None
    path = os.path.abspath(os.path.expanduser(os.path.expandvars(option)))
    special = path.startswith("/dev/") and not path.startswith("/dev/shm/")
    return None if special or (os.path.exists(path) and not os.path.isfile(path)) else path


def _report_in_process(
    run: OpenAttempt, status: int | None, journal_failure: Exception | None
) -> int | None:
    with plain_imports():
        from ..finish.close import close_in_process

    return close_in_process(run, status, journal_failure)
