"""What an entry covers: its own failure, however that varies by nature, and nothing else."""

import datetime

import pytest
from harness import XDIST

from pytest_teardown_sentinel.identity.failure import failure_key
from pytest_teardown_sentinel.identity.varying import mask_varying
from pytest_teardown_sentinel.quarantine.matching import generalised, signature_covers

FILE = "sentinel-quarantine.toml"
TEST = "test_it.py::test_a"
DETAILS = ("--owner=me", "--until=2999-01-01", "--reason=known")
YEAR = datetime.date.today().year
KNOWN = {"NEW": "0"}
OTHER = {"NEW": "1"}
PRELUDE = "NEW = int(os.environ['NEW'])\n"
needs_subtests = pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="needs pytest 9")


def enter(project, *test, args=(), env=KNOWN):
    assert project.run(*args, env=env).status != 0
    assert project.cli("quarantine", "add", *test, *DETAILS).status == 0


@pytest.mark.parametrize(
    ("one", "other", "statement"),
    [
        ("no answer from 127.0.0.1:40123", "no answer from 127.0.0.2:51877", ""),
        ("bind(('127.0.0.1', 40123))", "bind(('127.0.0.1', 5187))", ""),
        ("Pool(host='db', port=5432)", "Pool(host='db', port=40001)", ""),
        ("http://localhost:80/a", "http://localhost:8123/a", ""),
        ("gave up after 3 seconds", "gave up after 3.25 seconds", ""),
        ("<Cart object at 0x7f3a2b0>", "<Cart object at 0x55aa10>", ""),
        ("pid 12 in Thread-3 on gw0", "pid 977 in Thread-14 on gw11", ""),
        ("order_id=17", "order_id=4", ""),
        ("<Mock id='140455123456789'>", "<Mock id='139655123456000'>", ""),
        (f"at {YEAR}-01-31T09:15:59.123", f"at {YEAR}-02-01T10:16:00.9", ""),
        ("pid=12 parent=11", "pid=977 parent=40", ""),
        ("got 'c5161a...40c1-a305-ab'", "got '07fe33...99d0-b1c2-00'", ""),
        ("no /tmp/a1/out-17.txt", "no /tmp/b22/out-4.txt", ""),
        ("no /tmp/pytest-of-a/pytest-3/x", "no /tmp/pytest-of-b/pytest-44/x", ""),
        (
            "job 0f8fad5b-d9cb-469f-a165-70867728950e",
            "job 7c9e6679-7425-40de-944b-e07fc1f90ae7",
            "",
        ),
        ("assert 0.7312 < 0.5", "assert 1.25094 < 0.5", "assert elapsed < 0.5"),
        ("assert (12.7 - 11.9) < 0.5", "assert (99.1 - 98.2) < 0.5", "assert end - start < 0.5"),
        ("assert 731 < 500", "assert 1204 < 500", "assert latencyMs < 500"),
    ],
)
def test_what_varies_by_nature_is_masked(one, other, statement):
    assert mask_varying(one, statement) == mask_varying(other, statement)


@pytest.mark.parametrize(
    ("message", "statement"),
    [
        ("assert 429 == 200", "assert status == 200"),
        ("assert 19.99 == 20.0", "assert total(start, end) == 20.0"),
        ("assert 0.8312345 > 0.9", "assert accuracy > 0.9"),
        ("due on 2014-02-28, size 1234567890", ""),
        ("[Errno 111] Connection refused", ""),
        ("HTTP 504 gateway timeout <Response [504]>", ""),
        ("process exited with 3, flags 0x1F", ""),
        ("Expected 'send' to be called once. Called 3 times.", ""),
    ],
)
def test_any_other_number_stays(message, statement):
    assert mask_varying(message, statement) == message


@pytest.mark.parametrize(
    ("written", "covers"),
    [("got # of 100", True), ("got <any>", True), ("got 96 of 100", False), ("got #", False)],
)
def test_wildcards_in_an_entry(written, covers):
    assert signature_covers(f"E raised: {written}", "E raised: got 97 of 100") is covers


