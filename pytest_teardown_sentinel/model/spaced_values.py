"""Finds our options whose value follows after a space, and joins the two with `=`.

pytest chooses its rootdir and its ini file before it knows any plugin's options. So it takes the
`PATH` of `--sentinel-dir PATH` for a test's, if that exists. `--sentinel-dir=PATH` is safe.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Collection, Sequence

#: Those of the plugin's options that take a value. `plugin.options` declares them.
VALUED_FLAGS = frozenset(
    {
        "--sentinel-deadline",
        "--sentinel-dir",
        "--sentinel-exit-code",
        "--sentinel-exit-timeout",
        "--sentinel-github",
        "--sentinel-harmless",
        "--sentinel-history",
        "--sentinel-name",
        "--sentinel-native-stacks",
        "--sentinel-order",
        "--sentinel-quarantine",
        "--sentinel-slow-after",
        "--sentinel-supervise",
        "--sentinel-teardown-timeout",
        "--sentinel-test-timeout",
        "--sentinel-vary",
    }
)
#: pytest reads more arguments from the file that follows this.
ARGUMENT_FILE_PREFIX = "@"


def spaced_options(args: Sequence[str]) -> dict[int, str]:
    """Return the value of each of our options that has it after a space, by the flag's index."""
    values = {}
    for index, arg in enumerate(args[:-1]):
        if arg == "--":  # only paths follow
            break
        following = args[index + 1]
        if arg in VALUED_FLAGS and not following.startswith(("-", ARGUMENT_FILE_PREFIX)):
            values[index] = following
    return values


def taken_for_paths(args: Sequence[str], exists: Callable[[str], bool]) -> dict[int, str]:
    """Return those of the `spaced_options` whose value names a file or folder that `exists`."""
    existing = {}
    for index, value in spaced_options(args).items():
        path = value.partition("::")[0]  # as of a node id
        if exists(os.path.abspath(path)):
            existing[index] = value
    return existing


def joined(args: Sequence[str], leave: Collection[str] = ()) -> list[str]:
    """Return the arguments with `--option=VALUE` for `--option VALUE`, but `leave` these values."""
    result = list(args)
    for index, value in reversed(spaced_options(args).items()):
        if value not in leave:
            result[index : index + 2] = [f"{args[index]}={value}"]
    return result


def joined_line(line: str, leave: Collection[str] = ()) -> str:
    """Do as `joined` for arguments in one text, such as PYTEST_ADDOPTS."""
    args = shlex.split(line)
    result = joined(args, leave)
    if result == args:
        return line
    return shlex.join(result)
