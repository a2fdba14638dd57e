"""No secret reaches the report folder, the quarantine file or the history."""

import json

import pytest
from harness import XDIST

from pytest_teardown_sentinel.system import secrets

TOKEN = "kqZrWvTnXbYhLmPcJdFgAsDeRtUiOpQw"
#: Reversed, so that no source line and no traceback holds it.
LOAD = f"os.environ['SHOP_TOKEN'] = {TOKEN[::-1]!r}[::-1]\n"
ENTRY = ("--owner=me", "--until=2999-01-01", "--reason=known")


@pytest.fixture
def fresh_scrubber(monkeypatch):
    monkeypatch.setattr(secrets, "_known", secrets._Known())


@pytest.fixture
def project(project):
    project.env["TMPDIR"] = str(project.scratch)
    return project


def files_holding(project, *pieces):
    files = [*project.reports.rglob("*"), *project.path.glob("sentinel-*.*")]
    assert files
    stored = {file: file.read_bytes() for file in files if file.is_file()}
    return [file.name for file in stored if any(one.encode() in stored[file] for one in pieces)]


@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_a_token_that_a_test_module_loads(project, args):
    project.suite(f"""
        {LOAD}
        @pytest.mark.parametrize("token", [os.environ["SHOP_TOKEN"]])
        def test_a(token): raise PermissionError(f"refused {{token}}")
    """)
    result = project.run(*args)
    assert result.outcomes == {"test_a[***SHOP_TOKEN]": "failed"}
    assert project.cli("quarantine", "add", "test_it.py::test_a", *ENTRY).status == 0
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
    assert "..." in project.run().report["tests"][0]["attempts"][0]["message"]
    assert files_holding(project, TOKEN[:8], TOKEN[-8:]) == []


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
    assert json.loads(project.cli("bisect", "--json").out)["tests"] == ["test_it.py::test_a"]


def test_an_address_reaches_neither_the_history_nor_an_entry(project):
    project.suite("def test_a(): raise ValueError('no user ' + '@'.join(['ada', 'example.org']))")
    project.run()
    project.cli("history", "ingest", "sentinel-reports")
    project.cli("quarantine", "add", "test_it.py::test_a", *ENTRY)
    kept = ("sentinel-history.db", "sentinel-quarantine.toml")
    assert set(kept).isdisjoint(files_holding(project, "ada@example.org"))
    assert project.run().ending == ("quarantined", 0)


def test_a_password_in_a_junit_file(project):
    failure = '<failure message="OSError: no postgres://app:Sup3rS3cret@db/shop"/>'
    project.write("a.xml", f'<testsuite><testcase name="a">{failure}</testcase></testsuite>')
    project.cli("history", "ingest", "a.xml")
    project.cli("reconcile", "a.xml", "--exit-code=1", "-o", "sentinel-merged.xml")
    assert files_holding(project, "postgres://app:***@db") == [
        file.name for file in project.path.glob("sentinel-*.*")
    ]
    assert files_holding(project, "Sup3rS3cret") == []


@pytest.mark.usefixtures("fresh_scrubber")
@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMIK7MDENG+bPxRfiCYEXAMPLEKEY0", True),
        ("AWS_SECRET_ACCESS_KEY", "/Jalr/UtnFEMIK7MDENG+bPxRfiCYEXAMPLEKEY0", True),
        ("DEPLOY_TOKEN_2", TOKEN, True),
        ("SSH_KEY", "/home/ada/missing.pem", False),
        ("SSH_KEY", "/usr/local/missing", False),
        ("TOKEN_URL", "https://login.invalid/", False),
        ("REGION", "eu-central-1", False),
    ],
)
def test_which_variables_hold_a_secret(name, value, is_secret):
    secrets.learn_variable(name, value)
    assert secrets.scrub(f"got {value}.") == ("got ***." if is_secret else f"got {value}.")


@pytest.mark.usefixtures("fresh_scrubber")
def test_a_key_of_several_lines_in_a_traceback():
    secrets.learn_variable("SIGNING_KEY", f"-----BEGIN KEY-----\n{TOKEN}\nPemB2222Ab\n")
    assert secrets.scrub(f"E   - {TOKEN}\nE   - PemB2222Ab") == "E   - ***\nE   - ***"


@pytest.mark.usefixtures("fresh_scrubber")
def test_a_secret_that_is_escaped_or_nearly_whole():
    secrets.learn_variable("DB_PASSWORD", 'Odd7P\xe4ss"99')
    secrets.learn_variable("SHOP_TOKEN", TOKEN)
    assert secrets.scrub_id('test_a[Odd7P\\xe4ss"99]') == "test_a[***DB_PASSWORD]"
    assert secrets.scrub(json.dumps(['Odd7P\xe4ss"99', TOKEN[:-1]])) == '["***", "***"]'
