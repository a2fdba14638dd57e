"""teardown-sentinel run"""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..analysis.planning import Planner
from ..model import layout, report_file
from ..render import junit, words
from ..render.terminal import verdict_colour
from ..runs import ci_page
from ..runs.invoking import Invocation
from ..runs.reading import read_info
from ..system import files
from ..system.output import say
from .common import Commands, add_command, at_least, show, style_for


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "run",
        handle,
        "run pytest, resume after crashes, and retry what failed",
        "run --retries 2 -- -n auto tests/",
    )
    parser.add_argument(
        "--retries",
        metavar="N",
        type=at_least(0),
        default=1,
        help="more goes for each failed test, and for a teardown failure (default: 1)",
    )
    parser.add_argument("args", metavar="PYTEST_ARGS", nargs="*", help="put these after --")


def handle(arguments: argparse.Namespace) -> int:
    planner, style = Planner(arguments.retries), style_for(arguments)
    plan: dict[str, Any] = {}
    report, folder, number, purpose = None, Path(), 1, "running pytest"
    with tempfile.TemporaryDirectory(prefix="teardown-sentinel-") as scratch:
        while True:
            say(
                style.paint(f"teardown-sentinel: attempt {number}: {purpose}", "bold"),
                error=arguments.json,
            )
            invocation = Invocation(Path(scratch), arguments.args, plan)
            status, stop_request = _run(invocation, quiet_stdout=arguments.json)
            latest, run_folder = invocation.report(), invocation.run_folder()
            if latest is None or run_folder is None:
                break
            report, folder = latest, run_folder.parent.parent
            following = None if stop_request else planner.after(report)
            if following is None:
                break
            number, purpose = number + 1, following.purpose
            plan = {"replay": True, "previous": report.run_id, "tests": following.tests}
    if report is None:
        return status
    merged = folder / layout.MERGED
    files.write_atomically(merged, junit.render(report, alone=True))
    if read_info(folder / layout.RUNS / report.run_id).settings.github == "auto":
        ci_page.announce(report, to_stderr=arguments.json)
    if arguments.json:
        show(report_file.dumps(report))
    else:
        line = f"teardown-sentinel: {report.verdict} ({words.tally(report)})"
        show("\n" + style.paint(line, verdict_colour(report.verdict), "bold"))
        show(f"Merged JUnit: {os.path.relpath(merged)}")
    if latest is None:  # the last attempt left no verdict, so it has cleared nothing
        return status or report.exit_code or 0
    return report.exit_code or (128 + stop_request if stop_request else 0)


def _run(invocation: Invocation, *, quiet_stdout: bool) -> tuple[int, int | None]:
    """pytest's status as a shell shows it, and the signal that asked us to stop, if one did."""
    if sys.platform == "win32":
        output = sys.stderr if quiet_stdout else None
        return subprocess.call(invocation.command, env=invocation.environment, stdout=output), None
    from ..supervisor.relay import Relay, stop_requests

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *stop_requests()})
    try:
        child = os.posix_spawn(
            invocation.command[0],
            invocation.command,
            invocation.environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)] if quiet_stdout else [],
            setsigmask=mask,
        )
        relay = Relay(child)
        code = os.waitstatus_to_exitcode(relay.wait())
        relay.close()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return (128 - code if code < 0 else code), relay.asked_to_stop
