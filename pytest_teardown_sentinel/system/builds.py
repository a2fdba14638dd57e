"""The commit, branch and job of this run. These are the only environment values that we record."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from .real import read_file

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


def describe(environment: Mapping[str, str], rootdir: str) -> dict[str, Any]:
    """The fields of model.report.Build."""
    system = next((names for marker, names in _SYSTEMS.items() if environment.get(marker)), {})
    build: dict[str, Any] = {
        field: next((environment[n][:300] for n in names.split() if environment.get(n)), None)
        for field, names in system.items()
    }
    build["ci"] = system.get("ci")
    number, first = (build.pop("retries"), 1) if "retries" in build else (build.get("attempt"), 0)
    build["attempt"] = int(number[:9]) + first if number and number.isdecimal() else None
    if not _COMMIT.fullmatch(build.get("commit") or ""):  # Buildkite may say HEAD
        build["commit"] = None
    if not build["commit"] or not build.get("branch"):
        commit, branch = _from_git(rootdir)
        build.update(commit=build["commit"] or commit, branch=build.get("branch") or branch)
    if build["branch"]:
        remote = "origin/|" if build["ci"] == "jenkins" else ""
        build["branch"] = re.sub(
            f"^(?:{remote}refs/heads/|refs/remotes/origin/)", "", build["branch"]
        )
    if named := environment.get("TEARDOWN_SENTINEL_JOB"):
        build["job"] = named[:300]
    return build


def _text(*parts: str) -> str:
    return read_file(os.path.join(*parts)).decode(errors="replace").strip()


def _from_git(folder: str) -> tuple[str | None, str | None]:
    """Read from .git, since running git would cost every run some milliseconds."""
    while not os.path.exists(git := os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None, None
    if os.path.isfile(git):  # a worktree or a submodule
        git = os.path.join(folder, _text(git).removeprefix("gitdir: "))
    head, shared = _text(git, "HEAD"), os.path.join(git, _text(git, "commondir"))
    if not head.startswith("ref: "):
        return (head if _COMMIT.fullmatch(head) else None), None
    ref = head.removeprefix("ref: ")
    commit = _text(shared, ref)
    if not commit and f" {ref}\n" in (packed := _text(shared, "packed-refs") + "\n"):
        commit = packed.partition(f" {ref}\n")[0].rpartition("\n")[2]
    return (commit, ref) if _COMMIT.fullmatch(commit) else (None, None)
