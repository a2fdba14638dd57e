"""An entry tolerates one known failure until a date, and nothing else."""

import datetime
import json
import sys

import pytest
from formats import valid_junit
from harness import RERUNS, XDIST

from pytest_teardown_sentinel.model.attempt import QuarantineEntry
from pytest_teardown_sentinel.model.errors import InputError
from pytest_teardown_sentinel.quarantine import editing, file
from pytest_teardown_sentinel.readers.codeowners import CodeOwners

FILE = "sentinel-quarantine.toml"
SUITE = "def fetch(): raise OSError(f'port {os.getpid()} is busy')\ndef test_a(): fetch()\n"
ENTRY = """[[entry]]
test = "test_it.py::test_a"
signature = "OSError raised in test_it.py::fetch: port # is busy"
owner = "@net"
until = 2999-01-01
reason = "ports clash"
"""
DETAILS = ("--until=2999-01-01", "--reason=ports clash")


@pytest.fixture
def quarantined(project):
    project.suite(SUITE + "def test_b(): pass")
    project.write(FILE, ENTRY)
    return project


def test_add_takes_the_failure_and_the_owner(project):
    project.suite(SUITE)
    project.write("CODEOWNERS", "* @all\ntest_*.py @net\n")
    project.run()
    assert project.cli("quarantine", "add", "test_it.py::test_a", *DETAILS).status == 0
    assert (project.path / FILE).read_text() == ENTRY


@pytest.mark.parametrize("args", [("-x",), XDIST, (*RERUNS, "2")], ids=["-x", "xdist", "reruns"])
def test_a_covered_failure_stops_nothing(quarantined, args):
    result = quarantined.run(*args, "--junitxml=out.xml")
    assert (result.ending, result.failure(quarantined.path / "out.sentinel.xml")) == (
        ("quarantined", 0),
        None,
    )
    assert result.outcomes == {"test_a": "quarantined", "test_b": "passed"}
    assert len(result.report["tests"][0]["attempts"]) == 1
    own = (quarantined.path / "out.xml").read_text()
    assert ("<failure" in own, "is busy" in own) == (False, True)
    assert "@net, until 2999-01-01" in result.said


@pytest.mark.parametrize(
    ("old", "new"), [("OSError", "KeyError"), ("busy", "closed"), ("fetch", "store")]
)
def test_any_other_failure_is_red(quarantined, old, new):
    quarantined.suite(SUITE.replace(old, new))
    assert quarantined.run().ending == ("test-failure", 1)


def test_a_teardown_error_beside_a_covered_failure_is_red(quarantined):
    quarantined.conftest("@pytest.fixture(autouse=True)\ndef broken(): yield; raise KeyError")
    assert quarantined.run().outcomes["test_a"] == "failed"


@pytest.mark.parametrize(("days", "status", "said"), [(-2, 1, "EXPIRED"), (3, 0, "which is in")])
def test_the_date(quarantined, days, status, said):
    day = datetime.date.today() + datetime.timedelta(days)
    quarantined.write(FILE, ENTRY.replace("2999-01-01", str(day)))
    result = quarantined.run()
    assert (result.status, said in result.said, "@net" in result.said) == (status, True, True)


def test_run_reconcile_and_the_history(quarantined):
    quarantined.suite(SUITE + "def test_b(): assert not first_time()")
    assert quarantined.cli("run").ending == ("quarantined", 0)
    skipped = valid_junit(quarantined.reports / "merged.xml").find("testcase/skipped")
    assert "is busy" in skipped.text
    quarantined.cli("history", "ingest", "sentinel-reports")
    flaky = json.loads(quarantined.cli("history", "flaky", "--json").out)["tests"]
    assert {test["nodeid"]: test["failures"] for test in flaky}["test_it.py::test_a"] == 1
    quarantined.run("--junitxml=plain.xml", way=())
    statuses = [
        quarantined.cli("reconcile", "plain.xml", f"--exit-code={code}").status for code in (1, 139)
    ]
    assert statuses == [0, 139]


def test_a_crash_at_exit(project):
    source = "def close(): os.abort()\ndef test_a(): atexit.register(close)"
    project.suite(source)
    project.run()
    project.cli("quarantine", "add", "--owner=me", *DETAILS)
    assert 'signature = "crash at exit in test_it.py::close"' in (project.path / FILE).read_text()
    assert project.run().ending == ("quarantined", 0)
    project.suite(source.replace("close", "other"))
    assert project.run().report["verdict"] == "teardown-failure"


