"""Which runs belong together, and what --sentinel-history and the other answers make of them."""

import itertools
import json
import socket
import sqlite3

import pytest
from test_history import database, history, job, jobs  # noqa: F401

from pytest_teardown_sentinel.history.identity import branch_of, environment_of, jobs_of
from pytest_teardown_sentinel.system.builds import describe

_ids = itertools.count(1)
GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_JOB": "test", "GITHUB_REF_NAME": "main"}


def report(number, failed, message="no", seconds=60, **build):
    attempts = [{"outcome": "failed", "message": message}]
    tests = [
        {"nodeid": f"t.py::{name}", "outcome": "failed", "attempts": attempts}
        if name in failed
        else {"nodeid": f"t.py::{name}", "outcome": "passed"}
        for name in "abc"
    ]
    verdict = "test-failure" if failed else "passed"
    attempt = {"verdict": verdict, "started": str(1000 + number), "duration": seconds}
    build = {"commit": f"c{number}", "branch": "main", "python": "3.11"} | build
    head = {"schema_version": 1, "run_id": str(next(_ids)), "verdict": verdict}
    return head | {"build": build, "attempts": [attempt], "tests": tests}


@pytest.mark.parametrize("variable", ["GITHUB_WORKFLOW", "RUNNER_OS", "TOX_ENV_NAME"])
def test_what_tells_suites_apart(variable, tmp_path):
    builds = [describe(GITHUB | {variable: value}, str(tmp_path)) for value in "aab"]
    first, same, other = map(environment_of, builds)
    assert first == same != other


@pytest.mark.parametrize(
    ("variables", "branch"),
    [
        (GITHUB | {"GITHUB_HEAD_REF": "main", "GITHUB_BASE_REF": "main"}, "fork:main"),
        (GITHUB | {"GITHUB_HEAD_REF": "fix", "GITHUB_BASE_REF": "main"}, "fix"),
        (
            {"GITLAB_CI": "1", "CI_COMMIT_REF_NAME": "main"}
            | {"CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "7", "CI_MERGE_REQUEST_PROJECT_ID": "1"},
            "project-7:main",
        ),
        (
            {"BUILDKITE": "1", "BUILDKITE_BRANCH": "main", "BUILDKITE_REPO": "git@h:Us/x.git"}
            | {"BUILDKITE_PULL_REQUEST_REPO": "https://h/us/x"},
            "main",
        ),
        (
            {"BUILDKITE": "1", "BUILDKITE_BRANCH": "main", "BUILDKITE_REPO": "git@h:us/x.git"}
            | {"BUILDKITE_PULL_REQUEST_REPO": "https://me:hush@h/them/x.git"},
            "them:main",
        ),
        ({"JENKINS_URL": "x", "BRANCH_NAME": "PR-1", "CHANGE_FORK": "them"}, "them:PR-1"),
    ],
)
def test_a_branch_counts_with_its_repository(variables, branch, tmp_path):
    assert branch_of(describe(variables, str(tmp_path))) == branch


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["t (1, 2, 3.11)", "t (2, 2, 3.11)", "t (1, 2, 3.12)"], 2),
        (["t (1, 2, mysql)", "t (2, 2, mysql)", "t (1, 2, sqlite)"], 2),
        (["t (15, 20)", "t (16, 20)"], 2),
        (["t (x, 1, 2, linux.small)", "t (x, 2, 2, linux.large)"], 1),
    ],
)
def test_numbers_in_a_matrix(names, count):
    assert len(set(jobs_of((name, "c1") for name in names).values())) == count


def test_one_environment_neither_makes_another_flaky_nor_excuses_it(history):  # noqa: F811
    for number in (1, 2):
        history.add(report(number, "a", name="old"), report(number, "", name="new"))
    history.add(*(report(3, "a", name=name, branch="mine") for name in ("old", "new")))
    assert [test["status"] for test in history("flaky")["tests"]] == ["broken"]
    triaged = history("triage", "--commit=c3")["failures"]
    assert {one["job"]: one["category"] for one in triaged} == {
        "tests [new]": "new",
        "tests [old]": "broken-trunk",
    }


