"""Opens a run, with red files that stand while it is going and remain if everything is killed.

This happens in the tested process, so those are fixed text and no renderer is loaded.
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

_TEXT = (
    "This run has not finished, or it was killed together with its supervisor. "
    "Run `teardown-sentinel report` to recover its results from the journal."
)
_SIDECAR = os.path.join(os.path.dirname(__file__), "incomplete.xml")


class OpenAttempt(Struct):
    """A run that has its folder. It counts as alive until `release`, or the holder's death."""

    folder: str
    """runs/ID"""
    clock: float
    lock: int | None = None
    """A descriptor whose lock shows that the run is alive."""
    supervisor: int | None = None

    @property
    def report_folder(self) -> str:
        return os.path.dirname(os.path.dirname(self.folder))


def sidecar_path(report_folder: str, junit: str | None) -> str:
    if junit is None:
        return os.path.join(report_folder, layout.SIDECAR)
    return junit.removesuffix(".xml") + ".sentinel.xml"


def new_id(started: float) -> str:
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(started))
    return f"{stamp}-{int(started % 1 * 1000):03}{os.urandom(3).hex()}"


def open_attempt(info: AttemptInfo) -> OpenAttempt:
    """Create runs/ID, and replace the last run's files with red ones that say `incomplete`."""
    folder = info.folder
    run_folder = os.path.join(folder, layout.RUNS, info.run_id)
    _make_report_folder(folder)
    with files.exclusively(folder):
        os.makedirs(run_folder)
        run = OpenAttempt(run_folder, info.clock, files.lock(run_folder))
        outdated = [os.path.join(folder, name) for name in layout.DESCRIBE_LATEST]
        try:
            files.write_atomically(
                os.path.join(run_folder, layout.RUN_INFO), json.dumps(info, default=fields_of)
            )
            fresh = {
                os.path.join(folder, layout.REPORT): _incomplete_report(info),
                os.path.join(
                    folder, layout.SUMMARY
                ): f"## teardown-sentinel: incomplete\n\n{_TEXT}\n",
            }
            for path, content in fresh.items():
                files.write_atomically(path, content)
                outdated.remove(path)
        except OSError:
            outdated.append(sidecar_path(folder, info.junit))
            release(run)
            raise
        finally:  # even on a full disk, no earlier run's green file may stay
            for path in outdated:
                files.remove(path)
        move_sidecar(run, info.junit, info.junit)
    return run


def move_sidecar(run: OpenAttempt, old_junit: str | None, new_junit: str | None) -> None:
    """If this fails, so will writing the final sidecar, which is when the user is told."""
    old, new = (sidecar_path(run.report_folder, junit) for junit in (old_junit, new_junit))
    try:
        files.write_atomically(new, read_file(_SIDECAR))
    except OSError:
        files.remove(new)
    if old != new:
        files.remove(old)


def point_to(run: OpenAttempt, outer: str) -> None:
    """Tell the run whose test has started this one where to find it."""
    with contextlib.suppress(OSError):
        name = os.path.basename(run.folder)
        if os.path.isdir(outer):
            files.write_atomically(
                os.path.join(outer, layout.NESTED, name), os.fsencode(run.folder)
            )


def release(run: OpenAttempt) -> None:
    if run.lock is not None:
        with contextlib.suppress(OSError):
            os.close(run.lock)


def _make_report_folder(folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    if not os.listdir(folder):  # never hide the files of a folder that is not ours alone
        files.write_atomically(os.path.join(folder, ".gitignore"), "*\n")


def _incomplete_report(info: AttemptInfo) -> str:
    data = {
        "schema_version": layout.REPORT_VERSION,
        "run_id": info.run_id,
        "verdict": "incomplete",
        "exit_code": None,
        "supervised": not info.unsupervised,
        "counts": dict.fromkeys(("passed", "failed", "flaky", "skipped", "not_run"), 0),
        "notes": [_TEXT],
        "findings": [],
        "attempts": [],
        "tests": [],
    }
    return json.dumps(data) + "\n"
