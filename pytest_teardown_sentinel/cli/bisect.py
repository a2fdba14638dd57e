"""teardown-sentinel bisect"""

from __future__ import annotations

import argparse
import shlex
import signal
from pathlib import Path

from ..model import layout
from ..model.secrets import masked_args
from ..model.text import count_of
from ..render.style import Style, defuse, one_line
from ..rerun.bisect.answer import conclusion, record
from ..rerun.bisect.checkout import Checkout
from ..rerun.bisect.stages import Answer, Bisection
from ..rerun.bisect.target import choose
from ..rerun.bisect.trials import Budget, SavedTrials, run_trials
from ..runs import publish
from ..runs.latest import default_folder, worst_report
from ..system.output import say, warn
from .common import Commands, add_command, add_folder, at_least, seconds, show, show_json, style_for


def register(commands: Commands) -> None:
    summary = "find the tests that cause the recorded failure"
    parser = add_command(commands, "bisect", handle, summary, "bisect --max-time 600")
    add_folder(parser)
    add = parser.add_argument
    add("--test", metavar="NODEID", help="find what makes this test fail, not the first fault")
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


def handle(arguments: argparse.Namespace) -> int:
    given: Path = arguments.folder or default_folder()
    report = worst_report(given)
    folder = given if given.is_dir() else given.parent
    target = choose(report, arguments.test)
    checkout = Checkout.find(report, target, folder, arguments.pytest_args)
    bisection = Bisection(target.sequence, target.suspects, target.files, target.victim)
    saved = SavedTrials(folder, target, checkout)
    saved.restore(bisection)

    _tell(f"Bisecting: {target.title}")
    tests = count_of(len(target.sequence), "test")
    _tell(f"Each trial runs some of {tests}, serially, in {checkout.cwd}:")
    _tell(f"  {shlex.join(['python', '-m', 'pytest', *masked_args(checkout.args)])}")
    if bisection.log:
        _tell(f"Resuming after {count_of(len(bisection.log), 'trial')}.")
    budget = Budget(arguments.max_runs, arguments.max_time, arguments.hang_timeout, arguments.jobs)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run_trials(bisection, target, checkout, saved, budget, _tell)
    except KeyboardInterrupt:
        _tell(f"Stopped after {count_of(len(bisection.log), 'trial')}. Run bisect again to resume.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)

    answer = bisection.answer()
    if answer.complete:
        saved.discard()
    if answer.result != "not-reproduced":
        guilty = list(dict.fromkeys([*answer.tests, *filter(None, [answer.victim])]))
        answer.command = checkout.command(guilty, answer.files)
    if record(report, target, answer):
        try:
            publish.amend(report, given if given.is_file() else folder / layout.REPORT)
        except publish.PublishError as error:
            warn(f"{error}.")
    if arguments.json:
        show_json(answer)
    else:
        show(_describe(answer, style_for(arguments)))
    return int(answer.result == "not-reproduced")


def _tell(text: str) -> None:
    say(defuse(one_line(text)), error=True)


def _describe(answer: Answer, style: Style) -> str:
    found = answer.result != "not-reproduced"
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
        sure = min(answer.confidence, 0.999)
        lines += style.wrap(f"Confidence {sure:.1%}, after {count_of(answer.runs, 'run')}. {rate}")
    if answer.rest_fails:
        lines += style.wrap("The other tests still fail the same way. Fix this, then bisect again.")
    if answer.command:
        lines += ["", "To reproduce it:", defuse(f"  {one_line(answer.command)}")]
    return "\n".join(lines)
