"""Chooses how a pytest is supervised, and starts its supervisor.

Usually this process *splits*: it becomes the supervisor, and a child carries on as pytest. A
program that has called `pytest.main()`, the *host*, may have to keep its pid, and then gets a
supervisor beside it. Where neither is safe, there is none.
"""

from __future__ import annotations

import sys

import pytest

from ..folder.opening import OpenAttempt
from ..model.attempt import Settings, Supervision
from ..probe import private
from ..system import procfs

if sys.platform == "win32":
    from ..supervisor.windows import launch
else:
    from ..supervisor import launch

#: After any of these is imported, a supervisor that stayed in this interpreter would run it twice.
_INTRUSIVE_MODULES = ("coverage", "cProfile", "gevent", "eventlet")
_OWN_PLUGINS = ("_pytest", __name__.partition(".")[0])


def inherited_attempt() -> OpenAttempt | None:
    """Return the attempt that our parent has opened, if that is this pytest's supervisor."""
    return launch.inherited_attempt()


def why_unsupervised(settings: Settings) -> str | None:
    """Return the reason why this pytest can have no supervisor, or None if it can have one."""
    if settings.supervise == "off":
        return "--sentinel-supervise is off"
    if private.inside_a_session():
        return "a test has started this pytest in its own process"
    if private.started_by_debugger() or procfs.tracer():
        return "a debugger or tracer is attached"
    if not sys.executable or getattr(sys, "frozen", False):
        return "this program has no Python with which to start a second process"
    return None


def choose_supervision(settings: Settings, *, hosted: bool, is_repeat: bool) -> Supervision:
    """Return where the supervisor goes. With `is_repeat`, the host has run a session before."""
    if why_unsupervised(settings):
        return "none"
    if not private.pytest_is_the_program():  # a host must run only once, and keep its pid
        return "beside"
    # One that acts just as pytest's own script does can be forked, but not started again.
    if hosted and (is_repeat or not launch.can_fork()):
        return "beside"
    return "parent"


def start_beside(attempt: OpenAttempt) -> OpenAttempt:
    """Start a supervisor for this process, which goes on as it is. Raise OSError if that fails."""
    attempt.supervisor = launch.start_beside(attempt)
    return attempt


def split(config: pytest.Config, attempt: OpenAttempt, *, must_fork: bool) -> OpenAttempt:
    """Become the supervisor of a child. Return only in a child that was forked.

    If other plugins have been loaded, the child starts afresh instead, since they may not survive
    a fork. `must_fork` overrules that.
    """
    if must_fork:
        return launch.split(attempt, may_fork=True, pristine=False)
    is_traced = bool(sys.gettrace() or sys.getprofile())
    is_pristine = not is_traced and not any(name in sys.modules for name in _INTRUSIVE_MODULES)
    return launch.split(attempt, may_fork=not _has_other_plugins(config), pristine=is_pristine)


def _has_other_plugins(config: pytest.Config) -> bool:
    """Return True if a plugin has been loaded that is neither pytest's own nor ours."""
    for plugin in config.pluginmanager.get_plugins():
        if plugin is None:  # one that is blocked
            continue
        module = str(getattr(plugin, "__name__", None) or type(plugin).__module__)
        if module.partition(".")[0] not in _OWN_PLUGINS:
            return True
    return False
