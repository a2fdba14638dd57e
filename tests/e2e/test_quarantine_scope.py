"""What an entry covers: its own failure, however that varies by nature, and nothing else.

In these suites the variable NEW picks the failure: 0 for the known one, and 1 for another. Where
there is a table of cases, each is a test of one suite, so that they share its runs.
"""

import sys
import textwrap

import pytest
from harness import XDIST
from in_process import check_command, run_command

TEST = "test_it.py::test_a"
KNOWN = {"NEW": "0"}
OTHER = {"NEW": "1"}
READ_NEW = "NEW = int(os.environ['NEW'])\n"
needs_subtests = pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="needs pytest 9")


def add_entry(project, *nodeid):
    details = ("--owner=me", "--until=2999-01-01", "--reason=known")
    check_command(project.path, "quarantine", "add", *nodeid, *details)


def quarantine(project, *nodeid, args=(), env=KNOWN):
    """Run the suite, and enter that test's failure or, with no node id, the faults at exit."""
    assert project.run(*args, env=env).status != 0
    add_entry(project, *nodeid)


def quarantine_each(project, bodies):
    """Write a test with each name and body, in a file of its own, and enter its known failure."""
    for name, body in bodies.items():
        indented = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        project.suite(f"{READ_NEW}def {name}():\n{indented}\n", f"{name}.py")
    assert project.run(env=KNOWN).outcomes == dict.fromkeys(bodies, "failed")
    for name in bodies:
        add_entry(project, f"{name}.py::{name}")


def assert_all_covered(result, names):
    assert result.outcomes == dict.fromkeys(names, "quarantined")
    assert result.status == 0


def assert_none_covered(result, names):
    assert result.outcomes == dict.fromkeys(names, "failed")
    assert result.status == 1


def reconcile_plain_run(project, env):
    """Run pytest without the plugin. Return the status of `reconcile`, and each test's outcome."""
    project.run("--junitxml=plain.xml", way=(), env=env)
    result = run_command(project.path, "reconcile", "plain.xml", "--exit-code=1", "--json")
    outcomes = {}
    for test in result.json["tests"]:
        name = test["nodeid"].rpartition("::")[2]
        outcomes[name] = test["outcome"]
    return result.status, outcomes


#: Failures whose two forms are nearly alike, or read just the same.
NEAR_MISSES = {
    "test_number": "assert [429, 500][NEW] == 200",
    "test_end_of_the_line": "raise OSError('x' * 300 + ['busy', 'gone'][NEW])",
    "test_second_line": r"raise OSError('invalid:\n' + ['name', 'price'][NEW])",
    "test_last_item": "assert [*range(20), NEW] == [*range(20), 7]",
    "test_file_name": "open(f'/tmp/gone-{os.getpid()}/' + ['cache.lock', 'config.yaml'][NEW])",
    "test_message_of_the_cause": "raise RuntimeError('failed') from OSError(['busy', 'gone'][NEW])",
    "test_type_of_the_cause": "raise RuntimeError('failed') from [TimeoutError(), KeyError()][NEW]",
    "test_type_of_the_context": """
        try: raise [TimeoutError, KeyError][NEW]
        except Exception: raise OSError('failed')
    """,
    "test_another_assertion": """
        assert NEW < 1
        assert NEW < 0
    """,
    "test_another_call_of_a_helper": """
        def check(ok): assert ok
        check(NEW < 1)
        check(NEW < 0)
    """,
    "test_another_assertion_of_several_lines": """
        assert bool(
            NEW < 1
        )
        assert bool(
            NEW < 0
        )
    """,
    "test_another_raises_block": """
        with pytest.raises(KeyError):
            {1: 1}[NEW]
        with pytest.raises(KeyError, match='.'):
            pass
    """,
}
if sys.version_info >= (3, 11):
    NEAR_MISSES["test_member_of_a_group"] = """
        raise ExceptionGroup('all', [OSError(), [OSError(), KeyError()][NEW]])
    """


