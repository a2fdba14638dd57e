"""Keeps a value of one of our options from costing the project its configuration.

`model.spaced_values` says how that happens. If it has happened, the run is refused. If it has not,
it may yet happen in the next process of this run, which finds the report folder that we create.
So that one gets the arguments in the safe form.
"""

from __future__ import annotations

import dataclasses
import os
import shlex
import sys

import pytest

from ..model.spaced_values import ARGUMENT_FILE_PREFIX, joined, joined_line, taken_for_paths
from ..probe import private


def refuse_if_changed(config: pytest.Config, args: list[str]) -> None:
    """Raise a `UsageError` if `--option=VALUE` would have given another rootdir or ini file.

    `args` are those by which pytest has chosen: PYTEST_ADDOPTS and the command line.
    """
    args = private.with_argument_files_read(config, args)
    suspects = taken_for_paths(args, os.path.exists)
    if not suspects:
        return
    chosen = private.choose_root(config, args)
    meant = private.choose_root(config, joined(args))
    if chosen == meant:
        return
    better = [f"{args[index]}={shlex.quote(value)}" for index, value in suspects.items()]
    raise pytest.UsageError(
        f"write {' '.join(better)}, with the equals sign.\n"
        "After a space, pytest takes the value for the path of a test, so it has chosen\n"
        f"  {_describe(chosen)}\n"
        "in place of\n"
        f"  {_describe(meant)}"
    )


def _describe(root: private.ChosenRoot) -> str:
    if root.inifile is None:
        return f"the rootdir {root.rootdir}, with no configuration file"
    return f"the rootdir {root.rootdir}, with the configuration in {root.inifile}"


def join_for_later_processes(config: pytest.Config) -> None:
    """Write `--option=VALUE` wherever another pytest of this run takes its arguments from."""
    args = [str(arg) for arg in config.invocation_params.args]
    if any(arg.startswith(ARGUMENT_FILE_PREFIX) for arg in args):
        args = private.with_argument_files_read(config, args)
    safe_args = joined(args)
    if safe_args != args:
        # xdist's workers get these, and the report records them for later commands.
        config.invocation_params = dataclasses.replace(config.invocation_params, args=(*safe_args,))
        # The supervisor may start this command afresh.
        sys.orig_argv[:] = joined(sys.orig_argv)
    if addopts := os.environ.get("PYTEST_ADDOPTS"):
        os.environ["PYTEST_ADDOPTS"] = joined_line(addopts)
