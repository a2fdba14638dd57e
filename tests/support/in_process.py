"""Runs `teardown-sentinel` commands in the test's own process, which saves starting Python.

This is for commands that only read and write files. `run`, `bisect`, `diagnose` and `stress` start
pytest and handle signals, so they need a process of their own: see `Project.cli`.
"""

import contextlib
import io
import json
import os
from dataclasses import dataclass
from unittest import mock

import pytest

from pytest_teardown_sentinel.cli.main import main


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def said(self):
        """The output with its line wrapping undone."""
        return " ".join(self.out.split())


def run_command(folder, *args):
    """Run a command in `folder`. It does not see the variables of the CI job that runs us."""
    out = io.StringIO()
    err = io.StringIO()
    environment = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        mock.patch.dict(os.environ, environment, clear=True),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        monkeypatch.chdir(folder)
        status = main([str(arg) for arg in args])
    print(out.getvalue(), err.getvalue())  # for the report of a test that fails
    return CommandResult(status, out.getvalue(), err.getvalue())


def check_command(folder, *args):
    """Run a command that must succeed."""
    result = run_command(folder, *args)
    assert result.status == 0, result.err
    return result
