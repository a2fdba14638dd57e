"""Which runs count as the same environment, the same branch and the same job."""

import pytest

from pytest_teardown_sentinel.history.identity import branch_of, environment_of, jobs_of
from pytest_teardown_sentinel.system.builds import current_build

GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_JOB": "test", "GITHUB_REF_NAME": "main"}
GITLAB = {"GITLAB_CI": "1", "CI_COMMIT_REF_NAME": "main", "CI_MERGE_REQUEST_PROJECT_ID": "1"}
BUILDKITE = {"BUILDKITE": "1", "BUILDKITE_BRANCH": "main", "BUILDKITE_REPO": "git@h:Us/x.git"}
JENKINS = {"JENKINS_URL": "x", "BRANCH_NAME": "PR-1"}


@pytest.mark.parametrize("variable", ["GITHUB_WORKFLOW", "RUNNER_OS", "TOX_ENV_NAME"])
def test_a_variable_that_tells_suites_apart(variable, tmp_path):
    def environment_with(value):
        return environment_of(current_build(GITHUB | {variable: value}, str(tmp_path)))

    assert environment_with("a") == environment_with("a")
    assert environment_with("a") != environment_with("b")


@pytest.mark.parametrize(
    ("variables", "branch"),
    [
        (GITHUB | {"GITHUB_HEAD_REF": "main", "GITHUB_BASE_REF": "main"}, "fork:main"),
        (GITHUB | {"GITHUB_HEAD_REF": "fix", "GITHUB_BASE_REF": "main"}, "fix"),
        (GITLAB | {"CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "7"}, "project-7:main"),
        (BUILDKITE | {"BUILDKITE_PULL_REQUEST_REPO": "https://h/us/x"}, "main"),
        (BUILDKITE | {"BUILDKITE_PULL_REQUEST_REPO": "https://me:hush@h/them/x.git"}, "them:main"),
        (JENKINS | {"CHANGE_FORK": "them"}, "them:PR-1"),
    ],
)
def test_a_branch_counts_with_its_repository(variables, branch, tmp_path):
    assert branch_of(current_build(variables, str(tmp_path))) == branch


@pytest.mark.parametrize(
    ("name", "job"),
    [
        ("cuda12.1 / test (default, 5, 6, linux.4x, slow)", "cuda12.1 / test (default, slow)"),
        ("rspec 2/4", "rspec"),
        ("test (3.12, shard 2)", "test (3.12)"),
        ("test (shard 2 of 8)", "test"),
        ("test (3.12, ubuntu-latest)", "test (3.12, ubuntu-latest)"),
        ("python 3.10/3.11", "python 3.10/3.11"),
    ],
)
def test_shards_and_runners_are_one_job(name, job):
    seen = [(name, "c1"), ("cuda12.1 / test (default, 1, 6, linux.2x)", "c1")]
    assert jobs_of(seen)[name] == job


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["t (1, 2, 3.11)", "t (2, 2, 3.11)", "t (1, 2, 3.12)"], 2),
        (["t (1, 2, mysql)", "t (2, 2, mysql)", "t (1, 2, sqlite)"], 2),
        (["t (15, 20)", "t (16, 20)"], 2),
        (["t (x, 1, 2, linux.small)", "t (x, 2, 2, linux.large)"], 1),
    ],
)
def test_numbers_in_a_matrix_are_not_always_shards(names, count):
    jobs = jobs_of([(name, "c1") for name in names])
    assert len(set(jobs.values())) == count


@pytest.mark.parametrize(
    ("name", "job"),
    [
        ("CI / web (2)", "CI / web"),
        ("web-2", "web"),
        ("web: [2]", "web"),
        ("web (3.12, 2)", "web (3.12)"),
        ("web (2, mysql)", "web (mysql)"),
        ("web (3.12)", "web (3.12)"),
        ("webpack (2)", "webpack (2)"),
    ],
)
def test_a_bare_number_is_a_shard_in_a_job_that_the_user_names(name, job):
    assert jobs_of([(name, "c1")], ["web"])[name] == job
