"""Works out which tests `stress` repeats and from which recorded runs, and repeats them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...model.errors import InputError
from ...model.nodeids import same_test, without_group
from ...model.report import Attempt, Report
from ...model.text import count_of
from ..budget import Budget
from ..recorded import RecordedRun, failed_tests, failed_tests_named, last_run_where, named_by
from ..runner import TrialRunner
from ..selecting import collect_files_of, command_for, find_tests, refuse_broken_files
from ..target import target_of_test
from ..trial import results_by_id
from .changes import changed_tests
from .conditions import conditions_for, subject_of
from .edits import NO_EDITS, edits_since
from .repeating import Repetition, Stressed


@dataclass
class _Group:
    """Node ids that share a recorded run, and so a command line."""

    run: RecordedRun | None
    names: list[str] = field(default_factory=list)
    changed_since: str | None = None
    """Also the tests that are new or edited since this commit."""


@dataclass(kw_only=True)
class StressSession:
    """One call of `stress`. `results` is always up to date, so an interruption loses none."""

    folder: Path
    pytest_args: Sequence[str]
    runs_for: Callable[[str], int]
    jobs: int
    tell: Callable[[str], None]
    progress: Callable[[str], None]
    results: list[Stressed] = field(default_factory=list)
    asked_for: set[str] = field(default_factory=set)
    """The tests that were named, or have failed, as opposed to those that have only changed."""

    def run(self, names: Sequence[str], changed_since: str | None) -> None:
        """Repeat the named tests and the changed ones, or with neither, those that last failed."""
        for group in self._groups(names, changed_since):
            if group.names or group.changed_since:
                self._run_group(group)

    def _groups(self, names: Sequence[str], changed_since: str | None) -> list[_Group]:
        if not names and not changed_since:
            run = last_run_where(self.folder, lambda report: bool(_subjects(report)))
            if run is None:
                raise InputError("no test failed in the latest run; name one, or give --changed")
            return [_Group(run, _subjects(run.report))]
        # Those without a recorded run come first, since a mistyped id is among them.
        groups = {"": _Group(None, changed_since=changed_since)}
        for name in names:
            run = self._last_run_about(name)
            run_id = run.report.run_id if run else ""
            groups.setdefault(run_id, _Group(run)).names.append(name)
        return list(groups.values())

    def _last_run_about(self, name: str) -> RecordedRun | None:
        """Return the last run in which a test has failed, or that has a proved cause for it."""

        def is_about_it(report: Report) -> bool:
            return bool(named_by(name, _subjects(report), report.rootdir))

        with contextlib.suppress(InputError):  # there is no report
            return last_run_where(self.folder, is_about_it)
        return None

    def _run_group(self, group: _Group) -> None:
        report = group.run.report if group.run else None
        if group.run and (remark := group.run.remark()):
            self.tell(remark)
        attempt = _attempt_of(report, group.names) if report else None
        command = command_for(report, attempt, self.folder, self.pytest_args)
        with TrialRunner(command, Budget(self.tell), results_by_id(report)) as runner:
            tests = self._find_tests(runner, group)
            edits = NO_EDITS
            if report:
                edits = edits_since(report, _other_tests(report, tests), runner)
            runner.close_server()  # it might hold a port, or the lock of a database
            for test in tests:
                if any(same_test(test, result.nodeid) for result in self.results):
                    continue
                runs = self.runs_for(test)
                self.tell(f"Stressing {test}: {count_of(runs, 'run')}")
                repetition = Repetition(runner, test, conditions_for(test, report, edits))
                self.results.append(repetition.result)
                repetition.run(runs, self.jobs, self.progress)

    def _find_tests(self, runner: TrialRunner, group: _Group) -> list[str]:
        if group.changed_since:
            collected = runner.collect(None)
            refuse_broken_files(collected)
        else:
            collected = collect_files_of(runner, group.names)
        tests = [test for name in group.names for test in find_tests(name, collected)]
        self.asked_for.update(tests)
        if group.changed_since:
            tests += changed_tests(collected.tests, group.changed_since, Path(collected.rootdir))
        return list(dict.fromkeys(tests))


def _attempt_of(report: Report, names: Sequence[str]) -> Attempt:
    """Return the attempt in which the first of the named tests failed."""
    named = failed_tests_named(names[0], report)
    for test in failed_tests(report):
        if test.nodeid in named:
            return target_of_test(report, test).attempt or report.attempts[0]
    return report.attempts[0]


def _subjects(report: Report) -> list[str]:
    """Return the tests that failed in a run, or for which it has a proved setting."""
    tests = [test.nodeid for test in failed_tests(report)]
    tests += [diagnosis.test for diagnosis in report.diagnoses if diagnosis.setting]
    for finding in report.findings:
        if finding.setting and (subject := subject_of(finding)):
            tests.append(subject)
    return list(dict.fromkeys(tests))


def _other_tests(report: Report, tests: Sequence[str]) -> set[str]:
    """Return the recorded tests that are to run along with these."""
    others: set[str] = set()
    for test in tests:
        conditions = conditions_for(test, report)
        others.update(conditions.failing.tests)
        if conditions.whole_order:
            others.update(conditions.whole_order.tests)
    return set(map(without_group, others)) - set(map(without_group, tests))
