"""Other plugins, and programs that launch pytest, work as they do without us."""

import pstats

import pytest
from harness import AUTOLOAD, ON, XDIST, both_ways


@pytest.mark.parametrize(
    "args", [(), pytest.param(XDIST, marks=pytest.mark.slow)], ids=["serial", "xdist"]
)
def test_many_plugins_at_once_with_warnings_as_errors(project, args):
    project.ini(
        "filterwarnings =",
        "  error",
        "  ignore:Unknown config option",  # an old pytest-asyncio lacks the last one
        "asyncio_mode = auto",
        "asyncio_default_fixture_loop_scope = function",
    )
    project.suite("""
        import asyncio
        @pytest.fixture
        async def resource():
            yield await asyncio.to_thread(int)
        async def test_async(resource):
            child = await asyncio.create_subprocess_exec("true")
            await child.wait()
        def test_flaky():
            this_run = str(os.getsid(0))
            assert not first_time(this_run)
        def test_bad():
            assert False
    """)
    options = ("--cov=.", "--timeout=50", "--reruns=1", "-p", "randomly", *args)
    plain = project.run(*options, way=(), env=AUTOLOAD)
    assert "1 failed, 2 passed, 2 rerun" in plain.out

    watched = project.run(*options, env=AUTOLOAD)
    assert "1 failed, 2 passed, 2 rerun" in watched.out
    assert watched.ending == ("test-failure", plain.status)
    assert watched.findings == []


@both_ways
def test_coverage_run_keeps_its_data(project, way):
    project.suite("""
        def test_a():
            pass
    """)
    result = project.python("-m", "coverage", "run", "-m", "pytest", *way)
    assert result.report["supervised"]
    coverage = project.python("-m", "coverage", "report", "--fail-under=100", "test_it.py")
    assert coverage.status == 0


def test_cprofile_keeps_its_data(project):
    project.suite("def test_a(): pass")
    result = project.python("-m", "cProfile", "-o", "prof", "-m", "pytest", *ON)
    assert result.status == 0
    profile = pstats.Stats(str(project.path / "prof")).get_stats_profile()
    assert "test_a" in profile.func_profiles


@both_ways
def test_gevents_launcher(project, way):
    project.suite("""
        def test_a():
            thread = threading.Thread(target=int)
            thread.start()
            thread.join()
    """)
    result = project.python("-m", "gevent.monkey", "--module", "pytest", *way)
    assert result.ending == ("passed", 0)
    assert result.findings == []