def test_a_number_with_many_values_in_the_history_becomes_a_wildcard():
    assert generalised(f"got {n} of 100" for n in range(90, 95)) == ["got # of 100"]
    assert generalised(["got 429", "got 500"]) == ["got 429", "got 500"]


@pytest.mark.parametrize(
    "body",
    [
        "assert [429, 500][NEW] == 200",
        "raise OSError('x' * 300 + ['busy', 'gone'][NEW])",
        "raise OSError('invalid:\\n' + ['name', 'price'][NEW])",
        "assert [*range(20), NEW] == [*range(20), 7]",
        "raise RuntimeError('failed') from OSError(['busy', 'gone'][NEW])",
        "try: raise [TimeoutError, KeyError][NEW]\n    except Exception: raise OSError('failed')",
        "open(f'/tmp/gone-{os.getpid()}/' + ['cache.lock', 'config.yaml'][NEW])",
    ],
)
def test_a_failure_that_differs_anywhere_is_not_covered(project, body):
    project.suite(f"{PRELUDE}def test_a():\n    {body}\n")
    enter(project, TEST)
    for env, status in ((KNOWN, 0), (OTHER, 1)):
        assert project.run(env=env).status == status
        project.run("--junitxml=plain.xml", way=(), env=env)
        assert project.cli("reconcile", "plain.xml", "--exit-code=1").status == status


@pytest.mark.parametrize(
    "body",
    [
        "raise OSError('x' * 2000 + ['busy', 'gone'][NEW] + 'x' * 2000)",
        "if NEW: a()\n    else: a()\ndef a(): b()\ndef b(): c()\ndef c(): d()\ndef d(): assert 0",
        "assert [*[1] * 30, NEW] == [2] * 31",
        "errors = [*['slow'] * 30, ['timeout', 'data loss'][NEW]]\n    assert not errors",
        "done = subprocess.CompletedProcess('x' * 300 + str(NEW) + 'x' * 300, 1)\n"
        "    assert done.returncode == 0",
    ],
    ids=["a long message", "a deep call", "a long diff", "a long list", "a long object"],
)
def test_what_is_too_long_to_show_still_counts(project, body):
    project.suite(f"{PRELUDE}def test_a():\n    {body}\n")
    enter(project, TEST)
    assert project.run("-v", env=KNOWN).status == 0
    assert project.run(env=OTHER).status == 1


@pytest.mark.parametrize(
    "comparison",
    [
        "dict(a=1, b=2, c=3) == dict(a=1, b=4, c=5)",
        "dict.fromkeys('abcdefghijkl', 1) == dict.fromkeys('abcdefghijkl', 2)",
        "dict(id=str(__import__('uuid').uuid4()), total=1) == dict(id='', total=2)",
        "set('abcdefghijkl') == set('klmnopqrstuv')",
        "'x' * 100 + 'a' == 'x' * 100 + 'b'",
        "'\\n'.join('abcdefghijklmnopqrstuvwxyz') == '\\n'.join('0123456789' * 3)",
    ],
)
def test_an_entry_holds_with_other_options_and_in_ci(project, comparison):
    project.suite(f"def test_a(): assert {comparison}")
    enter(project, TEST)
    assert project.run("-v", "--tb=short").status == 0
    assert project.run("-q", env={"CI": "true"}).status == 0


def test_a_near_miss_is_explained(project):
    project.suite(PRELUDE + "def test_a(): assert NEW == 7")
    enter(project, TEST)
    assert "that does not cover this failure" in project.run(env=OTHER).said


