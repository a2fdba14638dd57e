"""State of the process, and a project's own resources, that a test leaves for later ones."""

import pytest
from harness import blamed, only


@pytest.mark.parametrize(
    ("leave", "suffer", "kind", "basis"),
    [
        ("signal.signal(signal.SIGPIPE, signal.SIG_DFL)", "break_a_pipe()", "killed", "suspected"),
        ("sys.setrecursionlimit(150)", "recurse(200)", "state-leak", "observed"),
        ("os.chdir(os.environ['SCRATCH'])", "open('pytest.ini').close()", "state-leak", "observed"),
    ],
    ids=["signal handler", "recursion limit", "working directory"],
)
def test_state_that_a_later_test_dies_of(project, leave, suffer, kind, basis):
    project.suite(f"""
        def recurse(depth):
            if depth:
                recurse(depth - 1)
        def break_a_pipe():
            reader, writer = os.pipe()
            os.close(reader)
            os.write(writer, b"x")
        def test_a(): {leave}
        def test_b(): pass
        def test_c(): {suffer}
    """)
    first = project.run().findings[0]
    assert first["kind"] == kind
    assert blamed(first) == ("test_a", basis)
    assert first["victim"] == "test_it.py::test_c"


def test_a_replaced_stream_that_fails_the_last_flush(project):
    project.suite("""
        class StreamWithoutFlush:
            def write(self, text): pass
        def test_a(): sys.stderr = StreamWithoutFlush()
        def test_b(): pass
    """)
    result = project.run("-s")
    assert result.ending == ("teardown-failure", 120)
    assert "flush" in result.finding["summary"]
    assert blamed(result.finding) == ("test_a", "suspected")


def test_state_that_a_leaked_thread_may_have_changed_is_only_suspected(project):
    project.suite("""
        go = threading.Event()
        done = threading.Event()
        def wander():
            go.wait()
            os.chdir(os.environ["SCRATCH"])
            done.set()
            forever()
        def test_leaks():
            threading.Thread(target=wander, daemon=True).start()
        def test_innocent():
            go.set()
            done.wait()
    """)
    leak = project.run().finding_of_kind("state-leak")
    assert blamed(leak) == ("test_innocent", "suspected")


def test_state_that_is_restored_is_no_finding(project):
    project.suite("""
        @pytest.fixture(scope="module")
        def elsewhere():
            before = os.getcwd()
            os.chdir("/")
            yield
            os.chdir(before)
        def test_a(monkeypatch, tmp_path, capsys):
            monkeypatch.chdir(tmp_path)
        def test_b(elsewhere):
            signal.alarm(99)
            signal.alarm(0)
        def test_c(elsewhere):
            pass
    """)
    result = project.run("-p", "timeout", "--timeout=99")
    assert result.ending == ("passed", 0)
    assert result.report["findings"] == []


def test_open_files_that_keep_growing(project):
    project.suite("""
        @pytest.mark.parametrize("n", range(80))
        def test_a(n): os.dup(0)
    """)
    assert "Open files keep growing" in only(project.run().findings)["summary"]


def test_a_projects_own_resources(project):
    project.write("resources.py", "HELD = set()")
    project.conftest("""
        from resources import HELD
        def pytest_sentinel_resources():
            return HELD
        @pytest.fixture(scope="session")
        def database():
            HELD.add("db")
            yield
            HELD.remove("db")
    """)
    project.suite("""
        from resources import HELD
        def test_a(database): pass
        def test_b(): HELD.add("gpu")
        def test_c(): pass
    """)
    leak = only(project.run().findings)
    assert leak["kind"] == "resource-leak"
    assert blamed(leak) == ("test_b", "observed")


def test_the_resources_hook_is_not_called_among_a_tests_mocks(project):
    project.conftest("""
        def pytest_sentinel_resources():
            os.listdir(".")
            return []
    """)
    project.suite("""
        from unittest import mock
        @pytest.fixture
        def listdir():
            with mock.patch("os.listdir", return_value=[]) as mocked:
                yield mocked
        def test_a(listdir):
            listdir.assert_not_called()
    """)
    assert project.run().ending == ("passed", 0)
