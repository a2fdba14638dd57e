"""The advice on each leak, and the patch that applies it."""

import subprocess

import pytest
from harness import only
from suites import LEAK

PYTEST_THREADLEAK = ("-p", "threadleak")
#: Every shape of test that the patch must be able to mark. Eight of them need a marker.
SHAPES = f'''\
"""A docstring."""
from __future__ import annotations
import asyncio, functools, threading, unittest
from kit import forever
from pytest import fixture, mark
def leak():
    {LEAK}
def sync(function):
    return lambda: asyncio.run(function())
def test_plain(): leak()
@mark.parametrize(
    "n", [1, "a::b]"]
)
def test_parametrised(n): leak()
@sync
async def test_async(): leak()
@mark.threadleak(enabled=True)
def test_already_marked(): leak()
class Base:
\tdef test_inherited(self): leak()
class TestChild(Base):
\tpass
class TestOuter:
    class TestInner(unittest.TestCase):
        def test_method(self): leak()
    @staticmethod
    def test_static(): leak()
    def test_clean(self): pass
@fixture(scope="class")
def per_class(): leak()
class TestFixture:
    def test_one(self, per_class): pass
    def test_two(self, per_class): pass
def test_clean(): pass'''
#: What a module may already have where the patch must add a marker for all of it.
MODULE_MARKS = [
    "",
    "pytestmark = pytest.mark.skipif(False, reason='')",
    "pytestmark = [pytest.mark.threadleak]",
    "pytestmark = list()",
]


def apply_patch(project):
    subprocess.run(["git", "apply", "sentinel-reports/markers.patch"], cwd=project.path, check=True)


def assert_needs_no_advice(result):
    assert result.ending == ("passed", 0)
    assert result.report["markers"] == []


def test_a_false_alarm_of_pytest_threadleak_gets_a_marker(project):
    project.suite("""
        @pytest.fixture
        def stop():
            event = threading.Event()
            yield event
            event.set()
        def test_a(stop): threading.Thread(target=stop.wait).start()
        def test_b(): pass
    """)
    assert project.run("--threadleak", *PYTEST_THREADLEAK).ending == ("teardown-failure", 1)
    apply_patch(project)
    assert_needs_no_advice(project.run("--threadleak", *PYTEST_THREADLEAK))


def write_modules_with_a_leaking_fixture(project):
    for number, marks in enumerate(MODULE_MARKS):
        source = f"""
            {marks}
            @pytest.fixture(scope="module")
            def per_module(): {LEAK}
            def test_a(per_module): pass
        """
        project.suite(source, f"sub dir/test_{number}.py")


def write_a_user_of_a_leaking_library(project):
    site = project.scratch / "site-packages"
    site.mkdir()
    project.env["PYTHONPATH"] += f":{site}"
    library = """
        from kit import *
        def connect(): threading.Thread(target=forever, daemon=True, name="poller-1").start()
    """
    project.install("site-packages/poller.py", library)
    source = """
        import poller
        def test_a(): poller.connect()
    """
    project.suite(source, "test_library.py")


@pytest.mark.slow
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.essential
def test_the_patch_makes_both_gates_pass(project, newline):
    shapes = project.path / "test_it.py"
    shapes.write_text(SHAPES, "utf-8-sig", newline=newline)
    original = shapes.read_bytes()
    write_modules_with_a_leaking_fixture(project)
    write_a_user_of_a_leaking_library(project)
    # The patch's paths must start at the top of the repository, here above the rootdir.
    subprocess.run(["git", "init", "-q"], cwd=project.path.parent, check=True)
    del project.env["GIT_CEILING_DIRECTORIES"]

    result = project.run("--threadleak")
    assert result.status == 1
    assert shapes.read_bytes() == original
    assert "See markers.md in" in result.said
    patterns = set()
    targets = set()
    for advice in result.report["markers"]:
        targets.update(advice["targets"])
        if advice["action"] == "exclude":
            patterns.add(advice["pattern"])
    assert r"poller-\d+$" in patterns
    assert {"test_it.py::TestFixture", "sub dir/test_0.py", "test_it.py::test_plain"} <= targets

    apply_patch(project)
    patched = shapes.read_bytes().decode()
    assert patched.count(newline) == patched.count("\n")
    assert patched.count("enabled=False") == 8
    assert "pytestmark" not in patched

    assert_needs_no_advice(project.run("--threadleak"))
    assert not (project.reports / "markers.patch").exists()
    assert project.run("--threadleak", way=PYTEST_THREADLEAK).status == 0


HARMFUL_LEAKS = {
    "crash": f"""
        def test_a():
            {LEAK}
            crash_after_python()
    """,
    "crash behind a marker": f"""
        @pytest.mark.threadleak(enabled=False)
        def test_a():
            {LEAK}
            crash_after_python()
    """,
    "beside one that blocks exit": f"""
        def test_a():
            {LEAK}
            threading.Thread(target=threading.main_thread().join).start()
    """,
}


@pytest.mark.parametrize("source", HARMFUL_LEAKS.values(), ids=HARMFUL_LEAKS)
def test_a_harmful_leak_is_never_silenced(project, source):
    project.suite(source)
    result = project.run()
    assert {advice["action"] for advice in result.report["markers"]} == {"fix"}
    assert "Fix these" in (project.reports / "markers.md").read_text()
    assert not (project.reports / "markers.patch").exists()


def test_markers_that_were_not_needed(project):
    project.suite(f"""
        off = pytest.mark.threadleak(enabled=False)

        @off
        @pytest.mark.parametrize("leaks", [False, True])
        def test_needed(leaks):
            if leaks:
                {LEAK}

        @off
        def test_skipped(): pytest.skip()

        @off
        class TestClean:
            def test_a(self): pass
    """)
    result = project.run()
    advice = only(result.report["markers"])
    assert advice["action"] == "remove"
    assert advice["targets"] == ["test_it.py::TestClean"]
    assert result.out.count("teardown-sentinel:") == 1

    # A run of only some of a marker's tests cannot tell.
    assert project.run("-k", "False").report["markers"] == []
