"""`teardown-sentinel bisect`: finds the tests that cause a recorded failure."""

from __future__ import annotations

import argparse
import math
import shlex
from pathlib import Path

from ..experiments.bisect.answer import Answer, conclusion
from ..experiments.bisect.choice import choose
from ..experiments.bisect.running import BisectOptions, bisect
from ..experiments.budget import Budget
from ..experiments.locating import command_of
from ..experiments.runner import TrialRunner
from ..experiments.trial import results_by_id
from ..finish import publish
from ..finish.latest import default_folder
from ..model import layout
from ..model.errors import InputError
from ..model.text import count_of
from ..render.style import Style, one_line
from ..system.secrets import masked_args
from .arguments import Commands, add_command, add_folder, add_jobs, at_least, seconds
from .console import CommandResult, Console
from .stopping import INTERRUPTED, stoppable

_MOST_CANDIDATES_SHOWN = 5


def register(commands: Commands) -> None:
    """Declare the command and its arguments."""
    parser = add_command(
        commands,
        "bisect",
        handle,
        summary="find the test that causes the last run's crash, hang or failure",
        example="bisect --max-time 600",
    )
    add_folder(parser)
    parser.add_argument(
        "--test", metavar="NODEID", help="find the earlier test that makes this one fail"
    )
    parser.add_argument(
        "--finding",
        metavar="SIGNATURE",
        help="search for this crash or hang, by its `signature` in report.json",
    )
    parser.add_argument(
        "--max-runs",
        metavar="N",
        type=at_least(1),
        default=300,
        help="stop after this many pytest runs (default: 300)",
    )
    parser.add_argument(
        "--max-time",
        metavar="S",
        type=seconds,
        default=0.0,
        help="stop after this many seconds (default: no limit)",
    )
    parser.add_argument(
        "--hang-timeout",
        metavar="S",
        type=seconds,
        default=3.0,
        help="seconds after which a pytest that has not exited counts as hung (default: 3)",
    )
    add_jobs(parser)


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Bisect one fault, and put the answer into its report."""
    given: Path = arguments.folder or default_folder()
    if "::" in str(given) and not given.exists():
        raise InputError(f"{given} is no report folder. To name a test, put --test before it")
    folder = given if given.is_dir() else given.parent
    run, target = choose(given, arguments.test, arguments.finding)
    assert target.attempt
    command = command_of(run.report, target.attempt, folder, arguments.pytest_args)
    options = BisectOptions(
        most_runs=arguments.max_runs,
        hang_seconds=arguments.hang_timeout,
        jobs=arguments.jobs,
        saved_trials=folder / layout.BISECT,
    )

    if remark := run.remark():
        console.tell(remark)
    console.tell(f"Bisecting: {target.title}")
    console.tell(f"It runs parts of this command, without xdist, in {command.cwd}:")
    console.tell(f"  {command.program} {shlex.join(masked_args(command.attempt.args))}".rstrip())
    budget = Budget(console.tell, arguments.max_time or math.inf)
    try:
        with stoppable(), TrialRunner(command, budget, results_by_id(run.report)) as runner:
            answer, is_in_report = bisect(runner, run.report, target, options)
    except KeyboardInterrupt:
        console.tell("Stopped. Run bisect again to resume.")
        return CommandResult(status=INTERRUPTED)

    if is_in_report:
        try:
            publish.amend(run.report, given if given.is_file() else folder / layout.REPORT)
        except publish.PublishError as error:
            console.warn(f"{error}.")
    text = "\n".join(_answer_lines(answer, console.style))
    return CommandResult(data=answer, text=text, status=0 if answer.is_found else 1)


def _answer_lines(answer: Answer, style: Style) -> list[str]:
    lines = ["", *style.wrap(conclusion(answer))]
    lines += [style.paint(f"  {one_line(test)}", "bold") for test in answer.tests]
    if answer.tests and answer.files:
        lines.append("with the import of:")
    lines += [style.paint(f"  {one_line(file)}", "bold") for file in answer.files]
    if answer.candidates:
        lines.append(
            "Some of them:" if answer.grows else "The likeliest so far, none of them proven:"
        )
        lines += [f"  {one_line(test)}" for test in answer.candidates[:_MOST_CANDIDATES_SHOWN]]
    if answer.is_found:
        for remark in _remarks(answer):
            lines += style.wrap(remark)
    if answer.command:
        lines += ["", "To reproduce it:", f"  {one_line(answer.command)}"]
    return lines


def _remarks(answer: Answer) -> list[str]:
    """Return how sure an answer is, and what else its trials have shown."""
    confidence = f"Proved in {count_of(answer.runs, 'run')}."
    if answer.rate and answer.rate < 1:
        confidence += f" It showed in {answer.rate:.0%} of the runs that could show it."
    remarks = [confidence]
    if answer.moved:
        remarks.append("The crash moved between stacks, as a memory fault does.")
    if answer.grows:
        remarks.append("It also takes some more tests, but any will do.")
    if answer.rest_fails:
        remarks.append(
            "Other tests cause it too. Look first at the set-up that they share, and bisect again "
            "after the fix."
        )
    return remarks
