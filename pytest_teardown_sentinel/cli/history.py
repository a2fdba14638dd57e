"""`teardown-sentinel history`: fills the history, and asks it what is flaky or keeps failing."""

from __future__ import annotations

import argparse
import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from ..history import flakiness, lookup, page, priorities, timeline
from ..history.alerts import find_alerts
from ..history.job_records import without_repeats
from ..history.store import SHARDS_VARIABLE, Store, open_store
from ..history.text.alerts import alerts_markdown, alerts_text
from ..history.text.flaky import flaky_text
from ..history.text.show import story_text
from ..history.text.triage import triage_markdown, triage_text
from ..history.triage import triage
from ..model.errors import InputError
from ..model.history import HistoryRun
from ..model.structs import fields_of
from ..model.text import count_of
from ..model.times import SECONDS_PER_DAY, parse_foreign_time
from ..readers.codeowners import CodeOwners
from ..render.style import one_line
from ..system import files
from .arguments import Commands, Handler, add_command, add_database, add_group, at_least
from .console import CommandResult, Console

_DEFAULT_BRANCH_HELP = "default: main, master, or else the busiest"
_MARKDOWN_HELP = "print Markdown, ready to post"


def register(commands: Commands) -> None:
    """Declare the command, its subcommands and their arguments."""
    summary = "what is flaky, what keeps failing, and whether a failure is yours"
    group = add_group(
        commands,
        "history",
        summary=summary,
        description=f"Says {summary}.",
        examples=["history ingest sentinel-reports", "history flaky"],
    )
    _register_ingest(group)
    _register_flaky(group)
    _register_show(group)
    _register_alerts(group)
    _register_triage(group)
    _register_html(group)
    _register_prune(group)


def _add_subcommand(
    group: Commands, name: str, handle: Handler, *, summary: str, example: str
) -> argparse.ArgumentParser:
    parser = add_command(group, name, handle, summary, example)
    add_database(parser)
    return parser


def _add_question(
    group: Commands, name: str, handle: Handler, *, summary: str, example: str
) -> argparse.ArgumentParser:
    """Add a subcommand that reads the history with `_reading`."""
    parser = _add_subcommand(group, name, handle, summary=summary, example=example)
    parser.add_argument(
        "--shards",
        metavar="JOB",
        action="append",
        default=[],
        help='count the jobs "JOB (1)", "JOB (2)" and so on as one; may be repeated, '
        f"or listed with commas in ${SHARDS_VARIABLE}",
    )
    return parser


@contextlib.contextmanager
def _reading(arguments: argparse.Namespace) -> Iterator[Store]:
    """Open the history to read it as it is at one moment."""
    with open_store(arguments.db) as store, store.transaction():
        store.sharded_jobs += arguments.shards
        yield store


def _warn_of_unknown_branch(branch: str | None, runs: list[HistoryRun], console: Console) -> None:
    """Warn if no run is on the branch, since a misspelt one would look like a healthy one."""
    if branch and runs and all(run.branch != branch for run in runs):
        console.warn(f"the history has no run on branch {branch}.")


def _register_ingest(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "ingest",
        _handle_ingest,
        summary="add reports, JUnit files, and the JSON that CI services keep of their jobs",
        example="history ingest artifacts/",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="files or folders")
    for name in ("commit", "branch", "job"):
        parser.add_argument(
            f"--{name}", help=f"the {name} of these runs, in place of what the files say"
        )
    parser.add_argument(
        "--time", type=_point_in_time, help="when they ran: ISO 8601, or a Unix time"
    )


def _point_in_time(value: str) -> float:
    try:
        seconds = parse_foreign_time(value)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if seconds is None:
        message = f"expected a time such as 2026-01-31T12:00:00Z, got {value!r}"
        raise argparse.ArgumentTypeError(message)
    return seconds


def _handle_ingest(arguments: argparse.Namespace, console: Console) -> CommandResult:
    from . import ingest  # it loads the whole analysis, which would slow down every question

    return ingest.handle(arguments, console)


def _register_flaky(group: Commands) -> None:
    parser = _add_question(
        group,
        "flaky",
        _handle_flaky,
        summary="list the tests and crashes that are flaky or broken, the worst first",
        example="history flaky --branch main",
    )
    parser.add_argument("--branch", help="only this branch (default: all)")
    parser.add_argument(
        "--limit",
        metavar="N",
        type=at_least(1),
        default=20,
        help="how many tests, and how many crashes, to print (default: 20)",
    )


