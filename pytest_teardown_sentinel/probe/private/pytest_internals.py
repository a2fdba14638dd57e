"""What we need from inside pytest and pluggy."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType
from typing import Any

import pytest

from ..differences import safe_repr

#: The package that holds pytest's code. `pytest` itself only exports names from it.
PYTEST_IMPLEMENTATION = "_pytest"
PYTEST_PACKAGES = (PYTEST_IMPLEMENTATION, "pytest", "pluggy")
#: The modules that report a subtest: pytest's own since 9.0, and the plugin that came before.
_SUBTEST_MODULES = ("_pytest.subtests", "_pytest.unittest", "pytest_subtests.plugin")


# Configuration


def raw_ini(config: pytest.Config, name: str) -> object:
    """Return an ini setting as its file has it, before pytest has checked its type."""
    setting = getattr(config, "_inicfg", {}).get(name)
    return getattr(setting, "value", None)


def move_cache(config: pytest.Config, folder: str) -> None:
    """Make pytest keep its cache in `folder`.

    `-o cache_dir=...` would be an unknown option in a project that disables the cache.
    """
    getattr(config, "_inicache", {})["cache_dir"] = folder


def cache_has_failures(config: pytest.Config) -> bool:
    """Return True if pytest's cache lists failed tests, which --lf would then pick."""
    if not hasattr(config, "cache"):
        return False
    return bool(config.cache.get("cache/lastfailed", None))


def redirect_junit(config: pytest.Config, path: str) -> None:
    """Make pytest write its JUnit XML, if it writes any, to `path`."""
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "LogXML":
            plugin.__dict__["logfile"] = path


def junit_file(config: pytest.Config) -> str | None:
    """Return where pytest writes its JUnit XML, if it writes any."""
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "LogXML":
            return getattr(plugin, "logfile", None)
    return None


# Fixtures, hooks and capture


def fixture_class() -> Any:
    """Return the class whose `finish(request)` tears one fixture down, or None."""
    found = getattr(sys.modules.get("_pytest.fixtures"), "FixtureDef", None)
    return found if hasattr(found, "finish") else None


def replace_hook_function(implementation: Any, function: object) -> bool:
    """Make pluggy call `function` for a `HookImpl`. Return False if it does not let us."""
    try:
        implementation.function = function
    except AttributeError:
        return False
    return True


def is_usual_stream(stream: object) -> bool:
    """Return True for a standard stream that is Python's own, or that of pytest's capture."""
    return type(stream).__module__ in ("_io", "_pytest.capture")


# Exceptions and reports


def is_usage_error(error: BaseException) -> bool:
    """Return True for an exception that pytest turns into its exit status for a usage error."""
    return isinstance(error, pytest.UsageError) or type(error).__name__ == "ConftestImportFailure"


def is_early_stop(error: BaseException) -> bool:
    """Return True for the kind of `KeyboardInterrupt` with which pytest or xdist ends a session."""
    return type(error).__name__ == "Interrupted"


def crash_message(report: pytest.TestReport | pytest.CollectReport) -> str | None:
    """Return the message of the exception behind a report, or None if it has no traceback."""
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message) if crash else None


def doctest_failures(error: BaseException) -> list[object]:
    """Return the failure of each example. pytest bundles them if it is told to go on after one."""
    return list(getattr(error, "failures", [error]))


def subtest_being_reported() -> str:
    """Return the label of the subtest whose report is being made, or "" for any other report.

    pytest adds the label to the report only after the hooks that may change its outcome have run.
    So we look for it in the frames that have called those hooks.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "call_and_report":
        if str(frame.f_globals.get("__name__")) in _SUBTEST_MODULES:
            label = _subtest_label_in(frame)
            if label is not None:
                return label
        frame = frame.f_back
    return ""


def _subtest_label_in(frame: FrameType) -> str | None:
    """Return the label of the subtest that this frame of pytest's reports, if it reports one."""
    function = frame.f_code.co_name
    if function == "__exit__":  # of `with subtests.test(...)`
        manager = frame.f_locals.get("self")
        message = getattr(manager, "msg", None)
        parameters = getattr(manager, "kwargs", {})
    elif function.endswith("addSubTest"):  # after unittest's `with self.subTest(...)`
        test = frame.f_locals.get("test")
        message = getattr(test, "_message", None)
        parameters = getattr(test, "params", {})
    else:
        return None
    words = [f"{name}={safe_repr(value)}" for name, value in dict(parameters).items()]
    if isinstance(message, str):
        words.insert(0, message)
    return ", ".join(words) or "(no label)"


# The terminal reporter, which enforces the limit on warnings


def warnings_limit(config: pytest.Config) -> int | None:
    """Return how many warnings a passing run may have, or None if there is no limit."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    read_limit = getattr(reporter, "_get_max_warnings", None)
    return read_limit() if read_limit else None


def warnings_seen(terminalreporter: Any) -> int:
    """Return the number of warnings that pytest compares with `warnings_limit`."""
    return len(terminalreporter.stats.get("warnings", ()))


def session_status(terminalreporter: Any) -> int:
    """Return the status that the reporter's session means to exit with."""
    return int(terminalreporter._session.exitstatus)


def stopped_early(terminalreporter: Any) -> bool:
    """Return True if the reporter's session may not have run all of its tests."""
    session = getattr(terminalreporter, "_session", None)
    if session is None:
        return True
    return bool(session.shouldfail or session.shouldstop)


def tear_down_fixtures(session: pytest.Session) -> None:
    """End every fixture that is still set up, when the tests stop before the last one."""
    with contextlib.suppress(Exception):  # the fixtures' own errors, of no interest by now
        session._setupstate.teardown_exact(None)


def monkeypatched_names(item: object) -> set[str]:
    """Return the attributes that a test's `monkeypatch` has replaced, and not yet put back."""
    monkeypatch = (getattr(item, "funcargs", None) or {}).get("monkeypatch")
    return {name for _, name, _ in getattr(monkeypatch, "_setattr", ())}
