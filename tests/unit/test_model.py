"""The model's building blocks."""

from __future__ import annotations

import json
import random

import pytest

from pytest_teardown_sentinel.folder import report_file
from pytest_teardown_sentinel.journal.facts import Facts
from pytest_teardown_sentinel.journal.reader import Follower
from pytest_teardown_sentinel.model.attempt import AttemptInfo
from pytest_teardown_sentinel.model.leak_rules import Traits, judge_survivor
from pytest_teardown_sentinel.model.report import Case, Report
from pytest_teardown_sentinel.model.structs import Struct, field, fields_of, replace


class Point(Struct):
    x: int
    y: int = 2
    tags: list[str] = field(default_factory=list)


class Named(Point, kw_only=True):
    name: str


def test_a_struct_has_its_fields_and_defaults_of_its_own():
    first, second = Point(1), Point(x=1)
    assert first == second != Point(2)
    first.tags.append("a")
    assert fields_of(second) == {"x": 1, "y": 2, "tags": []}
    assert repr(replace(first, y=5)) == "Point(x=1, y=5, tags=['a'])"
    assert fields_of(Named(x=1, name="n")) == {"x": 1, "y": 2, "tags": [], "name": "n"}


@pytest.mark.parametrize(
    "make", [Point, lambda: Point(1, z=3), lambda: Named(1, 2, [], "n"), lambda: Named(x=1)]
)
def test_a_struct_refuses_wrong_arguments(make):
    with pytest.raises(TypeError):
        make()


@pytest.mark.parametrize("seed", range(20))
def test_the_shortcut_for_passing_tests_reads_what_the_parser_reads(tmp_path, seed):
    chance, lines = random.Random(seed), []
    for _ in range(60):
        name = chance.choice(["a.py::t", r"a.py::t[\"]", r"a.py::t[\u00e9]", "", "}{"])
        test = [
            f'{{"e":"test","id":"{name}"}}',
            '{"e":"call"}',
            f'{{"e":"pass","us":{chance.choice([0, 7, 10**6, 10**17, "07"])}}}',
            '{"e":"end"}',
        ]
        lines += [line for line in test if chance.random() < 0.9]

    def read(ending):
        (tmp_path / "main.jsonl").write_text("".join(line + ending for line in lines))
        follower = Follower(
            tmp_path,
            Facts(
                AttemptInfo(
                    journal_version=1,
                    run_id="",
                    started=0,
                    clock=0,
                    folder="",
                    rootdir="",
                    cwd="",
                    args=[],
                )
            ),
        )
        follower.catch_up()
        follower.close()
        main = follower.facts.main
        return main.executions, main.running, main.phase, follower.facts.unreadable

    assert read("\n") == read(" \n")  # the space rules the shortcut out


@pytest.mark.parametrize("count", [0, 1, 1_000, 2_001])
def test_a_report_is_stored_whole(count):
    report = Report(
        run_id="", verdict="passed", tests=[Case(str(n), "passed") for n in range(count)]
    )
    assert report_file.from_data(json.loads(report_file.dumps(report))) == report


@pytest.mark.parametrize(
    ("kind", "name", "stack", "harmless"),
    [
        ("thread", "Trio thread 0", "wrapper _work run", True),
        ("thread", "Trio thread 0", "", False),
        ("thread", "Trio thread 0", "poll capture _handle_job _work run", False),
        ("task", "_shutdown_process_pool_on_exit", "sleep", True),
        ("task", "poll", "sleep", False),
    ],
)
def test_a_librarys_idle_machinery_is_no_leak(kind, name, stack, harmless):
    traits = Traits(kind, name, "/lib/trio/_core/_thread_cache.py", stack.split())
    assert bool(judge_survivor(traits, []).harmless) == harmless
