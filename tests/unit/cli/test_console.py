"""The one place that prints the commands' results and progress."""

import json

import pytest

from pytest_teardown_sentinel.cli import console as console_module
from pytest_teardown_sentinel.cli.console import CommandResult, Console


@pytest.fixture
def console():
    return Console(as_json=False, colour="no")


def test_json_replaces_the_text_and_the_remark(capsys):
    result = CommandResult(data={"deleted": 1}, text="Deleted 1 run.", remark="Done.")
    Console(as_json=True, colour="no").show(result)
    printed = capsys.readouterr()
    assert json.loads(printed.out) == {"deleted": 1}
    assert printed.err == ""


@pytest.mark.parametrize("as_json", [False, True])
def test_a_result_with_only_a_status_prints_nothing(capsys, as_json):
    Console(as_json=as_json, colour="no").show(CommandResult(status=4))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("a\n::error::b", "a\n: :error::b\n"),
        ("a ##[error]b", "a ## [error]b\n"),
        ("\x1b[2Jgone", "\\x1b[2Jgone\n"),
        ("\x1b[31mred\x1b[0m", "\x1b[31mred\x1b[0m\n"),
    ],
)
def test_text_keeps_its_colour_and_cannot_act(capsys, console, text, printed):
    console.show(CommandResult(text=text))
    assert capsys.readouterr().out == printed


def test_a_document_is_printed_as_it_is(capsys, console):
    patch = '+reason = "##[error]"\n \n'
    console.show(CommandResult(text=patch, is_document=True))
    assert capsys.readouterr().out == patch


def test_an_error_is_one_line(capsys, console):
    console.error("no file a\nb")
    assert capsys.readouterr().err == "teardown-sentinel: error: no file a\\nb\n"


def test_a_step_stays_out_of_the_json(capsys):
    Console(as_json=True, colour="no").step("attempt 1")
    assert capsys.readouterr().err == "teardown-sentinel: attempt 1\n"


def test_progress_is_shown_every_two_seconds(capsys, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    clock = Clock()
    monkeypatch.setattr(console_module, "time", clock)
    console = Console(as_json=False, colour="no")
    for second in range(8):
        clock.now = second
        console.progress(str(second))
    assert capsys.readouterr().err.split() == ["3", "6"]
