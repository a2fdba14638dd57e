"""The reader's shortcut for passing tests reads what its JSON parser reads."""

import random

import pytest

from pytest_teardown_sentinel.journal.facts import Facts
from pytest_teardown_sentinel.journal.reader import Follower
from pytest_teardown_sentinel.model.attempt import AttemptInfo

NODEIDS = ["a.py::t", r"a.py::t[\"]", r"a.py::t[\u00e9]", "", "}{"]
MICROSECONDS = [0, 7, 10**6, 10**17, "07"]  # the last is not valid JSON


def random_journal(chance):
    """Return the lines of 60 passing tests, less about one line in ten."""
    lines = []
    for _ in range(60):
        test_lines = [
            f'{{"e":"test","id":"{chance.choice(NODEIDS)}"}}',
            '{"e":"call"}',
            f'{{"e":"pass","us":{chance.choice(MICROSECONDS)}}}',
            '{"e":"end"}',
        ]
        lines += [line for line in test_lines if chance.random() < 0.9]
    return lines


def read(folder, lines, line_end):
    (folder / "main.jsonl").write_text("".join(line + line_end for line in lines))
    info = AttemptInfo(
        journal_version=1, run_id="", started=0, clock=0, folder="", rootdir="", cwd="", args=[]
    )
    follower = Follower(folder, Facts(info))
    follower.catch_up()
    follower.close()
    return follower.facts


@pytest.mark.parametrize("seed", range(20))
def test_both_give_the_same_facts(tmp_path, seed):
    lines = random_journal(random.Random(seed))
    by_shortcut = read(tmp_path, lines, "\n")
    by_parser = read(tmp_path, lines, " \n")  # the space rules the shortcut out
    assert by_shortcut.main.executions == by_parser.main.executions
    assert by_shortcut.main.running == by_parser.main.running
    assert by_shortcut.main.phase == by_parser.main.phase
    assert by_shortcut.unreadable == by_parser.unreadable
