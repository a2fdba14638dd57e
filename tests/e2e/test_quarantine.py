"""An entry tolerates one known failure until a date. test_quarantine_scope.py has its limits."""

import datetime

import pytest
from checkouts import git
from formats import valid_junit
from harness import RERUNS, XDIST
from in_process import check_command, run_command

FILE = "sentinel-quarantine.toml"
FAILING = """\
def fetch(): raise OSError(f"port {os.getpid()} is busy")
def test_a(): fetch()
"""
ENTRY = """\
[[entry]]
test = "test_it.py::test_a"
signature = "OSError raised in test_it.py::fetch: port # is busy"
owner = "@net"
until = 2999-01-01
reason = "ports clash"
"""


@pytest.fixture
def quarantined(project):
    """Return a project whose test_a fails as its entry says, and whose test_b passes."""
    project.suite(FAILING + "def test_b(): pass")
    project.write(FILE, ENTRY)
    return project


def add_entry(project, *args):
    details = ("--until=2999-01-01", "--reason=ports clash")
    check_command(project.path, "quarantine", "add", *args, *details)


def listed_entries(project):
    return check_command(project.path, "quarantine", "list", "--json").json["entries"]


def test_add_takes_the_failure_and_the_owner(project):
    project.suite(FAILING)
    project.write("CODEOWNERS", "* @all\ntest_*.py @net\n")
    project.run()
    add_entry(project, "test_it.py::test_a")
    assert (project.path / FILE).read_text() == ENTRY


def test_add_and_remove_take_a_path_as_a_shell_completes_it(project):
    project.suite("def test_a(): assert 0", "tests/test_it.py")
    project.run()
    for file in (r"tests\test_it.py", r".\tests\test_it.py", project.path / "tests/test_it.py"):
        add_entry(project, f"{file}::test_a", "--owner=@net")
        assert [entry["test"] for entry in listed_entries(project)] == ["tests/test_it.py::test_a"]
        check_command(project.path, "quarantine", "remove", f"{file}::test_a")
        assert listed_entries(project) == []


@pytest.mark.parametrize("args", [("-x",), XDIST, (*RERUNS, "2")], ids=["-x", "xdist", "reruns"])
def test_a_covered_failure_stops_nothing(quarantined, args):
    result = quarantined.run(*args, "--junitxml=out.xml")
    assert result.ending == ("quarantined", 0)
    assert result.outcomes == {"test_a": "quarantined", "test_b": "passed"}
    assert len(result.report["tests"][0]["attempts"]) == 1
    assert "@net, until 2999-01-01" in result.said
    assert result.failure(quarantined.path / "out.sentinel.xml") is None
    pytests_junit = (quarantined.path / "out.xml").read_text()
    assert "<failure" not in pytests_junit
    assert "is busy" in pytests_junit


@pytest.mark.parametrize(
    ("known", "other"), [("OSError", "KeyError"), ("busy", "closed"), ("fetch", "store")]
)
def test_any_other_failure_is_red(quarantined, known, other):
    quarantined.suite(FAILING.replace(known, other))
    assert quarantined.run().ending == ("test-failure", 1)


def test_a_teardown_error_beside_a_covered_failure_is_red(quarantined):
    quarantined.conftest("""
        @pytest.fixture(autouse=True)
        def broken():
            yield
            raise KeyError
    """)
    assert quarantined.run().outcomes["test_a"] == "failed"


@pytest.mark.parametrize(
    ("days_left", "status", "warning"), [(-2, 1, "EXPIRED"), (3, 0, "which is in")]
)
def test_the_owner_is_named_near_and_after_the_last_day(quarantined, days_left, status, warning):
    last_day = datetime.date.today() + datetime.timedelta(days=days_left)
    quarantined.write(FILE, ENTRY.replace("2999-01-01", str(last_day)))
    result = quarantined.run()
    assert result.status == status
    assert warning in result.said
    assert "@net" in result.said


def test_run_skips_it_in_junit_and_the_history_still_counts_it(quarantined):
    quarantined.suite(FAILING + "def test_b(): assert not first_time()")
    assert quarantined.cli("run").ending == ("quarantined", 0)
    skipped = valid_junit(quarantined.reports / "merged.xml").find("testcase/skipped")
    assert "is busy" in skipped.text

    check_command(quarantined.path, "history", "ingest", "sentinel-reports")
    flaky = check_command(quarantined.path, "history", "flaky", "--json").json
    failures = {test["nodeid"]: test["failures"] for test in flaky["tests"]}
    assert failures["test_it.py::test_a"] == 1


def test_reconcile_forgives_the_failure_but_not_a_crash_beside_it(quarantined):
    quarantined.run("--junitxml=plain.xml", way=())
    assert run_command(quarantined.path, "reconcile", "plain.xml", "--exit-code=1").status == 0
    assert run_command(quarantined.path, "reconcile", "plain.xml", "--exit-code=139").status == 139


def abort_at_exit_in(function):
    return f"""
        def {function}(): os.abort()
        def test_a(): atexit.register({function})
    """


def test_a_crash_at_exit_is_covered_only_in_its_own_place(project):
    project.suite(abort_at_exit_in("close"))
    project.run()
    add_entry(project, "--owner=me")
    (entry,) = listed_entries(project)
    assert entry["signature"] == "crash at exit in test_it.py::close"
    assert project.run().ending == ("quarantined", 0)

    project.suite(abort_at_exit_in("elsewhere"))
    moved = project.run()
    assert moved.report["verdict"] == "teardown-failure"
    assert "--any-stack" in moved.finding["advice"]


def test_any_stack_covers_a_crash_at_exit_that_moves_but_none_in_a_test(project):
    project.suite(abort_at_exit_in("close"))
    project.run()
    add_entry(project, "--owner=me", "--any-stack")
    (entry,) = listed_entries(project)
    assert entry["signature"] == "crash at exit, with any stack"

    project.suite(abort_at_exit_in("elsewhere"))
    assert project.run().ending == ("quarantined", 0)

    project.suite("def test_a(): os.abort()")
    in_a_test = project.run()
    assert in_a_test.report["verdict"] == "aborted"
    assert in_a_test.status != 0


def test_suggest_enters_what_is_flaky_and_list_notices_when_it_is_gone(project):
    project.suite("""
        def test_flaky(): assert not first_time()
        def test_broken(): assert False
    """)
    project.cli("run")
    check_command(project.path, "history", "ingest", "sentinel-reports")
    patch = check_command(project.path, "quarantine", "suggest").out
    git(project, "apply", stdin=patch)
    (entry,) = listed_entries(project)
    assert entry["test"] == "test_it.py::test_flaky"
    assert entry["state"] == "active"
    assert not entry["gone"]

    project.suite("def test_renamed(): pass")
    (entry,) = listed_entries(project)
    assert entry["gone"]


def test_a_file_in_another_folder_finds_its_tests_from_the_rootdir(project):
    project.suite(FAILING)
    project.write("ci/known.toml", ENTRY)
    listing = check_command(project.path, "quarantine", "list", "--file", "ci/known.toml").out
    assert "test_it.py::test_a" in listing
    assert "gone" not in listing


def test_a_misspelt_key_is_a_usage_error(quarantined):
    quarantined.write(FILE, ENTRY.replace("owner", "onwer"))
    result = quarantined.run()
    assert result.status == pytest.ExitCode.USAGE_ERROR
    assert "line 4: there is no key 'onwer'" in result.err
