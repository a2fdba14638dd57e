"""teardown-sentinel stress"""

from __future__ import annotations

import argparse
import contextlib
import os
from pathlib import Path

from ..experiments.investigate import failed_tests
from ..experiments.lab import Lab
from ..experiments.stress import Stressed, stress
from ..experiments.stress.changes import changed_tests, fork_point
from ..finish.latest import default_folder, worst_report
from ..history.project import flaky_in
from ..model.errors import InputError
from ..model.nodeids import without_group
from ..model.stats import runs_to_rule_out
from ..model.text import count_of
from ..render.style import Style, defuse, one_line
from ..system.builds import path_in_repository
from .arguments import Commands, add_command, add_database, at_least
from .console import CommandResult, Console
from .stopping import INTERRUPTED, stoppable

_DEFAULT_RUNS, _LOWEST_RATE = 20, 0.0001


def register(commands: Commands) -> None:
    summary = "repeat tests in fresh processes, to find a flaky one or to prove a fix"
    parser = add_command(commands, "stress", handle, summary, "stress test_a.py::test_b --was 5%")
    add = parser.add_argument
    add("nodeids", metavar="NODEID", nargs="*", help="default: those that failed in the latest run")
    how_many = parser.add_mutually_exclusive_group().add_argument
    how_many("--runs", metavar="N", type=at_least(1), help="default: by the history, else 20")
    how_many("--was", metavar="RATE", type=_rate, help="run until a fault of this rate would show")
    add("--changed", metavar="BASE", help="the tests that are new or edited since this commit")
    add_database(parser)


def _rate(text: str) -> float:
    with contextlib.suppress(ValueError):
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if _LOWEST_RATE <= rate <= 1:
            return rate
    raise argparse.ArgumentTypeError(f"expected a rate such as 5% or 0.05, got {text!r}")


def _runs_by_history(arguments: argparse.Namespace) -> dict[str, int]:
    """Return, for each test that has failed, the clean runs after which it counts as fixed."""
    if (
        arguments.runs
        or arguments.was
        or not ("://" in arguments.db or Path(arguments.db).exists())
    ):
        return {}
    path = path_in_repository(str(default_folder().resolve().parent), os.environ)
    tests = flaky_in(arguments.db, path).tests
    return {test.nodeid: test.clean_runs_needed for test in tests}


def _runs_for(test: str, arguments: argparse.Namespace, by_history: dict[str, int]) -> int:
    """Return how often to run a test: as the options say, or else as the history does."""
    if arguments.runs:
        return int(arguments.runs)
    if arguments.was:
        return runs_to_rule_out(arguments.was)
    return by_history.get(without_group(test), _DEFAULT_RUNS)


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    named, folder = arguments.nodeids, default_folder()
    by_history = _runs_by_history(arguments)
    commit = arguments.changed and fork_point(arguments.changed, Path.cwd())
    if not named and not commit and not (named := list(failed_tests(worst_report(folder)))):
        raise InputError("no test failed in the latest run; name one, or give --changed")
    results: list[Stressed] = []
    status = None

    def progress(result: Stressed) -> None:
        console.progress(f"  {result.failures} of {count_of(result.runs, 'run')} failed")

    with stoppable(), Lab(None, arguments.pytest_args, folder) as lab:
        tests = [test for nodeid in named for test in lab.find(nodeid)]
        asked_for = set(tests)
        if commit:
            tests += changed_tests(lab.tests, commit, lab.checkout.rootdir)
            lab.refuse_broken_files()
        try:
            for test in dict.fromkeys(tests):
                runs = _runs_for(test, arguments, by_history)
                console.tell(f"Stressing {test}: {count_of(runs, 'run')}")
                results.append(Stressed(test))
                stress(lab, results[-1], runs, progress)
        except KeyboardInterrupt:
            status = INTERRUPTED
    lines = [line for result in results for line in _describe(result, console.style)]
    is_unproven = any(r.failures or (not r.runs and r.nodeid in asked_for) for r in results)
    return CommandResult(
        data={"tests": results},
        text="\n".join(lines) or "No test is new or edited.",
        status=status or int(is_unproven),
    )


def _describe(result: Stressed, style: Style) -> list[str]:
    tally = f"{result.failures} of {count_of(result.runs, 'run')} failed"
    if result.failures < result.runs:
        tally += f"; at 95% its rate is below {result.rate_high:.1%}"
    elif not result.runs and not result.skipped:
        tally = "stopped before any run had ended"
    elif not result.runs:
        tally = "it never ran to a result: it skips, is xfail, or its id changes with the seed"
    lines = style.wrap(f"{result.nodeid}: {tally}", "", "  ")
    for failure in result.distinct:
        lines += style.wrap(f"{failure.count} x {failure.signature}", "  ", "    ")
        lines.append(defuse(f"    {one_line(failure.command)}"))
    return lines
