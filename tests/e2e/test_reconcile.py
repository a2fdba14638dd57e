"""Reading other producers' JUnit, and `reconcile`."""

import json
from importlib.metadata import version

import pytest
from formats import SAMPLES, needs_samples, valid_junit, valid_report
from harness import RERUNS

from pytest_teardown_sentinel.cli.main import main
from pytest_teardown_sentinel.model.statuses import decode_status
from pytest_teardown_sentinel.readers import junit, text

PASS = '<testcase classname="m" name="größe" time="0.5"/>'
FAIL = '<testcase classname="m" name="größe"><failure message="no">why</failure></testcase>'
OTHER = '<testcase classname="m" name="other"/>'


def suite(*cases, name="unit"):
    return (
        f'<testsuites><testsuite name="{name}" tests="99">{"".join(cases)}</testsuite></testsuites>'
    )


@pytest.fixture
def reconcile(tmp_path, capsys):
    def run(*inputs, options=()):
        args = ["reconcile", "--json", "-o", str(tmp_path / "merged.xml"), *options]
        for number, (content, status) in enumerate(inputs):
            path = tmp_path / f"{number}.xml"
            if content is not None:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
            args += [f"--exit-code={status}"]
        capsys.readouterr()
        status = main([*args, *(str(tmp_path / f"{n}.xml") for n in range(len(inputs)))])
        out, err = capsys.readouterr()
        if status == 2 and not out:
            return err, status
        run.merged = valid_junit(tmp_path / "merged.xml")
        return valid_report(out), status

    return run


@pytest.mark.parametrize(
    ("inputs", "verdict", "status"),
    [
        ([(suite(PASS), 0)], "passed", 0),
        ([(suite(FAIL), 0)], "test-failure", 1),
        ([(suite(PASS), -11)], "teardown-failure", 139),
        ([(suite(PASS), 143)], "interrupted", 143),
        ([(suite(PASS, name="pytest"), 7)], "gate-failure", 7),
        ([(suite(PASS, "<testcase/>", name="pytest"), 2)], "interrupted", 2),
        ([(suite(), 0)], "no-tests", 5),
        ([(suite(FAIL, OTHER), 1), (suite(PASS), 0)], "flaky", 0),
        ([(suite(FAIL, OTHER), 1), (suite(FAIL), 1)], "test-failure", 1),
        ([(suite(FAIL, OTHER), 139), (suite(PASS), 0)], "teardown-failure", 70),
        ([(suite(PASS, OTHER), 139), (suite(PASS, OTHER), 0)], "flaky", 0),
        ([(suite(FAIL), 1), (suite(OTHER), 0)], "test-failure", 1),
    ],
)
def test_verdicts(reconcile, inputs, verdict, status):
    report, actual = reconcile(*inputs)
    assert (report["verdict"], actual) == (verdict, status)


@pytest.mark.parametrize(
    ("content", "damage", "kept"),
    [(None, "missing", 0), (" \n", "empty", 0), (suite(PASS, OTHER)[:-40], "cut off", 1)],
)
def test_a_damaged_file_is_named_and_never_green(reconcile, content, damage, kept):
    report, status = reconcile((content, 0), (suite(OTHER), 0))
    assert (report["verdict"], status, report["counts"]["passed"]) == ("aborted", 70, kept + 1)
    assert f"0.xml is {damage}" in report["findings"][0]["summary"]
    assert reconcile.merged.get("failures") == "1"


@pytest.mark.parametrize(
    ("declared", "actual"),
    [
        ("utf-8", "utf-8-sig"),
        ("utf-16", "utf-16"),
        ("utf-8", "utf-16"),
        ("utf-8", "utf-16-be"),
        ("utf-16", "utf-8"),
        ("iso-8859-1", "latin-1"),
        ("utf-8", "cp1252"),
        ("gb18030", "gb18030"),
    ],
)
def test_encodings(reconcile, declared, actual):
    document = f'\r\n<?xml version="1.0" encoding="{declared}"?>\r\n{suite(PASS)}\r\n'
    report, _ = reconcile((document.encode(actual), 0))
    assert [(t["nodeid"], t["duration"]) for t in report["tests"]] == [("m::größe", 0.5)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY x "y">]>' + suite(PASS), "DOCTYPE"),
        ("<testsuite>" * 200, "nested more than 100"),
        ("<html></html>", "not a JUnit file"),
        ("5 passed", "not well-formed"),
        (suite(PASS * 50), "larger than the limit"),
    ],
)
def test_refusals(reconcile, monkeypatch, content, cause):
    monkeypatch.setattr(text, "MAX_BYTES", 2400)
    message, status = reconcile((content, 0))
    assert (status, message.count("\n")) == (2, 1)
    assert cause in message


