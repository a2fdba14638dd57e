"""Finds the commit, branch and job of this run. We store no other value of the environment."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence

from ..model.attempt import Build
from . import processes
from .ci_systems import CiSystem, detect_ci_system, fork_owner
from .git import repository_top, run_git

_LONGEST_VALUE = 300
_LONGEST_NAME = 100
#: Longer numbers are cut, so that a strange variable cannot overflow a database.
_MOST_DIGITS = 9
#: Where a CI system has put a checkout, which may lack its `.git`.
_WORKSPACE_VARIABLES = ("GITHUB_WORKSPACE", "CI_PROJECT_DIR")


def current_build(environment: Mapping[str, str], rootdir: str, name: str = "") -> Build:
    """Describe this run from the CI system's variables, else from git. `name` is the suite's."""
    system = detect_ci_system(environment)
    commit, branch = _commit_and_branch(system, environment, rootdir)
    suite_names = dict.fromkeys([name, environment_name(environment)])
    fork = fork_owner(system, environment) or ""
    return Build(
        ci=system.name,
        commit=commit,
        branch=_short_branch(branch, system),
        job=_job_name(system, environment),
        run=_first_value(system.run, environment),
        attempt=_job_attempt(system, environment),
        instance=_first_value(system.instance, environment),
        fork=fork[:_LONGEST_NAME] or None,
        base=_short_branch(_first_value(system.base, environment), system),
        workflow=_first_value(system.workflow, environment),
        name=" ".join(filter(None, suite_names)) or None,
        python=_python_name(),
        platform=_platform_name(system, environment),
        path=path_in_repository(rootdir, environment),
    )


def _first_value(variables: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """Return the value of the first of these variables that has one."""
    for variable in variables:
        if value := environment.get(variable):
            return value[:_LONGEST_VALUE]
    return None


def _commit_and_branch(
    system: CiSystem, environment: Mapping[str, str], rootdir: str
) -> tuple[str | None, str | None]:
    """Take both from the CI system, and ask git only for what that does not say."""
    commit = _first_value(system.commit, environment)
    if commit and not re.fullmatch(r"[0-9a-f]{7,64}", commit):  # Buildkite may say HEAD
        commit = None
    branch = _first_value(system.branch, environment)
    if commit and branch:
        return commit, branch
    if not _checkout_top(rootdir, environment) and "GIT_DIR" not in environment:
        return commit, branch
    answer = run_git(rootdir, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", timeout=5) or b""
    found = re.match(r"([0-9a-f]{40,64})\n(refs/.*)?", answer.decode(errors="replace"))
    if found is None:
        return commit, branch
    return commit or found[1], branch or found[2]


def _short_branch(branch: str | None, system: CiSystem) -> str | None:
    """Return a branch's name without a prefix such as "refs/heads/"."""
    if not branch:
        return None
    prefixes = ["refs/heads/", "refs/remotes/origin/"]
    if system.name == "jenkins":
        prefixes.append("origin/")
    for prefix in prefixes:
        if branch.startswith(prefix):
            return branch.removeprefix(prefix)
    return branch


def _job_name(system: CiSystem, environment: Mapping[str, str]) -> str | None:
    """Return the job's name, which is the same on every branch."""
    if chosen := _first_value(["TEARDOWN_SENTINEL_JOB"], environment):
        return chosen
    job = _first_value(system.job, environment)
    if job and system.name == "jenkins" and environment.get("BRANCH_NAME"):
        return job.rpartition("/")[0] or job  # each branch has a job of its own, as JOB/BRANCH
    return job


def _job_attempt(system: CiSystem, environment: Mapping[str, str]) -> int | None:
    """Return which run of the CI job this is, from 1."""
    text = _first_value(system.retries or system.attempt, environment)
    if text is None or not text.isdecimal():
        return None
    number = int(text[:_MOST_DIGITS])
    return number + 1 if system.retries else number


def _python_name() -> str:
    """Return a name such as "cpython 3.14", with a "t" after it for a free-threaded build."""
    name = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
    if "t" in getattr(sys, "abiflags", ""):
        name += "t"
    return name


def _platform_name(system: CiSystem, environment: Mapping[str, str]) -> str:
    """Return the operating system and the architecture, in the CI system's words if it has any."""
    operating_system = _first_value(system.system, environment) or sys.platform
    machine = _first_value(system.machine, environment)
    if machine is None and sys.platform != "win32":
        machine = os.uname().machine
    return f"{operating_system} {machine or ''}".strip()


def path_in_repository(rootdir: str, environment: Mapping[str, str]) -> str:
    """Return where a folder is within its repository. It is empty at the top, and outside any."""
    top = _checkout_top(rootdir, environment) or rootdir
    return rootdir.removeprefix(top).replace(os.sep, "/").strip("/")


def _checkout_top(folder: str, environment: Mapping[str, str]) -> str | None:
    """Return the nearest folder, from this one upwards, that is a repository or CI's workspace."""
    tops = [repository_top(folder) or ""]
    for variable in _WORKSPACE_VARIABLES:
        workspace = environment.get(variable)
        if workspace and (folder + os.sep).startswith(workspace + os.sep):
            tops.append(workspace)
    return max(tops, key=len) or None


def environment_name(environment: Mapping[str, str]) -> str:
    """Return the name of the tox or nox environment that we run in. It may be empty."""
    return _first_value(["TOX_ENV_NAME", "NOX_CURRENT_SESSION"], environment) or ""


def hash_seed(environment: Mapping[str, str]) -> int | None:
    """Return PYTHONHASHSEED, or None if Python has chosen the seed at random."""
    seed = environment.get("PYTHONHASHSEED", "")
    if not seed.isdecimal():
        return None
    return int(seed[:10])  # the highest that Python takes has ten digits


def timezone(environment: Mapping[str, str]) -> str | None:
    """Return the name of the local time zone, where that can be told."""
    if zone := environment.get("TZ"):
        return zone[:_LONGEST_NAME]
    if not os.path.islink("/etc/localtime"):
        return None
    return os.readlink("/etc/localtime").partition("zoneinfo/")[2] or None


def job_key(build: Build, environment: Mapping[str, str]) -> str | None:
    """Return a text that is equal for the invocations of one job, or None outside any job."""
    if build.run:
        return ascii((build.ci, build.run, build.attempt, build.job, build.instance))
    if environment_name(environment):  # tox hides CI's variables, but has started them all
        starter = processes.starter()
        return f"process {starter} {processes.birth(starter)}"
    if environment.get("CI") and not build.ci:
        return f"commit {build.commit}"
    return None
