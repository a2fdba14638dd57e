"""A pytest that a watched test starts."""

import pytest
from harness import ON, SHORT_EXIT_LIMIT, blamed, only

named_or_not = pytest.mark.parametrize("way", [(), ON], ids=["not named", "named"])


def test_a_nested_run_writes_a_report_only_if_it_names_the_plugin(project):
    project.write("inner/pytest.ini", "[pytest]")
    project.write("inner/check.py", "def test_inner(): assert False")
    project.suite("""
        def in_a_child(args):
            return subprocess.call([sys.executable, "-m", "pytest", *args])

        @pytest.mark.parametrize("main", [pytest.main, in_a_child])
        def test_not_named(main, tmp_path):
            assert main(["inner/check.py", f"--sentinel-dir={tmp_path}"]) == 1
            assert not (tmp_path / "report.json").exists()

        @pytest.mark.parametrize("main", [pytest.main, in_a_child])
        def test_named(main, tmp_path):
            args = ["inner/check.py", f"--sentinel-dir={tmp_path}", "-p", "teardown_sentinel"]
            assert main(args) == 1
            assert (tmp_path / "report.json").exists()
    """)
    result = project.run(way=(), env={"PYTEST_ADDOPTS": "-p teardown_sentinel"})
    assert result.ending == ("passed", 0)
    assert result.counts == {"passed": 4}


def run_around_a_crash(project, way, check):
    """Run a test that starts a pytest which crashes, and then makes this check on `inner`."""
    project.suite("def test_inner(): segfault()", "inner/check.py")
    project.suite(f"""
        def test_outer():
            del os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
            command = [sys.executable, "-m", "pytest", *{way}, "inner/check.py"]
            inner = subprocess.run(command, capture_output=True, text=True)
            pathlib.Path(os.environ["SCRATCH"], "inner-output").write_text(inner.stdout)
            assert {check}
    """)
    result = project.run()
    inner_output = (project.scratch / "inner-output").read_text()
    if way:
        assert "teardown-sentinel:" in inner_output
    else:
        assert "teardown-sentinel:" not in inner_output
    return result


@named_or_not
def test_a_nested_crash_is_reported_if_its_test_fails(project, way):
    result = run_around_a_crash(project, way, "inner.returncode == 0")
    assert result.ending == ("test-failure", 1)
    crash = only(result.findings)
    assert crash["kind"] == "crash"
    assert blamed(crash) == ("test_inner", "observed")


@named_or_not
def test_a_nested_crash_is_dropped_if_its_test_passes(project, way):
    result = run_around_a_crash(project, way, "inner.returncode != 0")
    assert result.ending == ("passed", 0)
    assert result.findings == []


def test_pools_are_watched_when_a_nested_run_was_the_first_to_import_them(project):
    project.suite("def test_inner(): from concurrent.futures import ThreadPoolExecutor", "inner.py")
    project.suite("""
        def test_nested():
            assert pytest.main(["-p", "teardown_sentinel", "inner.py"]) == 0

        def test_starts():
            global pool
            from concurrent.futures import ThreadPoolExecutor, thread
            assert type(thread.__loader__).__name__ == "SourceFileLoader"
            pool = ThreadPoolExecutor(1)
            pool.submit(int).result()

        def test_guilty():
            pool.submit(forever)
    """)
    result = project.run(SHORT_EXIT_LIMIT)
    assert result.counts == {"passed": 3}
    assert blamed(result.finding) == ("test_guilty", "observed")
