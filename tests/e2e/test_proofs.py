"""What experiments must not get wrong, and the ways in which they save time."""

import json
import sys
from pathlib import Path

import pytest
from harness import blamed, is_running, paste
from searches import run_search

TEST = "test_it.py::test_it"
POLLUTED = """
    def test_innocent(): pass
    def test_polluter(): os.environ["DIRTY"] = "1"
    def test_it(): assert "DIRTY" not in os.environ
"""
#: Prints the outcomes of the tests that it is given, from a fork if the runner allows one.
ONE_QUICK_TRIAL = """
    import pathlib, sys
    from pytest_teardown_sentinel.experiments.budget import Budget
    from pytest_teardown_sentinel.experiments.locating import command_from_args
    from pytest_teardown_sentinel.experiments.runner import TrialRunner
    from pytest_teardown_sentinel.model.command import TrialSpec
    from pytest_teardown_sentinel.model.forks import ForkRequest

    tests = sys.argv[1:]
    command = command_from_args([], pathlib.Path("sentinel-reports"))
    with TrialRunner(command, Budget(lambda line: None), {}) as runner:
        trial = runner.forked(TrialSpec(tuple(tests)), ForkRequest(tests=tests), silence=60)
    print(*(test.outcome for test in trial.tests))
"""
#: Each start of pytest adds a character to a file outside the project.
COUNTS_STARTS = """
    with open(os.path.join(os.environ["SCRATCH"], "starts"), "a") as file:
        file.write(".")
"""
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")


def answer_of(project, *args):
    return json.loads(run_search(project, args[0], "--json", *args[1:]).out)


@needs_fork
@pytest.mark.slow
def test_a_polluter_in_another_file_takes_few_starts_of_pytest(project):
    for number in range(4):
        project.suite("def test_a(): pass\ndef test_b(): pass", f"test_{number}.py")
    project.suite("def test_a(): pass\ndef test_b(): os.is_dirty = True", "test_2.py")
    project.suite("def test_it(): assert not hasattr(os, 'is_dirty')")
    project.run()
    project.conftest(COUNTS_STARTS)
    project.run("test_it.py")  # a green run has come since
    answer = answer_of(project, "diagnose", TEST)
    assert answer["culprit"] == "test_2.py::test_b"
    assert len((project.scratch / "starts").read_text()) == 1 + 2 + 6  # two servers, three pairs


@pytest.mark.slow
def test_without_forks_the_answer_is_the_same(project):
    project.suite(POLLUTED)
    project.run()
    project.env["TEARDOWN_SENTINEL_FORK"] = "off"
    assert answer_of(project, "bisect")["tests"] == ["test_it.py::test_polluter"]


@pytest.mark.slow
def test_a_test_that_needs_a_thread_from_its_import_is_not_called_broken(project):
    project.suite("""
        WORKER = threading.Thread(target=forever, daemon=True)
        WORKER.start()
        def test_polluter(): os.environ["DIRTY"] = "1"
        def test_it():
            assert WORKER.is_alive()
            assert "DIRTY" not in os.environ
    """)
    answer = answer_of(project, "diagnose", TEST)
    assert answer["cause"] == "order"
    assert answer["culprit"] == "test_it.py::test_polluter"