def test_a_failure_that_differs_anywhere_is_not_covered(project):
    quarantine_each(project, NEAR_MISSES)
    assert_all_covered(project.run(env=KNOWN), NEAR_MISSES)
    assert_none_covered(project.run(env=OTHER), NEAR_MISSES)


def test_reconcile_tells_them_apart_from_junit_alone(project):
    quarantine_each(project, NEAR_MISSES)

    status, outcomes = reconcile_plain_run(project, KNOWN)
    assert outcomes == dict.fromkeys(NEAR_MISSES, "quarantined")
    assert status == 0

    status, outcomes = reconcile_plain_run(project, OTHER)
    assert outcomes == dict.fromkeys(NEAR_MISSES, "failed")
    assert status == 1


#: Failures whose two forms differ only in a part that pytest or the signature leaves out.
TOO_LONG_TO_SHOW = {
    "test_long_message": "raise OSError('x' * 2000 + ['busy', 'gone'][NEW] + 'x' * 2000)",
    "test_long_diff": "assert [*[1] * 30, NEW] == [2] * 31",
    "test_long_list": """
        errors = [*['slow'] * 30, ['timeout', 'data loss'][NEW]]
        assert not errors
    """,
    "test_long_object": """
        done = subprocess.CompletedProcess('x' * 300 + str(NEW) + 'x' * 300, 1)
        assert done.returncode == 0
    """,
    "test_deep_call": """
        def a(): b()
        def b(): c()
        def c(): d()
        def d(): assert 0
        if NEW: a()
        else: a()
    """,
}


def test_what_is_too_long_to_show_still_counts(project):
    quarantine_each(project, TOO_LONG_TO_SHOW)
    assert_all_covered(project.run("-v", env=KNOWN), TOO_LONG_TO_SHOW)
    assert_none_covered(project.run(env=OTHER), TOO_LONG_TO_SHOW)


#: Comparisons that pytest words differently with -v, with -q and in CI.
COMPARISONS = {
    "test_short_dict": "assert dict(a=1, b=2, c=3) == dict(a=1, b=4, c=5)",
    "test_long_dict": "assert dict.fromkeys('abcdefghijkl', 1) == dict.fromkeys('abcdefghijkl', 2)",
    "test_dict_with_an_id": """
        import uuid
        assert dict(id=str(uuid.uuid4()), total=1) == dict(id='', total=2)
    """,
    "test_set": "assert set('abcdefghijkl') == set('klmnopqrstuv')",
    "test_long_text": "assert 'x' * 100 + 'a' == 'x' * 100 + 'b'",
    "test_lines": r"assert '\n'.join('abcdefghijklmnopqrstuvwxyz') == '\n'.join('0123456789' * 3)",
}


def test_an_entry_holds_with_other_options_and_in_ci(project):
    quarantine_each(project, COMPARISONS)
    assert_all_covered(project.run("-v", "--tb=short", env=KNOWN), COMPARISONS)
    assert_all_covered(project.run("-q", env=KNOWN | {"CI": "true"}), COMPARISONS)


def test_another_example_of_a_doctest_is_not_covered(project):
    doctest = """\
        >>> import os
        >>> os.environ["NEW"]
        '0'
        >>> 1
        2
    """
    project.write("test_it.txt", doctest)
    quarantine(project, "test_it.txt::test_it.txt")
    assert project.run(env=KNOWN).status == 0
    assert project.run(env=OTHER).status == 1


def test_a_near_miss_is_explained(project):
    project.suite(READ_NEW + "def test_a(): assert NEW == 7")
    quarantine(project, TEST)
    assert "that does not cover this failure" in project.run(env=OTHER).said


def test_a_broad_entry_of_an_earlier_release_covers_what_it_did(project):
    assertion = r"assert NEW == 7, f'got {NEW}\nin all'"
    project.suite(f"{READ_NEW}def test_a():\n    {assertion}")
    entry = f"""\
        [[entry]]
        test = "{TEST}"
        signature = '''AssertionError in {TEST}: got # | from {assertion} '''
        owner = "me"
        until = 2999-01-01
        reason = "known"
    """
    project.write("sentinel-quarantine.toml", entry)
    assert project.run(env=KNOWN).ending == ("quarantined", 0)
    assert project.run(env=OTHER).ending == ("quarantined", 0)


