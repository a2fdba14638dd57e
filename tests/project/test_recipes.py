"""The recipes of examples/ci, played from their text. `ci_players.team` says how."""

import importlib.util
import itertools
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ci_players.github import DAY, GitHub, Run
from ci_players.gitlab import GitLab, Pipeline
from ci_players.jenkins import Jenkins
from ci_players.team import IS_FRESH, ROOT, Team, ask_history, requirement_in

#: How many legs of the recipes' matrix are played.
LEGS = 2 if IS_FRESH else 1
TOTAL = "tests/test_shop.py::test_total"


def runs_in(database):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT count(*) FROM sentinel_runs").fetchone()[0]


def status_of(test, database):
    (story,) = ask_history(database, "show", test)["tests"]
    return story["status"]


def cases_in(junit_files):
    """Return the name of each test that a JUnit viewer shows, and whether it is red."""
    cases = []
    for path in junit_files:
        for case in ElementTree.parse(path).iter("testcase"):
            is_red = case.find("failure") is not None or case.find("error") is not None
            cases.append((case.get("name"), is_red))
    return sorted(cases)


def write_report(folder, name, days_ago=0):
    """Write a small report, for the tests that need only the history's job."""
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days_ago * DAY))
    report = {
        "schema_version": 1,
        "run_id": name,
        "verdict": "passed",
        "attempts": [{"run_id": name, "started": started, "verdict": "passed"}],
        "tests": [{"nodeid": TOTAL, "outcome": "passed"}],
    }
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps(report))
    return folder


# GitHub


@pytest.fixture
def github(tmp_path):
    return GitHub(Team(tmp_path, "github.yml"))


def run_with_report(github, days_ago=0, **options):
    """Return a run whose test job has uploaded a report."""
    run = Run(github, github.team.commit(), **options)
    folder = write_report(github.team.new_folder("leg"), f"run-{run.id}", days_ago)
    github.upload(run, "sentinel-reports-test", folder)
    return run


def upload_history(github, days_ago=0, **options):
    """Store a copy of the history with one run that no other copy has, as after an overlap."""
    run = Run(github, "", **options)
    folder = write_report(github.team.new_folder("leg"), f"run-{run.id}", days_ago)
    ask_history(folder / "sentinel-history.db", "ingest", folder)
    return github.upload(run, "sentinel-history", folder / "sentinel-history.db")


def copies_of(github):
    return [record["id"] for record in github.artifacts("sentinel-history")]


@pytest.mark.slow
@pytest.mark.essential
def test_github_over_a_red_run_its_rerun_and_a_pull_request(github):
    test, history = Run(github, github.team.commit()).play()
    assert (test.status, history.status) == (0, 0)
    assert "::warning" not in test.log + history.log

    red = Run(github, github.team.commit())
    test, history = red.play(BREAK="total")
    assert (test.status, history.status) == (1, 0)
    test, history = red.rerun_all_jobs()
    assert (test.status, history.status) == (0, 0)
    assert status_of(TOTAL, github.history()) == "flaky"

    github.wait(days=60)  # a quiet spell, which only the history outlasts
    assert {record["name"] for record in github.artifacts()} == {"sentinel-history"}

    pull_request = Run(github, github.team.commit(price=11), "cheaper")
    test, history = pull_request.play(BREAK="total")
    assert (test.status, history.status) == (1, 0)
    assert "test_price - new" in test.said
    assert "test_total - flaky" in test.said
    assert "**new** `test" in pull_request.summary
    assert runs_in(github.history()) == 4 * LEGS


@pytest.mark.slow
def test_the_action_merges_then_prunes_and_deletes_only_what_it_has_merged(github):
    first_of_the_day = upload_history(github, days_ago=91)
    upload_history(github, days_ago=89)
    unreadable = github.team.folder / "sentinel-history.db"
    unreadable.write_text("not a database")
    not_merged = github.upload(Run(github, ""), "sentinel-history", unreadable)
    of_a_fork = upload_history(github, branch="main", from_fork=True)
    latest = [upload_history(github), upload_history(github)]
    before = copies_of(github)

    run = run_with_report(github)
    assert run.job("history", QUOTA_IS_USED_UP="1")[0].status == 1
    assert copies_of(github) == before

    assert run.job("history")[0].status == 0
    assert copies_of(github)[:-1] == [first_of_the_day, not_merged, of_a_fork, *latest]
    assert runs_in(github.history()) == 4  # all but the fork's, and the one of 91 days ago


