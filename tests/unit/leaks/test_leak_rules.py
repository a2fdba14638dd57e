"""The order in which the leak rules apply."""

from __future__ import annotations

import pytest

from pytest_teardown_sentinel.model.leak_rules import GateTerms, Ruling, Traits, judge_survivor

POLLER = Traits("thread", "poller", daemon=True)
GATE_ON = GateTerms(gated=True)


def test_a_thread_is_only_a_warning_without_the_gate():
    assert judge_survivor(POLLER, []) == Ruling()


def test_a_thread_fails_the_gate():
    assert judge_survivor(POLLER, [], GATE_ON) == Ruling(gated=True)


def test_a_process_never_fails_the_gate():
    assert judge_survivor(Traits("process", "sleep 9"), [], GATE_ON) == Ruling()


def test_a_thread_of_an_import_never_fails_the_gate():
    assert judge_survivor(Traits("thread", "poller", marks=["importing"]), [], GATE_ON) == Ruling()


def test_the_users_pattern_matches_anywhere_in_a_name():
    assert judge_survivor(POLLER, ["oll"], GATE_ON).harmless


def test_an_exclusion_matches_only_the_start_of_a_name():
    assert judge_survivor(POLLER, [], GateTerms(gated=True, exclude=["oll"])).gated


@pytest.mark.parametrize(
    "terms",
    [
        GateTerms(disabled=True),
        GateTerms(gated=True, exclude=["poll"]),
        GateTerms(gated=True, exclude_daemons=True),
    ],
)
def test_the_user_can_accept_a_thread(terms):
    ruling = judge_survivor(POLLER, [], terms)
    assert ruling.accepted
    assert not ruling.gated


def test_a_fork_server_is_harmless_but_its_children_are_not():
    command = "python -c from multiprocessing.forkserver import main"
    assert judge_survivor(Traits("process", command, marks=["child"]), []).harmless
    assert not judge_survivor(Traits("process", command), []).harmless
