"""Several invocations in one job, and what the uploaded folder may hold."""

import json
import os
from xml.etree import ElementTree

import pytest

from pytest_teardown_sentinel.folder.listing import KEPT_RUNS
from pytest_teardown_sentinel.system import secrets

JOB = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "7"}
PASSWORD = "r7Hq2mXc9PzL"


@pytest.fixture
def two_suites(project):
    project.suite(
        "def test_arm(): crash_after_python()\ndef test_flaky(): assert not first_time()",
        "unit/test_unit.py",
    )
    project.suite("def test_smoke(): pass", "smoke/test_smoke.py")


@pytest.mark.usefixtures("two_suites")
@pytest.mark.parametrize("env", [JOB, {"TOX_ENV_NAME": "py"}], ids=["ci", "tox"])
def test_the_top_of_the_folder_shows_each_with_the_worst_first(project, env):
    project.run("unit", env=env)
    result = project.cli("run", "--", "smoke", env=env)
    assert result.ending == ("passed", 0)
    assert [one["verdict"] for one in result.report["invocations"]] == ["test-failure", "passed"]
    for name in ("summary.md", "report.html"):
        text = (project.reports / name).read_text()
        assert text.index("pytest unit") < text.index("SIGSEGV") < text.index("pytest smoke")
    sidecar, merged = (
        ElementTree.parse(project.reports / n) for n in ("sentinel.xml", "merged.xml")
    )
    assert [len(case) for case in sidecar.iter("testcase")] == [1, 0]
    assert [suite.get("tests") for suite in merged.iter("testsuite")] == ["2", "1"]


@pytest.mark.usefixtures("two_suites")
@pytest.mark.parametrize("paths", [["unit"], []], ids=["same paths", "none"])
def test_lf_finds_its_first_attempt_among_many(project, paths):
    project.run("unit")
    smoke = project.reports / "runs" / project.run("smoke").report["run_id"]
    for number in range(KEPT_RUNS):
        copy = smoke.with_name(f"{smoke.name[:-6]}{number:06}")
        copy.mkdir()
        os.link(smoke / "run.json", copy / "run.json")
    project.run("smoke")
    assert project.run(*paths, "--lf").ending == ("teardown-failure", 70)


@pytest.mark.usefixtures("two_suites")
def test_what_git_ignores_is_not_the_source(project):
    project.write(".gitignore", "generated.py\n")
    project.launch("git", "init", "-q").finish()
    project.run("unit")
    project.write("generated.py", "")
    assert project.run("unit", "--lf").ending == ("teardown-failure", 70)


def test_lf_after_a_run_that_was_killed_outright(project):
    project.suite("""
        def test_flaky(): assert not first_time()
        def test_kill(): first_time("kill") or os.killpg(0, signal.SIGKILL)
        def test_bad(): assert False
    """)
    project.run("-k", "flaky or kill")
    project.run()
    assert project.run("--lf").status != 0


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("--db-url=pg://app:p@ss/w0rd@db/x", "--db-url=pg://app:***@db/x"),
        ("--password hunter2 --region eu", "--password *** --region eu"),
        ("--api-token=abc -k token", "--api-token=*** -k token"),
        ("-o db_password=abc --env=AWS_SECRET=x", "-o db_password=*** --env=AWS_SECRET=***"),
        ("--url=https://h/?a=1&access_token=abc&b=2", "--url=https://h/?a=1&access_token=***&b=2"),
        ("mysql -uroot -phunter2", "mysql -uroot -p***"),
        ("--no-auth tests --token-file=a --max-tokens=5 -p no:x --bypass 1", None),
    ],
)
def test_what_is_masked_in_a_command_line(line, masked):
    assert " ".join(secrets.masked_args(line.split())) == (masked or line)


def test_no_file_holds_a_password_and_retries_get_it(project):
    project.conftest("""
        def pytest_addoption(parser): parser.addoption("--password")
        def pytest_generate_tests(metafunc):
            metafunc.parametrize("given", [metafunc.config.option.password])
    """)
    project.suite("""
        def test_login(given):
            assert len(given) == 12
            if first_time():
                subprocess.Popen(["sh", "-c", "sleep 987", "--token", "t0ken" * 3])
                raise OSError(f"refused {given} and {os.environ['DB_SECRET']}")
    """)
    args = ("--password", PASSWORD, "--sentinel-reap")
    result = project.cli("run", "--", *args, env={"DB_SECRET": "from-the-3nv"})
    assert result.ending == ("flaky", 0)
    stored = b"".join(path.read_bytes() for path in project.reports.rglob("*") if path.is_file())
    assert [b"refused *** and ***" in stored, b"sleep 987" in stored] == [True, True]
    assert [word for word in (PASSWORD, "t0ken", "from-the-3nv") if word.encode() in stored] == []


def test_a_downloaded_report_asks_for_its_masked_argument(project, tmp_path):
    project.conftest("def pytest_addoption(parser): parser.addoption('--password')")
    project.suite(f"""
        def test_a(pytestconfig):
            given = pytestconfig.option.password
            if given[::-1] == {PASSWORD[::-1]!r}: atexit.register(os._exit, 9)
    """)
    project.run(f"--password={PASSWORD}")
    elsewhere = {"TMPDIR": str(tmp_path)}
    refused = project.cli("bisect", env=elsewhere)
    assert (refused.status, "-- '--password=***'" in refused.err) == (2, True)
    result = project.cli("bisect", "--json", "--", f"--password={PASSWORD}", env=elsewhere)
    assert json.loads(result.out)["tests"] == ["test_it.py::test_a"]
    assert PASSWORD not in json.dumps(result.report)