def test_a_branch_that_breaks_a_test_does_not_make_it_flaky(history):  # noqa: F811
    history.add(*(report(n, "a", branch="mine") if n % 2 else report(n, "") for n in range(7)))
    assert [test["status"] for test in history("flaky")["tests"]] == ["once"]


def test_packages_have_their_own_tests_and_owners(history, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    (tmp_path / "CODEOWNERS").write_text("/billing/ @money\n")
    for number, failed in enumerate(["ab", "", "ab", "c", "c", "c"]):
        history.add(report(number, failed, path="billing"), report(number, "", path="search"))
    (told,) = history("show", "t.py::a")["tests"]
    assert (told["runs"], told["failed_builds"], told["seconds_lost"]) == (6, 2, 60)
    assert (told["owner"], told["began"]["commit"], told["distinct"]) == ("@money", "c0", {"no": 2})
    assert told["command"] == "cd billing && teardown-sentinel diagnose t.py::a"
    history("show", "t.py::absent", status=2)
    history("html", "-o", "page.html")
    first = (tmp_path / "page.html").read_text().partition("Fix first")[2]
    assert first.index("t.py::c") < first.index("t.py::a and 1 more that fail with it")


def test_a_time_limit_is_a_failure_and_an_early_cancellation_is_not(history):  # noqa: F811
    for name, last in (("slow", 30), ("superseded", 7)):
        for number, outcome in enumerate("..cc"):
            ended = 1 + 60 * (last if outcome == "c" else 10)
            history.add(job(name, number, outcome, started_at=1, completed_at=ended))
    assert [(one["job"], one["since_commit"]) for one in history("alerts")["failing"]] == [
        ("slow", "c2")
    ]


def test_only_a_job_that_failed_when_last_seen_is_gone(history):  # noqa: F811
    history.add(*jobs("lint", "." * 14), *jobs("mended", ".F.F..."), *jobs("red", "....FFF"))
    assert history("alerts")["gone"] == ["red"]


def test_a_run_counts_once_from_any_of_its_files(history, project):  # noqa: F811
    project.suite("def test_a(): assert not first_time()")
    project.cli("run", "--", "--junitxml=out/j.xml")
    files = [project.reports / "merged.xml", project.path / "out", project.reports]
    assert [history("ingest", path)["runs"] for path in files] == [1, 0, 0]
    assert [test["recent"] for test in history("flaky")["tests"]] == ["f"]


def test_a_run_that_died_unwatched_is_finished_from_its_journal(history, project):  # noqa: F811
    project.suite("def test_a(): segfault()")
    project.run("--sentinel-supervise=off")
    assert history("ingest", project.reports)["runs"] == 1
    assert [test["nodeid"] for test in history("flaky")["tests"]] == ["test_it.py::test_a"]


def test_the_history_marks_each_failure(project):
    project.suite("""
        @pytest.mark.parametrize("name", ["flaky", "other", "broken", "new"])
        def test_it(name):
            if name in os.environ["FAIL"]: raise OSError(name == "other" and os.environ["WHY"])
    """)
    option = "--sentinel-history=history.db"
    for number, failing in enumerate(["flaky other", "broken", "flaky other broken"]):
        env = GITHUB | {"GITHUB_SHA": str(number) * 7, "FAIL": failing, "WHY": "late"}
        result = project.run(option, env=env)
        assert ("there is no history at" in result.out) == (number == 0)
        project.cli("history", "ingest", "sentinel-reports", "--db=history.db")
    before = (project.path / "history.db").read_bytes()
    env |= {"GITHUB_SHA": "a" * 7, "GITHUB_REF_NAME": "mine", "WHY": "wrong"}
    result = project.run(option, env=env | {"FAIL": "flaky other broken new"})
    assert result.ending == ("test-failure", 1)
    assert [(one["subject"][20:-1], one["status"]) for one in result.report["history"]] == [
        ("other", "new"),
        ("new", "new"),
        ("broken", "broken"),
        ("flaky", "flaky"),
    ]
    assert "flaky: failed 2 of 3 runs" in result.said
    assert "broken on main since 1111111" in (project.reports / "summary.md").read_text()
    assert (project.path / "history.db").read_bytes() == before


def test_a_history_that_does_not_answer_costs_a_note(project):
    project.suite("def test_a(): assert False")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://me:hunter2@127.0.0.1:{silent.getsockname()[1]}/x"
        project.ini(f"sentinel_history = {url}")
        result = project.run()
    assert (result.ending, "did not answer" in result.out) == (("test-failure", 1), True)
    stored = (path.read_bytes() for path in project.reports.rglob("*") if path.is_file())
    assert not any(b"hunter2" in content for content in stored)


def test_databases_merge(history, tmp_path):  # noqa: F811
    own, history.database = history.database, str(tmp_path / "other.db")
    history.add(report(1, "a"), report(2, ""))
    other, history.database = history.database, own
    history.add(report(3, "a"))
    assert [history("ingest", other)["runs"] for _ in range(2)] == [2, 0]
    assert [test["recent"] for test in history("flaky")["tests"]] == ["F.F"]
    with sqlite3.connect(other) as untouched:
        assert untouched.execute("SELECT count(*) FROM sentinel_runs").fetchone() == (2,)
    untouched.close()


def test_ctrf(project):
    project.suite("""
        def test_a(): assert not first_time()
        def test_b(): atexit.register(os._exit, 9)
        def test_c(): pytest.skip("no")
    """)
    project.cli("run")
    assert project.cli("report", "--ctrf=ctrf.json").status == 0
    results = json.loads((project.path / "ctrf.json").read_text())["results"]
    assert [(t["name"][-6:], t["status"], t.get("flaky")) for t in results["tests"]] == [
        ("test_a", "passed", True),
        ("test_b", "passed", None),
        ("test_c", "skipped", False),
        ("ession", "failed", None),
    ]
    summary = results["summary"]
    assert (summary["tests"], summary["failed"], summary["start"] < summary["stop"]) == (4, 1, True)
    assert {type(number) for number in summary.values()} == {int}


def failing(number, exception="AssertionError", **build):
    made = report(number, "a", **build)
    made["tests"][0]["attempts"][0]["exception"] = exception
    return made


def skipping(number, **build):
    made = report(number, "", **build)
    made["tests"][0]["outcome"] = "skipped"
    return made


@pytest.mark.parametrize(
    "runs",
    [
        [failing(1), failing(9, "KeyError", branch="mine")],
        [failing(1), report(2, ""), failing(9, "KeyError", branch="mine")],
        [failing(1, branch="mine"), report(2, ""), failing(9)],
        [failing(1, branch="mine"), failing(9, branch="gh-readonly-queue/main/pr-1")],
        [failing(9, branch="mine"), skipping(9, branch="mine", attempt=2)],
        [report(1, "", branch="rel"), failing(2), failing(9, branch="mine", base="rel")],
    ],
    ids=["differs", "differs from a flake", "merged", "queued", "skipped", "backport"],
)
def test_triage_excuses_no_regression(history, runs):  # noqa: F811
    history.add(report(0, ""), *runs)
    assert [one["category"] for one in history("triage", "--commit=c9")["failures"]] == ["new"]


@pytest.mark.parametrize(
    ("course", "status", "since"),
    [
        (".p.FF", "broken", "c3"),
        (".FpF..q", "new", "c6"),
        (".pp", "new", "c1"),
        (".p.q", "flaky", None),
    ],
)
def test_a_fault_that_travels_between_branches_is_no_flake(history, course, status, since):  # noqa: F811
    for number, mark in enumerate(course):
        history.add(report(number, "a" * (mark != "."), branch="main" if mark in ".F" else mark))
    (record,) = history("flaky")["tests"]
    assert (record["status"], record["since_commit"]) == (status, since)
