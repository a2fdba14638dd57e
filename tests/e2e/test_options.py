"""How the plugin reads its options, from the command line and from configuration files."""

import pytest
from harness import NO_NATIVE_STACKS


@pytest.fixture(autouse=True)
def one_test(project):
    project.suite("def test_a(): pass")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--sentinel-exit-code", "256"),
        ("--sentinel-exit-code", "x"),
        ("--sentinel-exit-timeout", "-1"),
        ("--sentinel-teardown-timeout", "nan"),
        ("--sentinel-supervise", "on"),
        ("--sentinel-dir", ""),
    ],
)
def test_a_wrong_value_is_a_usage_error(project, option, value):
    result = project.run(f"{option}={value}")
    assert result.status == 4
    assert f"{option}: expected" in result.err
    assert "Traceback" not in result.err


def test_a_wrong_value_of_an_ini_key_is_a_usage_error(project):
    result = project.run("-o", "sentinel_exit_code=soon")
    assert result.status == 4
    assert "sentinel_exit_code: expected" in result.err


def test_a_wrong_regex_for_harmless_leaks_is_a_usage_error(project):
    result = project.run("--sentinel-harmless=(")
    assert result.status == 4
    assert "not a valid regex" in result.err


def test_an_ini_key_is_the_default_of_its_option(project):
    project.ini("sentinel_dir = out", "sentinel_supervise = off")
    project.reports = project.path / "out"
    assert not project.run().report["supervised"]
    assert project.run("--sentinel-supervise=auto").report["supervised"]


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="it has no [tool.pytest]")
def test_a_number_in_pyproject_toml_needs_no_quotes(project):
    (project.path / "pytest.ini").unlink()
    project.write("pyproject.toml", "[tool.pytest]\nsentinel_exit_code = 9\n")
    project.suite("def test_a(): atexit.register(os.abort)")
    assert project.run(NO_NATIVE_STACKS).ending == ("teardown-failure", 9)


def test_a_folder_that_pytest_takes_for_a_test_path_is_pointed_out(project):
    result = project.run("--sentinel-dir", project.scratch)
    assert "write --sentinel-dir=" in result.err


def test_a_folder_inside_the_project_needs_no_equals_sign(project):
    result = project.run("--sentinel-dir", "sentinel-reports")
    assert result.err == ""
