"""The commit, branch and job of this run. These are the only environment values that we record."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping

from ..model.run_info import Build
from . import processes

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
#: For each system's marker variable: its name, and for each field the variables to try in order.
_SYSTEMS = {
    "GITHUB_ACTIONS": {
        "ci": "github",
        "commit": "GITHUB_SHA",
        "branch": "GITHUB_HEAD_REF GITHUB_REF_NAME",
        "job": "GITHUB_JOB",
        "run": "GITHUB_RUN_ID",
        "attempt": "GITHUB_RUN_ATTEMPT",
    },
    "GITLAB_CI": {
        "ci": "gitlab",
        "commit": "CI_COMMIT_SHA",
        "branch": "CI_COMMIT_REF_NAME",
        "job": "CI_JOB_NAME",
        "run": "CI_PIPELINE_ID",
        "retries": "CI_JOB_RETRY_COUNT",
        "instance": "CI_JOB_ID",
    },
    "BUILDKITE": {
        "ci": "buildkite",
        "commit": "BUILDKITE_COMMIT",
        "branch": "BUILDKITE_BRANCH",
        "job": "BUILDKITE_STEP_KEY BUILDKITE_LABEL",
        "run": "BUILDKITE_BUILD_ID",
        "retries": "BUILDKITE_RETRY_COUNT",
        "instance": "BUILDKITE_JOB_ID",
    },
    "CIRCLECI": {
        "ci": "circleci",
        "commit": "CIRCLE_SHA1",
        "branch": "CIRCLE_BRANCH",
        "job": "CIRCLE_JOB",
        "run": "CIRCLE_WORKFLOW_ID CIRCLE_PIPELINE_ID",
        "instance": "CIRCLE_NODE_INDEX",
    },
    "TF_BUILD": {
        "ci": "azure",
        "commit": "BUILD_SOURCEVERSION",
        "branch": "SYSTEM_PULLREQUEST_SOURCEBRANCH BUILD_SOURCEBRANCH",
        "job": "SYSTEM_JOBIDENTIFIER",
        "run": "BUILD_BUILDID",
        "attempt": "SYSTEM_JOBATTEMPT",
    },
    "JENKINS_URL": {
        "ci": "jenkins",
        "commit": "GIT_COMMIT",
        "branch": "BRANCH_NAME GIT_BRANCH",
        "job": "JOB_NAME",
        "run": "BUILD_NUMBER",
    },
}


def describe(environment: Mapping[str, str], rootdir: str) -> Build:
    system = next((names for marker, names in _SYSTEMS.items() if environment.get(marker)), {})

    def value(field: str) -> str:
        names = system.get(field, "").split()
        return next((environment[name][:300] for name in names if environment.get(name)), "")

    number, first = (value("retries"), 1) if "retries" in system else (value("attempt"), 0)
    commit = value("commit") if _COMMIT.fullmatch(value("commit")) else ""  # Buildkite may say HEAD
    branch = value("branch")
    if not commit or not branch:
        checked_out = _from_git(rootdir)
        commit, branch = commit or checked_out[0], branch or checked_out[1]
    remote = "origin/|" if system.get("ci") == "jenkins" else ""
    return Build(
        system.get("ci"),
        commit or None,
        re.sub(f"^(?:{remote}refs/heads/|refs/remotes/origin/)", "", branch) or None,
        environment.get("TEARDOWN_SENTINEL_JOB", "")[:300] or value("job") or None,
        value("run") or None,
        int(number[:9]) + first if number.isdecimal() else None,
        value("instance") or None,
    )


def environment_name(environment: Mapping[str, str]) -> str:
    """tox's or nox's."""
    return (environment.get("TOX_ENV_NAME") or environment.get("NOX_CURRENT_SESSION") or "")[:300]


def hash_seed(environment: Mapping[str, str]) -> int | None:
    seed = environment.get("PYTHONHASHSEED", "")
    return int(seed[:10]) if seed.isdecimal() else None


def timezone(environment: Mapping[str, str]) -> str | None:
    link = os.readlink("/etc/localtime") if os.path.islink("/etc/localtime") else ""
    return environment.get("TZ", "")[:100] or link.partition("zoneinfo/")[2] or None


def job_key(build: Build, environment: Mapping[str, str]) -> str | None:
    """Equal for the invocations of one job. tox hides CI's variables, but is their one parent."""
    if build.run:
        return ascii((build.ci, build.run, build.attempt, build.job, build.instance))
    if environment_name(environment):
        return f"process {os.getppid()} {processes.birth(os.getppid())}"
    return f"commit {build.commit}" if environment.get("CI") and not build.ci else None


def _from_git(folder: str) -> tuple[str, str]:
    """The commit and the branch. In a container, the checkout often belongs to another user."""
    command = ["git", "-c", "safe.directory=*", "rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]
    try:
        said = subprocess.run(command, cwd=folder, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.SubprocessError):
        return "", ""
    found = re.match(r"([0-9a-f]{40,64})\n(refs/.*)?", said.decode(errors="replace"))
    return (found[1], found[2] or "") if found else ("", "")
