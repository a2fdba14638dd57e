"""Opens an attempt's folder, with red files that stand until it ends and remain if it is killed.

This happens before the first test, so those files are fixed text and no renderer is loaded.
"""

from __future__ import annotations

import contextlib
import json
import os
import time

from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.structs import Struct, fields_of
from ..system import files
from ..system.real import read_file

_INCOMPLETE = (
    "This run has not finished, or it was killed together with its supervisor. "
    "Run `teardown-sentinel report` to recover its results from the journal."
)
_INCOMPLETE_SIDECAR = os.path.join(os.path.dirname(__file__), "incomplete.xml")


class OpenAttempt(Struct):
    """An attempt that has its folder. It counts as alive until `release`, or its holder's death."""

    folder: str
    """The path of runs/ID."""
    clock: float
    """See `AttemptInfo.clock`."""
    lock: int | None = None
    """A descriptor whose lock shows that the attempt is alive."""
    supervisor: int | None = None
    """The supervisor's pid, once there is one."""

    @property
    def run_id(self) -> str:
        """The name of its folder."""
        return os.path.basename(self.folder)

    @property
    def report_folder(self) -> str:
        """The folder that holds runs/."""
        return os.path.dirname(os.path.dirname(self.folder))


def new_run_id(started: float) -> str:
    """Return the name for an attempt's folder. Names sort by time, down to the millisecond."""
    date_and_time = time.strftime("%Y%m%d-%H%M%S", time.gmtime(started))
    milliseconds = int(started % 1 * 1000)
    return f"{date_and_time}-{milliseconds:03}{os.urandom(3).hex()}"


def sidecar_path(report_folder: str, junit: str | None) -> str:
    """Return where our JUnit sidecar goes: beside pytest's own XML, if that is asked for."""
    if junit is None:
        return os.path.join(report_folder, layout.SIDECAR)
    return junit.removesuffix(".xml") + ".sentinel.xml"


def open_attempt(info: AttemptInfo) -> OpenAttempt:
    """Create runs/ID, and replace the last run's files with red ones that say `incomplete`."""
    folder = os.path.join(info.folder, layout.RUNS, info.run_id)
    make_report_folder(info.folder)
    with files.exclusively(info.folder):
        os.makedirs(folder)
        attempt = OpenAttempt(folder, info.clock, files.lock(folder))
        outdated = [os.path.join(info.folder, name) for name in layout.DESCRIBE_LATEST]
        try:
            stored_info = json.dumps(info, default=fields_of)
            files.write_atomically(os.path.join(folder, layout.RUN_INFO), stored_info)
            for name, content in _incomplete_files(info).items():
                path = os.path.join(info.folder, name)
                files.write_atomically(path, content)
                outdated.remove(path)
        except OSError:
            outdated.append(sidecar_path(info.folder, info.junit))
            release(attempt)
            raise
        finally:  # even on a full disk, no earlier run's green file may stay
            for path in outdated:
                files.remove(path)
        move_sidecar(attempt, info.junit, info.junit)
    return attempt


def move_sidecar(attempt: OpenAttempt, old_junit: str | None, new_junit: str | None) -> None:
    """Put the red sidecar beside pytest's XML at its new path, and take it from the old one.

    A failure is passed over: writing the final sidecar will fail too, and the user is told then.
    """
    old = sidecar_path(attempt.report_folder, old_junit)
    new = sidecar_path(attempt.report_folder, new_junit)
    try:
        files.write_atomically(new, read_file(_INCOMPLETE_SIDECAR))
    except OSError:
        files.remove(new)
    if old != new:
        files.remove(old)


def register_with_outer(attempt: OpenAttempt, outer_folder: str) -> None:
    """Tell the attempt whose test has started this one where to find it."""
    if not os.path.isdir(outer_folder):
        return
    pointer = os.path.join(outer_folder, layout.NESTED, attempt.run_id)
    with contextlib.suppress(OSError):
        files.write_atomically(pointer, os.fsencode(attempt.folder))


def release(attempt: OpenAttempt) -> None:
    """Give up this process's share in the lock that shows the attempt to be alive."""
    if attempt.lock is not None:
        with contextlib.suppress(OSError):
            os.close(attempt.lock)


def make_report_folder(folder: str) -> None:
    """Create the report folder if need be, and have git ignore it."""
    os.makedirs(folder, exist_ok=True)
    if not os.listdir(folder):  # never hide the files of a folder that is not ours alone
        files.write_atomically(os.path.join(folder, ".gitignore"), "*\n")


def _incomplete_files(info: AttemptInfo) -> dict[str, str]:
    """Return report.json and summary.md for an attempt that has not ended, by their names."""
    report = {
        "schema_version": layout.REPORT_VERSION,
        "run_id": info.run_id,
        "verdict": "incomplete",
        "exit_code": None,
        "supervised": info.supervision != "none",
        "counts": {"passed": 0, "failed": 0, "flaky": 0, "skipped": 0, "not_run": 0},
        "notes": [_INCOMPLETE],
        "findings": [],
        "attempts": [],
        "tests": [],
    }
    return {
        layout.REPORT: json.dumps(report) + "\n",
        layout.SUMMARY: f"## teardown-sentinel: incomplete\n\n{_INCOMPLETE}\n",
    }
