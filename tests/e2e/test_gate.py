"""The threadleak gate, ours and pytest-threadleak's, and the marker advice."""

import subprocess

import pytest
from harness import ON, XDIST, blamed

from pytest_teardown_sentinel.markers.edits import set_exclude

LEAK = "threading.Thread(target=forever, daemon=True).start()"
NAMED = "threading.Thread(target=forever, daemon=True, name='poller-1').start()"
BLOCKS_EXIT = "threading.Thread(target=threading.main_thread().join).start()"
THEIRS = ("-p", "threadleak")
GATES = {"ours": ON, "theirs first": (*THEIRS, *ON), "theirs last": (*ON, *THEIRS)}
every_gate = pytest.mark.parametrize("way", GATES.values(), ids=GATES)


def advice(result):
    return [(one["action"], one["targets"] or one["pattern"]) for one in result.report["markers"]]


def apply_patch(project):
    subprocess.run(["git", "apply", "sentinel-reports/markers.patch"], cwd=project.path, check=True)


@every_gate
@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_a_run_that_fails_only_the_gate(project, way, args):
    project.suite(f"def test_a(): {LEAK}\ndef test_b(): pass")
    result = project.run("--threadleak", "--sentinel-exit-code=0", *args, way=way)
    assert result.ending == ("teardown-failure", 1)
    assert set(result.outcomes.values()) == {"passed"}
    assert blamed(result.finding) == ("test_a", "observed")


@every_gate
def test_a_real_failure_is_never_replaced(project, way):
    project.suite(f"def test_a(): {LEAK}; assert 1 == 2")
    result = project.run("--threadleak", way=way)
    assert result.ending == ("test-failure", 1)
    assert "assert 1 == 2" in result.out
    assert result.report["tests"][0]["attempts"][0]["message"] == "assert 1 == 2"


def test_their_false_alarm_gets_a_marker(project):
    project.suite("""
        @pytest.fixture
        def stop():
            event = threading.Event()
            yield event
            event.set()
        def test_a(stop): threading.Thread(target=stop.wait).start()
        def test_b(): pass
    """)
    assert project.run("--threadleak", *THEIRS).ending == ("teardown-failure", 1)
    apply_patch(project)
    result = project.run("--threadleak", *THEIRS)
    assert (result.ending, advice(result)) == (("passed", 0), [])


@pytest.mark.parametrize(
    ("ini", "marker", "status"),
    [
        ("threadleak = true", "", 1),
        ("", "@pytest.mark.threadleak", 1),
        ("threadleak = true", "@pytest.mark.threadleak(enabled=False)", 0),
        ("threadleak = true\nthreadleak_exclude = poll", "", 0),
        ("threadleak = true\nthreadleak_exclude = oller", "", 1),
        ("threadleak = true\nthreadleak_exclude_daemons = true", "", 0),
        ("threadleak_exclude_daemons = true", "@pytest.mark.threadleak(exclude_daemons=False)", 1),
        ("", "@pytest.mark.threadleak(exclude='poller')", 0),
        ("", "@pytest.mark.threadleak(exclude_daemons=True)", 0),
    ],
)
def test_options_and_markers(project, ini, marker, status):
    project.ini(ini)
    project.suite(f"{marker}\ndef test_a(): {NAMED}")
    result = project.run("--strict-markers", "--strict-config")
    assert (result.status, len(result.findings)) == (status, status)


