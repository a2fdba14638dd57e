"""The history of real runs, and --sentinel-history. tests/unit/history has the rules."""

import itertools
import json
import random
import shlex
import shutil
import signal
import socket
import sys

import pytest
from checkouts import commit_all
from history_fixtures import History
from history_records import jobs
from in_process import check_command

pytest_plugins = ["history_fixtures"]

GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_JOB": "test", "GITHUB_REF_NAME": "main"}
#: A `teardown-sentinel` that is killed after its first write, before it can commit.
DYING_COMMAND = """
import os, signal, sys
from pytest_teardown_sentinel.cli.main import main
from pytest_teardown_sentinel.history.writing import RunWriter

insert = RunWriter._insert

def insert_and_die(*args, **kwargs):
    insert(*args, **kwargs)
    os.kill(os.getpid(), signal.SIGKILL)

RunWriter._insert = insert_and_die
main(sys.argv[1:])
"""


def test_a_report_folder_with_a_retry_is_one_run(history, project):
    project.suite("""
        def test_a(): assert not first_time()
        def test_b(): atexit.register(os._exit, 9)
    """)
    ci = {"GITLAB_CI": "1", "CI_COMMIT_SHA": "abc1234", "CI_JOB_NAME": "unit 1/2", "TOKEN": "hush"}
    project.run("--junitxml=out.xml", env=ci)
    assert history.ask("ingest", project.path)["runs"] == 1
    retry = project.run("--lf", env=ci)
    assert "hush" not in json.dumps(retry.report)
    assert history.ask("ingest", project.path)["runs"] == 0

    flaky = history.ask("flaky")
    (test,) = flaky["tests"]
    assert test["nodeid"] == "test_it.py::test_a"
    assert test["runs"] == 1
    assert test["recent"] == "f"
    (fault,) = flaky["teardown"]
    assert fault["jobs"] == ["unit"]
    assert fault["culprit"] == "test_it.py::test_b (observed)"
    assert history.ask("triage", "--commit=abc")["failures"][0]["category"] == "teardown"


def test_junit_is_read_with_its_sidecar_and_is_the_same_run_as_its_report(history, project):
    project.suite("def test_a(): atexit.register(os._exit, 9)")
    project.run("--junitxml=out/j.xml")
    assert history.ask("ingest", project.path / "out", "--commit=abc")["runs"] == 1
    assert history.ask("triage", "--commit=abc")["failures"][0]["category"] == "teardown"
    assert history.ask("ingest", project.path / "out/j.xml", project.reports)["runs"] == 0


def counts_of(history):
    flaky = history.ask("flaky")
    return [record["recent"] for record in (*flaky["tests"], *flaky["teardown"])]


def test_a_run_counts_once_from_any_mix_of_its_files(project, tmp_path):
    project.suite("""
        def test_a(): assert not first_time()
        def test_b(): atexit.register(os._exit, 9)
    """)
    project.cli("run", "--", "--junitxml=out/j.xml")
    (tmp_path / "bare").mkdir()
    bare = shutil.copy(project.path / "out/j.xml", tmp_path / "bare")
    journals = shutil.copytree(project.reports / "runs", tmp_path / "journals/runs")
    for path in journals.glob("*/report.json"):
        path.unlink()
    whole = [project.reports, project.reports / "merged.xml", project.path / "out", journals]

    for number, files in enumerate(itertools.permutations([*whole, bare], 2)):
        history = History(str(tmp_path / f"{number}.db"), tmp_path)
        assert [history.ask("ingest", path)["runs"] for path in files] == [1, 0], files
        assert counts_of(history) == ["f", "F"], files


def test_junit_files_with_sidecars_give_a_crash_its_rate_and_its_story(history, project):
    project.suite("def test_a(): os.environ['ARM'] and atexit.register(os._exit, 9)")
    for number, arm in enumerate(["1", "", ""]):
        project.run("-k", "test_a", f"--junitxml=out/{number}.xml", env={"ARM": arm})
    # One report among them must not stand for the other runs' files.
    last_attempt = max((project.reports / "runs").iterdir())
    history.ask("ingest", project.path / "out", last_attempt)

    (fault,) = history.ask("flaky")["teardown"]
    assert fault["recent"] == "F.."
    (story,) = history.ask("show", fault["signature"])["tests"]
    assert story["suspect"] == "test_it.py::test_a (observed)"
    shutil.rmtree(project.reports)
    _, *command = shlex.split(story["command"])
    assert "-k" in command
    assert project.cli(*command, env={"ARM": "1"}).report["verdict"] == "teardown-failure"


