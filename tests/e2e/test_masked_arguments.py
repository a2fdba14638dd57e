"""A password on the command line reaches retries and trials, and no file that CI uploads."""

import json

import pytest

PASSWORD = "r7Hq2mXc9PzL"


def test_no_file_holds_a_password_and_retries_get_it(project):
    project.conftest("""
        def pytest_addoption(parser):
            parser.addoption("--password")
        def pytest_generate_tests(metafunc):
            metafunc.parametrize("given", [metafunc.config.option.password])
    """)
    project.suite(f"""
        def test_login(given):
            assert len(given) == {len(PASSWORD)}
            if first_time():
                subprocess.Popen(["sh", "-c", "sleep 987", "--token", "t0ken" * 3])
                raise OSError(f"refused {{given}} and {{os.environ['DB_SECRET']}}")
    """)
    args = ("--password", PASSWORD, "--sentinel-reap")
    result = project.cli("run", "--", *args, env={"DB_SECRET": "from-the-3nv"})
    assert result.ending == ("flaky", 0)

    files = [path for path in project.reports.rglob("*") if path.is_file()]
    stored = "".join(path.read_text(errors="replace") for path in files)
    assert "refused *** and ***" in stored
    assert "sleep 987" in stored
    assert PASSWORD not in stored
    assert "t0ken" not in stored
    assert "from-the-3nv" not in stored


@pytest.mark.slow
def test_a_downloaded_report_asks_for_its_masked_argument(project, tmp_path):
    project.conftest("def pytest_addoption(parser): parser.addoption('--password')")
    project.suite(f"""
        def test_a(pytestconfig):
            backwards = pytestconfig.option.password[::-1]  # the source must not hold it either
            if backwards == {PASSWORD[::-1]!r}:
                atexit.register(os._exit, 9)
    """)
    project.run(f"--password={PASSWORD}")
    another_machine = {"TMPDIR": str(tmp_path)}  # the real arguments are kept in the old one

    refused = project.cli("bisect", env=another_machine)
    assert refused.status == 2
    assert "-- '--password=***'" in refused.err

    result = project.cli("bisect", "--json", "--", f"--password={PASSWORD}", env=another_machine)
    assert json.loads(result.out)["tests"] == ["test_it.py::test_a"]
    assert PASSWORD not in json.dumps(result.report)