def test_the_action_saves_nothing_if_it_cannot_fetch(github):
    (job,) = run_with_report(github).job("history", OUTAGE="1")
    assert job.status == 1
    assert "::error::The history could not be fetched" in job.log
    assert copies_of(github) == []


def test_the_action_saves_no_history_for_a_fork(github):
    run = run_with_report(github, branch="mine", from_fork=True)
    assert run.job("history")[0].status == 0
    assert run.summary
    assert copies_of(github) == []


def test_the_action_stays_green_if_no_test_job_ran(github):
    (job,) = Run(github, github.team.commit()).job("history")
    assert job.status == 0
    assert github.artifacts() == []


def test_the_action_neither_stores_nor_prunes_a_database_of_the_teams_own(github):
    database = github.team.folder / "own.db"  # --db takes a path wherever it takes a URL
    github.workflow["jobs"]["history"]["steps"][-1]["with"] = {"database": str(database)}
    assert run_with_report(github, days_ago=91).job("history")[0].status == 0
    assert runs_in(database) == 1
    assert (copies_of(github), github.caches) == ([], {})


class Copies:
    """ci/github_copies.py, on a list of artifacts that each hold a set of runs."""

    def __init__(self):
        spec = importlib.util.spec_from_file_location("copies", ROOT / "ci/github_copies.py")
        self.script = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.script)
        self.script.list_copies = lambda: sorted(self.runs_by_copy, reverse=True)
        self.script.call_api = self._delete
        self.runs_by_copy = {}
        self.may_delete = True
        self._ids = itertools.count()

    def _delete(self, path, method):
        assert method == "DELETE"
        if not self.may_delete:
            raise subprocess.CalledProcessError(1, "gh")
        (copy,) = [copy for copy in self.runs_by_copy if path == f"/{copy.id}"]
        del self.runs_by_copy[copy]

    def fetch(self):
        return {copy: self.runs_by_copy[copy] for copy in self.script.list_copies()[:10]}

    def publish(self, run, fetched, day):
        copy = self.script.Copy(f"day {day:03}T", next(self._ids))
        self.runs_by_copy[copy] = {run}.union(*fetched.values())
        return self.script.delete({copy.id for copy in fetched})


