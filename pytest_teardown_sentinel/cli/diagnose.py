"""`teardown-sentinel diagnose`: says why a test is flaky."""

from __future__ import annotations

import argparse
import contextlib
import shlex
from pathlib import Path

from ..experiments.budget import Budget, OutOfBudget
from ..experiments.diagnose.chance import pins_for
from ..experiments.diagnose.session import NOT_FOUND_AGAIN, DiagnosisSession
from ..experiments.diagnose.undiagnosed import explain_no_diagnosis
from ..experiments.recorded import failed_tests, failed_tests_named, last_run_where
from ..experiments.runner import TrialRunner
from ..experiments.selecting import collect_files_of, command_for, find_tests
from ..experiments.target import Target, target_of_test
from ..experiments.trial import results_by_id
from ..finish import publish
from ..finish.latest import default_folder, worst_report
from ..folder.opening import make_report_folder
from ..model import layout
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Diagnosis, Report
from ..model.structs import fields_of
from ..render.terminal import diagnosis_lines
from ..render.words import by_polluter
from ..system import files
from ..system.git import repository_top
from .arguments import Commands, add_command, seconds
from .console import CommandResult, Console
from .stopping import INTERRUPTED, stoppable


def register(commands: Commands) -> None:
    """Declare the command and its arguments."""
    parser = add_command(
        commands,
        "diagnose",
        handle,
        summary="find out why a test is flaky, by running it under changed conditions",
        example="diagnose tests/test_cart.py::test_total --budget 60 -- -n 4",
    )
    parser.add_argument(
        "nodeid",
        metavar="NODEID",
        nargs="?",
        help="the test (default: those that failed in the last red run)",
    )
    parser.add_argument(
        "--budget",
        metavar="S",
        type=seconds,
        default=300.0,
        help="stop after this many seconds (default: 300)",
    )
    parser.add_argument(
        "--fix",
        action="store_true",
        help="also print a patch that is proved to work; your files stay as they are",
    )
    parser.add_argument(
        "--reports",
        metavar="DIR",
        type=Path,
        help="the report folder of the failed run (default: the nearest sentinel-reports)",
    )


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Diagnose the named test or those that failed, and put the answers into the report."""
    folder: Path = arguments.reports or default_folder()
    report, targets = _recorded_failures(folder, arguments.nodeid, console)
    attempt = targets[0].attempt if targets else None
    command = command_for(report, attempt, folder, arguments.pytest_args)
    budget = Budget(console.tell, arguments.budget)
    recorded = results_by_id(report if targets else None)

    status = None
    with stoppable(), TrialRunner(command, budget, recorded, pins_for(attempt)) as runner:
        existing = _existing(runner, targets, arguments.nodeid, console)
        session = DiagnosisSession(runner, existing, fix=arguments.fix)
        try:
            session.run()
        except KeyboardInterrupt:
            status = INTERRUPTED
        answers = session.answers(report)
    if report:
        victims = {target.victim for target in existing}
        gone = [target.victim or "" for target in targets if target.victim not in victims]
        explain_no_diagnosis(report, gone, NOT_FOUND_AGAIN)

    if report and (report.diagnoses or report.undiagnosed):
        try:
            publish.amend(report, folder / layout.REPORT)
        except publish.PublishError as error:
            console.warn(f"{error}.")
    if status is None:
        status = int(any(answer.cause == "unknown" for answer in answers))
    result = _result(answers, status, console)
    if arguments.fix:
        _add_patch(result, session.patch(), folder, runner.command.rootdir)
    return result


def _recorded_failures(
    folder: Path, given: str | None, console: Console
) -> tuple[Report | None, list[Target]]:
    """Return the last run in which the given tests, or any, have failed, and those failures.

    A test that has not failed in any recorded run has none. Its report is then the latest, if any.
    """
    if given is None:
        run = last_run_where(folder, lambda report: bool(failed_tests(report)))
        if run is None:
            raise InputError("no test failed in the latest run; name one")
        failed = failed_tests(run.report)
    else:
        run = None
        latest = None
        with contextlib.suppress(InputError):
            latest = worst_report(folder)
            run = last_run_where(folder, lambda report: bool(failed_tests_named(given, report)))
        if run is None:
            return latest, []
        named = failed_tests_named(given, run.report)
        failed = [test for test in failed_tests(run.report) if test.nodeid in named]
    if remark := run.remark():
        console.tell(remark)
    return run.report, [target_of_test(run.report, test) for test in failed]


def _existing(
    runner: TrialRunner, targets: list[Target], given: str | None, console: Console
) -> list[Target]:
    """Collect the tests, and return a target for each that is to be diagnosed and exists here."""
    victims = [target.victim or "" for target in targets]
    try:
        collected = collect_files_of(runner, victims or [given or ""])
    except OutOfBudget:
        raise InputError("--budget ran out while pytest was collecting") from None
    known = collected.existing()
    existing = [target for target in targets if target.victim in known]
    if not existing:
        tests = find_tests(given or victims[0], collected)
        return [Target(title=test, victim=test) for test in tests]
    for victim in victims:
        if victim not in known:
            console.warn(f"{victim} is left out, since pytest no longer finds it.")
    return existing


def _result(answers: list[Diagnosis], status: int, console: Console) -> CommandResult:
    lines = []
    for group in by_polluter(answers):
        lines += ["", *diagnosis_lines(group, console.style)]
    patch = next((answer.patch for answer in answers if answer.patch), None)
    data = {**fields_of(answers[0]), "patch": patch, "diagnoses": answers}
    return CommandResult(data=data, text="\n".join(lines), status=status)


def _add_patch(result: CommandResult, patch: bytes, folder: Path, rootdir: str) -> None:
    """Write the patch into the report folder and show it, or remove an older one."""
    path = folder / layout.FIX
    if not patch:
        files.remove(path)
        return
    shown = patch.decode(errors="replace").replace("\r\n", "\n")
    result.text = f"{result.text}\n\n{shown}"
    try:
        make_report_folder(str(folder))
        files.write_atomically(path, patch)
    except OSError as error:
        result.remark = f"The patch could not be written to {path}: {error.strerror}."
        return
    top = repository_top(rootdir) or rootdir
    command = ["git", "apply", relative(path.resolve(), top)]
    if relative(top) != ".":
        command[1:1] = ["-C", relative(top)]
    result.text += f"\nYour files are unchanged. To make these edits: {shlex.join(command)}"
