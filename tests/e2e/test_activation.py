"""When the plugin switches on, and when it supervises."""

import os
import shutil
import sys

import pytest
from harness import ON, WAYS

AUTOLOAD = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}


@pytest.fixture(autouse=True)
def one_test(project):
    project.suite("def test_a(): pass")


def test_installed_but_not_named(project):
    project.conftest("""
        def pytest_unconfigure():
            print(sorted(name.partition(".")[2] for name in sys.modules if "sentinel." in name))
    """)
    result = project.run(way=(), env=AUTOLOAD)
    assert result.status == 0
    assert not project.reports.exists()
    assert "probe" not in result.out
    assert "'plugin.options'" in result.out


@pytest.mark.parametrize("how", ["addopts", "PYTEST_ADDOPTS", "PYTEST_PLUGINS", "joined"])
def test_ways_to_name_it(project, how):
    project.ini("addopts = -p teardown_sentinel" if how == "addopts" else "")
    variables = {"PYTEST_ADDOPTS": "-p teardown_sentinel", "PYTEST_PLUGINS": "teardown_sentinel"}
    env = AUTOLOAD | ({how: variables[how]} if how in variables else {})
    result = project.run(way=["-pteardown_sentinel"] * (how == "joined"), env=env)
    assert result.ending == ("passed", 0)
    assert result.report["supervised"]


def test_the_last_mention_wins(project):
    project.ini("addopts = -p teardown_sentinel")
    assert project.run(way=("-p", "no:teardown_sentinel")).status == 0
    assert not project.reports.exists()


def test_pytest_plugins_says_why_it_does_nothing(project):
    project.conftest("pytest_plugins = ['teardown_sentinel']")
    assert "Add -p teardown_sentinel" in project.run(way=(), env=AUTOLOAD).err


def test_an_option_alone_says_why_it_does_nothing(project):
    result = project.run("--sentinel-dir=out", way=(), env=AUTOLOAD)
    assert "--sentinel-dir does not switch it on" in result.err


@pytest.mark.parametrize("mode", ["--help", "--co", "--markers", "--fixtures", "--setup-plan"])
def test_modes_that_run_no_test_write_nothing(project, mode):
    assert project.run(mode).status == 0
    assert not project.reports.exists()


@pytest.mark.parametrize(
    "option",
    [
        "exit-code=256",
        "exit-code=x",
        "exit-timeout=-1",
        "teardown-timeout=nan",
        "supervise=on",
        "dir=",
    ],
)
def test_a_wrong_value_is_a_usage_error(project, option):
    result = project.run(f"--sentinel-{option}")
    assert result.status == 4
    assert f"--sentinel-{option.partition('=')[0]}: expected" in result.err
    assert "Traceback" not in result.err


def test_ini_twins(project):
    project.ini("sentinel_dir = out", "sentinel_supervise = off")
    project.reports = project.path / "out"
    assert not project.run().report["supervised"]
    assert project.run("--sentinel-supervise=auto").report["supervised"]
    result = project.run("-o", "sentinel_exit_code=soon")
    assert (result.status, "sentinel_exit_code: expected" in result.err) == (4, True)


def test_a_run_that_is_slow_to_start_gets_a_fresh_supervisor(project):
    project.conftest("""
        def supervisor(): return pathlib.Path(f"/proc/{os.getppid()}/cmdline").read_text()
        while "as_parent" not in supervisor(): time.sleep(0.05)
        atexit.register(segfault)
    """)
    result = project.run()
    assert (result.report["verdict"], len(result.findings)) == ("teardown-failure", 1)


@pytest.mark.parametrize(("way", "starts"), [("fork", 1), ("spawn", 2)])
def test_which_way_in_is_taken(project, way, starts):
    (project.scratch / "sitecustomize.py").write_text("import os; os.write(2, b'start ')")
    assert project.run(way=WAYS[way]).err.count("start") == starts


def test_the_console_script_is_supervised(project):
    script = shutil.which("pytest", path=os.path.dirname(sys.executable))
    assert project.launch(script, *ON).finish().report["supervised"]


def test_pytest_main_gets_the_verdicts_status(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine(): yield; raise OSError
        @pytest.mark.xfail
        def test_a(engine): pass
    """)
    result = project.python("-c", f"import pytest; raise SystemExit(pytest.main({list(ON)}))")
    assert result.ending == ("teardown-failure", 70)


def test_nested_runs_are_inert_unless_they_name_us(project):
    project.write("inner/pytest.ini", "[pytest]")
    project.write("inner/check.py", "def test_inner(): assert False")
    project.suite("""
        @pytest.mark.parametrize("named", [False, True])
        @pytest.mark.parametrize("main", [pytest.main, lambda a: subprocess.call([sys.executable, "-m", "pytest", *a])])
        def test_outer(main, named, tmp_path):
            args = ["inner/check.py", f"--sentinel-dir={tmp_path}"]
            assert main(args + ["-p", "teardown_sentinel"] * named) == 1
            assert (tmp_path / "report.json").exists() == named
    """)  # noqa: E501
    result = project.run(way=(), env={"PYTEST_ADDOPTS": "-p teardown_sentinel"})
    assert result.ending == ("passed", 0)
    assert result.report["counts"]["passed"] == 4


def test_pdb_as_the_launcher_is_unsupervised(project):
    running = project.launch(sys.executable, "-m", "pdb", "-c", "c", "-c", "q", "-m", "pytest", *ON)
    assert not running.finish().report["supervised"]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_traced_process_is_unsupervised(project):
    command = ("strace", "-o", "/dev/null", "-e", "trace=none", sys.executable, "-m", "pytest", *ON)
    assert not project.launch(*command).finish().report["supervised"]


def test_a_path_that_pytest_takes_for_a_tests_is_pointed_out(project):
    assert "write --sentinel-dir=" in project.run("--sentinel-dir", project.scratch).err
    assert not project.run("--sentinel-dir", "sentinel-reports").err