@pytest.mark.parametrize("at_once", [1, 4, 25])
def test_overlapping_runs_lose_nothing_and_leave_few_copies(at_once):
    copies = Copies()
    for first in range(0, 400, at_once):
        fetched = copies.fetch()
        for run in range(first, first + at_once):
            copies.publish(run, fetched, day=run // 20)
        assert set().union(*copies.runs_by_copy.values()) == set(range(first + at_once))
        if at_once < 5:
            assert len(copies.runs_by_copy) <= 4 + at_once
    for run in range(400, 460):
        copies.publish(run, copies.fetch(), day=20)
    assert len(copies.runs_by_copy) <= 5
    assert copies.runs_by_copy[max(copies.runs_by_copy)] == set(range(460))


def test_rerunning_all_of_a_days_runs_at_once_leaves_a_copy():
    copies = Copies()
    for run in range(100):
        copies.publish(run, copies.fetch(), day=run // 20)
    left = [runs for copy, runs in copies.runs_by_copy.items() if copy.day != "day 004"]
    assert left == [set(range(61))]


def test_a_copy_that_another_run_has_just_deleted_is_no_failure(tmp_path):
    copies = Copies()
    copies.publish(1, {}, day=1)

    def download_too_late(_path):
        copies.runs_by_copy.clear()
        raise subprocess.CalledProcessError(1, "gh")

    copies.script.call_api = download_too_late
    assert copies.script.main("fetch", tmp_path, "10") == 0
    assert copies.runs_by_copy == {}


def test_a_job_that_may_not_delete_warns_and_then_fails(capsys):
    copies = Copies()
    copies.may_delete = False
    statuses = [copies.publish(run, copies.fetch(), day=run) for run in range(21)]
    assert statuses == [0] * 20 + [1]
    assert re.search("::warning::.*actions: write", capsys.readouterr().out)


# GitLab


@pytest.fixture
def team_on_gitlab(tmp_path):
    return Team(tmp_path, "gitlab.yml")


#: A test job that only leaves the reports which are in the repository.
ONLY_REPORTS = {"test": {"script": ["true"]}}


@pytest.mark.slow
def test_gitlab_over_a_red_pipeline_its_retry_and_a_merge_request(team_on_gitlab):
    team = team_on_gitlab
    own_settings = {
        "default": {"before_script": ["echo the set-up of the team", 'test -n "$PYTHON"']},
        "test": {"rules": [{"if": "$CI_PIPELINE_SOURCE"}]},
    }
    gitlab = GitLab(team, own_settings)
    jobs = Pipeline(gitlab, team.commit()).play()
    assert [job.status for job in jobs.values()] == [0, 0]
    assert "the set-up of the team" in jobs["test"].log

    red = Pipeline(gitlab, team.commit())
    assert [job.status for job in red.play(BREAK="total").values()] == [1, 0]
    assert ("test_total", True) in cases_in(red.junit_files)
    assert red.job("test").status == 0
    assert red.job("sentinel-history").status == 0
    assert status_of(TOTAL, gitlab.uploads()[-1]) == "flaky"

    jobs = Pipeline(gitlab, team.commit(price=11), "cheaper").play(BREAK="total")
    assert [job.status for job in jobs.values()] == [1, 0]
    assert "test_price - new" in jobs["test"].said
    assert "test_total - flaky" in jobs["test"].said
    assert "new test: [3.12]" in jobs["sentinel-history"].said
    assert "older uploads stay" in jobs["sentinel-history"].log  # a developer may delete none
    assert runs_in(gitlab.uploads()[-1]) == 4 * LEGS


def test_a_maintainers_pipeline_prunes_and_deletes_old_uploads(team_on_gitlab):
    team = team_on_gitlab
    gitlab = GitLab(team, ONLY_REPORTS)
    old = write_report(team.new_folder("old"), "old", days_ago=91)
    write_report(old, "recent", days_ago=89)
    ask_history(old / "history.db", "ingest", old)
    for number in range(1, 6):
        shutil.copy(old / "history.db", team.folder / "registry" / str(number))
    write_report(team.repository / "sentinel-reports", "new")
    pipeline = Pipeline(gitlab, team.commit())

    assert pipeline.play(OUTAGE="1")["sentinel-history"].status == 1
    assert len(gitlab.uploads()) == 5
    assert pipeline.job("sentinel-history").status == 0
    assert [path.name for path in gitlab.uploads()] == ["4", "5", "6"]
    assert runs_in(gitlab.uploads()[-1]) == 2


def test_a_pipeline_without_a_test_job_stays_green(team_on_gitlab):
    gitlab = GitLab(team_on_gitlab)
    assert Pipeline(gitlab, team_on_gitlab.commit()).job("sentinel-history").status == 0
    assert gitlab.uploads() == []


def test_the_template_does_not_ask_an_index_for_our_name(team_on_gitlab):
    team = team_on_gitlab
    team.write("requirements-test.txt", "pytest-teardown-sentinel[all]  # ask @someone\n")
    write_report(team.repository / "sentinel-reports", "new")
    job = Pipeline(GitLab(team, ONLY_REPORTS), team.commit()).play()["sentinel-history"]
    assert job.status == 1
    assert "set SENTINEL_REQUIREMENTS or SENTINEL_PACKAGE" in job.log


@pytest.mark.parametrize(
    ("limit", "gone_by", "deadline"), [(3600, 1200, 2100), (7200, 0, 6600), (600, 590, 1)]
)
def test_the_deadline_is_what_installing_has_left(team_on_gitlab, limit, gone_by, deadline):
    gitlab = GitLab(team_on_gitlab)
    _install, prepare, _run = gitlab.config["test"]["script"]
    gitlab.config["test"]["script"] = [prepare, "echo $SENTINEL_OPTIONS"]
    began = int(time.time())
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began - gone_by))
    pipeline = Pipeline(gitlab, team_on_gitlab.commit())
    job = pipeline.job("test", CI_JOB_TIMEOUT=str(limit), CI_JOB_STARTED_AT=started)
    given = int(re.search(r"--sentinel-deadline=(\d+)", job.log)[1])
    assert deadline - (time.time() - began) - 1 <= given <= deadline


# Jenkins


