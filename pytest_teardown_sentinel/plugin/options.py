"""Declares the plugin's options, each with a twin for the ini file. `settings` reads them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import pytest

MARKER_HELP = (
    "threadleak(enabled=True, exclude=None, exclude_daemons=False): "
    "whether a leaked thread fails the run, for this test, class or module"
)
TIMEOUT_HELP = "sentinel_timeout(seconds): this test's own --sentinel-test-timeout; 0 is no limit"
#: Set if --threadleak is ours, and not pytest-threadleak's.
_owns_gate_flag = pytest.StashKey[bool]()


class ValuedOption(NamedTuple):
    """An option that takes one value. Its default is that of the same field of `Settings`."""

    name: str
    metavar: str
    parse: Callable[[str], object]
    """Checks and converts the value, or raises a ValueError that says what was expected."""
    help: str

    @property
    def flag(self) -> str:
        """How it is written on the command line."""
        return _flag(self.name)

    @property
    def key(self) -> str:
        """The name that it has in the ini file, and in pytest's parsed options."""
        return f"sentinel_{self.name}"


def _flag(name: str) -> str:
    return "--sentinel-" + name.replace("_", "-")


def _parse_seconds(text: str) -> float:
    expected = "a number of seconds, or 0 for no limit"
    try:
        seconds = float(text)
    except ValueError:
        raise ValueError(expected) from None
    if not 0 <= seconds < math.inf:
        raise ValueError(expected)
    return seconds


def _parse_exit_code(text: str) -> str:
    if text in ("auto", "keep"):
        return text
    if text.isascii() and text.isdigit() and int(text[:9]) <= 255:
        return text
    raise ValueError("auto, keep or a number from 0 to 255")


def _parse_auto_or_off(text: str) -> str:
    if text in ("auto", "off"):
        return text
    raise ValueError("auto or off")


def _parse_path(text: str) -> str:
    if text and "\0" not in text:
        return text
    raise ValueError("a path")


VALUED_OPTIONS = (
    ValuedOption(
        name="dir",
        metavar="DIR",
        parse=_parse_path,
        help="Folder for the reports (default: sentinel-reports in the rootdir)",
    ),
    ValuedOption(
        name="exit_code",
        metavar="auto|keep|N",
        parse=_parse_exit_code,
        help=(
            "auto: exit with 70 if pytest would exit with 0 despite a crash or hang; keep: never "
            "change pytest's status; N: exit with N if no test failed but the run did not end "
            "cleanly (default: auto)"
        ),
    ),
    ValuedOption(
        name="supervise",
        metavar="auto|off",
        parse=_parse_auto_or_off,
        help="off: start no second process, and so miss crashes and hangs at exit (default: auto)",
    ),
    ValuedOption(
        name="exit_timeout",
        metavar="S",
        parse=_parse_seconds,
        help=(
            "Seconds to wait for a process to exit once pytest is done; 0 is no limit (default: 60)"
        ),
    ),
    ValuedOption(
        name="teardown_timeout",
        metavar="S",
        parse=_parse_seconds,
        help=(
            "Seconds to wait for one fixture's teardown or one session-finish hook; "
            "0 is no limit (default: 0)"
        ),
    ),
    ValuedOption(
        name="test_timeout",
        metavar="S",
        parse=_parse_seconds,
        help=(
            "End a test, or the collection of a file, that takes more seconds than this; 0 is no "
            "limit (default: 0)"
        ),
    ),
    ValuedOption(
        name="slow_after",
        metavar="S",
        parse=_parse_seconds,
        help=(
            "Print the stack of a test that is still running after this many seconds (default: 300)"
        ),
    ),
    ValuedOption(
        name="deadline",
        metavar="S",
        parse=_parse_seconds,
        help=(
            "Stop the whole run after this many seconds, with stacks and reports; 0 is no limit "
            "(default: 0)"
        ),
    ),
    ValuedOption(
        name="name",
        metavar="NAME",
        parse=str,
        help="A name that tells this run from the CI job's others, such as its database",
    ),
    ValuedOption(
        name="history",
        metavar="DB",
        parse=str,
        help="Say whether each failure is new or known, from this history",
    ),
    ValuedOption(
        name="quarantine",
        metavar="FILE|off",
        parse=_parse_path,
        help=(
            "The file of known failures that do not fail the run (default: "
            "sentinel-quarantine.toml in the rootdir)"
        ),
    ),
    ValuedOption(
        name="order",
        metavar="args|FILE",
        parse=str,
        help="Run only the tests that the command line or this file lists, in that order",
    ),
    ValuedOption(
        name="github",
        metavar="auto|off",
        parse=_parse_auto_or_off,
        help="off: write no step summary and no annotations on GitHub Actions (default: auto)",
    ),
    ValuedOption(
        name="native_stacks",
        metavar="auto|off",
        parse=_parse_auto_or_off,
        help="off: never attach to a process to take its C stacks (default: auto)",
    ),
)
#: The names of the options that take no value, or may be repeated.
_OTHER_OPTIONS = ("reap", "harmless", "vary")


def register(parser: pytest.Parser) -> None:
    """Add our options and their ini keys to pytest's parser."""
    group = parser.getgroup("teardown-sentinel", "teardown-sentinel (with -p teardown_sentinel)")
    for option in VALUED_OPTIONS:
        group.addoption(option.flag, dest=option.key, metavar=option.metavar, help=option.help)
        parser.addini(option.key, f"Default for {option.flag}", default=None)

    group.addoption(
        "--sentinel-reap",
        action="store_true",
        default=None,
        help="End the processes that the run left behind, after reporting them",
    )
    parser.addini("sentinel_reap", "Default for --sentinel-reap", "bool", default=False)

    group.addoption(
        "--sentinel-harmless",
        action="append",
        metavar="REGEX",
        help="Threads and processes whose name or command line matches are not leaks",
    )
    parser.addini("sentinel_harmless", "One --sentinel-harmless regex a line", "linelist")

    group.addoption(
        "--sentinel-vary",
        action="append",
        metavar="CAUSE=VALUE",
        help=(
            "Fix a source of chance, as in the commands that `diagnose` prints: random-seed=7, "
            "clock=2030-02-28T23:30, file-order=sorted, or a delay"
        ),
    )
    parser.addini("sentinel_vary", "One --sentinel-vary setting a line", "linelist")


def register_gate(config: pytest.Config, parser: pytest.Parser) -> None:
    """Add pytest-threadleak's options, as far as that plugin has not added them itself."""
    if not hasattr(config.option, "threadleak"):
        parser.getgroup("teardown-sentinel").addoption(
            "--threadleak",
            action="store_true",
            help="Fail the run if a test or fixture leaks a thread",
        )
        config.stash[_owns_gate_flag] = True
    parser.addini("threadleak", "Default for --threadleak", "bool", default=False)
    parser.addini("threadleak_exclude", "Regex for the start of thread names that are no leaks")
    parser.addini(
        "threadleak_exclude_daemons", "Daemon threads are no leaks", "bool", default=False
    )


def first_flag_given(config: pytest.Config) -> str | None:
    """Return one of our flags that is on the command line, or None if there is none."""
    if _owns_gate_flag in config.stash and config.getoption("threadleak"):
        return "--threadleak"
    names = [option.name for option in VALUED_OPTIONS]
    for name in (*names, *_OTHER_OPTIONS):
        if config.getoption(f"sentinel_{name}") is not None:
            return _flag(name)
    return None
