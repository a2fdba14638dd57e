"""Brings a recorded command line to this machine: into this checkout, and with its secrets."""

from __future__ import annotations

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from ..folder import real_args
from ..model import layout, nodeids
from ..model.command import MODULE, SCRIPT, RecordedCommand
from ..model.errors import InputError
from ..model.forks import TrialCollection
from ..model.options import Option
from ..model.report import Attempt, Report
from ..model.structs import replace
from ..system.secrets import MASK, secrets_behind

#: So many of the tests' files are enough to tell the right checkout.
_FILES_TO_LOOK_FOR = 200


def script_command() -> list[str]:
    """Return what starts the `pytest` script of this environment. It is empty if there is none."""
    script = shutil.which("pytest", path=sysconfig.get_path("scripts"))
    if script is None:
        return []
    return [script] if sys.platform == "win32" else [sys.executable, script]


def files_of(report: Report) -> list[str]:
    """Return the files of a report's tests, in their order."""
    return list(dict.fromkeys(nodeids.file_of(test.nodeid) for test in report.tests))


def command_of(
    report: Report, attempt: Attempt, folder: Path, given: Sequence[str]
) -> RecordedCommand:
    """Return an attempt's command, for this checkout. Raise `InputError` if there is none here.

    `folder` is the report folder, and `given` has the real form of any masked arguments.
    """
    rootdir = _find_rootdir(report, folder)
    cwd = (rootdir / os.path.relpath(report.cwd or ".", report.rootdir or ".")).resolve()

    def moved(words: Sequence[str]) -> list[str]:
        return [_moved(word, report.rootdir, str(rootdir)) for word in words]

    def all_moved(options: Sequence[Option]) -> list[Option]:
        return [Option(option.dest, moved(option.words)) for option in options]

    args = attempt.args
    if attempt.masked:
        args = real_args.restore(attempt.run_id, attempt.args, given)
    here_and_now = replace(
        attempt,
        args=moved(args),
        options=all_moved(_unmasked_options(attempt, args)),
        paths=moved(attempt.paths),
        program=SCRIPT if attempt.program == SCRIPT and script_command() else MODULE,
    )
    return RecordedCommand(
        attempt=here_and_now,
        masked_options=all_moved(attempt.options),
        # 0.1.0 recorded the arguments, but not how pytest had read them.
        is_parsed=bool(attempt.options) or not attempt.args,
        rootdir=str(rootdir),
        cwd=str(cwd if cwd.is_dir() else rootdir),
        folder=str(folder.resolve() / layout.AGAIN),
        here=os.getcwd(),
    )


def command_from_args(args: Sequence[str], folder: Path) -> RecordedCommand:
    """Return the command for arguments that the user gives now. Only pytest can parse them."""
    return RecordedCommand(
        attempt=Attempt("incomplete", args=list(args)),
        is_parsed=False,
        rootdir="",
        cwd=os.getcwd(),
        folder=str(folder.resolve() / layout.AGAIN),
        here=os.getcwd(),
    )


def as_parsed(
    command: RecordedCommand, collected: TrialCollection, args: Sequence[str]
) -> RecordedCommand:
    """Complete a command with what pytest has made of it, when it was given `args`."""
    parsed = collected.attempt
    attempt = replace(
        command.attempt,
        options=_unmasked_options(parsed, args),
        configured=parsed.configured,
        paths=parsed.paths,
        random_seed=parsed.random_seed,
    )
    return RecordedCommand(
        attempt=attempt,
        masked_options=parsed.options,
        rootdir=collected.rootdir,
        cwd=command.cwd,
        folder=command.folder,
        here=command.here,
    )


def _find_rootdir(report: Report, folder: Path) -> Path:
    """Return the folder that has the most of the recorded tests' files. The nearest wins a tie."""
    here = Path.cwd()
    candidates = [here, *here.parents, folder.resolve().parent, Path(report.rootdir)]
    files = files_of(report)[:_FILES_TO_LOOK_FOR]

    def files_in(rootdir: Path) -> int:
        return sum((rootdir / file).exists() for file in files)

    rootdir = max(candidates, key=files_in)
    if files and not files_in(rootdir):
        raise InputError(
            f"the recorded tests no longer exist here ({files[0]}, for one). "
            "Run this inside a checkout of the commit that failed"
        )
    return rootdir


def _moved(word: str, old_rootdir: str, new_rootdir: str) -> str:
    """Make the paths in an argument that led into the old checkout lead into the new one."""
    old_rootdir = old_rootdir.rstrip("/")
    if not old_rootdir:
        return word
    if word.endswith(old_rootdir):
        return word.removesuffix(old_rootdir) + new_rootdir
    return word.replace(f"{old_rootdir}/", f"{new_rootdir}/")


def _unmasked_options(attempt: Attempt, args: Sequence[str]) -> list[Option]:
    """Return an attempt's options with each secret put back, from the real `args`."""
    secrets: list[str] = []
    # From the end, since `args` may lack the `-p teardown_sentinel` that we have put first.
    for masked, real in zip(reversed(attempt.args), reversed(args), strict=False):
        secrets += reversed(secrets_behind(masked, real) or [])

    def next_secret(mask: re.Match[str]) -> str:
        return secrets.pop() if secrets else MASK

    options = []
    for option in attempt.options:
        words = [re.sub(re.escape(MASK), next_secret, word) for word in option.words]
        options.append(Option(option.dest, words))
    return options