@pytest.mark.slow
def test_jenkins_over_a_red_build_its_rerun_and_a_pull_request(tmp_path):
    team = Team(tmp_path, "Jenkinsfile")
    jenkins = Jenkins(team)
    database = jenkins.home / "sentinel-history.db"
    assert jenkins.build(team.commit()).status == 0

    commit = team.commit()
    assert jenkins.build(commit, BREAK="total").status == 1
    assert ("test_total", True) in cases_in(jenkins.junit_files)
    assert jenkins.build(commit).status == 0
    assert not any(is_red for _, is_red in cases_in(jenkins.junit_files))
    assert status_of(TOTAL, database) == "flaky"

    pull_request = jenkins.build(team.commit(price=11), "PR-1", BREAK="total")
    assert pull_request.status == 1
    assert "test_price - new" in pull_request.said
    assert "test_total - flaky" in pull_request.said
    assert runs_in(database) == 4

    # pytest ends before it writes a report, in the workspace that has the last green one.
    team.write("pytest.ini", "[pytest]\nminversion = 99\n")
    assert jenkins.build(team.commit()).status == 4
    assert jenkins.junit_files == []


@pytest.mark.slow
def test_jenkins_shows_a_death_in_collection_once(tmp_path):
    team = Team(tmp_path, "Jenkinsfile")
    team.write("conftest.py", "import os\ndef pytest_collection(): os._exit(9)\n")
    jenkins = Jenkins(team)
    assert jenkins.build(team.commit()).status != 0
    assert cases_in(jenkins.junit_files) == [("session", True)]


# Their text


@pytest.mark.parametrize("name", ["github.yml", "gitlab.yml", "Jenkinsfile"])
def test_a_recipe_shows_the_same_requirement_as_the_manual(name):
    requirement = requirement_in((ROOT / "examples/ci" / name).read_text())
    assert requirement.startswith("pytest-teardown-sentinel[all] @ git+")
    assert requirement in (ROOT / "docs/ci.md").read_text()


def test_the_extra_all_brings_xdist():
    assert re.search(r"(?m)^all = .*xdist", (ROOT / "pyproject.toml").read_text())


def test_tox_pins_the_lowest_release_of_each_dependency():
    dependencies = (ROOT / "pyproject.toml").read_text().partition("\ndependencies = ")[2]
    lowest = dict(re.findall(r'"([\w\[\]-]+)>=([\d.]+)', dependencies))
    pinned = dict(re.findall(r"lowest: (\S+)==(\S+)", (ROOT / "tox.ini").read_text()))
    assert set(lowest) - set(pinned) == {"tomli"}  # tox.ini says why
    for name in lowest.keys() & pinned.keys():
        assert pinned[name] in (lowest[name], f"{lowest[name]}.0")


def test_nothing_installs_our_name_from_an_index():
    for pattern in ("README.md", "action.yml", "ci/*.*", "docs/*.md", "examples/ci/*"):
        for path in ROOT.glob(pattern):
            bare = r"(install( -\S+)*|PACKAGE:) ['\"]?pytest-teardown-sentinel(?!\S* @)"
            assert not re.search(bare, path.read_text()), path


def test_the_deadline_comes_before_the_limit_however_long_installing_takes(github):
    job = github.workflow["jobs"]["test"]
    (step,) = [step for step in job["steps"] if "deadline" in step.get("run", "")]
    assert int(re.search(r"deadline=(\d+)", step["run"])[1]) <= 60 * step["timeout-minutes"] - 300
    assert sum(step.get("timeout-minutes", 0) for step in job["steps"]) < job["timeout-minutes"]

    head, _install, stage = (ROOT / "examples/ci/Jenkinsfile").read_text().split("stage('")
    minutes = int(re.search(r"timeout\(time: (\d+), unit: 'MINUTES'", stage)[1])
    assert int(re.search(r"deadline=(\d+)", stage)[1]) <= 60 * minutes - 300
    assert "timeout" not in head


@pytest.mark.parametrize(
    "command",
    [
        "actionlint examples/ci/github.yml .github/workflows/ci.yml",
        "shellcheck .ci/wine.sh ci/github.sh",
        "check-jsonschema --builtin-schema vendor.github-actions action.yml",
        "check-jsonschema --builtin-schema vendor.gitlab-ci --data-transform gitlab-ci "
        "ci/gitlab.yml examples/ci/gitlab.yml",
    ],
)
def test_the_usual_linters_accept_them(command):
    name, *args = command.split()
    program = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if program is None:
        pytest.skip(f"needs {name} on PATH")
    assert subprocess.call([program, *args], cwd=ROOT) == 0
