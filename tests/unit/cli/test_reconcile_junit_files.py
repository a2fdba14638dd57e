"""What `reconcile` makes of other producers' JUnit files and their exit codes."""

import json

import pytest
from formats import SAMPLES, needs_samples, valid_junit, valid_report
from in_process import run_command

from pytest_teardown_sentinel.readers import text

PASS = '<testcase classname="m" name="größe" time="0.5"/>'
FAIL = '<testcase classname="m" name="größe"><failure message="no">why</failure></testcase>'
OTHER = '<testcase classname="m" name="other"/>'


def suite(*cases, name="unit"):
    """Return a JUnit file. Its count of tests is wrong, as some producers' is."""
    body = "".join(cases)
    return f'<testsuites><testsuite name="{name}" tests="99">{body}</testsuite></testsuites>'


class Reconciled:
    """The outcome of `reconcile` for files 0.xml, 1.xml and so on."""

    def __init__(self, folder, result):
        self.status = result.status
        self.report = valid_report(result.out)
        self.verdict = self.report["verdict"]
        self.merged = valid_junit(folder / "merged.xml")


def run_reconcile(folder, attempts, options=()):
    """Run the command. An attempt is a file's content, or None if it is missing, and a status."""
    names = []
    exit_codes = []
    for number, (content, status) in enumerate(attempts):
        path = folder / f"{number}.xml"
        if isinstance(content, str):
            content = content.encode()
        if content is not None:
            path.write_bytes(content)
        names.append(path.name)
        exit_codes.append(f"--exit-code={status}")
    args = ("--json", "-o", "merged.xml", *options, *exit_codes, *names)
    return run_command(folder, "reconcile", *args)


@pytest.fixture
def reconcile(tmp_path):
    def run(*attempts, options=()):
        return Reconciled(tmp_path, run_reconcile(tmp_path, attempts, options))

    return run


@pytest.mark.parametrize(
    ("attempts", "verdict", "status"),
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
def test_verdicts(reconcile, attempts, verdict, status):
    result = reconcile(*attempts)
    assert result.verdict == verdict
    assert result.status == status


def fail_and_then_pass(first_status):
    return [(suite(FAIL, OTHER, name="pytest"), first_status), (suite(PASS, name="pytest"), 0)]


def test_a_failed_test_explains_status_1(reconcile):
    result = reconcile(*fail_and_then_pass(1))
    assert result.verdict == "flaky"
    assert result.status == 0


@pytest.mark.parametrize(
    ("first_status", "verdict"),
    [
        (124, "teardown-failure"),
        ("0xC0000005", "teardown-failure"),
        (10, "teardown-failure"),
        (3, "aborted"),
        (2, "interrupted"),
    ],
)
def test_a_failed_test_explains_no_other_status(reconcile, first_status, verdict):
    result = reconcile(*fail_and_then_pass(first_status))
    assert result.verdict == verdict
    assert result.status != 0


def test_shards_are_not_retries(reconcile):
    result = reconcile((suite(FAIL), 1), (suite(PASS, OTHER), 0), options=["--shards"])
    assert result.verdict == "test-failure"
    assert result.status == 1
    assert result.report["counts"]["failed"] == 1


@pytest.mark.parametrize(
    ("content", "damage", "passed"),
    [(None, "missing", 1), (" \n", "empty", 1), (suite(PASS, OTHER)[:-40], "cut off", 2)],
    ids=["missing", "empty", "cut off"],
)
def test_a_damaged_file_is_named_and_never_green(reconcile, content, damage, passed):
    result = reconcile((content, 0), (suite(OTHER), 0))
    assert result.verdict == "aborted"
    assert result.status == 70
    assert result.report["counts"]["passed"] == passed
    assert f"0.xml is {damage}" in result.report["findings"][0]["summary"]
    assert result.merged.get("failures") == "1"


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
    (test,) = reconcile((document.encode(actual), 0)).report["tests"]
    assert test["nodeid"] == "m::größe"
    assert test["duration"] == 0.5


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("1e-3", 0.001), ("1,234.5", 1234.5), ("0,5", 0.5), ("-1", 0), ("NaN", 0), ("", 0), ("2s", 2)],
)
def test_spellings_of_a_duration(reconcile, written, seconds):
    (test,) = reconcile((suite(f'<testcase name="a" time="{written}"/>'), 0)).report["tests"]
    assert test["duration"] == seconds


def test_odd_but_real_shapes(reconcile):
    document = """
        <testsuite name="outer"><testsuite name="inner">
            <testcase/>
            <testcase name="a::b"/>
            <testcase name="a::b"><error>\x1b[31m&#27;red</error></testcase>
            <testcase name="off" status="notrun"/>
        </testsuite></testsuite>
    """
    result = reconcile((document, 1))
    assert [(test["nodeid"], test["outcome"]) for test in result.report["tests"]] == [
        ("inner::(unnamed)", "passed"),
        ("inner::a::b", "passed"),
        ("inner::a::b #2", "failed"),
        ("inner::off", "skipped"),
    ]
    assert result.merged.find("testcase[@name='a::b']").get("classname") == "inner"


#: What the message must say, and the content that it is about.
REFUSED = {
    "DOCTYPE": '<!DOCTYPE a [<!ENTITY x "y">]>' + suite(PASS),
    "nested more than 100": "<testsuite>" * 200,
    "not a JUnit file": "<html></html>",
    "not well-formed": "5 passed",
    "larger than the limit": suite(PASS * 50),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_is_refused_in_one_line(tmp_path, monkeypatch, cause):
    monkeypatch.setattr(text, "MAX_BYTES", 2400)
    result = run_reconcile(tmp_path, [(REFUSED[cause], 0)])
    assert result.status == 2
    assert result.out == ""
    (message,) = result.err.splitlines()
    assert cause in message


def test_each_file_needs_one_exit_code(tmp_path):
    result = run_reconcile(tmp_path, [(suite(PASS), 0)], options=["--exit-code=1"])
    assert result.status == 2
    assert "1 JUnit file and 2 exit codes" in result.err


@needs_samples
def test_public_samples(reconcile):
    expectations = json.loads((SAMPLES / "junit/expected.json").read_text())
    for name, expected in expectations.items():
        content = (SAMPLES / "junit" / name).read_bytes()
        assert reconcile((content, 0)).report["counts"] == {
            "passed": expected["passed"] - expected["with_flaky"],
            "flaky": expected["with_flaky"],
            "failed": expected["failed"] + expected["errored"],
            "skipped": expected["skipped"],
            "not_run": 0,
        }, name
