"""Decides which runs are of one suite, and which tests and branches are the same.

A *suite* is a CI job without its shard number, in one environment. Results are compared only
within a suite. Whether two *failures* are the same is decided by the package `identity`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence

from ..identity.failure import same_failure
from ..model import nodeids
from ..model.attempt import Build
from ..model.history import HistoryFailure, HistoryRun
from ..model.report import Case
from .shard_names import jobs_of

#: Stands between the parts of `HistoryRun.environment`, the first of which is the rootdir's path.
_SEPARATOR = "\t"
#: The name that pytest's JUnit XML gives a test function with one of xdist's groups.
_JUNIT_NAME_WITH_GROUP = re.compile(r"test\w*(?:\[.*\])?@\S+")


def plain_id(nodeid: str, *, from_junit: bool) -> str:
    """Return a test's id without xdist's "@group", so that it is one test with xdist and without.

    In a JUnit file from another runner, an "@" may be a real part of the name, as in
    "logs in @smoke". So an id from JUnit loses it only if the name looks like one of pytest's.
    """
    if "@" not in nodeid:
        return nodeid
    if from_junit and not _JUNIT_NAME_WITH_GROUP.fullmatch(nodeid.partition("::")[2]):
        return nodeid
    return nodeids.without_group(nodeid)


def name_of(test: Case) -> str:
    """Return the id that the history shows for a test."""
    return plain_id(test.nodeid, from_junit=test.classname is not None)


def key_of(test: Case) -> str:
    """Return a text that is equal for the same test in a report and in a JUnit file.

    It is JUnit's form, since a node id can be turned into that but not back.
    """
    return ".".join(nodeids.junit_names(name_of(test), test.classname))


def key_of_id(nodeid: str) -> str:
    """Return the key of the test with this id, which may be pytest's or a JUnit file's."""
    return ".".join(nodeids.junit_names(nodeids.without_group(nodeid)))


def function_of(test: Case) -> str:
    """Return a test's id without its parameters."""
    return nodeids.without_parameters(name_of(test))


def is_collection_error(failure: HistoryFailure) -> bool:
    """Return True if what has failed is the import of a test file, whose key has no class."""
    return failure.kind == "test" and failure.key.startswith(".") and "::" not in failure.name


def failed_alike(failure: HistoryFailure, other: HistoryFailure) -> bool:
    """Return True if the same thing failed twice, and in the same way as far as we know."""
    if failure.key != other.key:
        return False
    if not failure.signature or not other.signature:  # JUnit files and old rows do not say how
        return True
    if failure.signature == other.signature:  # the usual case, which needs no parsing
        return True
    return same_failure(failure.signature, other.signature, "broad")


def branch_of(build: Build) -> str | None:
    """Return a build's branch. A fork's is "owner:branch", since its main is not ours."""
    if build.fork:
        return f"{build.fork}:{build.branch}"
    return build.branch


def is_forks_branch(branch: str | None) -> bool:
    """Return True if a name from `branch_of` is that of a fork's branch."""
    return branch is not None and ":" in branch


def is_stacked(run: HistoryRun, other: HistoryRun, trunk: str | None) -> bool:
    """Return True if one of two runs is of a pull request for the other's branch, not the trunk."""
    if run.base and run.base != trunk and run.base == other.branch:
        return True
    return bool(other.base) and other.base != trunk and other.base == run.branch


def environment_of(build: Build) -> str | None:
    """Return all that tells the suites of one job apart, or None if the build says nothing."""
    parts = [build.path, build.workflow, build.name, build.python, build.platform]
    if not any(parts):
        return None
    return _SEPARATOR.join((part or "").replace(_SEPARATOR, " ") for part in parts)


def job_key(name: str) -> str:
    """Return the bare name of a job, which is what its reports and its CI records share.

    GitHub's records say "workflow / test (matrix)" where a suite is "test" or "test [3.12]".
    """
    without_workflow = name.rpartition(" / ")[2]
    return re.split(r" [(\[]", without_workflow)[0]


def name_suites(runs: Sequence[HistoryRun], sharded_jobs: Sequence[str] = ()) -> None:
    """Set each run's `job` to the name of its suite, and fill in its `path`.

    It needs all of the runs, because a suite's name shows only how it differs from the others.
    `sharded_jobs` are those in whose names, by the user's word, a bare number is a shard.
    """
    jobs = jobs_of(((run.name, run.commit) for run in runs), sharded_jobs)
    environments_by_job: dict[str, set[str]] = {}
    for run in runs:
        if run.environment:
            environments_by_job.setdefault(jobs[run.name], set()).add(run.environment)
    suite_names = {
        job: _suite_names(job, environments) for job, environments in environments_by_job.items()
    }

    for run in runs:
        job = jobs[run.name]
        known = environments_by_job.get(job, set())
        environment = run.environment
        if environment is None and len(known) == 1:  # then it can be of no other suite
            (environment,) = known
        if environment:
            run.job = suite_names[job][environment]
            run.path = environment.partition(_SEPARATOR)[0]
        else:
            run.job = job
            run.path = ""
    _name_forks_in_job_records(runs)


def _suite_names(job: str, environments: Iterable[str]) -> dict[str, str]:
    """Return a name such as "test [3.12]" for each environment, from the parts that differ."""
    parts_by_environment = {text: text.split(_SEPARATOR) for text in environments}
    columns = zip(*parts_by_environment.values(), strict=False)
    differs = [len(set(column)) > 1 for column in columns]
    names = {}
    for environment, parts in parts_by_environment.items():
        label = ", ".join(part or "-" for part in itertools.compress(parts, differs))
        names[environment] = f"{job} [{label}]" if label else job
    return names


def _name_forks_in_job_records(runs: Sequence[HistoryRun]) -> None:
    """Give a job record the branch of a report from the same CI run, if that is a fork's.

    The record itself does not say whose branch it is.
    """
    branches_by_pipeline = {}
    for run in runs:
        if run.source != "job" and run.pipeline and is_forks_branch(run.branch):
            branches_by_pipeline[run.pipeline] = run.branch
    for run in runs:
        if run.source == "job" and run.pipeline in branches_by_pipeline:
            run.branch = branches_by_pipeline[run.pipeline]
