"""The plugin's options and their ini twins."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import pytest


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


def _folder(text: str) -> str:
    if text and "\0" not in text:
        return text
    raise ValueError("the path of a folder")


#: name: (metavar, parser, help). The defaults are in model.settings.
_VALUED: dict[str, tuple[str, Callable[[str], object], str]] = {
    "dir": ("DIR", _folder, "Folder for the reports (default: sentinel-reports in the rootdir)"),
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


def read(config: pytest.Config, given: argparse.Namespace) -> dict[str, Any]:
    """The values that the user set, checked. The command line wins over the ini file."""
    values: dict[str, Any] = {}
    for name, (_, parse, _) in _VALUED.items():
        source, text = _flag(name), getattr(given, f"sentinel_{name}")
        if text is None:
            source, text = f"sentinel_{name}", ini(config, f"sentinel_{name}")
        if text is not None:
            try:
                values[name] = parse(str(text).strip())
            except ValueError as expected:
                raise pytest.UsageError(f"{source}: expected {expected}, got {text!r}") from None
    return values


def ini(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except (TypeError, ValueError) as error:
        raise pytest.UsageError(f"{name}: {error}") from None


def first_flag_given(config: pytest.Config) -> str | None:
    given = (name for name in _VALUED if config.getoption(f"sentinel_{name}") is not None)
    return next(map(_flag, given), None)