def _handle_flaky(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Rank what has failed, the worst first."""
    with _reading(arguments) as store:
        runs = store.runs()
        _warn_of_unknown_branch(arguments.branch, runs, console)
        if arguments.branch is not None:
            runs = [run for run in runs if run.branch == arguments.branch]
        ranked = flakiness.rank(timeline.in_order(runs), store.test_sets(), arguments.branch)
    return CommandResult(
        data={"tests": ranked.tests, "teardown": ranked.teardown},
        text=flaky_text(ranked, console.style, arguments.limit),
    )


def _register_show(group: Commands) -> None:
    parser = _add_question(
        group,
        "show",
        _handle_show,
        summary="show how one test has failed over time",
        example="history show tests/test_a.py::test_b",
    )
    parser.add_argument(
        "nodeid",
        metavar="NODEID",
        help="the test, or a crash's signature as `history flaky` shows it",
    )


def _handle_show(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Tell all that is known of one test or teardown failure."""
    with _reading(arguments) as store:
        ranked = flakiness.rank(timeline.in_order(store.runs()), store.test_sets())
        records = lookup.records_named(arguments.nodeid, ranked)
        if not records:
            remark = lookup.never_failed(arguments.nodeid, store)
            return CommandResult(data={"tests": []}, text=remark)
    stories = priorities.stories(ranked, records, CodeOwners(Path()).from_top)
    return CommandResult(
        data={"tests": [_story_data(story) for story in stories]},
        text="\n".join(story_text(story) for story in stories),
    )


def _story_data(story: priorities.Story) -> dict[str, object]:
    """Return a story's record as `history flaky --json` has it, with the story's details added."""
    data = fields_of(story.record)
    for name, value in fields_of(story).items():
        if name not in ("record", "together"):
            data[name] = value
    return data


def _register_alerts(group: Commands) -> None:
    parser = _add_question(
        group,
        "alerts",
        _handle_alerts,
        summary="list the jobs that keep failing",
        example="history alerts --since 4c87c8e --markdown",
    )
    parser.add_argument("--branch", help=_DEFAULT_BRANCH_HELP)
    parser.add_argument(
        "--window",
        metavar="N",
        type=at_least(1),
        default=50,
        help="commits to look at (default: 50)",
    )
    parser.add_argument("--since", metavar="SHA", help="also say what changed after this commit")
    parser.add_argument("--markdown", action="store_true", help=_MARKDOWN_HELP)


def _handle_alerts(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """List the jobs that keep failing on one branch."""
    with _reading(arguments) as store:
        runs = store.runs()
        _warn_of_unknown_branch(arguments.branch, runs, console)
        alerts = find_alerts(runs, arguments.branch, arguments.window, arguments.since, store.ran)
    if arguments.markdown:
        return CommandResult(data=alerts, text=alerts_markdown(alerts), is_document=True)
    return CommandResult(data=alerts, text=alerts_text(alerts, console.style))


def _register_triage(group: Commands) -> None:
    parser = _add_question(
        group,
        "triage",
        _handle_triage,
        summary="say which of a commit's failures it may have caused",
        example="history triage --commit 4c87c8e",
    )
    parser.add_argument("--commit", metavar="SHA", required=True, help="the commit to ask about")
    parser.add_argument("--markdown", action="store_true", help=_MARKDOWN_HELP)
    parser.add_argument(
        "--base",
        metavar="SHA",
        help="its merge base (default: the main branch's last commit before it)",
    )


def _handle_triage(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Say for each failure on a commit whether that commit caused it."""
    with _reading(arguments) as store:
        result = triage(store.runs(), arguments.commit, arguments.base, store.ran)
    if arguments.markdown:
        return CommandResult(data=result, text=triage_markdown(result), is_document=True)
    return CommandResult(data=result, text=triage_text(result, console.style))


def _register_html(group: Commands) -> None:
    parser = _add_question(
        group,
        "html",
        _handle_html,
        summary="write the history as one page",
        example="history html -o history.html",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="the page to write"
    )
    parser.add_argument(
        "--branch", help=f"whose runs decide what is broken ({_DEFAULT_BRANCH_HELP})"
    )
    parser.add_argument(
        "--window", metavar="N", type=at_least(1), default=50, help="commits to show (default: 50)"
    )


def _handle_html(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Write the page: what is flaky on any branch, and one branch's latest commits and alerts."""
    with _reading(arguments) as store:
        runs = timeline.in_order(store.runs())
        _warn_of_unknown_branch(arguments.branch, runs, console)
        ranked = flakiness.rank(runs, store.test_sets(), arguments.branch)
        alerts = find_alerts(runs, arguments.branch, arguments.window, None, store.ran)
        functions = store.functions()
    _, branch_runs = timeline.on_branch(runs, arguments.branch)
    commits = timeline.commits_of(branch_runs)
    shown = set(commits[-arguments.window :])
    content = page.HistoryContent(
        run_count=len(runs),
        grid=timeline.grid(without_repeats([run for run in branch_runs if run.commit in shown])),
        commits=commits,
        alerts=alerts,
        stories=priorities.stories(ranked, ranked.records, CodeOwners(Path()).from_top),
        functions=functions,
    )
    files.write_atomically(arguments.output, page.render(content))
    output = str(arguments.output)
    return CommandResult(data={"output": output}, text=f"Wrote {one_line(output)}.")


def _register_prune(group: Commands) -> None:
    parser = _add_subcommand(
        group,
        "prune",
        _handle_prune,
        summary="delete old runs",
        example="history prune --keep-days 90",
    )
    parser.add_argument(
        "--keep-days",
        metavar="N",
        type=at_least(0),
        required=True,
        help="keep the runs of the last N days",
    )


def _handle_prune(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Delete the runs that are older than so many days."""
    with open_store(arguments.db) as store:
        deleted = store.prune(time.time() - arguments.keep_days * SECONDS_PER_DAY)
    return CommandResult(data={"deleted": deleted}, text=f"Deleted {count_of(deleted, 'run')}.")
