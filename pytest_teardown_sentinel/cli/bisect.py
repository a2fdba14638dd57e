"""teardown-sentinel bisect"""

from __future__ import annotations

import argparse
import shlex
import signal
import time
from pathlib import Path

from ..bisection import outcome
from ..bisection.checkout import Checkout
from ..bisection.inquiry import Answer, Inquiry
from ..bisection.notebook import Notebook
from ..bisection.target import Target, choose
from ..bisection.trials import Finished, Trials
from ..model import layout
from ..model.errors import InputError
from ..model.text import count_of
from ..render.style import Style, defuse, one_line, visible
from ..runs import publishing
from ..runs.latest import default_folder, latest_report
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
    report = latest_report(given)
    folder = given if given.is_dir() else given.parent
    target = choose(report, arguments.test)
    checkout = Checkout.find(report, target, folder)
    inquiry = Inquiry(target.sequence, target.suspects, target.files, target.victim)
    notebook = Notebook(folder, target, checkout)
    notebook.restore(inquiry)

    _tell(f"Bisecting: {target.title}")
    tests = count_of(len(target.sequence), "test")
    _tell(f"Each trial runs some of {tests}, serially, in {checkout.cwd}:")
    _tell(f"  {shlex.join(['python', '-m', 'pytest', *checkout.args])}")
    if inquiry.log:
        _tell(f"Resuming after {count_of(len(inquiry.log), 'trial')}.")
    trials = Trials(target, checkout, arguments.hang_timeout)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _investigate(inquiry, target, trials, notebook, arguments)
    except KeyboardInterrupt:
        _tell(f"Stopped after {count_of(len(inquiry.log), 'trial')}. Run bisect again to resume.")
        return 130
    finally:
        trials.close()
        signal.signal(signal.SIGTERM, previous)

    answer = inquiry.answer()
    if answer.complete:
        notebook.discard()
    if answer.result != "not-reproduced":
        guilty = list(dict.fromkeys([*answer.tests, *filter(None, [answer.victim])]))
        answer.command = checkout.command(guilty, answer.files)
    if outcome.record(report, target, answer):
        try:
            publishing.amend(report, given if given.is_file() else folder / layout.REPORT)
        except publishing.PublishError as error:
            warn(f"{error}.")
    if arguments.json:
        show_json(answer)
    else:
        show(_describe(answer, style_for(arguments)))
    return int(answer.result == "not-reproduced")


def _investigate(
    inquiry: Inquiry,
    target: Target,
    trials: Trials,
    notebook: Notebook,
    arguments: argparse.Namespace,
) -> None:
    deadline = time.monotonic() + (arguments.max_time or float("inf"))
    left = arguments.max_runs
    while inquiry.next_selection():
        while left and len(trials.running) < arguments.jobs:
            selection = inquiry.next_selection([trial.selection for trial in trials.running])
            if selection is None:
                break
            trials.start(selection)
            left -= 1
        if not trials.running or (finished := trials.wait(deadline)) is None:
            return
        selection, report = finished.selection, finished.report
        failed = report is not None and target.shows_in(report)
        if not inquiry.log and not failed:
            _check_that_it_ran(finished, target)
        inquiry.record(selection.stage, selection.items, failed)
        notebook.save(inquiry)
        other = report is None or report.errors
        word = "FAILED" if failed else "failed another way" if other else "clean"
        what = count_of(len(selection.tests), "test")
        if selection.files is not None:
            what += f" and {count_of(len(selection.files), 'file')}"
        failures, runs = inquiry.tests.rate()
        _tell(
            f"trial {len(inquiry.log)}: {what}, {word}; "
            f"{count_of(inquiry.candidates_left(), 'candidate')} left; seen in {failures} of {runs}"
        )


def _check_that_it_ran(finished: Finished, target: Target) -> None:
    """Clean runs of nothing must not pass for evidence."""
    report, wanted = finished.report, finished.selection.tests
    ran = {test.nodeid for test in report.tests} if report else set()
    missing = [nodeid for nodeid in wanted if not {nodeid, nodeid.rpartition("@")[0]} & ran]
    collects = report and not any(
        a.phase == "collect" and a.outcome == "failed" for t in report.tests for a in t.attempts
    )
    if report is None or report.verdict == "usage-error" or not collects:
        say(defuse(visible(finished.output)), error=True)
        raise InputError("pytest cannot run the recorded command here; its output is above")
    if missing and (len(missing) == len(wanted) or target.victim in missing):
        raise InputError(f"the recorded tests no longer exist here ({missing[-1]}, for one)")
    if missing:
        warn(
            f"{count_of(len(missing), 'recorded test')} not found, such as {one_line(missing[0])}."
        )


def _tell(text: str) -> None:
    say(defuse(one_line(text)), error=True)


def _describe(answer: Answer, style: Style) -> str:
    found = answer.result != "not-reproduced"
    lines = ["", *style.wrap(outcome.conclusion(answer))]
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
