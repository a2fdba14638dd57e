"""The runs that one job has left in a report folder. No one of them may hide another."""

from __future__ import annotations

import contextlib
import os
import shlex
from pathlib import Path

from ..folder.listing import infos, is_alive
from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Invocation, Report
from ..model.structs import Struct
from ..model.text import first_line
from ..model.verdicts import worst_first
from ..render import words
from .attempts import stored_report


class JobRun(Struct):
    report: Report
    info: AttemptInfo
    folder: Path

    @property
    def name(self) -> str:
        info, args = self.info, self.report.attempts[0].args if self.report.attempts else []
        shown = " ".join(shlex.join(["pytest", *args]).split(" -p teardown_sentinel"))
        place = relative(info.cwd, os.path.dirname(info.folder))
        prefix = " ".join(filter(None, (info.name, "" if place == "." else f"in {place}")))
        return first_line(f"{prefix}: " * bool(prefix) + " ".join(shown.split()), 120)

    def with_tests(self) -> Report:
        counts = self.report.counts
        bare = not self.report.tests and (counts.passed or counts.skipped)
        return stored_report(self.folder) if bare else self.report


def of_job(own: JobRun) -> list[JobRun]:
    """The worst first, and each with its latest attempt. A green one comes without its tests."""
    found, covered = [own], {attempt.run_id for attempt in own.report.attempts}
    for folder, info in infos(own.folder.parent.parent) if own.info.job else ():
        if info.job != own.info.job or folder.name in covered or folder == own.folder:
            continue
        if not (folder / layout.REPORT).exists() and is_alive(folder):
            continue  # it will show them all when it ends
        with contextlib.suppress(InputError):
            report = stored_report(folder, with_tests=False)
            report = report if report.verdict == "passed" else stored_report(folder)
            covered.update(attempt.run_id for attempt in report.attempts)
            found.append(JobRun(report, info, folder))
    return sorted(found, key=lambda one: (worst_first(one.report.verdict), one.folder.name))


def listed(siblings: list[JobRun]) -> list[Invocation]:
    """For report.json. Empty for a run that is alone."""
    return [
        Invocation(r.run_id, one.name, r.verdict, r.exit_code, words.headline(r))
        for one in siblings
        if (r := one.report) and siblings[1:]
    ]
