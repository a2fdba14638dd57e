"""Reading journals: the shortcuts, damage, and files that grow."""

from __future__ import annotations

import random

import pytest

from pytest_teardown_sentinel.journal import events, reader
from pytest_teardown_sentinel.journal.facts import Facts
from pytest_teardown_sentinel.journal.writer import encode
from pytest_teardown_sentinel.model.attempt import AttemptInfo
from pytest_teardown_sentinel.model.structs import fields_of

PASSING_TEST = [events.Test("a.py::test"), events.Call(), events.Pass(250), events.End()]


def follower_of(folder):
    info = AttemptInfo(
        journal_version=1, run_id="", started=0, clock=0, folder="", rootdir="", cwd="", args=[]
    )
    return reader.Follower(folder, Facts(info))


def read(folder, content):
    (folder / "main.jsonl").write_bytes(content)
    follower = follower_of(folder)
    follower.catch_up()
    follower.close()
    return follower.facts


def lines_of(journal):
    return b"".join(encode(event) for event in journal)


def random_steps(chance, kind):
    """Return the events of a few fixtures' setups or teardowns, most of them uneventful."""
    journal = []
    for _ in range(chance.randrange(3)):
        name = chance.choice(["db", '"scope":"function"', "x" * 3000])
        scope = chance.choice(["function", "function", "module"])
        step = events.Step(kind, name, scope=scope)
        journal.append(step)
        if chance.random() < 0.1:
            journal.append(events.Raised("OSError", "", "", [], step=step))
        elif chance.random() < 0.1:
            journal += random_steps(chance, kind)
        journal.append(events.Leave())
    return journal


def random_journal(chance):
    """Return the events of a few tests with fixtures, from which some lines are missing."""
    journal = []
    for number in range(4):
        journal.append(events.Test(f"a.py::test_{number}"))
        journal += random_steps(chance, "setup")
        journal.append(events.Call())
        if chance.random() < 0.1:
            journal.append(events.EnterDebugger())
        journal.append(events.Pass(250))
        journal += random_steps(chance, "fixture")
        journal.append(events.End())
    return [event for event in journal if chance.random() < 0.97]


def states_while_growing(folder, pieces):
    """Return all that is known of the main process after each piece has been appended."""
    folder.mkdir()
    follower = follower_of(folder)
    states = []
    with open(folder / "main.jsonl", "wb", buffering=0) as file:
        for piece in pieces:
            file.write(piece)
            follower.catch_up()
            states.append(repr((fields_of(follower.facts.main), follower.facts.unreadable)))
    follower.close()
    return states


@pytest.mark.parametrize("seed", range(40))
def test_the_shortcut_for_fixtures_reads_what_the_parser_reads(tmp_path, seed):
    chance = random.Random(seed)
    journal = random_journal(chance)
    pieces = []
    while journal:
        size = chance.randrange(1, 20)
        pieces.append(lines_of(journal[:size]))
        del journal[:size]
    # A space at the end of each line rules both shortcuts out.
    spaced = [piece.replace(b"\n", b" \n") for piece in pieces]

    with_shortcuts = states_while_growing(tmp_path / "plain", pieces)

    assert with_shortcuts == states_while_growing(tmp_path / "spaced", spaced)


def test_a_pass_with_an_uneventful_fixture_is_not_parsed(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(reader, "decode", lambda event_type, data: decoded.append(data))
    step = [events.Step("setup", "db", scope="function"), events.Leave()]

    facts = read(tmp_path, lines_of([PASSING_TEST[0], *step, *PASSING_TEST[1:]]))

    assert decoded == []
    assert facts.main.executions[0].outcome == "passed"


def test_an_uneventful_fixture_shows_that_the_debugger_has_been_left(tmp_path):
    step = [events.Step("fixture", "db", scope="function"), events.Leave()]
    facts = read(tmp_path, lines_of([events.EnterDebugger(), *step]))
    assert not facts.main.debugging


def test_an_uneventful_fixture_ends_a_debugger_that_an_earlier_read_saw(tmp_path):
    step = [events.Step("fixture", "db", scope="function"), events.Leave()]
    path = tmp_path / "main.jsonl"
    follower = follower_of(tmp_path)
    with open(path, "wb", buffering=0) as file:
        for piece in ([events.EnterDebugger()], [events.Closing(), *step]):
            file.write(lines_of(piece))
            follower.catch_up()
    follower.close()
    assert not follower.facts.main.debugging


def test_a_last_line_without_its_newline_is_ignored(tmp_path):
    facts = read(tmp_path, lines_of(PASSING_TEST).rstrip())
    assert facts.main.running is not None
    assert facts.unreadable == 0


def test_a_damaged_line_is_counted_and_the_rest_is_read(tmp_path):
    facts = read(tmp_path, b'{"e":"te\n' + lines_of(PASSING_TEST))
    assert facts.unreadable == 1
    assert len(facts.main.executions) == 1


def test_an_event_of_a_later_release_is_no_damage(tmp_path):
    assert read(tmp_path, b'{"e":"novel"}\n').unreadable == 0


def test_zero_bytes_end_a_journal(tmp_path):
    facts = read(tmp_path, lines_of(PASSING_TEST) + bytes(100) + lines_of(PASSING_TEST))
    assert len(facts.main.executions) == 1


@pytest.mark.parametrize("tag", events.BY_TAG)
def test_each_event_says_what_it_means(tag):
    assert events.BY_TAG[tag].__doc__