def test_each_file_needs_its_exit_code(reconcile):
    message, _ = reconcile((suite(PASS), 0), options=["--exit-code=1"])
    assert "1 JUnit file and 2 exit codes" in message


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("1e-3", 0.001), ("1,234.5", 1234.5), ("0,5", 0.5), ("-1", 0), ("NaN", 0), ("", 0), ("2s", 2)],
)
def test_times(written, seconds):
    assert junit.seconds(written) == seconds


def test_odd_but_real_shapes(reconcile):
    report, _ = reconcile((
        '<testsuite name="outer"><testsuite name="inner"><testcase/><testcase name="a::b"/>'
        '<testcase name="a::b"><error>\x1b[31m&#27;red</error></testcase>'
        '<testcase name="off" status="notrun"/></testsuite></testsuite>', 1,
    ))  # fmt: skip
    assert [(test["nodeid"], test["outcome"]) for test in report["tests"]] == [
        ("inner::(unnamed)", "passed"),
        ("inner::a::b", "passed"),
        ("inner::a::b #2", "failed"),
        ("inner::off", "skipped"),
    ]
    assert reconcile.merged.find("testcase[@name='a::b']").get("classname") == "inner"


@pytest.mark.skipif(version("pytest-rerunfailures") < "16", reason="its XML hides reruns")
def test_pytests_repeated_testcases(project, reconcile):
    project.suite("""
        @pytest.fixture
        def broken(): yield; raise OSError
        @pytest.mark.flaky(reruns=0)
        def test_twice(broken): assert False
        def test_flaky(): assert not first_time()
        def test_ok(): pass
    """)
    project.run(*RERUNS, "1", "--junitxml=out.xml", way=())
    report, _ = reconcile(((project.path / "out.xml").read_bytes(), 1))
    assert [test["outcome"] for test in report["tests"]] == ["failed", "flaky", "passed"]


def test_junit_shards_are_not_retries(reconcile):
    report, status = reconcile((suite(FAIL), 1), (suite(PASS, OTHER), 0), options=["--shards"])
    assert (report["verdict"], status, report["counts"]["failed"]) == ("test-failure", 1, 1)


def test_joining_our_reports(project):
    project.suite("def test_a(): pass\ndef test_b(): crash_after_python()")
    for name in ("test_b", "test_a", "nothing"):
        project.run("-k", name, f"--sentinel-dir={name}")
    result = project.cli("reconcile", "test_b/report.json", "test_a", "nothing", "--json")
    report = valid_report(result.out)
    assert (report["verdict"], result.status, report["counts"]["passed"]) == (
        "teardown-failure",
        139,
        2,
    )
    assert "lost.json is missing" in project.cli("reconcile", "test_a", "lost.json").said


@needs_samples
def test_public_samples(reconcile):
    for name, expected in json.loads((SAMPLES / "junit/expected.json").read_text()).items():
        counts = reconcile(((SAMPLES / "junit" / name).read_bytes(), 0))[0]["counts"]
        assert counts == {
            "passed": expected["passed"] - expected["with_flaky"],
            "flaky": expected["with_flaky"],
            "failed": expected["failed"] + expected["errored"],
            "skipped": expected["skipped"],
            "not_run": 0,
        }, name


def test_a_wide_fixtures_error_on_a_test_that_failed_too(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine():
            yield
            raise OSError
        def test_a(engine): pass
        def test_z(): assert not first_time()
    """)
    project.run("--junitxml=1.xml", way=())
    project.run("--junitxml=2.xml", "--lf", way=())
    result = project.cli("reconcile", "1.xml", "2.xml", "--exit-code=1", "--exit-code=0")
    assert (result.status, "fixture 'engine'" in result.out) == (70, True)


@pytest.mark.parametrize(
    ("number", "kind", "shell"),
    [
        (0, "success", 0),
        (1, "tests-failed", 1),
        (124, "timeout", 124),
        *((spelling, "crash", 139) for spelling in (139, -11, 245, 0xC0000005, -1073741819)),
        (2**32 - 11, "crash", 139),
        (0xC0000409, "crash", 134),
        (0xC000013A, "stopped", 130),
        (137, "killed", 137),
        (255, "other", 255),
        (256, "other", 255),
    ],
)
def test_spellings_of_a_status(number, kind, shell):
    assert (decode_status(number).kind, decode_status(number).shell) == (kind, shell)


@pytest.mark.parametrize(
    ("status", "verdict"),
    [
        (124, "teardown-failure"),
        ("0xC0000005", "teardown-failure"),
        (10, "teardown-failure"),
        (3, "aborted"),
        (2, "interrupted"),
        (1, "flaky"),
    ],
)
def test_a_failed_test_explains_only_status_1(reconcile, status, verdict):
    first, retry = suite(FAIL, OTHER, name="pytest"), suite(PASS, name="pytest")
    report, exit_code = reconcile((first, status), (retry, 0))
    assert (report["verdict"], exit_code == 0) == (verdict, verdict == "flaky")