def test_an_entry_that_was_written_earlier_covers_what_it_did(project):
    project.suite(PRELUDE + "def test_a():\n    assert NEW == 7, f'got {NEW}\\nin all'")
    signature = (
        "AssertionError in test_it.py::test_a: got # | from assert NEW == 7, f'got {NEW}\\nin all'"
    )
    enter(project, TEST)
    exact = project.run(env=KNOWN).report["quarantine"][0]["signature"]
    assert failure_key(exact, "broad") == signature
    entry = f"test = '{TEST}'\nsignature = '''{signature} '''\nowner = 'a'\nreason = 'b'\n"
    project.write(FILE, f"[[entry]]\n{entry}until = 2999-01-01\n")
    assert project.run(env=OTHER).ending == ("quarantined", 0)


@needs_subtests
@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
@pytest.mark.parametrize(
    ("source", "test"),
    [
        (
            """
            def test_a(subtests):
                for n in range(3):
                    with subtests.test(case_id=n): check(n)
            """,
            TEST,
        ),
        (
            """
            import unittest
            class TestA(unittest.TestCase):
                def test_a(self):
                    for n in range(3):
                        with self.subTest(f"case {n}"): check(n)
            """,
            "test_it.py::TestA::test_a",
        ),
    ],
    ids=["fixture", "unittest"],
)
def test_each_subtest_has_its_own_entry(project, source, test, args):
    check = "def check(n):\n    ok = str(n) not in os.environ['BROKEN']\n    assert ok\n"
    path = project.suite(source)
    path.write_text(path.read_text() + check)
    enter(project, test, args=args, env={"BROKEN": "01"})
    assert project.run(*args, env={"BROKEN": "01"}).ending == ("quarantined", 0)
    assert project.run(*args, env={"BROKEN": "012"}).ending == ("test-failure", 1)


def test_a_teardown_error_beside_a_covered_failure_in_junit(project):
    project.suite("def test_a(): raise OSError('busy')\ndef test_b(): pass")
    enter(project, TEST)
    project.conftest("""
        @pytest.fixture(autouse=True)
        def broken(request):
            yield
            assert request.node.name != "test_a"
    """)
    project.run("--junitxml=plain.xml", way=())
    assert project.cli("reconcile", "plain.xml", "--exit-code=1").status == 1


@pytest.mark.parametrize(
    "conftest",
    [
        "@pytest.fixture(autouse=True)\ndef budget(request): request.session.testsfailed += NEW",
        "@pytest.hookimpl(wrapper=True)\ndef pytest_cmdline_main(): return (yield) or NEW",
    ],
    ids=["a fixture", "a wrapper"],
)
def test_a_status_that_something_else_set(project, conftest):
    project.conftest(PRELUDE + conftest)
    project.suite("def test_a(): raise OSError('busy')")
    enter(project, TEST)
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
    enter(project)
    assert project.run().ending == ("quarantined", 0)
    gated = project.run("-p", "pytest_cov", "--cov=.", "--cov-fail-under=1")
    assert gated.report["verdict"] == "gate-failure"
    assert gated.status != 0
    assert "coverage" in gated.said


@pytest.mark.parametrize(("made", "met"), [("auto", "off"), ("off", "auto")])
def test_a_native_crash_is_covered_with_and_without_its_stack(project, made, met):
    project.suite("""
        HOOK = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(lambda status, arg: None)
        def test_a(): ctypes.CDLL(None).on_exit(HOOK, None)
    """)
    enter(project, args=[f"--sentinel-native-stacks={made}"])
    assert project.run(f"--sentinel-native-stacks={met}").ending == ("quarantined", 0)
    project.suite("def test_a(): ctypes.CDLL(None).on_exit(ctypes.CDLL(None).abort, None)")
    assert project.run(f"--sentinel-native-stacks={met}").report["verdict"] == "teardown-failure"


def test_a_leak_is_covered_after_its_line_has_moved(project):
    source = "def test_a(): threading.Thread(target=forever, daemon=True).start()"
    project.suite(source)
    enter(project, args=["--threadleak"])
    project.suite("MOVED = True\n" + source)
    assert project.run("--threadleak").ending == ("quarantined", 0)
