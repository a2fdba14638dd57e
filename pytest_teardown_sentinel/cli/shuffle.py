"""`teardown-sentinel stress --shuffle`: finds the tests that depend on the order of the others."""

from __future__ import annotations

import argparse

from ..experiments.budget import Budget
from ..experiments.diagnose.chance import pins_for
from ..experiments.locating import command_from_args
from ..experiments.runner import TrialRunner
from ..experiments.selecting import find_tests, refuse_broken_files
from ..experiments.stress.repeating import DistinctFailure, Stressed
from ..experiments.stress.shuffling import Shuffling
from ..finish.latest import default_folder
from ..model import subcommands
from ..model.errors import InputError
from ..model.text import count_of
from ..render.style import Style, one_line
from .console import CommandResult, Console
from .stopping import INTERRUPTED, stoppable

_DEFAULT_ORDERS = 20


def shuffle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Run the tests in other orders. Fail if anything failed in any of them."""
    if arguments.changed or arguments.was:
        raise InputError("--shuffle cannot be combined with --changed or --was")
    command = command_from_args(arguments.pytest_args, default_folder())
    status = 0
    with stoppable(), TrialRunner(command, Budget(console.tell), {}, pins_for(None)) as runner:
        shuffling = Shuffling(runner, _selected(runner, arguments.nodeids))
        runner.close_server()  # it might hold a port, or the lock of a database
        console.tell(f"Shuffling {count_of(len(shuffling.tests), 'test')}")
        try:
            shuffling.run(arguments.runs or _DEFAULT_ORDERS, arguments.jobs)
        except KeyboardInterrupt:
            status = INTERRUPTED
    if shuffling.failed or shuffling.faults:
        status = status or 1
    data = {"tests": shuffling.failed, "orders": shuffling.orders, "faults": shuffling.faults}
    text = "\n".join(_lines(shuffling, arguments.pytest_args, console.style))
    if status == INTERRUPTED:
        text += "\nIt was stopped before it had finished."
    return CommandResult(data=data, text=text, status=status)


def _selected(runner: TrialRunner, names: list[str]) -> list[str]:
    """Return the tests that the arguments select, or those of them that are named."""
    collected = runner.collect(None)
    refuse_broken_files(collected)
    tests = collected.tests
    if names:
        tests = [test for name in names for test in find_tests(name, collected)]
    if not tests:
        raise InputError("pytest selects no test here")
    return list(dict.fromkeys(tests))


def _lines(shuffling: Shuffling, pytest_args: list[str], style: Style) -> list[str]:
    lines = []
    for row in shuffling.failed:
        tally = f"{row.nodeid}: failed in {row.failures} of {count_of(row.runs, 'order')}"
        lines += style.wrap(tally, "", "  ")
        lines += style.wrap(_explanation(row), "  ", "  ")
        lines += failure_lines(row.distinct, style)
    if shuffling.faults:
        lines += ["Outside the tests:", *failure_lines(shuffling.faults, style)]
    ran = f"{count_of(len(shuffling.tests), 'test')} ran in {count_of(shuffling.orders, 'order')}"
    lines.append(f"{ran}, and {len(shuffling.failed) or 'none'} failed in some.")
    victims = [row for row in shuffling.failed if row.failures < row.runs]
    if victims:
        explained = [row for row in victims if row.cause is not None]
        victim = (explained or victims)[0]
        command = subcommands.diagnose_test(victim.nodeid, fix=True, pytest_args=pytest_args)
        lines.append(f"For the state behind it and a patch: {one_line(command)}")
    return lines


def _explanation(row: Stressed) -> str:
    if row.summary:
        return row.summary
    if row.failures == row.runs:
        return "It failed in every order that ran."
    return "The search for the test behind that was not finished."


def failure_lines(failures: list[DistinctFailure], style: Style) -> list[str]:
    """Return each way in which something has failed, how often, and the command that did."""
    lines = []
    for failure in failures:
        lines += style.wrap(f"{failure.count} x {failure.signature}", "  ", "    ")
        lines.append(f"    {one_line(failure.command)}")
    return lines
