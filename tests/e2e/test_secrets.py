"""No secret reaches the report folder, the quarantine file or the history."""

import json

import pytest
from harness import XDIST
from searches import run_search

TOKEN = "kqZrWvTnXbYhLmPcJdFgAsDeRtUiOpQw"
#: Sets the variable. The token is written backwards, so that no source line or traceback holds it.
LOAD = f"os.environ['SHOP_TOKEN'] = {TOKEN[::-1]!r}[::-1]\n"
ENTRY_DETAILS = ("--owner=me", "--until=2999-01-01", "--reason=known")


@pytest.fixture
def project(project):
    """Keep the temporary files of a run where a test can look at them."""
    project.env["TMPDIR"] = str(project.scratch)
    return project


def files_holding(project, text):
    """Return the names of the files that we wrote and that hold this text."""
    paths = [*project.reports.rglob("*"), *project.path.glob("sentinel-*.*")]
    files = [path for path in paths if path.is_file()]
    assert files, "nothing was written"
    return sorted(file.name for file in files if text.encode() in file.read_bytes())


@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_a_token_that_a_test_module_loads(project, args):
    project.suite(f"""
        {LOAD}
        @pytest.mark.parametrize("token", [os.environ["SHOP_TOKEN"]])
        def test_a(token): raise PermissionError(f"refused {{token}}")
    """)
    result = project.run(*args)
    assert result.outcomes == {"test_a[***SHOP_TOKEN]": "failed"}
    assert project.cli("quarantine", "add", "test_it.py::test_a", *ENTRY_DETAILS).status == 0
    assert files_holding(project, TOKEN) == []
    assert project.run(*args).ending == ("quarantined", 0)


def test_a_token_that_has_left_the_environment_when_the_test_fails(project):
    project.suite(f"""
        from unittest import mock
        def test_a():
            with mock.patch.dict(os.environ):
                {LOAD}
                raise PermissionError(os.environ["SHOP_TOKEN"])
    """)
    assert project.run().status == 1
    assert files_holding(project, TOKEN) == []


def test_a_token_that_pytest_shortens(project):
    project.conftest(LOAD)
    project.suite("def test_a(): assert os.environ['SHOP_TOKEN'] == 'x' * 60")
    (test,) = project.run().report["tests"]
    assert "..." in test["attempts"][0]["message"]
    assert files_holding(project, TOKEN[:8]) == []
    assert files_holding(project, TOKEN[-8:]) == []


def test_a_token_that_a_test_prints_before_it_crashes(project):
    project.suite(f"""
        def test_a():
            {LOAD}
            print("using", os.environ["SHOP_TOKEN"], flush=True)
            segfault()
    """)
    assert "using ***" in project.run().finding["detail"]
    assert files_holding(project, TOKEN) == []
    assert list(project.scratch.rglob("*.secrets")) == []


def test_a_token_in_the_command_line_of_a_child_that_stays(project):
    project.conftest(LOAD)
    project.suite("""
        def test_a():
            command = ["sh", "-c", "sleep 987; true", os.environ["SHOP_TOKEN"]]
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    """)
    assert project.run("--sentinel-reap").findings[0]["kind"] == "process-leak"
    assert files_holding(project, TOKEN) == []


def test_a_variables_value_in_an_ordinary_option(project):
    project.conftest("def pytest_addoption(parser): parser.addoption('--login')")
    project.suite("def test_a(pytestconfig): assert len(pytestconfig.option.login) < 9")
    project.run(f"--login={TOKEN}", env={"SHOP_TOKEN": TOKEN})
    assert files_holding(project, TOKEN) == []

    # Its trials fail as the run did only if they are given the real value.
    answer = json.loads(run_search(project, "bisect", "--json").out)
    assert answer["tests"] == ["test_it.py::test_a"]


def test_an_address_reaches_neither_the_history_nor_an_entry(project):
    project.suite("def test_a(): raise ValueError('no user ' + '@'.join(['ada', 'example.org']))")
    project.run()
    assert project.cli("history", "ingest", "sentinel-reports").status == 0
    assert project.cli("quarantine", "add", "test_it.py::test_a", *ENTRY_DETAILS).status == 0
    with_the_address = files_holding(project, "ada@example.org")
    assert "sentinel-history.db" not in with_the_address
    assert "sentinel-quarantine.toml" not in with_the_address
    assert project.run().ending == ("quarantined", 0)


def test_a_password_in_a_junit_file(project):
    failure = '<failure message="OSError: no postgres://app:Sup3rS3cret@db/shop"/>'
    project.write("a.xml", f'<testsuite><testcase name="a">{failure}</testcase></testsuite>')
    project.cli("history", "ingest", "a.xml")
    project.cli("reconcile", "a.xml", "--exit-code=1", "-o", "sentinel-merged.xml")
    with_the_mask = files_holding(project, "postgres://app:***@db")
    assert with_the_mask == ["sentinel-history.db", "sentinel-merged.xml"]
    assert files_holding(project, "Sup3rS3cret") == []
