"""Kills and faults of our own lose no result. benchmarks/stress.py does more of the same."""

import pytest
from faults import kill_at_random
from harness import NO_NATIVE_STACKS, ON, ONE_WORKER
from suites import LEAK


@pytest.mark.parametrize("seed", range(6))
def test_a_kill_at_a_random_moment(project, seed):
    assert kill_at_random(project, seed) != "incomplete"


@pytest.mark.slow
def test_a_long_runs_journal_survives_a_crash(project):
    """This many results fill several of the windows in which the journal is mapped."""
    project.suite("""
        @pytest.mark.parametrize("n", range(4000))
        def test_a(n):
            if n == 3990:
                segfault()
    """)
    result = project.run("-q", NO_NATIVE_STACKS)
    assert result.counts == {"passed": 3990, "failed": 1, "not_run": 9}


def test_a_fault_in_the_probe_is_reported_and_the_gate_stays_on(project):
    project.conftest("def pytest_sentinel_resources(): raise OSError('no driver')")
    project.suite(f"def test_a(): {LEAK}")
    result = project.run("--threadleak")
    assert result.status == 1
    assert "internal error" in result.said


def test_a_fault_of_the_supervisor_leaves_the_status_alone(project):
    project.suite("def test_a(): os._exit(1)")
    project.install("junitparser.py", "raise ImportError('broken install')")
    result = project.run()
    assert result.status == 1
    assert len(result.err.splitlines()) == 1
    assert "broken install" in result.err


@pytest.mark.parametrize(
    ("package", "missing", "args", "lost"),
    [
        ("probe", "fixture_class", (), "fixture's teardown"),
        ("probe.leaks", "pool_work_item", (), "whose job"),
        ("probe.leaks", "spawn_method", (), "subprocess"),
        ("probe", "replace_hook_function", (), "name the hook"),
        ("probe", "worker_process", ONE_WORKER, "xdist workers"),
    ],
)
def test_a_missing_private_api_loses_one_feature(project, package, missing, args, lost):
    plugin = f"""
        from pytest_teardown_sentinel.{package} import private
        assert hasattr(private, "{missing}")
        private.{missing} = lambda *_: None
    """
    project.write("older.py", plugin)
    project.suite("""
        import concurrent.futures.thread
        def test_a(): subprocess.run("true")
    """)
    result = project.run(*args, way=("-p", "older", *ON))
    assert result.ending == ("passed", 0)
    assert lost in result.report["notes"][0]
