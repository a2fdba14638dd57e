"""The CI systems that we know, and the environment variables in which each describes a job."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

from ..model.structs import Struct
from .real import read_file


class CiSystem(Struct, kw_only=True):
    """Where one CI system says what. Each list has the variables to try, in order.

    Most are named after the field of `Build` that they fill.
    """

    name: str | None = None
    marker: str = ""
    """A variable that is set on this system, and on no other."""
    commit: Sequence[str] = ()
    branch: Sequence[str] = ()
    base: Sequence[str] = ()
    workflow: Sequence[str] = ()
    job: Sequence[str] = ()
    run: Sequence[str] = ()
    instance: Sequence[str] = ()
    attempt: Sequence[str] = ()
    retries: Sequence[str] = ()
    """For a system that counts a job's runs from 0, in place of `attempt`."""
    system: Sequence[str] = ()
    machine: Sequence[str] = ()


_CI_SYSTEMS = (
    CiSystem(
        name="github",
        marker="GITHUB_ACTIONS",
        commit=["GITHUB_SHA"],
        branch=["GITHUB_HEAD_REF", "GITHUB_REF_NAME"],
        job=["GITHUB_JOB"],
        run=["GITHUB_RUN_ID"],
        attempt=["GITHUB_RUN_ATTEMPT"],
        workflow=["GITHUB_WORKFLOW"],
        base=["GITHUB_BASE_REF"],
        system=["RUNNER_OS"],
        machine=["RUNNER_ARCH"],
    ),
    CiSystem(
        name="gitlab",
        marker="GITLAB_CI",
        commit=["CI_COMMIT_SHA"],
        branch=["CI_COMMIT_REF_NAME"],
        job=["CI_JOB_NAME"],
        run=["CI_PIPELINE_ID"],
        retries=["CI_JOB_RETRY_COUNT"],
        instance=["CI_JOB_ID"],
        base=["CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_DEFAULT_BRANCH"],
    ),
    CiSystem(
        name="buildkite",
        marker="BUILDKITE",
        commit=["BUILDKITE_COMMIT"],
        branch=["BUILDKITE_BRANCH"],
        job=["BUILDKITE_STEP_KEY", "BUILDKITE_LABEL"],
        run=["BUILDKITE_BUILD_ID"],
        retries=["BUILDKITE_RETRY_COUNT"],
        instance=["BUILDKITE_JOB_ID"],
        workflow=["BUILDKITE_PIPELINE_SLUG"],
        base=["BUILDKITE_PULL_REQUEST_BASE_BRANCH"],
    ),
    CiSystem(
        name="circleci",
        marker="CIRCLECI",
        commit=["CIRCLE_SHA1"],
        branch=["CIRCLE_BRANCH"],
        job=["CIRCLE_JOB"],
        run=["CIRCLE_WORKFLOW_ID", "CIRCLE_PIPELINE_ID"],
        instance=["CIRCLE_NODE_INDEX"],
    ),
    CiSystem(
        name="azure",
        marker="TF_BUILD",
        commit=["BUILD_SOURCEVERSION"],
        branch=["SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"],
        job=["SYSTEM_JOBIDENTIFIER"],
        run=["BUILD_BUILDID"],
        attempt=["SYSTEM_JOBATTEMPT"],
        workflow=["BUILD_DEFINITIONNAME"],
        base=["SYSTEM_PULLREQUEST_TARGETBRANCH"],
    ),
    CiSystem(
        name="jenkins",
        marker="JENKINS_URL",
        commit=["GIT_COMMIT"],
        branch=["BRANCH_NAME", "GIT_BRANCH"],
        job=["JOB_NAME"],
        run=["BUILD_NUMBER"],
        instance=["JOB_NAME"],
        base=["CHANGE_TARGET"],
    ),
)


def detect_ci_system(environment: Mapping[str, str]) -> CiSystem:
    """Return the system that we run on. Outside any, it has no name and no variables."""
    for system in _CI_SYSTEMS:
        if environment.get(system.marker):
            return system
    return CiSystem()


def fork_owner(system: CiSystem, environment: Mapping[str, str]) -> str | None:
    """Return whose fork a pull request comes from, or None if it is no fork's.

    A fork's `main` is not ours. Where the system does not name the owner, this is just "fork".
    """
    if system.name == "github":
        return _github_fork(environment)
    if system.name == "gitlab":
        return _gitlab_fork(environment)
    if system.name == "buildkite":
        return _buildkite_fork(environment)
    if system.name == "jenkins":
        return environment.get("CHANGE_FORK")
    is_azure_fork = environment.get("SYSTEM_PULLREQUEST_ISFORK", "").lower() == "true"
    if system.name == "azure" and is_azure_fork:
        return "fork"
    return None


def _github_fork(environment: Mapping[str, str]) -> str | None:
    branch = environment.get("GITHUB_HEAD_REF")
    if not branch:  # no pull request
        return None
    try:
        request = json.loads(read_file(environment.get("GITHUB_EVENT_PATH", "")))["pull_request"]
        theirs = str(request["head"]["repo"]["full_name"])
        ours = str(request["base"]["repo"]["full_name"])
    except (ValueError, LookupError, TypeError):  # as in a container that lacks the file
        # Only a fork can ask to merge a branch into one of the same name.
        return "fork" if branch == environment.get("GITHUB_BASE_REF") else None
    if theirs == ours:
        return None
    return theirs.partition("/")[0]


def _gitlab_fork(environment: Mapping[str, str]) -> str | None:
    source = environment.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID")
    if not source or source == environment.get("CI_MERGE_REQUEST_PROJECT_ID"):
        return None
    return f"project-{source}"


def _buildkite_fork(environment: Mapping[str, str]) -> str | None:
    if ":" in environment.get("BUILDKITE_BRANCH", ""):  # its name has the owner in it already
        return None
    theirs = _owner_and_name(environment.get("BUILDKITE_PULL_REQUEST_REPO", ""))
    ours = _owner_and_name(environment.get("BUILDKITE_REPO", ""))
    if theirs == ours:
        return None
    return theirs[0]


def _owner_and_name(url: str) -> list[str]:
    """Return the last two parts of a repository's URL, whose others may hold a token."""
    return re.split("[:/]", url.lower().removesuffix(".git"))[-2:]
