"""Links a retry to the run before it, when the project, the CI job and the source are the same."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..analysis.assemble import own_status
from ..journal.facts import Facts
from ..journal.reader import read_info
from ..model import layout, report_file
from ..model.report import Report
from ..model.run_info import RunInfo
from ..model.stored import InputError, decode, parse_json
from ..model.structs import fields_of
from ..system import files
from .folder import list_runs

if TYPE_CHECKING:
    from .snapshot import Snapshot

_RETRYABLE = ("aborted", "test-failure", "teardown-failure", "gate-failure")


def with_earlier_attempts(own: Report, facts: Facts, run_folder: Path) -> Report:
    """The report over all attempts. It also prepares for a retry of this one."""
    info = facts.info
    if info.trial or not (info.last_failed or info.previous or own.verdict in _RETRYABLE):
        return own
    from ..analysis.attempts import combine
    from . import snapshot

    skipped = (info.folder, os.path.join(info.folder, layout.RUNS))
    now = snapshot.take(info.rootdir, info.started, skipped)
    report = own
    try:
        if earlier := _earlier_report(info, run_folder, now):
            status = own_status(facts.main)
            if info.previous and own.verdict == "no-tests":  # 5 is a status that scripts forgive
                own.notes.append(
                    "The retry found none of its tests. Do their ids vary between runs?"
                )
                status = earlier.exit_code or 1
            report = combine(earlier, own, status, info.settings.exit_code)
    except InputError as reason:
        own.notes.append(f"This counts as a new run and not as a retry: {reason}.")
    if report.verdict in _RETRYABLE:
        with contextlib.suppress(OSError):
            stored = json.dumps(now, default=fields_of)
            files.write_atomically(run_folder / layout.SOURCE, stored)
    return report


def _earlier_report(info: RunInfo, run_folder: Path, now: Snapshot | None) -> Report | None:
    from . import snapshot

    if info.previous:
        return report_file.load(run_folder.parent / info.previous / layout.REPORT)
    previous = _previous_run(info, run_folder) if info.last_failed else None
    if previous is None or not (previous / layout.SOURCE).is_file():  # it did not fail
        return None
    stored = parse_json((previous / layout.SOURCE).read_bytes())
    if stored is None or now is None:
        raise InputError(f"without git, we cannot compare over {snapshot.MAX_WALKED:,} files")
    if changed := snapshot.first_change(decode(snapshot.Snapshot, stored), now):
        raise InputError(f"{changed} changed since the last one")
    return report_file.load(previous / layout.REPORT)


def _previous_run(info: RunInfo, run_folder: Path) -> Path | None:
    for candidate in list_runs(run_folder.parent.parent):
        if candidate.name < run_folder.name:
            with contextlib.suppress(InputError):
                if _setting(read_info(candidate)) == _setting(info):
                    return candidate
    return None


def _setting(info: RunInfo) -> tuple[object, ...]:
    build = info.build
    return (
        info.rootdir,
        info.environment,
        build.ci,
        build.job,
        build.run,
        build.attempt,
        build.instance,
    )
