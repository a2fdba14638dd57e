"""teardown-sentinel bisect"""

from __future__ import annotations

import argparse
from pathlib import Path

from ..experiments.bisect import bisect
from ..experiments.bisect.answer import conclusion, percent_sure
from ..experiments.bisect.stages import Answer
from ..experiments.bisect.target import choose
from ..experiments.bisect.trials import Budget
from ..finish import publish
from ..finish.latest import default_folder, worst_report
from ..model import layout
from ..model.text import count_of
from ..render.style import Style, defuse, one_line
from .arguments import Commands, add_command, add_folder, at_least, seconds
from .console import CommandResult, Console
from .stopping import INTERRUPTED, stoppable


def register(commands: Commands) -> None:
    summary = "find the tests that cause the recorded failure"
    parser = add_command(commands, "bisect", handle, summary, "bisect --max-time 600")
    add_folder(parser)
    add = parser.add_argument
    add("--test", metavar="NODEID", help="find what makes this test fail, not the first fault")
    add("--finding", metavar="SIGNATURE", help="bisect this finding, not the first")
    add("--max-runs", metavar="N", type=at_least(1), default=300, help="default: 300")
    add("--max-time", metavar="S", type=seconds, default=0.0, help="in seconds; default: no limit")
    add(
        "--hang-timeout",
        metavar="S",
        type=seconds,
        default=3.0,
        help="when a trial counts as hung (default: 3)",
    )
    add(
        "-j",
        "--jobs",
        metavar="N",
        type=at_least(1),
        default=1,
        help="trials at once, if tests share nothing (default: 1)",
    )


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    given: Path = arguments.folder or default_folder()
    report = worst_report(given)
    folder = given if given.is_dir() else given.parent
    target = choose(report, arguments.test, arguments.finding)
    budget = Budget(arguments.max_runs, arguments.max_time, arguments.hang_timeout, arguments.jobs)
    try:
        with stoppable():
            answer, recorded = bisect(
                report, target, folder, arguments.pytest_args, budget, console.tell
            )
    except KeyboardInterrupt:
        console.tell("Stopped. Run bisect again to resume.")
        return CommandResult(status=INTERRUPTED)
    if recorded:
        try:
            publish.amend(report, given if given.is_file() else folder / layout.REPORT)
        except publish.PublishError as error:
            console.warn(f"{error}.")
    status = int(answer.result not in ("tests", "import"))
    return CommandResult(data=answer, text=_describe(answer, console.style), status=status)


def _describe(answer: Answer, style: Style) -> str:
    found = answer.result in ("tests", "import")
    lines = ["", *style.wrap(conclusion(answer))]
    lines += [style.paint(defuse(f"  {one_line(name)}"), "bold") for name in answer.tests]
    if answer.tests and answer.files:
        lines.append("with the import of:")
    lines += [style.paint(defuse(f"  {one_line(name)}"), "bold") for name in answer.files]
    if answer.candidates:
        lines += ["The likeliest so far, none of them proven:"]
        lines += [defuse(f"  {one_line(name)}") for name in answer.candidates[:5]]
    if found:
        rate = (
            f"It showed in {answer.rate:.0%} of the runs that could show it." if answer.rate else ""
        )
        sure = percent_sure(answer)
        lines += style.wrap(f"Confidence {sure}, after {count_of(answer.runs, 'run')}. {rate}")
    if answer.moved:
        lines += style.wrap("The crash moved between stacks, as a memory fault does.")
    if found and answer.grows:
        lines += style.wrap("It also takes some more tests, but any will do.")
    if answer.rest_fails:
        lines += style.wrap("The other tests still fail the same way. Fix this, then bisect again.")
    if answer.command:
        lines += ["", "To reproduce it:", defuse(f"  {one_line(answer.command)}")]
    return "\n".join(lines)
