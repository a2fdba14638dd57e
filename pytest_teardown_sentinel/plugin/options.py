"""The plugin's options and their ini twins."""

from __future__ import annotations

import argparse
import itertools
import os
from collections.abc import Callable
from typing import Any

import pytest

MARKER_HELP = (
    "threadleak(enabled=True, exclude=None, exclude_daemons=False): "
    "switch the thread leak gate on or off for this test, class or module"
)
TIMEOUT_HELP = "sentinel_timeout(seconds): this test's own --sentinel-test-timeout; 0 is no limit"
_gate_flag_key = pytest.StashKey[bool]()


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise ValueError("a number of seconds, or 0 for no limit")


def _exit_code(text: str) -> str:
    if text in ("auto", "keep") or (text.isascii() and text.isdigit() and int(text[:9]) <= 255):
        return text
    raise ValueError("auto, keep or a number from 0 to 255")


def _auto_or_off(text: str) -> str:
    if text in ("auto", "off"):
        return text
    raise ValueError("auto or off")


def _path(text: str) -> str:
    if text and "\0" not in text:
        return text
    raise ValueError("a path")


#: name: (metavar, parser, help). The defaults are in model.run_info.
_VALUED: dict[str, tuple[str, Callable[[str], object], str]] = {
    "dir": ("DIR", _path, "Folder for the reports (default: sentinel-reports in the rootdir)"),
    "exit_code": (
        "auto|keep|N",
        _exit_code,
        "auto: a hidden failure turns status 0 into 70; keep: never change the status; "
        "N: a teardown failure exits N (default: auto)",
    ),
    "supervise": (
        "auto|off",
        _auto_or_off,
        "off stays in one process and cannot see the exit (default: auto)",
    ),
    "exit_timeout": (
        "S",
        _seconds,
        "Longest wait for a process to exit once pytest is done; 0 is no limit (default: 60)",
    ),
    "teardown_timeout": (
        "S",
        _seconds,
        "Longest wait for one fixture's teardown or one session-finish hook; "
        "0 is no limit (default: 0)",
    ),
    "test_timeout": (
        "S",
        _seconds,
        "End a test, or the collection of a file, that takes longer; 0 is no limit (default: 0)",
    ),
    "slow_after": ("S", _seconds, "Say once where a test is after this long (default: 300)"),
    "deadline": ("S", _seconds, "End the whole run in good order after this long (default: 0)"),
    "name": ("NAME", str, "The suite's name, where one job runs several (default: derived)"),
    "history": ("DB", str, "Say whether each failure is new or known, from this history"),
    "quarantine": (
        "FILE|off",
        _path,
        "Known failures to tolerate (default: sentinel-quarantine.toml in the rootdir)",
    ),
    "order": (
        "args|FILE",
        str,
        "Run only the tests that the command line or this file lists, in that order",
    ),
    "github": (
        "auto|off",
        _auto_or_off,
        "off writes no step summary and no annotations on GitHub Actions (default: auto)",
    ),
    "native_stacks": (
        "auto|off",
        _auto_or_off,
        "off never attaches to a process to take its native stacks (default: auto)",
    ),
}


def _flag(name: str) -> str:
    return "--sentinel-" + name.replace("_", "-")


def register(parser: pytest.Parser) -> None:
    group = parser.getgroup("teardown-sentinel", "teardown-sentinel (with -p teardown_sentinel)")
    for name, (metavar, _, text) in _VALUED.items():
        group.addoption(_flag(name), dest=f"sentinel_{name}", metavar=metavar, help=text)
        parser.addini(f"sentinel_{name}", f"Default for {_flag(name)}", default=None)
    reap = "End the processes that the run left behind, after reporting them"
    group.addoption("--sentinel-reap", action="store_true", default=None, help=reap)
    parser.addini("sentinel_reap", "Default for --sentinel-reap", "bool", default=False)
    harmless = "Threads and processes whose name or command line matches are not leaks"
    group.addoption("--sentinel-harmless", action="append", metavar="REGEX", help=harmless)
    parser.addini("sentinel_harmless", "One --sentinel-harmless regex a line", "linelist")
    vary = "Set one source of chance, as in the commands that `diagnose` prints"
    group.addoption("--sentinel-vary", action="append", metavar="CAUSE=VALUE", help=vary)
    parser.addini("sentinel_vary", "One --sentinel-vary setting a line", "linelist")


def register_gate(config: pytest.Config, parser: pytest.Parser) -> None:
    """pytest-threadleak's options, as far as nobody else has registered them."""
    if not hasattr(config.option, "threadleak"):
        text = "Fail the run if a test or fixture leaks a thread"
        parser.getgroup("teardown-sentinel").addoption(
            "--threadleak", action="store_true", help=text
        )
        config.stash[_gate_flag_key] = True
    parser.addini("threadleak", "Default for --threadleak", "bool", default=False)
    parser.addini("threadleak_exclude", "Regex for the start of thread names that are no leaks")
    parser.addini(
        "threadleak_exclude_daemons", "Daemon threads are no leaks", "bool", default=False
    )


def read(config: pytest.Config, given: argparse.Namespace) -> dict[str, Any]:
    """The fields of `Settings` that the user set, checked. The command line wins over the ini."""
    from ..probe.user_input import check_pattern, ini  # only a run that is watched loads this

    values: dict[str, Any] = {}
    for name, (_, parse, _) in _VALUED.items():
        source, text = _flag(name), getattr(given, f"sentinel_{name}")
        if text is None:
            source, text = f"sentinel_{name}", ini(config, f"sentinel_{name}", any_type=True)
        if text is not None:
            try:
                values[name] = parse(str(text).strip())
            except ValueError as expected:
                raise pytest.UsageError(f"{source}: expected {expected}, got {text!r}") from None
    values["reap"] = bool(given.sentinel_reap or ini(config, "sentinel_reap"))
    values["harmless"] = [*ini(config, "sentinel_harmless"), *(given.sentinel_harmless or ())]
    values["vary"] = [*ini(config, "sentinel_vary"), *(given.sentinel_vary or ())]
    for pattern in values["harmless"]:
        check_pattern(pattern, "--sentinel-harmless")
    return values


def misread_paths(args: list[str]) -> list[str]:
    """pytest chooses its rootdir before it knows our options, and takes such a value for a test."""
    pairs = itertools.pairwise(args)
    given = ((flag, value) for flag, value in pairs if flag in map(_flag, _VALUED))
    here = os.path.join(os.getcwd(), "")
    return [
        f"{flag}={value}"
        for flag, value in given
        if os.path.exists(value) and not os.path.join(os.path.abspath(value), "").startswith(here)
    ]


def first_flag_given(config: pytest.Config) -> str | None:
    if _gate_flag_key in config.stash and config.getoption("threadleak"):
        return "--threadleak"
    names = (*_VALUED, "reap", "harmless", "vary")
    return next((_flag(n) for n in names if config.getoption(f"sentinel_{n}") is not None), None)
