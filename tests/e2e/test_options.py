"""How the plugin reads its options, from the command line and from configuration files."""

import re
import shlex

import pytest
from harness import NO_NATIVE_STACKS, ON, ONE_WORKER, WAYS, paste

from pytest_teardown_sentinel.model.spaced_values import VALUED_FLAGS, joined, joined_line

#: Loads the plugin as pytest does once it is installed, without switching it on.
IDLE = ("-p", "pytest_teardown_sentinel.plugin")
needs_argument_files = pytest.mark.skipif(pytest.version_tuple < (8, 2), reason="it reads no @FILE")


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


# A value after a space, which pytest may take for the path of a test


@pytest.fixture
def configured(project):
    """Return a project whose one test passes only under its own pytest.ini."""
    project.ini("markers = ours")
    project.suite("def test_a(pytestconfig): assert 'ours' in pytestconfig.getini('markers')")
    return project


def assert_refused(result, form):
    assert result.status == 4
    assert f"ERROR: write {form}, with the equals sign." in result.err
    assert "test session starts" not in result.out


def test_every_option_that_takes_a_value_is_known_as_such(project):
    with_value = re.findall(r"(?m)^  (--sentinel-[\w-]+)=", project.run("--help").out)
    assert set(with_value) == VALUED_FLAGS


@pytest.mark.parametrize(
    ("typed", "safe"),
    [
        ("--sentinel-dir a --sentinel-vary b=c d", "--sentinel-dir=a --sentinel-vary=b=c d"),
        ("--sentinel-name 'a b'", "'--sentinel-name=a b'"),
        ("--sentinel-name ''", "--sentinel-name="),
        ("--sentinel-reap tests", None),
        ("--sentinel-port tests", None),  # another plugin's
        ("--sentinel-dir -x", None),
        ("--sentinel-dir @file", None),
        ("--sentinel-dir", None),
        ("-- --sentinel-dir a", None),
        ('-k  "a or b"', None),
    ],
)
def test_only_our_own_values_are_joined(typed, safe):
    assert joined_line(typed) == (safe or typed)
    assert joined(shlex.split(typed)) == shlex.split(safe or typed)


def test_a_path_that_costs_the_configuration_is_refused_with_a_form_that_works(configured):
    (configured.scratch / "my reports").mkdir()
    result = configured.run("--sentinel-dir", configured.scratch / "my reports")
    form = f"--sentinel-dir='{configured.scratch}/my reports'"
    assert_refused(result, form)
    assert f"with the configuration in {configured.path}/pytest.ini" in result.err
    assert paste(configured, f"pytest -p teardown_sentinel {form}").status == 0


def test_it_is_refused_when_the_lost_file_would_have_switched_us_on(configured):
    configured.ini("addopts = -p teardown_sentinel")
    result = configured.run("--sentinel-history", "../project-scratch/kit.py", way=IDLE)
    assert_refused(result, "--sentinel-history=../project-scratch/kit.py")


def test_it_is_refused_in_the_environment(configured):
    result = configured.run(env={"PYTEST_ADDOPTS": "--sentinel-dir .."})
    assert_refused(result, "--sentinel-dir=..")


@needs_argument_files
def test_it_is_refused_in_a_file_of_arguments(configured):
    configured.write("arguments", "--sentinel-dir\n..\n")
    assert_refused(configured.run("@arguments"), "--sentinel-dir=..")


def test_it_is_refused_under_run(configured):
    assert_refused(configured.cli("run", "--", "--sentinel-dir", ".."), "--sentinel-dir=..")


def test_it_is_refused_if_only_the_ini_file_is_lost(configured):
    assert_refused(configured.run("--rootdir=.", "--sentinel-dir", ".."), "--sentinel-dir=..")


def test_a_name_that_happens_to_be_a_folder_with_an_ini_file_is_refused(configured):
    configured.write("nightly/pytest.ini", "[pytest]\n")
    assert_refused(configured.run("--sentinel-name", "nightly"), "--sentinel-name=nightly")


@pytest.mark.parametrize(
    "args",
    [
        "--sentinel-name nightly",
        "-c pytest.ini --sentinel-dir ../project-scratch",
        "test_it.py --sentinel-dir ../project-scratch",  # pytest then tries each path in turn
    ],
)
def test_a_path_that_changes_nothing_needs_no_equals_sign(configured, args):
    (configured.path / "nightly").mkdir()
    result = configured.run(*args.split())
    assert (result.status, result.err) == (0, "")


def test_addopts_needs_no_equals_sign(configured):
    configured.ini("markers = ours", "addopts = --sentinel-dir ../project-scratch")
    result = configured.run()
    assert (result.status, result.err) == (0, "")


def test_a_host_that_passes_the_plugin_itself_needs_no_equals_sign(configured):
    host = (
        "import sys, pytest, pytest_teardown_sentinel.plugin as ours; "
        "sys.exit(pytest.main(['--sentinel-dir', '..'], plugins=[ours]))"
    )
    assert configured.python("-c", host).status == 0


@pytest.mark.parametrize(
    ("way", "addopts"),
    [
        ((*WAYS["spawn"], "--sentinel-dir", "../new"), ""),
        ((*ON, *ONE_WORKER, "--sentinel-dir", "../new"), ""),
        ((*ON, *ONE_WORKER), "--sentinel-dir ../new"),
    ],
    ids=["started-afresh", "worker", "worker-by-environment"],
)
def test_the_folder_that_we_create_misleads_no_later_process(configured, way, addopts):
    configured.reports = configured.path.parent / "new"
    result = configured.run(way=way, env={"PYTEST_ADDOPTS": addopts})
    assert result.ending == ("passed", 0)


@needs_argument_files
def test_the_folder_that_a_file_of_arguments_names_misleads_no_worker(configured):
    configured.write("arguments", "--sentinel-dir\n../new\n")
    configured.reports = configured.path.parent / "new"
    assert configured.run(*ONE_WORKER, "@arguments").ending == ("passed", 0)


@pytest.mark.parametrize(
    ("args", "addopts"),
    [(["--sentinel-dir", "../new"], ""), ([], "--sentinel-dir ../new")],
    ids=["argument", "environment"],
)
def test_the_folder_that_we_create_misleads_no_retry(configured, args, addopts):
    configured.suite("def test_b(): assert not first_time()", "test_flaky.py")
    configured.reports = configured.path.parent / "new"
    result = configured.cli("run", "--", *args, env={"PYTEST_ADDOPTS": addopts})
    assert result.status == 0
    assert result.outcomes == {"test_a": "passed", "test_b": "flaky"}
