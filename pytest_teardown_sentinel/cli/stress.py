"""`teardown-sentinel stress`: repeats tests in fresh processes."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from ..experiments.stress.changes import fork_point
from ..experiments.stress.repeating import Stressed
from ..experiments.stress.session import StressSession
from ..finish.latest import default_folder
from ..history.project import flaky_in
from ..model.nodeids import without_group
from ..model.stats import runs_to_rule_out
from ..model.text import count_of
from ..render.style import Style
from ..system.builds import path_in_repository
from .arguments import Commands, add_command, add_database, add_jobs, at_least
from .console import CommandResult, Console
from .shuffle import failure_lines, shuffle
from .stopping import INTERRUPTED, stoppable

_DEFAULT_RUNS = 20
#: If the runs leave room for a higher rate than this, we say how many more would do.
_RARE = 0.05
#: Ruling this rate out already takes 30,000 runs.
_LOWEST_RATE = 0.0001


def register(commands: Commands) -> None:
    """Declare the command and its arguments."""
    parser = add_command(
        commands,
        "stress",
        handle,
        summary="repeat tests in fresh processes, to find a flaky one or to prove a fix",
        example="stress test_a.py::test_b --was 5%",
    )
    parser.add_argument(
        "nodeids",
        metavar="NODEID",
        nargs="*",
        help="the tests (default: those that failed in the last red run)",
    )
    how_many = parser.add_mutually_exclusive_group()
    how_many.add_argument(
        "--runs",
        metavar="N",
        type=at_least(1),
        help="how often to run each (default: enough for its rate in the history, else 20)",
    )
    how_many.add_argument(
        "--was",
        metavar="RATE",
        type=_parse_rate,
        help="how often it used to fail, such as 5%%; runs it enough times to prove a fix",
    )
    parser.add_argument(
        "--changed", metavar="BASE", help="run the tests that are new or edited since this commit"
    )
    parser.add_argument(
        "--shuffle",
        action="store_true",
        help=(
            "run all the tests in reverse and in random orders, and name each test that breaks "
            "another"
        ),
    )
    add_jobs(parser)
    add_database(parser)


def _parse_rate(text: str) -> float:
    with contextlib.suppress(ValueError):
        rate = float(text.removesuffix("%"))
        if text.endswith("%"):
            rate /= 100
        if _LOWEST_RATE <= rate <= 1:
            return rate
    raise argparse.ArgumentTypeError(f"expected a rate such as 5% or 0.05, got {text!r}")


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Repeat the tests. Fail if one failed, or if one that was asked for never ran."""
    if arguments.shuffle:
        return shuffle(arguments, console)
    session = StressSession(
        folder=default_folder(),
        pytest_args=arguments.pytest_args,
        runs_for=_number_of_runs(arguments),
        jobs=arguments.jobs,
        tell=console.tell,
        progress=console.progress,
    )
    commit = fork_point(arguments.changed, Path.cwd()) if arguments.changed else None
    status = 0
    try:
        with stoppable():
            session.run(arguments.nodeids, commit)
    except KeyboardInterrupt:
        if not session.results:
            raise
        status = INTERRUPTED

    lines = []
    for result in session.results:
        lines += _result_lines(result, console.style)
        never_ran = not result.runs and result.nodeid in session.asked_for
        if result.failures or never_ran:
            status = status or 1
    text = "\n".join(lines) or "No test is new or edited."
    return CommandResult(data={"tests": session.results}, text=text, status=status)


def _number_of_runs(arguments: argparse.Namespace) -> Callable[[str], int]:
    """Return how often to run each test: as the options say, or until it would count as fixed."""
    if arguments.runs:
        return lambda test: int(arguments.runs)
    if arguments.was:
        return lambda test: runs_to_rule_out(arguments.was)
    needed = {}
    if "://" in arguments.db or Path(arguments.db).exists():
        path = path_in_repository(str(default_folder().resolve().parent), os.environ)
        needed = {
            test.nodeid: test.clean_runs_needed for test in flaky_in(arguments.db, path).tests
        }
    return lambda test: needed.get(without_group(test), _DEFAULT_RUNS)


def _result_lines(result: Stressed, style: Style) -> list[str]:
    lines = style.wrap(f"{result.nodeid}: {_tally(result)}", "", "  ")
    if result.runs:
        for remark in _conditions(result):
            lines += style.wrap(remark, "  ", "  ")
    return [*lines, *failure_lines(result.distinct, style)]


def _tally(result: Stressed) -> str:
    if not result.runs and result.skipped:
        return "it never ran to a result: it skips, is xfail, or its id changes with the seed"
    if not result.runs:
        return "stopped before any run had ended"
    runs = count_of(result.runs, "run")
    if result.failures:
        return f"failed {result.failures:,} of {runs}."
    tally = f"passed {result.runs:,} of {runs}. "
    tally += f"It could still fail up to {result.rate_high:.1%} of the time"
    if result.rate_high > _RARE:
        tally += f"; {runs_to_rule_out(_RARE)} runs would bring that down to {_RARE:.0%}"
    return f"{tally}."


def _conditions(result: Stressed) -> list[str]:
    """Say how far the runs were like the one that failed, which is what they can prove."""
    if result.repeats_cause:
        return _cause_repeated(result)
    remarks = []
    earlier = f"the {count_of(result.earlier_tests, 'test')} that ran before it when it failed"
    if result.runs_in_order == result.runs:
        remarks.append(f"Each run kept the order: it came after {earlier}.")
    elif result.runs_in_order:
        remarks.append(
            f"In {count_of(result.runs_in_order, 'run')} it came after {earlier}. The others ran "
            "it alone to save time, and say nothing about order. After `diagnose`, every run "
            "repeats the cause that it has found."
        )
    elif not result.failures:
        remarks.append("It ran alone, so this says nothing about what other tests do to it.")
    if result.vary:
        remarks.append(f"Each run had {', '.join(result.vary)}, as when it failed.")
    if result.had_workers and not result.failures:
        remarks.append("It had failed beside other xdist workers, and these runs had none.")
    return remarks


def _cause_repeated(result: Stressed) -> list[str]:
    """Say what the runs kept of the cause that `diagnose` or `bisect` had found."""
    kept = list(result.vary)
    if result.earlier_tests:
        kept.insert(0, count_of(result.earlier_tests, "other test"))
    remarks = ["The runs repeated the cause that was found."]
    if kept:
        remarks = [f"The runs repeated the cause that was found, with {', '.join(kept)}."]
    if result.whole_order:
        earlier = (
            f"all {count_of(result.whole_order, 'test')} that came before it in the failed run"
        )
        if result.failures:
            remarks.append(f"It failed only after {earlier}, so another of them breaks it too.")
        else:
            remarks.append(f"It also passed once after {earlier}.")
    return remarks
