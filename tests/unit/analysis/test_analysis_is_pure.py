"""The analysis changes none of its input, so its result does not depend on what ran before it."""

import copy

import pytest
from journals import Journal, frame, nodeid, thread
from replay_cases import CASES_FOLDER

from pytest_teardown_sentinel.analysis.assemble import analyse
from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.journal.facts import Facts
from pytest_teardown_sentinel.journal.reader import read_facts
from pytest_teardown_sentinel.model.layout import MAIN
from pytest_teardown_sentinel.model.structs import fields_of

every_recording = pytest.mark.parametrize(
    "attempt_folder",
    sorted(CASES_FOLDER.glob("*/runs/*")),
    ids=lambda folder: folder.parent.parent.name,
)
PYTEST_TIMEOUT = "/env/site-packages/pytest_timeout.py"


def snapshot(facts):
    """Return a deep copy of the facts that compares by value, which `Facts` itself does not."""
    processes = {name: fields_of(process) for name, process in facts.processes.items()}
    return copy.deepcopy(fields_of(facts) | {"processes": processes})


def assert_is_pure(facts):
    before = snapshot(facts)
    first = copy.deepcopy(analyse(facts))
    assert snapshot(facts) == before
    assert analyse(facts) == first


@every_recording
def test_a_recording(attempt_folder):
    assert_is_pure(read_facts(attempt_folder))


def test_facts_that_mention_no_process():
    assert_is_pure(Facts(Journal().facts.info))


def test_an_exit_code_that_is_known_only_from_the_call():
    journal = Journal()
    journal.begin_test("test_a")
    journal.add(events.ExitCall([frame("test_a")], ident=1, code=3), events.Exit())

    assert_is_pure(journal.facts)
    assert analyse(journal.facts).attempt.status == 3


def time_out(journal, test):
    """Record that pytest-timeout's limit ran out in the running test."""
    hang = events.Hang(
        process=MAIN,
        seconds=1.0,
        alive=[],
        ended=False,
        phase="call",
        steps=[],
        mid_run=True,
        test=nodeid(test),
        by_plugin=True,
    )
    journal.add(hang)
    journal.dump(thread(frame("handler", PYTEST_TIMEOUT), frame(test)))


def test_a_timeout_that_is_survived_and_then_one_that_is_fatal():
    journal = Journal()
    with journal.test("test_a"):
        time_out(journal, "test_a")
    journal.begin_test("test_b")
    time_out(journal, "test_b")
    journal.add(events.ExitCall([frame("timeout_timer", PYTEST_TIMEOUT)], ident=1, code=1))
    journal.add(events.Exit(code=1))

    assert_is_pure(journal.facts)
    fatal, survived = journal.findings("timeout")
    assert fatal.victim == nodeid("test_b")
    assert fatal.severity == "error"
    assert survived.victim == nodeid("test_a")
    assert survived.severity == "warning"
