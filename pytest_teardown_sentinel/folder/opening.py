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
from . import earlier_files

_INCOMPLETE_SUMMARY = f"## teardown-sentinel: incomplete\n\n{earlier_files.INCOMPLETE}\n"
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
    """Create runs/ID, and make the files at the top of the folder red ones that say `incomplete`.

    What they say of earlier runs stays if this attempt continues those, and otherwise goes.
    """
    folder = os.path.join(info.folder, layout.RUNS, info.run_id)
    make_report_folder(info.folder)
    with files.exclusively(info.folder):
        os.makedirs(folder)
        attempt = OpenAttempt(folder, info.clock, files.lock(folder))
        info.keeps_earlier = earlier_files.continues_them(info)
        outdated = [os.path.join(info.folder, name) for name in layout.DESCRIBE_LATEST]
        sidecar = sidecar_path(info.folder, info.junit)
        try:
            stored_info = json.dumps(info, default=fields_of)
            files.write_atomically(os.path.join(folder, layout.RUN_INFO), stored_info)
            contents = _starting_files(info)
            for name, content in contents.items():
                path = os.path.join(info.folder, name)
                files.write_atomically(path, content)
                outdated.remove(path)
        except OSError:
            outdated.append(sidecar)
            release(attempt)
            raise
        finally:  # even on a full disk, no earlier run's green file may stay
            for path in outdated:
                files.remove(path)
        if not info.keeps_earlier:
            _write_red_sidecar(sidecar)
        elif layout.SIDECAR not in contents or info.junit is not None:
            _write_red_sidecar(sidecar, read_file(sidecar))
    return attempt


def move_sidecar(info: AttemptInfo, new_junit: str | None) -> None:
    """Put the red sidecar beside pytest's XML at its new path, and take it from the old one.

    The cases of the runs that this attempt continues stay, at both paths.
    """
    old = sidecar_path(info.folder, info.junit)
    new = sidecar_path(info.folder, new_junit)
    if old == new:
        return
    if not info.keeps_earlier:
        _write_red_sidecar(new)
        files.remove(old)
        return
    _write_red_sidecar(new, read_file(new))
    if info.junit is not None:  # only the report folder's own is written again at the end
        files.remove(old)


def _write_red_sidecar(path: str, earlier: bytes = b"") -> None:
    """Write the sidecar that says `incomplete`, with the cases of any earlier one.

    A failure is passed over: writing the final sidecar will fail too, and the user is told then.
    """
    try:
        content = read_file(_INCOMPLETE_SIDECAR)
        if earlier:
            content = earlier_files.marked_sidecar(earlier, content)
        files.write_atomically(path, content)
    except OSError:
        files.remove(path)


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


def _starting_files(info: AttemptInfo) -> dict[str, bytes]:
    """Return the folder's top files for an attempt that has not ended, by their names."""
    if info.keeps_earlier:
        return _files_with_earlier_runs(info)
    return {
        layout.REPORT: _incomplete_report(info, invocations=[]),
        layout.SUMMARY: _INCOMPLETE_SUMMARY.encode(),
    }


def _files_with_earlier_runs(info: AttemptInfo) -> dict[str, bytes]:
    """Return the files for an attempt that has not ended and the runs before it, by their names."""

    def earlier(name: str) -> bytes:
        return read_file(os.path.join(info.folder, name))

    red_xml = read_file(_INCOMPLETE_SIDECAR)
    contents = {
        layout.REPORT: _incomplete_report(info, earlier_files.invocations(info)),
        layout.SUMMARY: earlier_files.marked_summary(earlier(layout.SUMMARY), _INCOMPLETE_SUMMARY),
        layout.PAGE: earlier_files.marked_page(earlier(layout.PAGE), info),
        layout.MERGED: earlier_files.marked_merged(earlier(layout.MERGED), red_xml),
        layout.MARKERS: earlier(layout.MARKERS),
        layout.PATCH: earlier(layout.PATCH),
    }
    if sidecar := earlier(layout.SIDECAR):
        contents[layout.SIDECAR] = earlier_files.marked_sidecar(sidecar, red_xml)
    return {name: content for name, content in contents.items() if content}


def _incomplete_report(info: AttemptInfo, invocations: list[object]) -> bytes:
    report = {
        "schema_version": layout.REPORT_VERSION,
        "run_id": info.run_id,
        "verdict": "incomplete",
        "exit_code": None,
        "supervised": info.supervision != "none",
        "counts": {"passed": 0, "failed": 0, "flaky": 0, "skipped": 0, "not_run": 0},
        "notes": [earlier_files.INCOMPLETE],
        "findings": [],
        "attempts": [],
        "invocations": invocations,
        "tests": [],
    }
    return json.dumps(report).encode() + b"\n"
