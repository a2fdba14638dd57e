"""What we need from inside xdist, pytest-cov, pytest-timeout and pytest-rerunfailures."""

from __future__ import annotations

import sys
import traceback
from types import ModuleType
from typing import Any

import pytest

from ...system.processes import await_exit

#: The names under which xdist's controller and pytest-cov register themselves.
_XDIST_SESSION = "dsession"
_COVERAGE_PLUGIN = "_cov"
#: xdist's `EXIT_TIMEOUT`, in seconds, should we not find it.
_USUAL_WORKER_EXIT_LIMIT = 10


# xdist. A `node` is the controller's object for one worker.


def has_xdist_workers(config: pytest.Config) -> bool:
    """Return True if this process hands its tests out to xdist's workers."""
    return config.pluginmanager.has_plugin(_XDIST_SESSION)


def worker_id(node: Any) -> str:
    """Return xdist's name for a worker, such as "gw0"."""
    return str(node.gateway.id)


def node_of_report(report: pytest.TestReport) -> Any:
    """Return the node of the worker that has sent the controller this report."""
    return report.__dict__["node"]


def worker_output(config: pytest.Config) -> dict[str, Any]:
    """Return the dict that this worker will send to the controller when its session finishes."""
    output: dict[str, Any] = config.__dict__["workeroutput"]
    return output


def is_local_worker(node: Any) -> bool:
    """Return True if a worker is a child process of this one, and so shares our files."""
    spec = node.gateway.spec
    return bool(spec.popen) and not spec.via


def worker_process(node: Any) -> Any:
    """Return the `Popen` of a local worker, or None."""
    if not is_local_worker(node):
        return None
    pipes = getattr(node.gateway, "_io", None)
    return getattr(pipes, "popen", None)


def worker_exit_limit(config: pytest.Config) -> float:
    """Return the seconds that xdist waits for its workers to exit before it kills them."""
    session = config.pluginmanager.get_plugin(_XDIST_SESSION)
    manager = getattr(session, "nodemanager", None)
    return float(getattr(manager, "EXIT_TIMEOUT", _USUAL_WORKER_EXIT_LIMIT))


def delay_kill(worker: Any, seconds: float | None) -> None:
    """Make execnet wait this much longer before it kills a worker's `Popen`. None is for ever.

    Raising xdist's own limit instead would slow its other waits down too.
    """
    kill = worker.kill

    def wait_then_kill() -> None:
        await_exit(worker, seconds)
        kill()

    worker.kill = wait_then_kill


# pytest-cov


def measures_coverage(config: pytest.Config) -> bool:
    """Return True if pytest-cov has been switched on."""
    return config.pluginmanager.has_plugin(_COVERAGE_PLUGIN)


def coverage_limit(config: pytest.Config) -> float | None:
    """Return the percentage below which pytest-cov fails the run, or None."""
    plugin: Any = config.pluginmanager.get_plugin(_COVERAGE_PLUGIN)
    if plugin is None or getattr(plugin, "_disabled", False):
        return None
    return getattr(plugin.options, "cov_fail_under", None)


def coverage_was_judged(config: pytest.Config) -> bool:
    """Return True if pytest-cov has worked out the total that it compares with its limit."""
    plugin = config.pluginmanager.get_plugin(_COVERAGE_PLUGIN)
    return getattr(plugin, "cov_total", None) is not None


# pytest-timeout


def timeout_actions(module: ModuleType) -> list[str]:
    """Return the names of the functions that pytest-timeout calls when a test's time is up."""
    return [name for name in ("timeout_sigalrm", "timeout_timer") if hasattr(module, name)]


def timeout_seconds(settings: Any) -> float:
    """Return the limit in what such a function is given. Up to 2.1 that is the number itself."""
    return float(getattr(settings, "timeout", settings))


# pytest-rerunfailures


def fails_on_rerun_pass(config: pytest.Config) -> bool:
    """Return True if pytest-rerunfailures will fail the run for a test that passed on a rerun.

    Under xdist it will not, since it does not see the reruns in the workers.
    """
    if not config.getoption("fail_on_flaky", False):
        return False
    return not has_xdist_workers(config)


def forget_hypothesis_seed() -> None:
    """Make Hypothesis create anew the generator from which it seeds each test."""
    core = sys.modules.get("hypothesis.core")
    for holder in (core, getattr(core, "threadlocal", None)):  # it has moved to the second
        if hasattr(holder, "_hypothesis_global_random"):
            setattr(holder, "_hypothesis_global_random", None)  # noqa: B010


def hypothesis_forgets_input(error: BaseException) -> bool:
    """Return True if an exception has come through Hypothesis, whose next run will draw anew.

    The traceback has the `@given` function, be that the test, a helper or a state machine's.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") != "hypothesis.core":
            continue
        test = frame.f_locals.get("wrapped_test")
        settings = getattr(test, "_hypothesis_internal_use_settings", None)
        if settings is None:
            continue
        own_seed = getattr(test, "_hypothesis_internal_use_seed", None)
        forced_seed = frame.f_globals.get("global_force_seed")
        if settings.derandomize or own_seed is not None or forced_seed is not None:
            return False
        database = settings.database
        return database is None or type(database).__name__ == "InMemoryExampleDatabase"
    return False


def pool_of(proxy: Any) -> Any:
    """Return the SQLAlchemy pool that a connection has just been checked out of."""
    return proxy._pool