@needs_fork
@pytest.mark.parametrize("view", ["auto", "copy"])
def test_a_fork_leaves_nothing_for_the_next(project, view):
    project.suite("""
        import tempfile
        def test_it():
            log = pathlib.Path(os.environ["SCRATCH"], "log")
            marks = [pathlib.Path("mark"), pathlib.Path(tempfile.gettempdir(), "mark")]
            if log.exists():
                last_child = log.read_text().split()[-1]
                assert not any(mark.exists() for mark in marks)
                search = ["grep", "-qs", "sleep", f"/proc/{last_child}/cmdline"]
                assert subprocess.run(search).returncode
            for mark in marks:
                mark.touch()
            child = subprocess.Popen(["sleep", "987"], start_new_session=True)
            with log.open("a") as file:
                print(child.pid, file=file)
            assert len(log.read_text().split()) != 3, "the third run"
    """)
    project.env["TEARDOWN_SENTINEL_VIEW"] = view
    project.conftest("""
        def pytest_runtest_setup():
            log = pathlib.Path(os.environ["SCRATCH"], "log")
            if log.exists() and len(log.read_text().split()) >= 3:
                pytest.skip()
    """)
    answer = answer_of(project, "diagnose", TEST, "--budget=8")
    assert "the third run" in answer["summary"]
    assert not (project.path / "mark").exists()
    assert not any(is_running(int(pid)) for pid in (project.scratch / "log").read_text().split())


@pytest.mark.parametrize("view", ["auto", "copy"])
def test_a_lock_on_a_database_that_an_import_has_opened(project, view):
    project.suite("""
        import sqlite3
        SHARED = sqlite3.connect("shop.db")
        SHARED.execute("CREATE TABLE IF NOT EXISTS items (id)")
        def test_polluter(): SHARED.execute("INSERT INTO items VALUES (1)")
        def test_it(): sqlite3.connect("shop.db", timeout=0).execute("BEGIN IMMEDIATE")
    """)
    project.env["TEARDOWN_SENTINEL_VIEW"] = view
    project.write("one_trial.py", ONE_QUICK_TRIAL)
    result = project.python("one_trial.py", "test_it.py::test_polluter", TEST)
    assert result.out.split() == ["passed", "failed"]


def test_a_folder_in_addopts_adds_no_test_to_a_trial(project):
    project.suite("def test_healthy(): pass\ndef test_broken(): assert False", "tests/test_a.py")
    project.ini("addopts = tests")
    (row,) = answer_of(project, "stress", "tests/test_a.py::test_healthy", "--runs=1")["tests"]
    assert row["runs"] == 1
    assert row["failures"] == 0


def test_a_doctest_can_be_repeated(project):
    project.write(
        "maths.py", 'def double(n):\n    """\n    >>> double(2)\n    4\n    """\n    return 2 * n\n'
    )
    assert project.run("--doctest-modules", "--sentinel-vary=not-repeatable=2").status == 0


def test_a_method_is_repeated_on_a_clean_instance(project):
    project.suite("""
        class TestIt:
            def test_it(self):
                assert not hasattr(self, "seen")
                self.seen = True
    """)
    assert project.run("--sentinel-vary=not-repeatable=2").status == 0


@pytest.mark.slow
def test_a_pool_that_many_tests_drain_is_an_order_with_nobody_to_blame(project):
    project.suite("""
        POOL = list(range(6))
        @pytest.mark.parametrize("number", range(6))
        def test_query(number): POOL.pop()
        def test_it(): assert POOL
    """)
    project.run()
    answer = answer_of(project, "diagnose")
    assert answer["cause"] == "order"
    assert answer["culprit"] is None
    assert f"FAILED {TEST}" in paste(project, answer["command"]).out


def test_a_spent_budget_claims_nothing_about_what_was_not_varied(project):
    project.suite("""
        def test_it():
            if not first_time(): forever()
            assert False
    """)
    answer = answer_of(project, "diagnose", TEST, "--budget=5")
    assert answer["cause"] == "unknown"
    assert "decides" not in answer["summary"]
    assert answer["not_tried"] == ["every cause, since its time ran out"]


def test_a_fixture_that_does_not_work_in_our_temporary_folder(project):
    project.conftest("""
        import tempfile
        @pytest.fixture(autouse=True)
        def database():
            os.stat(os.path.join(tempfile.gettempdir(), "server.socket"))
    """)
    project.suite("def test_it(): pass")
    (project.scratch / "server.socket").touch()  # `run_search` makes that the user's TMPDIR
    result = run_search(project, "stress", TEST, "--runs=1")
    assert result.status == 0
    assert "they now use yours" in result.err