@pytest.mark.parametrize(
    ("ini", "arguments", "cause"),
    [
        ("threadleak_exclude = (", "", "threadleak_exclude: '(' is not a valid regex"),
        ("threadleak = maybe", "", "threadleak:"),
        ("", "False", "only keyword arguments"),
        ("", "enable=False", "no argument 'enable'"),
        ("", "enabled='no'", "must be True or False"),
        ("", "exclude='['", "not a valid regex"),
    ],
)
def test_mistakes_are_usage_errors(project, ini, arguments, cause):
    project.ini(ini)
    project.suite(f"@pytest.mark.threadleak({arguments})\ndef test_a(): pass")
    result = project.run()
    assert result.ending == ("usage-error", 4)
    assert cause in result.err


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
MODULE_FIXTURE = f"""
@pytest.fixture(scope="module")
def per_module(): {LEAK}
def test_a(per_module): pass
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_the_patch_makes_both_gates_pass(project, newline):
    marks = ["", "pytest.mark.skipif(False, reason='')", "[pytest.mark.threadleak]", "list()"]
    for number, mark in enumerate(marks):
        project.suite(
            f"pytestmark = {mark}" * bool(mark) + MODULE_FIXTURE, f"sub dir/test_{number}.py"
        )
    (project.path / "test_it.py").write_text(SHAPES, "utf-8-sig", newline=newline)
    library = project.scratch / "site-packages/poller.py"
    library.parent.mkdir()
    library.write_text(f"from kit import *\ndef connect(): {NAMED}")
    project.suite("import poller\ndef test_a(): poller.connect()", "test_library.py")
    project.env["PYTHONPATH"] += f":{library.parent}"
    subprocess.run(["git", "init", "-q"], cwd=project.path.parent, check=True)
    del project.env["GIT_CEILING_DIRECTORIES"]
    before = (project.path / "test_it.py").read_bytes()

    result = project.run("--threadleak")
    assert result.status == 1
    assert (project.path / "test_it.py").read_bytes() == before
    assert ("exclude", r"poller-\d+$") in advice(result)
    targets = {target for one in result.report["markers"] for target in one["targets"]}
    assert {"test_it.py::TestFixture", "sub dir/test_0.py", "test_it.py::test_plain"} <= targets
    assert "Marker advice" in result.out
    apply_patch(project)

    after = (project.path / "test_it.py").read_bytes().decode()
    assert after.count(newline) == after.count("\n")
    assert after.count("enabled=False") == 8
    assert "pytestmark" not in after
    result = project.run("--threadleak")
    assert (result.ending, advice(result)) == (("passed", 0), [])
    assert not (project.reports / "markers.patch").exists()
    assert project.run("--threadleak", way=THEIRS).status == 0


@pytest.mark.parametrize(
    "source",
    [
        f"def test_a(): {LEAK}; crash_after_python()",
        f"@pytest.mark.threadleak(enabled=False)\ndef test_a(): {NAMED}; crash_after_python()",
        f"def test_a():\n    {LEAK}\n    {BLOCKS_EXIT}",
    ],
    ids=["crash", "crash behind a marker", "beside one that blocks exit"],
)
def test_a_harmful_leak_is_never_silenced(project, source):
    project.suite(source)
    result = project.run()
    assert {action for action, _ in advice(result)} == {"fix"}
    assert "Fix these" in (project.reports / "markers.md").read_text()
    assert not (project.reports / "markers.patch").exists()


def test_markers_that_were_not_needed(project):
    project.suite(f"""
        off = pytest.mark.threadleak(enabled=False)
        @off
        @pytest.mark.parametrize("leaks", [False, True])
        def test_needed(leaks): leaks and {LEAK}
        @off
        def test_skipped(): pytest.skip()
        @off
        class TestClean:
            def test_a(self): pass
    """)
    result = project.run()
    assert advice(result) == [("remove", ["test_it.py::TestClean"])]
    assert result.out.count("teardown-sentinel:") == 1
    assert advice(project.run("-k", "False")) == []


@pytest.mark.parametrize(
    ("before", "toml", "after"),
    [
        ("[pytest]", False, "[pytest]\nthreadleak_exclude = a|b\n"),
        (
            "[tool:pytest]\r\nthreadleak_exclude: a\r\n",
            False,
            "[tool:pytest]\r\nthreadleak_exclude = a|b\r\n",
        ),
        ("[tool.pytest]\n[other]\n", True, "[tool.pytest]\nthreadleak_exclude = 'a|b'\n[other]\n"),
        ("[project]\n", True, None),
    ],
)
def test_editing_the_configuration(before, toml, after):
    assert set_exclude(before, "a|b", toml=toml) == after
