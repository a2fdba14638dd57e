"""What producers write that junitparser's default parser would refuse or read otherwise."""

import pytest

from pytest_teardown_sentinel.model.errors import InputError
from pytest_teardown_sentinel.readers.junit import parse

CASE = '<testcase name="a"/>'


@pytest.mark.parametrize(
    "text",
    [
        CASE,
        f"<testsuites>{CASE}</testsuites>",
        f"<testsuites><testsuites><testsuite>{CASE}</testsuite></testsuites></testsuites>",
        f'<testsuite xmlns="urn:x">{CASE}</testsuite>',
        '<x:testsuite><x:testcase name="a"/></x:testsuite>',
        f"<testsuite><testcases>{CASE}</testcases></testsuite>",
        f'<testsuite>{CASE}<testcase name="unfinished"><system-out>',
    ],
)
def test_where_a_testcase_may_stand(text):
    assert [test.nodeid for test in parse(text).tests] == ["a"]


@pytest.mark.parametrize(
    ("attributes", "outcome"),
    [
        ('status="run" result="completed"', "passed"),
        ('status="run" result="suppressed"', "skipped"),
        ('status="notrun"', "skipped"),
        ('status="FAIL"', "failed"),
    ],
)
def test_an_outcome_in_an_attribute(attributes, outcome):
    (test,) = parse(f'<testcase name="a" {attributes}/>').tests
    assert test.outcome == outcome


def test_earlier_failures_keep_their_order_and_their_stack_traces():
    error = "<flakyError><stackTrace>first</stackTrace></flakyError>"
    failure = "<flakyFailure>second</flakyFailure>"
    (test,) = parse(f'<testcase name="a">{error}{failure}</testcase>').tests
    assert [execution.text for execution in test.failures] == ["first", "second"]


def test_the_outer_count_does_not_hide_pytests_reruns():
    suite = f'<testsuite name="pytest" tests="1">{CASE}{CASE}</testsuite>'
    (test,) = parse(f'<testsuites tests="1">{suite}</testsuites>').tests
    assert test.outcome == "flaky"


def test_an_error_gives_its_line_in_the_file():
    with pytest.raises(InputError, match="line 3"):
        parse('\n<?xml version="1.0"?>\n<testsuite></other>')


def test_xdists_workers_are_no_tests():
    error = '<error message="collection failure">Different tests were collected between</error>'
    cases = [f'<testcase classname="" name="{name}">{error}</testcase>' for name in ("gw1", "gw2")]
    file = parse(f'<testsuite name="pytest" tests="2">{"".join(cases)}</testsuite>')
    assert [(test.nodeid, test.outcome) for test in file.tests] == [
        ("(xdist collection)", "failed")
    ]