def test_suggest_enters_what_is_flaky_and_not_what_is_broken(project):
    project.suite("def test_flaky(): assert not first_time()\ndef test_broken(): assert False")
    project.cli("run")
    project.cli("history", "ingest", "sentinel-reports")
    patch = project.cli("quarantine", "suggest").out
    assert project.launch("git", "apply").finish(patch.encode()).status == 0
    project.suite("def test_renamed(): pass")
    (entry,) = json.loads(project.cli("quarantine", "list", "--json").out)["entries"]
    assert (entry["test"], entry["state"], entry["gone"]) == (
        "test_it.py::test_flaky",
        "active",
        True,
    )


def test_a_misspelt_key_is_a_usage_error(quarantined):
    quarantined.write(FILE, ENTRY.replace("owner", "onwer"))
    result = quarantined.run()
    assert (result.status, "line 4: there is no key 'onwer'" in result.err) == (4, True)


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [("[[entry]]", "[[entries]]", 1), ("2999-01-01", '"soon"', 5), ('"@net"', "@net", 4)],
)
def test_an_error_names_its_line(old, new, line):
    with pytest.raises(InputError, match=rf"line {line}\b"):
        file.parse(ENTRY.replace(old, new), FILE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_editing_keeps_comments_and_the_way_it_was_saved(tmp_path, encoding):
    second = "# about b\n" + ENTRY.replace("test_a", "test_b")
    path = tmp_path / FILE
    path.write_bytes(f"# top\n{ENTRY}\n{second}".replace("\n", "\r\n").encode(encoding))
    first, _ = file.load(str(path))
    added = QuarantineEntry(None, "crash at exit", "me", "2999-01-01", 'a "quote"')
    editing.save(str(path), editing.edited(editing.current_text(str(path)), [added], [first]))
    text = path.read_bytes().decode(encoding)
    assert text.replace("\r\n", "|").startswith(f"# top\n\n{second}".replace("\n", "|"))
    assert [entry.reason for entry in file.load(str(path))] == ["ports clash", 'a "quote"']


@pytest.mark.parametrize(
    ("path", "owner"),
    [("a.py", "@all"), ("x/api/t/a.py", "@api"), ("docs/a.py", "@docs"), ("docs/b/a.py", "@all")],
)
def test_codeowners(tmp_path, path, owner):
    (tmp_path / "CODEOWNERS").write_text("# teams\n* @all\napi/ @api # ours\n/docs/* @docs\n")
    assert CodeOwners(tmp_path).of(f"{path}::test") == owner


@pytest.mark.parametrize(
    "body",
    [
        "assert NEW < 1\n    assert NEW < 0",
        "raise RuntimeError('failed') from [TimeoutError(), KeyError()][NEW]",
        "def check(ok): assert ok\n    check(NEW < 1)\n    check(NEW < 0)",
        "assert bool(\n        NEW < 1\n    )\n    assert bool(\n        NEW < 0\n    )",
        "with pytest.raises(KeyError):\n        {1: 1}[NEW]\n"
        "    with pytest.raises(KeyError, match='.'):\n        pass",
        pytest.param(
            "raise ExceptionGroup('all', [OSError(), [OSError(), KeyError()][NEW]])",
            marks=pytest.mark.skipif(sys.version_info < (3, 11), reason="needs groups"),
        ),
    ],
)
def test_a_failure_that_only_reads_the_same_is_not_covered(project, body):
    project.suite(f"NEW = int(os.environ['NEW'])\ndef test_a():\n    {body}\n")
    project.run(env={"NEW": "0"})
    entry = ("test_it.py::test_a", "--owner=x", "--until=2099-01-01", "--reason=y")
    assert project.cli("quarantine", "add", *entry).status == 0
    for new, status in (("0", 0), ("1", 1)):
        assert project.run(env={"NEW": new}).status == status
        project.run("--junitxml=j.xml", way=(), env={"NEW": new})
        assert project.cli("reconcile", "j.xml", "--exit-code=1").status == status


def test_another_example_of_a_doctest_is_not_covered(project):
    project.write("test_it.txt", ">>> import os\n>>> os.getenv('NEW')\n>>> 1\n2\n")
    project.run()
    entry = ("test_it.txt::test_it.txt", "--owner=x", *DETAILS)
    assert project.cli("quarantine", "add", *entry).status == 0
    assert [project.run(env=env).status for env in ({}, {"NEW": "1"})] == [0, 1]


def test_stress_proves_nothing_of_a_test_that_skips(project):
    project.suite("def test_a(): pytest.skip()")
    result = project.cli("stress", "test_it.py::test_a", "--runs=1")
    assert (result.status, "never ran to a result" in result.said) == (1, True)
