"""A hung test is interrupted before its process is killed, so that the hang loses nothing."""

from xml.etree import ElementTree

import pytest
from harness import XDIST, blamed

SUITE = """
    @pytest.fixture(scope="session", autouse=True)
    def database():
        yield
        pathlib.Path(os.environ["SCRATCH"], "torn down").touch()
        raise RuntimeError("only because of the interrupt")
    def test_leaks(): threading.Thread(target=forever, daemon=True, name="poller").start()
    def test_fails(): assert "earlier" == "failure"
    @pytest.mark.sentinel_timeout(1)
    def test_hangs():
        threading.Thread(target=forever, daemon=True, name="its own").start()
        {wait}
    def test_after(): pass
"""
SWALLOWS = "with contextlib.suppress(KeyboardInterrupt): forever()"
BLOCKS = "sum(itertools.repeat(1))"


def run(project, wait, *args):
    project.suite("    import contextlib, itertools" + SUITE.format(wait=wait))
    result = project.run("--sentinel-native-stacks=off", "--tb=line", *args)
    assert result.ending == ("aborted", 70)
    assert result.finding["victim"] == "test_it.py::test_hangs"
    assert result.outcomes["test_hangs"] == "failed"
    (leak,) = [finding for finding in result.findings if finding["severity"] == "warning"]
    assert blamed(leak).name == "test_leaks"
    assert "'earlier' == 'failure'" in result.said
    return result


def test_its_fixtures_are_torn_down(project):
    result = run(project, "forever()")
    assert (project.scratch / "torn down").exists()
    assert result.outcomes["test_after"] == "not_run"


def test_a_plugins_thread_is_not_listed(project):
    project.suite("def test_hangs(): arrived(); forever()")
    plugins = ("-p", "xdist", "-p", "rerunfailures")  # together they start a server's thread
    result = project.run_into_limit(
        "--sentinel-test-timeout", "--sentinel-native-stacks=off", *plugins
    )
    assert [finding["kind"] for finding in result.report["findings"]] == ["hang"]


def test_pytests_own_xml_has_it_as_failed(project):
    project.suite("def test_hangs(): arrived(); forever()")
    project.run_into_limit(
        "--sentinel-test-timeout", "--sentinel-native-stacks=off", "--junitxml=out.xml"
    )
    (case,) = ElementTree.parse(project.path / "out.xml").iter("testcase")
    assert case.get("name") == "test_hangs"
    assert case.find("failure") is not None


def test_in_a_worker_the_run_goes_on(project):
    project.suite(SUITE.replace("raise RuntimeError", "str").format(wait="forever()"))
    result = project.run("--sentinel-native-stacks=off", *XDIST, "-n1")
    assert result.ending == ("aborted", 70)
    assert result.outcomes["test_after"] == "passed"


@pytest.mark.parametrize("wait", [SWALLOWS, BLOCKS], ids=["swallows it", "cannot be interrupted"])
def test_it_is_killed_if_that_does_not_work(project, wait):
    result = run(project, wait)
    assert result.outcomes["test_after"] == "not_run"
    assert not (project.scratch / "torn down").exists()


def test_threads_that_the_user_has_excluded_are_no_warning_after_a_kill(project):
    project.ini("threadleak_exclude_daemons = true")
    project.suite(f"""
        import itertools
        def test_daemon(): threading.Thread(target=forever, daemon=True).start()
        @pytest.mark.threadleak(exclude="poller")
        def test_named(): threading.Thread(target=forever, name="poller").start()
        def test_leaks(): threading.Thread(target=forever).start()
        @pytest.mark.sentinel_timeout(1)
        def test_hangs(): {BLOCKS}
    """)
    result = project.run("--sentinel-native-stacks=off")
    warnings = [finding for finding in result.findings if finding["severity"] == "warning"]
    assert [blamed(warning).name for warning in warnings] == ["test_leaks"]
