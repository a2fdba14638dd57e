"""What a story says of a test, and which stories lead the page."""

import re
import subprocess

import pytest
from history_records import START, report

pytest_plugins = ["history_fixtures"]


def fix_first(history):
    """Return the names in the page's first table."""
    history.text("html", "-o", "page.html")
    page = (history.folder / "page.html").read_text()
    table = page.partition("<h2>Fix first</h2>")[2].partition("</section>")[0]
    return re.findall(r">([^<]*)</a>", table)


def test_what_no_longer_runs_is_not_to_be_fixed(history):
    runs = []
    for commit in range(16):
        deleted = {"failed": "a"} if commit < 10 else {"skipped": "a"}
        runs.append(report(commit, job="unit", **deleted))
        runs.append(report(commit, job="live", failed="c" if commit in (11, 14) else ""))
        if commit < 9:
            runs.append(report(commit, job="retired", failed="b"))
    history.add(*runs)
    assert fix_first(history) == ["t.py::c"]
    gone = {test["nodeid"] for test in history.flaky_tests() if test["gone"]}
    assert gone == {"t.py::a", "t.py::b"}


def test_a_nightly_job_is_not_retired_between_its_runs(history):
    history.add(*[report(commit, job="unit") for commit in range(28)])
    history.add(*[report(commit, job="nightly", failed="a") for commit in (0, 10, 20)])
    assert fix_first(history) == ["t.py::a"]


def test_a_branch_with_a_bug_of_its_own_costs_the_team_nothing(history):
    history.add(*[report(commit, failed="a" if commit in (1, 3) else "") for commit in range(6)])
    history.add(*[report(commit, failed="ab", branch="left") for commit in range(6, 20)])
    assert fix_first(history) == ["t.py::a"]
    assert history.ask("show", "t.py::a")["tests"][0]["failed_builds"] == 2


def test_a_breakage_began_with_its_own_first_failure(history):
    history.add(report(0), report(1, failed="a", exception="KeyError", branch="mine"))
    history.add(*[report(commit) for commit in range(2, 6)])
    history.add(*[report(commit, failed="a", exception="OSError") for commit in range(6, 9)])
    (story,) = history.ask("show", "t.py::a")["tests"]
    assert story["began"]["commit"] == "c6"


def test_a_commit_that_has_passed_is_not_blamed_for_its_later_failures(history):
    history.add(*[report(commit) for commit in range(8)])
    history.add(*[report(7, failed="a") for _ in range(4)])
    (test,) = history.flaky_tests()
    assert test["status"] == "broken"
    assert test["since_commit"] is None


def test_a_story_says_what_it_leaves_out(history):
    history.add(*[report(commit, failed="a", exception=f"E{'x' * commit}") for commit in range(13)])
    story = history.text("show", "t.py::a")
    assert "and 3 more in other ways" in story
    assert "3 earlier ones" in story


def add_junit(history, classname, name):
    case = f'<testcase classname="{classname}" name="{name}" time="7"><failure/></testcase>'
    path = history.write(f"<testsuite>{case}</testsuite>")
    history.ask("ingest", path, "--commit=c1", "--time", START)


@pytest.fixture
def checkout(history):
    """Return a history whose folder is a repository with two projects."""
    for name in ("tests/cart/checks.py", "api/tests/test_login.py"):
        (history.folder / name).parent.mkdir(parents=True)
        (history.folder / name).touch()
    (history.folder / "CODEOWNERS").write_text("* @all\n/tests/cart/ @cart\n/api/ @api\n")
    subprocess.run(["git", "init", "-q"], cwd=history.folder, check=True)
    subprocess.run(["git", "add", "tests", "api"], cwd=history.folder, check=True)
    return history


@pytest.mark.parametrize(
    ("classname", "name", "owner", "command"),
    [
        ("tests.cart.checks.sums", "test_a", "@cart", "{} tests/cart/checks.py::sums::test_a"),
        ("tests.test_login", "test_a", "@api", "cd api && {} tests/test_login.py::test_a"),
        ("far.test_b.TestB", "test_a[1.5]", "@all", "{} 'far/test_b.py::TestB::test_a[1.5]'"),
        ("", "tests.cart.checks", "@cart", "pytest --collect-only tests/cart/checks.py"),
        ("com.shop.CartTest", "testTotal", None, None),
    ],
)
def test_a_test_from_a_plain_junit_file(checkout, classname, name, owner, command):
    add_junit(checkout, classname, name)
    (story,) = checkout.ask("show", f"{classname}.{name}".lstrip("."))["tests"]
    assert story["owner"] == owner
    assert story["seconds_lost"] == 7
    assert story["command"] == (command and command.format("teardown-sentinel diagnose"))


@pytest.mark.parametrize(
    "name",
    ["api/tests/test_login.py::test_a[1]", "tests.test_login::test_a[1]", "test_login.py::test_a"],
)
def test_a_test_is_found_by_any_of_its_names(checkout, name):
    add_junit(checkout, "tests.test_login", "test_a[1]")
    (story,) = checkout.ask("show", name)["tests"]
    assert story["nodeid"] == "tests/test_login.py::test_a[1]"


def test_a_test_that_never_failed_is_told_from_a_typo(history):
    history.add(report(0, failed="a"))
    assert "never failed" in history.text("show", "t.py::b")
    typo = history.run("show", "t.py::bb")
    assert typo.status == 2
    assert "Did you mean t.py::b?" in typo.err


def test_an_empty_history_says_what_to_do(history):
    history.add(report(0))
    history.ask("prune", "--keep-days=0")
    history.text("html", "-o", "page.html")
    assert "history ingest" in (history.folder / "page.html").read_text()
    assert "history ingest" in history.text("flaky")


def test_an_error_on_import_is_fixed_like_any_other_and_deletes_no_test(history):
    broken = {"tests": [{"nodeid": "t.py", "outcome": "failed"}], "verdict": "test-failure"}
    history.add(*[report(commit, failed="a" * (commit % 2)) for commit in range(4)])
    history.add(*[report(commit) | broken for commit in (4, 5, 6)])
    assert fix_first(history) == ["t.py", "t.py::a"]
    history.add(report(7))
    assert fix_first(history) == ["t.py::a"]
    assert history.ask("show", "t.py")["tests"][0]["status"] == "fixed"


def test_a_suite_that_the_trunk_never_ran_is_retired_too(history):
    history.add(*[report(0, job="laptop", branch="mine", failed=failed) for failed in ("a", "")])
    assert fix_first(history) == ["t.py::a"]
    history.add(*[report(commit) for commit in range(1, 7)])
    assert fix_first(history) == []