@pytest.mark.slow
def test_trials_whose_tests_cannot_start_are_not_clean(project):
    project.conftest("""
        @pytest.fixture(autouse=True)
        def database():
            if not first_time(): raise ConnectionError
    """)
    project.suite("def test_a(): atexit.register(os._exit, 9)")
    project.run()
    answer = answer_of(project, "bisect")
    assert answer["result"] == "inconclusive"
    assert answer["other_failures"] > 0


@pytest.mark.slow
def test_run_names_the_polluter_and_stress_repeats_it_until_it_is_gone(project):
    project.suite(POLLUTED)
    result = run_search(project, "run")
    assert result.ending == ("test-failure", 1)
    assert blamed(result.finding_of_kind("order-dependence")) == ("test_polluter", "bisected")

    (row,) = answer_of(project, "stress", "--runs=1")["tests"]
    assert row["failures"] == 1
    assert row["earlier_tests"] == 1

    renamed = POLLUTED.replace("test_polluter", "test_renamed")
    project.suite(renamed)
    (row,) = answer_of(project, "stress", "--runs=1")["tests"]
    assert row["failures"] == 1

    mended = renamed.replace('"DIRTY"] =', '"B"] =')
    project.suite(mended.replace("(): pass", "(): os.environ['DIRTY'] = '1'"))
    result = run_search(project, "stress", "--runs=1")
    assert result.status == 1
    assert "another of them breaks it too" in result.said

    project.suite(mended)
    (row,) = answer_of(project, "stress", "--runs=1")["tests"]
    assert row["failures"] == 0
    assert row["runs_in_order"] == 1
    assert row["whole_order"] == 2


@pytest.mark.slow
def test_stress_repeats_the_tests_that_bisect_found_for_a_fault_at_exit(project):
    project.suite("def test_a(): pass\ndef test_b(): atexit.register(os._exit, 9)")
    project.run()
    assert answer_of(project, "bisect")["tests"] == ["test_it.py::test_b"]
    (row,) = answer_of(project, "stress", "--runs=1")["tests"]
    assert row["failures"] == 1
    assert row["repeats_cause"]


def test_bisect_clears_nobody_while_the_failed_runs_files_are_there(project):
    project.write("older.db", "")
    project.suite("""
        def test_a(): open("out.db", "w").close()
        def test_it(): assert not os.path.exists("out.db")
    """)
    project.run()
    answer = answer_of(project, "bisect")
    assert answer["result"] == "inconclusive"
    assert answer["leftovers"] == ["out.db"]


def test_bisect_sees_that_its_own_trials_have_changed_something_outside(project):
    project.suite("""
        MARKER = pathlib.Path(os.environ["SCRATCH"], "marker")
        def test_a(): MARKER.touch()
        def test_it(): assert not MARKER.exists()
    """)
    project.run()
    (project.scratch / "marker").unlink()
    answer = answer_of(project, "bisect")
    assert answer["result"] == "inconclusive"
    assert answer["began_to_fail"]


def test_stress_keeps_the_order_of_a_failure_that_nobody_has_explained(project):
    project.suite(POLLUTED)
    project.run()
    result = run_search(project, "stress", TEST, "--runs=1")
    assert result.status == 1
    assert "it came after the 2 tests that ran before it" in result.said


@pytest.mark.parametrize("as_module", [True, False])
def test_a_command_starts_pytest_as_the_run_did(project, as_module):
    project.suite("def test_it(): assert False", "tests/test_it.py")
    script = [Path(sys.executable).with_name("pytest")]
    program = [sys.executable, "-m", "pytest"] if as_module else script
    project.launch(*program, "-p", "teardown_sentinel").finish()
    (row,) = answer_of(project, "stress", "--runs=1")["tests"]
    assert ("python -m pytest" in row["distinct"][0]["command"]) == as_module
