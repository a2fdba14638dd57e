"""Opens a run. This happens in the tested process, so it imports little."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import Any

from ..model import layout
from ..model.structs import Struct
from ..render import placeholders
from ..system import files
from ..system.real import real


class OpenRun(Struct):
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


def open_run(info: dict[str, Any]) -> OpenRun:
    """Create runs/ID, and replace the last run's files with red ones that say `incomplete`."""
    folder, started, clock = info["folder"], time.time(), real.clock()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(started))
    run_id = f"{stamp}-{int(started % 1 * 1000):03}{os.urandom(3).hex()}"
    run_folder = os.path.join(folder, layout.RUNS, run_id)
    _make_report_folder(folder)
    with files.exclusively(folder):
        os.makedirs(run_folder)
        run = OpenRun(run_folder, clock, files.lock(run_folder))
        known = {"journal_version": layout.JOURNAL_VERSION, "run_id": run_id, "started": started}
        outdated = [os.path.join(folder, name) for name in layout.DESCRIBE_LATEST]
        try:
            files.write_atomically(
                os.path.join(run_folder, layout.RUN_INFO),
                json.dumps({**known, "clock": clock, **info}),
            )
            fresh = {
                os.path.join(folder, layout.REPORT): placeholders.report(
                    run_id, supervised=not info["unsupervised"]
                ),
                os.path.join(folder, layout.SUMMARY): placeholders.SUMMARY,
            }
            for path, content in fresh.items():
                files.write_atomically(path, content)
                outdated.remove(path)
        except OSError:
            outdated.append(sidecar_path(folder, info["junit"]))
            release(run)
            raise
        finally:  # even on a full disk, no earlier run's green file may stay
            for path in outdated:
                files.remove(path)
        move_sidecar(run, info["junit"], info["junit"])
    return run


def move_sidecar(run: OpenRun, old_junit: str | None, new_junit: str | None) -> None:
    """If this fails, so will writing the final sidecar, which is when the user is told."""
    old, new = (sidecar_path(run.report_folder, junit) for junit in (old_junit, new_junit))
    try:
        files.write_atomically(new, placeholders.SIDECAR)
    except OSError:
        files.remove(new)
    if old != new:
        files.remove(old)


def release(run: OpenRun) -> None:
    if run.lock is not None:
        with contextlib.suppress(OSError):
            os.close(run.lock)


def _make_report_folder(folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    if not os.listdir(folder):  # never hide the files of a folder that is not ours alone
        files.write_atomically(os.path.join(folder, ".gitignore"), "*\n")
