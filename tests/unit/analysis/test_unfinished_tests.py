"""What is said of a test that was running when the run was stopped."""

import pytest
from journals import Journal, nodeid

from pytest_teardown_sentinel.analysis.assemble import analyse
from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.model.layout import MAIN
from pytest_teardown_sentinel.model.report import Case, PhaseStart, Report
from pytest_teardown_sentinel.render import sections, words
from pytest_teardown_sentinel.render.html import report_page
from pytest_teardown_sentinel.verdict.debts import never_ran_text
from pytest_teardown_sentinel.verdict.earlier import EarlierAttempts
from pytest_teardown_sentinel.verdict.ledger import report_of
from pytest_teardown_sentinel.verdict.merging import merge_tests


def in_second_test():
    journal = Journal()
    journal.facts.selected = [nodeid("test_a"), nodeid("test_b"), nodeid("test_c")]
    journal.pass_test("test_a")
    journal.begin_test("test_b")
    return journal


def at_the_deadline(seconds, *, is_killed=False):
    """Return the report of a run whose deadline came when test_b had run for so long."""
    journal = in_second_test()
    hang = events.Hang(
        MAIN, seconds, [], ended=False, phase="call", steps=[], mid_run=True, test=nodeid("test_b")
    )
    journal.add(events.Deadline(10), hang)
    if is_killed:
        journal.add(events.Exit(signal="SIGKILL"))
    else:
        journal.finish_session(2)
        journal.enter_phase("finalize")
        journal.add(events.Exit(code=2))
    return report_of(analyse(journal.facts))


def lists_of(report):
    groups = sections.AttentionSection(report.tests, told=set(), remarks={}).by_outcome()
    return {group.title: [test.nodeid for test in group.tests] for group in groups}


def page_of(report):
    return report_page.render_all([("", report)]).partition("<main>")[2].partition("</main>")[0]


@pytest.mark.parametrize("is_killed", [False, True])
def test_one_that_ran_briefly_is_neither_accused_nor_said_never_to_have_run(is_killed):
    report = at_the_deadline(2, is_killed=is_killed)
    assert (report.verdict, report.exit_code) == ("interrupted", 70)
    assert lists_of(report) == {
        "Running when the time limit came": [nodeid("test_b")],
        "Never ran": [nodeid("test_c")],
    }
    assert "1 passed, 1 unfinished, 1 not run" in words.tally(report)
    assert never_ran_text(report) == (
        "1 test started, but did not finish. 1 test never ran in any attempt."
    )
    assert [(found.kind, found.culprit) for found in report.findings] == [("timeout", None)] * 2
    page = page_of(report)
    assert "It was running when the run&#39;s time limit" in page
    assert "hung for" not in page
    assert "hung in" not in page


def test_one_that_ran_for_long_has_failed():
    assert lists_of(at_the_deadline(5))["Failed"] == [nodeid("test_b")]


def test_one_that_a_signal_stopped():
    journal = in_second_test()
    journal.add(events.Exit(signal="SIGTERM"))
    report = report_of(analyse(journal.facts))
    assert lists_of(report)["Started, but not finished"] == [nodeid("test_b")]


@pytest.mark.parametrize(
    ("outcome", "unfinished"), [("not_run", "deadline"), ("passed", None), ("failed", None)]
)
def test_a_retry_that_is_stopped_replaces_no_result(outcome, unfinished):
    earlier = EarlierAttempts(Report(run_id="r", verdict="aborted", tests=[Case("a", outcome)]))
    (test,) = merge_tests(earlier, [Case("a", "not_run", unfinished="deadline")], 2)
    assert (test.outcome, test.unfinished) == (outcome, unfinished)


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(("seconds", "ending"), [(2, "ran out of time"), (5, "hung")])
def test_the_timeline_says_where_the_deadline_found_it(seconds, ending, is_killed):
    assert f"✖ {ending} in call<" in page_of(at_the_deadline(seconds, is_killed=is_killed))


def test_the_hang_is_pinned_where_the_tests_end():
    report = at_the_deadline(5)
    (process,) = report.attempts[0].processes
    process.timeline = [PhaseStart("tests", 1.0), PhaseStart("finalize", 7.0)]
    process.ended = 9.0
    assert "7.000 s: ✖ hung in call" in page_of(report)
