"""teardown-sentinel diagnose"""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from ..experiments.diagnose.search import Stopped
from ..experiments.investigate import diagnose_each, failed_tests
from ..experiments.lab import Lab
from ..finish import publish
from ..finish.latest import default_folder, worst_report
from ..model import layout
from ..model.errors import InputError
from ..model.report import Diagnosis, Report
from ..model.structs import fields_of
from ..render.terminal import diagnosis_lines
from .arguments import Commands, add_command, seconds
from .console import CommandResult, Console
from .stopping import INTERRUPTED, stoppable


def register(commands: Commands) -> None:
    example = "diagnose tests/test_cart.py::test_total --budget 60 -- -n 4"
    add = add_command(commands, "diagnose", handle, "say why a test is flaky", example).add_argument
    add("nodeid", metavar="NODEID", nargs="?", help="default: those that failed in the latest run")
    add("--budget", metavar="S", type=seconds, default=300.0, help="in seconds (default: 300)")
    add("--reports", metavar="DIR", type=Path, help="default: the nearest sentinel-reports")


def latest(folder: Path, *, needed: bool) -> Report | None:
    with contextlib.suppress(*[] if needed else [InputError]):
        return worst_report(folder)
    return None


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    folder, given = arguments.reports or default_folder(), arguments.nodeid
    report = latest(folder, needed=not given)
    failed = failed_tests(report) if report else {}
    if not given and not failed:
        raise InputError("no test failed in the latest run; name one")
    attempt = failed.get(given) if given else next(iter(failed.values()))
    recorded = (report, attempt) if report and attempt else None
    answers: list[Diagnosis] = []
    status = None
    with stoppable(), Lab(recorded, arguments.pytest_args, folder, arguments.budget) as lab:
        tests = lab.find(given) if given else [lab.find(nodeid)[0] for nodeid in failed]
        try:
            answers.extend(diagnose_each(lab, tests, report, console.tell))
        except Stopped as stop:
            answers, status = [*answers, *stop.args], INTERRUPTED
    if report and report.diagnoses:
        try:
            publish.amend(report, folder / layout.REPORT)
        except publish.PublishError as error:
            console.warn(f"{error}.")
    lines = []
    for answer in answers:
        lines += ["", *diagnosis_lines(answer, console.style)]
    first = fields_of(answers[0]) if answers else {}
    return CommandResult(
        data={**first, "diagnoses": answers},
        text="\n".join(lines),
        status=status or int(any(answer.cause == "unknown" for answer in answers)),
    )