@needs_subtests
@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_each_subtest_has_its_own_entry(project, args):
    project.suite("""
        import unittest
        def check(number):
            ok = str(number) not in os.environ["BROKEN"]
            assert ok
        def test_a(subtests):
            for number in range(3):
                with subtests.test(case_id=number): check(number)
        class TestA(unittest.TestCase):
            def test_a(self):
                for number in range(3):
                    with self.subTest(f"case {number}"): check(number)
    """)
    names = ("test_a", "TestA::test_a")
    project.run(*args, env={"BROKEN": "0 1"})
    for name in names:
        add_entry(project, f"test_it.py::{name}")
    assert_all_covered(project.run(*args, env={"BROKEN": "0 1"}), names)
    assert_none_covered(project.run(*args, env={"BROKEN": "0 1 2"}), names)


def test_a_teardown_error_beside_a_covered_failure_in_junit(project):
    project.suite("""
        def test_a(): raise OSError("busy")
        def test_b(): pass
    """)
    quarantine(project, TEST)
    project.conftest("""
        @pytest.fixture(autouse=True)
        def broken(request):
            yield
            assert request.node.name != "test_a"
    """)
    status, outcomes = reconcile_plain_run(project, KNOWN)
    assert outcomes == {"test_a": "failed", "test_b": "passed"}
    assert status == 1


STATUS_SETTERS = {
    "a fixture": """
        @pytest.fixture(autouse=True)
        def budget(request): request.session.testsfailed += NEW
    """,
    "a wrapper": """
        @pytest.hookimpl(wrapper=True)
        def pytest_cmdline_main(): return (yield) or NEW
    """,
}


@pytest.mark.parametrize("setter", STATUS_SETTERS)
def test_a_status_that_something_else_set_is_not_covered(project, setter):
    project.conftest(READ_NEW + textwrap.dedent(STATUS_SETTERS[setter]))
    project.suite("def test_a(): raise OSError('busy')")
    quarantine(project, TEST)
    assert project.run(env=KNOWN).ending == ("quarantined", 0)
    assert project.run(env=OTHER).ending == ("teardown-failure", 1)


def test_a_gate_that_a_covered_crash_kept_from_judging(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine():
            yield
            segfault()
        def test_a(engine): pass
    """)
    quarantine(project)
    assert project.run().ending == ("quarantined", 0)
    gated = project.run("-p", "pytest_cov", "--cov=.", "--cov-fail-under=1")
    assert gated.report["verdict"] == "gate-failure"
    assert gated.status != 0
    assert "coverage" in gated.said


@pytest.mark.parametrize(("when_entered", "later"), [("auto", "off"), ("off", "auto")])
def test_a_native_crash_is_covered_with_and_without_its_stack(project, when_entered, later):
    project.suite("""
        HOOK = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(lambda status, arg: None)
        def test_a(): ctypes.CDLL(None).on_exit(HOOK, None)
    """)
    quarantine(project, args=[f"--sentinel-native-stacks={when_entered}"])
    assert project.run(f"--sentinel-native-stacks={later}").ending == ("quarantined", 0)

    project.suite("def test_a(): ctypes.CDLL(None).on_exit(ctypes.CDLL(None).abort, None)")
    another_crash = project.run(f"--sentinel-native-stacks={later}")
    assert another_crash.report["verdict"] == "teardown-failure"


def test_a_leak_is_covered_after_its_line_has_moved(project):
    source = "def test_a(): threading.Thread(target=forever, daemon=True).start()"
    project.suite(source)
    quarantine(project, args=["--threadleak"])
    project.suite("MOVED = True\n" + source)
    assert project.run("--threadleak").ending == ("quarantined", 0)
