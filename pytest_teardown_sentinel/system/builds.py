"""The commit, branch and job of this run. These are the only environment values that we record."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping

from ..model.attempt import Build
from . import processes
from .real import read_file

_COMMIT = r"[0-9a-f]{7,64}"
#: For each system's marker variable: its name, and for each field the variables to try in order.
_SYSTEMS = {
    "GITHUB_ACTIONS": {
        "ci": "github",
        "commit": "GITHUB_SHA",
        "branch": "GITHUB_HEAD_REF GITHUB_REF_NAME",
        "job": "GITHUB_JOB",
        "run": "GITHUB_RUN_ID",
        "attempt": "GITHUB_RUN_ATTEMPT",
        "workflow": "GITHUB_WORKFLOW",
        "base": "GITHUB_BASE_REF",
        "system": "RUNNER_OS",
        "machine": "RUNNER_ARCH",
    },
    "GITLAB_CI": {
        "ci": "gitlab",
        "commit": "CI_COMMIT_SHA",
        "branch": "CI_COMMIT_REF_NAME",
        "job": "CI_JOB_NAME",
        "run": "CI_PIPELINE_ID",
        "retries": "CI_JOB_RETRY_COUNT",
        "instance": "CI_JOB_ID",
        "base": "CI_MERGE_REQUEST_TARGET_BRANCH_NAME CI_DEFAULT_BRANCH",
    },
    "BUILDKITE": {
        "ci": "buildkite",
        "commit": "BUILDKITE_COMMIT",
        "branch": "BUILDKITE_BRANCH",
        "job": "BUILDKITE_STEP_KEY BUILDKITE_LABEL",
        "run": "BUILDKITE_BUILD_ID",
        "retries": "BUILDKITE_RETRY_COUNT",
        "instance": "BUILDKITE_JOB_ID",
        "workflow": "BUILDKITE_PIPELINE_SLUG",
        "base": "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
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
        "workflow": "BUILD_DEFINITIONNAME",
        "base": "SYSTEM_PULLREQUEST_TARGETBRANCH",
    },
    "JENKINS_URL": {
        "ci": "jenkins",
        "commit": "GIT_COMMIT",
        "branch": "BRANCH_NAME GIT_BRANCH",
        "job": "JOB_NAME",
        "run": "BUILD_NUMBER",
        "instance": "JOB_NAME",
        "base": "CHANGE_TARGET",
    },
}


def describe(environment: Mapping[str, str], rootdir: str, name: str = "") -> Build:
    system = next((names for marker, names in _SYSTEMS.items() if environment.get(marker)), {})

    def value(field: str) -> str:
        names = system.get(field, "").split()
        return next((environment[name][:300] for name in names if environment.get(name)), "")

    number, first = (value("retries"), 1) if "retries" in system else (value("attempt"), 0)
    commit = value("commit")
    commit = commit if commit and re.fullmatch(_COMMIT, commit) else ""  # Buildkite may say HEAD
    branch = value("branch")
    if (not commit or not branch) and (_top(rootdir, environment) or "GIT_DIR" in environment):
        checked_out = _from_git(rootdir)
        commit, branch = commit or checked_out[0], branch or checked_out[1]
    ci, job = system.get("ci"), value("job")
    prefix = f"^(?:{'origin/|' * (ci == 'jenkins')}refs/heads/|refs/remotes/origin/)"
    if ci == "jenkins" and environment.get("BRANCH_NAME"):  # each branch has a job of its own
        job = job.rpartition("/")[0] or job
    machine = os.uname().machine if hasattr(os, "uname") else ""
    threading = "t" * ("t" in getattr(sys, "abiflags", ""))
    return Build(
        ci,
        commit or None,
        re.sub(prefix, "", branch) if branch else None,
        environment.get("TEARDOWN_SENTINEL_JOB", "")[:300] or job or None,
        value("run") or None,
        int(number[:9]) + first if number.isdecimal() else None,
        value("instance") or None,
        _fork(ci, environment)[:100] or None,
        re.sub(prefix, "", value("base")) if value("base") else None,
        value("workflow") or None,
        " ".join(dict.fromkeys(filter(None, (name, environment_name(environment))))) or None,
        "{} {}.{}{}".format(sys.implementation.name, *sys.version_info[:2], threading),
        f"{value('system') or sys.platform} {value('machine') or machine}".strip(),
        path_in_repository(rootdir, environment),
    )


def _fork(ci: str | None, environment: Mapping[str, str]) -> str:
    def value(name: str) -> str:
        return environment.get(name, "")

    if ci == "github" and value("GITHUB_HEAD_REF"):
        try:
            request = json.loads(read_file(value("GITHUB_EVENT_PATH")))["pull_request"]
            head, base = (str(request[side]["repo"]["full_name"]) for side in ("head", "base"))
        except (ValueError, LookupError, TypeError):  # as in a container that lacks the file
            return "fork" * (value("GITHUB_HEAD_REF") == value("GITHUB_BASE_REF"))
        return head.partition("/")[0] * (head != base)
    if ci == "gitlab":
        source = value("CI_MERGE_REQUEST_SOURCE_PROJECT_ID")
        return f"project-{source}" * (source not in ("", value("CI_MERGE_REQUEST_PROJECT_ID")))
    if ci == "buildkite":  # only the owner and the name, since a URL may hold a token
        urls = (value(f"BUILDKITE_{name}") for name in ("PULL_REQUEST_REPO", "REPO"))
        theirs, ours = (re.split("[:/]", url.lower().removesuffix(".git"))[-2:] for url in urls)
        return theirs[0] * (theirs != ours and ":" not in value("BUILDKITE_BRANCH"))
    if ci == "azure":
        return "fork" * (value("SYSTEM_PULLREQUEST_ISFORK").lower() == "true")
    return value("CHANGE_FORK") * (ci == "jenkins")


def path_in_repository(rootdir: str, environment: Mapping[str, str]) -> str:
    """Empty at its top, and where there is none."""
    return rootdir[len(_top(rootdir, environment) or rootdir) :].replace(os.sep, "/").strip("/")


def _top(folder: str, environment: Mapping[str, str]) -> str:
    workspaces = {environment.get(name) for name in ("GITHUB_WORKSPACE", "CI_PROJECT_DIR")}
    while not os.path.exists(os.path.join(folder, ".git")) and folder not in workspaces:
        if folder == (folder := os.path.dirname(folder)):
            return ""
    return folder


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