def test_a_test_that_crashes_has_the_stack_in_its_story(history, project):
    project.suite("def test_a(): segfault()")
    project.run("--sentinel-native-stacks=off")
    history.ask("ingest", project.reports)
    assert "test_a (test_it.py:" in history.text("show", "test_a")


def test_uncommitted_edits_say_nothing_of_their_commit(project):
    history = History(str(project.path / "history.db"), project.path)
    project.suite("def test_a(): assert os.environ['OK']")
    commit_all(project)
    for edit, is_ok in [("", "1"), ("# 1", ""), ("# 22", "1"), ("# 333", "")]:
        if edit:
            project.write("new_helper.py", edit)
        project.run("--junitxml=out.xml", env={"OK": is_ok})
        history.ask("ingest", project.reports)
    assert [test["status"] for test in history.flaky_tests()] == ["new"]
    assert history.ask("alerts")["red"] == []

    project.run(env={"OK": "1"})  # the same edits, and the other outcome
    history.ask("ingest", project.reports)
    assert [test["status"] for test in history.flaky_tests()] == ["flaky"]


def test_a_run_that_died_unwatched_is_finished_from_its_journal(history, project):
    project.suite("def test_a(): segfault()")
    project.run("--sentinel-supervise=off")
    assert history.ask("ingest", project.reports)["runs"] == 1
    (test,) = history.flaky_tests()
    assert test["nodeid"] == "test_it.py::test_a"


@pytest.mark.slow
def test_twenty_writers_and_a_kill_lose_and_double_nothing(history, project):
    files = [history.write(json.dumps(jobs(f"job{number}", "F" * 40))) for number in range(12)]
    chance = random.Random(0)

    def start_writer(*program):
        shuffled = chance.sample(files, len(files))
        args = ("history", "ingest", "--json", "--db", history.database, *shuffled)
        return project.launch(sys.executable, *program, *args)

    dying = start_writer("-c", DYING_COMMAND)
    writers = [start_writer("-m", "pytest_teardown_sentinel") for _ in range(20)]
    assert dying.finish().status == -signal.SIGKILL
    ingested = 0
    for writer in writers:
        result = writer.finish()
        assert result.status == 0
        ingested += json.loads(result.out)["jobs"]
    assert ingested == 12 * 40
    assert [failing["commits"] for failing in history.ask("alerts")["failing"]] == [40] * 12


def test_the_history_marks_each_failure(project):
    project.suite("""
        @pytest.mark.parametrize("name", ["flaky", "other", "broken", "new"])
        def test_it(name):
            reason = os.environ["WHY"] if name == "other" else "no"
            if name in os.environ["FAIL"]:
                raise OSError(reason)
    """)

    def run(commit, failing, *, why="late", branch="main"):
        variables = {"GITHUB_SHA": commit, "GITHUB_REF_NAME": branch, "FAIL": failing, "WHY": why}
        return project.run("--sentinel-history=history.db", env=GITHUB | variables)

    def ingest():
        check_command(project.path, "history", "ingest", "sentinel-reports", "--db=history.db")

    assert "there is no history at" in run("0000000", "flaky other").out
    ingest()
    assert "there is no history at" not in run("1111111", "broken").out
    ingest()
    run("2222222", "flaky other broken")
    ingest()
    before = (project.path / "history.db").read_bytes()

    result = run("aaaaaaa", "flaky other broken new", why="wrong", branch="mine")
    assert result.ending == ("test-failure", 1)
    assert [(mark["subject"], mark["status"]) for mark in result.report["history"]] == [
        ("test_it.py::test_it[other]", "new"),
        ("test_it.py::test_it[new]", "new"),
        ("test_it.py::test_it[broken]", "broken"),
        ("test_it.py::test_it[flaky]", "flaky"),
    ]
    assert "flaky: failed 2 of 3 runs" in result.said
    assert "broken on main since 1111111" in (project.reports / "summary.md").read_text()
    assert (project.path / "history.db").read_bytes() == before


def test_a_history_that_does_not_answer_costs_a_note(project):
    project.suite("def test_a(): assert False")
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        port = silent_server.getsockname()[1]
        project.ini(f"sentinel_history = postgresql://me:hunter2@127.0.0.1:{port}/x")
        result = project.run()
    assert result.ending == ("test-failure", 1)
    assert "did not answer" in result.out
    for path in project.reports.rglob("*"):
        if path.is_file():
            assert b"hunter2" not in path.read_bytes(), path
