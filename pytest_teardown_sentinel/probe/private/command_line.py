"""Reads a command line exactly as pytest does: its options, and the rootdir that it leads to.

Only pytest's parser knows whether the `old` of `--backend old` is a value or a path, since
conftests and plugins add options. It keeps only their final values, so we copy its table of options
into a parser of our own, which records each option as it is met:

    -x --backend old tests/    gives    [("maxfail", ["-x"]), ("backend", ["--backend=old"])]
"""

from __future__ import annotations

import argparse
import inspect
import sys
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pytest

from ...model.spaced_values import ARGUMENT_FILE_PREFIX

#: An option's `dest`, and the words that would give that option again.
ParsedOption = tuple[str, list[str]]


class ChosenRoot(NamedTuple):
    """Where pytest takes a project to be, and which file it reads the configuration from."""

    rootdir: Path
    inifile: Path | None


def choose_root(config: pytest.Config, args: list[str]) -> ChosenRoot:
    """Return what pytest chooses for these arguments, at a time when it has loaded no plugin."""
    internals: Any = sys.modules[pytest.Config.__module__]
    parser = internals.get_config(list(config.invocation_params.args))._parser
    given, unknown = parser.parse_known_and_unknown_args(args)
    arguments = {
        "inifile": given.inifilename,
        "args": [*given.file_or_dir, *unknown],
        "rootdir_cmd_arg": given.rootdir or None,
        "invocation_dir": config.invocation_params.dir,
    }
    if "override_ini" in inspect.signature(internals.determine_setup).parameters:  # pytest 9
        arguments["override_ini"] = None
    rootdir, inifile, *_ = internals.determine_setup(**arguments)
    return ChosenRoot(rootdir, inifile)


def with_argument_files_read(config: pytest.Config, args: list[str]) -> list[str]:
    """Return the arguments with the lines of each `@FILE` in its place."""
    argparser = _argparser_of(config)
    if not argparser.fromfile_prefix_chars:  # before pytest 8.2
        return args
    return list(argparser._read_args_from_files(args))


def _argparser_of(config: pytest.Config) -> argparse.ArgumentParser:
    pytests_parser: Any = getattr(config, "_parser", None)
    argparser: argparse.ArgumentParser = (
        getattr(pytests_parser, "optparser", None) or pytests_parser._getparser()
    )
    return argparser


def parsed_options(config: pytest.Config, args: list[str]) -> list[ParsedOption]:
    """Return each option in `args`, in order. Raise `ValueError` if they cannot be parsed."""
    if not any(arg.startswith(("-", ARGUMENT_FILE_PREFIX)) for arg in args):
        return []
    found: list[ParsedOption] = []
    parser = _RaisingParser(
        add_help=False, allow_abbrev=False, fromfile_prefix_chars=ARGUMENT_FILE_PREFIX
    )
    for flag, action in _options_that_may_occur(config, args).items():
        parser.add_argument(
            flag, dest=action.dest, nargs=action.nargs, action=_RecordOption, found=found
        )
    parser.parse_known_args(args)
    return found


def _options_that_may_occur(config: pytest.Config, args: list[str]) -> dict[str, argparse.Action]:
    """Return those of pytest's options that `args` may use, by their flags.

    Copying all of them would add 3 ms to every run.
    """
    actions = _argparser_of(config)._option_string_actions
    if any(arg.startswith(ARGUMENT_FILE_PREFIX) for arg in args):  # the file may hold any option
        return actions
    mentioned = {arg.partition("=")[0] for arg in args}
    possible = {}
    for flag, action in actions.items():
        is_short = len(flag) == len("-x")  # it may be hidden in a word such as -xvs or -n4
        if is_short or flag in mentioned:
            possible[flag] = action
    return possible


class _RecordOption(argparse.Action):
    """An action that adds its option to the list `found`, and stores no value."""

    def __init__(self, *, found: list[ParsedOption], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._found = found

    def __call__(
        self, parser: object, namespace: object, values: Any, option_string: str | None = None
    ) -> None:
        flag = str(option_string)
        if values is None:
            values = []
        elif not isinstance(values, list):
            values = [values]
        if flag.startswith("--") and len(values) == 1:
            words = [f"{flag}={values[0]}"]
        else:
            words = [flag, *values]
        self._found.append((self.dest, words))


class _RaisingParser(argparse.ArgumentParser):
    """A parser that raises `ValueError` where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)
