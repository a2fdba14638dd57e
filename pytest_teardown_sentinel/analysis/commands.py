"""Gives each error the command to run next: one that repeats it, or else `bisect`."""

from __future__ import annotations

import os

from ..model import layout, nodeids, subcommands
from ..model.attempt import AttemptInfo
from ..model.command import RecordedCommand, TrialSpec
from ..model.options import Option
from ..model.report import Attempt, Finding, Report
from ..model.structs import replace

#: With more tests than this, a command reads their ids from a file.
_MOST_INLINE = 8
_TIME_LIMIT = Option("sentinel_test_timeout", ["--sentinel-test-timeout=60"])


def can_bisect(finding: Finding) -> bool:
    """Return True if `bisect` can search for the tests behind a finding."""
    if finding.severity != "error" and not finding.was_retried_away:
        return False
    came_from_outside = finding.kind == "killed" and finding.culprit is None and finding.requested
    return finding.traits.can_bisect and not came_from_outside


def add_commands(report: Report, info: AttemptInfo) -> dict[str, str]:
    """Set `Finding.command`, the command to run next, on each error that has a useful one.

    Return the lists of tests that those commands read, by path, for the caller to write.
    """
    for finding in report.findings:
        # One from an earlier attempt would read that attempt's report, and answer into it.
        if subcommands.is_bisect(finding.command):
            finding.command = _bisect_command(finding, report, info)

    order_files = {}
    for finding in report.errors:
        if finding.command or finding.kind == "gate":
            continue
        attempt = report.attempt_of(finding)
        tests = _tests_to_repeat(finding, attempt)
        if not tests:
            finding.command = _bisect_command(finding, report, info)
            continue
        recorded = RecordedCommand(
            attempt=_with_a_time_limit(attempt, finding, info),
            rootdir=info.rootdir,
            cwd=info.cwd or ".",
            folder=_folder_for_repeats(info.folder),
            here=info.cwd or ".",
        )
        # Naming the tests would import only their own files, and the fault may need the others.
        files = {nodeids.file_of(test.nodeid) for test in report.tests}
        is_meant_alone = finding.culprit is None and tests == [finding.victim]
        if is_meant_alone or (len(tests) <= _MOST_INLINE and len(files) == 1):
            finding.command = recorded.shell_line(TrialSpec(tuple(tests)))
        else:
            name = f"order-{finding.signature.rpartition(':')[2]}.txt"
            path = os.path.join(info.folder, layout.RUNS, info.run_id, name)
            finding.command = recorded.shell_line(TrialSpec(tuple(tests), imports=None), path)
            order_files[path] = "\n".join(tests) + "\n"
    return order_files


def _folder_for_repeats(report_folder: str) -> str:
    """Return the report folder of a printed command. A repeat of a repeat stays where it is."""
    if os.path.basename(report_folder) == layout.AGAIN:
        return report_folder
    return os.path.join(report_folder, layout.AGAIN)


def _with_a_time_limit(attempt: Attempt, finding: Finding, info: AttemptInfo) -> Attempt:
    """Return an attempt whose repeat will end, if only a deadline or a signal ended its hang."""
    has_limit = info.settings.test_timeout or info.settings.teardown_timeout
    if has_limit or finding.kind != "hang" or not finding.mid_run:
        return attempt
    return replace(attempt, options=[*attempt.options, _TIME_LIMIT])


def _tests_to_repeat(finding: Finding, attempt: Attempt) -> list[str]:
    """Return the tests that should show a finding again, or none if `bisect` must look for them.

    A guilty test alone might pass, so those are all the tests of its process, in their order.
    """
    process = attempt.process_named(finding.process)
    if process is None or attempt.masked:  # the command would lack a secret
        return []
    if finding.kind == "order-dependence" or not _can_be_repeated(finding):
        return []
    culprit = finding.culprit
    if culprit and (culprit.nodeid or culprit.basis == "observed"):
        involved = {*finding.tests, culprit.nodeid}
        if not involved.isdisjoint(process.tests):
            return process.tests
    if finding.kind in ("hang", "timeout") and finding.victim and culprit is None:
        return [finding.victim]  # it most likely hangs alone too
    has_nothing_to_search = len(process.tests) == 1 and can_bisect(finding)
    if has_nothing_to_search:
        return process.tests
    return []


def _can_be_repeated(finding: Finding) -> bool:
    """Return False for a fault that no test has brought about, such as a cancelled job."""
    return finding.culprit is not None or not (finding.requested or finding.deliberate)


def _bisect_command(finding: Finding, report: Report, info: AttemptInfo) -> str | None:
    """Return the `bisect` command for a finding, without the arguments that are its defaults."""
    if finding.deliberate or finding.phase == "unknown":
        return None
    if finding.mechanism == "out-of-memory":  # it would only run out of memory many times more
        return None
    if finding.phase == "startup":  # there are no tests or imports yet to search among
        return None
    if finding.culprit and finding.culprit.nodeid:  # the search would only name it again
        return None
    options = []
    if finding.kind == "order-dependence":
        options = ["--test", finding.victim or ""]
    elif can_bisect(finding):
        candidates = [other for other in report.findings if can_bisect(other)]
        if finding is not candidates[0]:
            options = ["--finding", finding.signature]
    else:
        return None
    # In a job, another invocation may come to stand at the top of the folder.
    return subcommands.bisect(report, *options, names_the_run=bool(info.job))
