"""Finds the runs that one CI job has left in a report folder, so that none hides another.

A job may run pytest several times, say for unit tests and then for integration tests. The files at
the top of the folder then describe all of those runs, and not only the last.
"""

from __future__ import annotations

import contextlib
from pathlib import Path

from ..folder.earlier_files import INCOMPLETE
from ..folder.listing import has_ended, readable_attempts, report_folder_of
from ..folder.names import invocation_name
from ..model.attempt import AttemptInfo
from ..model.errors import InputError
from ..model.report import Invocation, Report
from ..model.structs import Struct
from ..model.verdicts import worst_first
from ..render import words
from .attempts import stored_report


class JobRun(Struct):
    """One of a job's runs, with the info and folder of its latest attempt."""

    report: Report
    info: AttemptInfo
    folder: Path

    @property
    def name(self) -> str:
        """What tells it from the job's other runs, such as "py312 in api: pytest tests/unit"."""
        info = self.info
        args = self.report.attempts[0].args if self.report.attempts else info.args
        return invocation_name(args, info.name, info.cwd, info.folder)

    def report_with_tests(self) -> Report:
        """Return its whole report, reading the tests that `runs_of_job` may have left out."""
        counts = self.report.counts
        if not self.report.tests and (counts.passed or counts.skipped):
            return stored_report(self.folder)
        return self.report


def runs_of_job(own: JobRun) -> list[JobRun]:
    """Return this run and the others of its job, the worst first.

    Another run that has passed comes without its tests, which are rarely needed and may be many.
    One that is still going is `incomplete`, since it may be killed and never replace our files.
    """
    if not own.info.job:
        return [own]
    runs = [own]
    seen_attempts = {own.folder.name, *(attempt.run_id for attempt in own.report.attempts)}
    for folder, info in readable_attempts(report_folder_of(own.folder)):
        if info.job != own.info.job or folder.name in seen_attempts:
            continue
        if not has_ended(folder):
            if own.info.role != "inner":  # else it is the run whose test has started this one
                runs.append(JobRun(_still_going(info), info, folder))
            continue
        with contextlib.suppress(InputError):
            report = stored_report(folder, with_tests=False)
            if report.verdict != "passed":
                report = stored_report(folder)
            seen_attempts.update(attempt.run_id for attempt in report.attempts)
            runs.append(JobRun(report, info, folder))
    return sorted(runs, key=lambda run: (worst_first(run.report.verdict), run.folder.name))


def _still_going(info: AttemptInfo) -> Report:
    return Report(run_id=info.run_id, verdict="incomplete", build=info.build, notes=[INCOMPLETE])


def as_invocation(run: JobRun) -> Invocation:
    """Return a run's entry for the list `invocations` in report.json."""
    return Invocation(
        run_id=run.report.run_id,
        name=run.name,
        verdict=run.report.verdict,
        exit_code=run.report.exit_code,
        summary=words.headline(run.report),
    )
